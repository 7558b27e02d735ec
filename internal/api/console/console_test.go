//go:build linux

package console

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

func render(t *testing.T, n node) string {
	t.Helper()
	var page strings.Builder
	if err := html.Render(&page, n); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestDiff(t *testing.T) {
	shown, err := diff(strings.NewReader("diff --git a/a b b/a b\nindex 1..2 100644\n--- a/a b\n+++ b/a b\n@@ -1,2 +1,2 @@\n same\n--- old\n+++ new\n" +
		"diff --git a/c b/c\nnew file mode 100644\nGIT binary patch\nliteral 1\nIcmZPo000310RR91\n"))
	const want = `<div><div><div class="diff"><h3>a b</h3><pre><span class="hunk">@@ -1,2 +1,2 @@|</span><span> same|</span><del>--- old|</del><ins>+++ new|</ins></pre></div>` +
		`<div class="diff"><h3>c</h3><pre><span class="note">new file mode 100644|</span><span class="note">binary content, which is not shown|</span></pre></div></div></div>`
	if got := strings.ReplaceAll(render(t, shown), "\n", "|"); err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestALongPatchSaysThatItIsCut(t *testing.T) {
	for _, patch := range []string{
		"diff --git a/a b/a\n@@\n" + strings.Repeat("+\n", maxDiffLines), "diff --git a/a b/a\n@@\n+" + strings.Repeat("x", 2*maxDiffBytes),
		strings.Repeat("diff --git a/a b/a\n", 2*maxDiffLines),
	} {
		shown, _ := diff(strings.NewReader(patch))
		if page := render(t, shown); !strings.Contains(page, "only the start") || len(page) > maxDiffBytes+1000 {
			t.Errorf("%.30q gives %d bytes: %.200s", patch, len(page), page)
		}
	}
}

// What a browser reads back has the elements that were written, and no others.
func FuzzPage(f *testing.F) {
	for _, seed := range []string{"", `"><script>`, "diff --git \"a/\\n\" b\n@@\n+</pre><b>\r\n-\x00\xff\u202e", "diff --git \nGIT binary patch\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		shown, _ := diff(strings.NewReader(s))
		page := el("div", attrs{"title", s}, s, shown)
		parsed, err := html.ParseFragment(strings.NewReader(render(t, page)), &html.Node{Type: html.ElementNode, Data: "body", DataAtom: atom.Body})
		if err != nil || len(parsed) != 1 || outline(parsed[0]) != outline(page) {
			t.Errorf("%q changes the page: %v", s, err)
		}
	})
}

func outline(n node) (names string) {
	for child := range n.Descendants() {
		if child.Type != html.TextNode {
			names += child.Data + strings.Repeat("=", len(child.Attr))
		}
	}
	return names + strings.Repeat("=", len(n.Attr))
}

func FuzzWithin(f *testing.F) {
	for _, seed := range []string{"/console/audit?q=a", "//a/console", `/console/..\\a`, "/console/%2e%2e/health", "javascript:/console"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		base := &url.URL{Scheme: "http", Host: "own", Path: signInPath}
		if to, err := base.Parse(within(address)); err != nil || to.Host != base.Host || !Has(to.Path) {
			t.Errorf("%q leads to %v, %v", address, to, err)
		}
	})
}

func FuzzDropSession(f *testing.F) {
	f.Add("a=1; hotcell-console=x;\t__Host-hotcell-console=y; hotcell-console =z")
	f.Fuzz(func(t *testing.T, line string) {
		r := &http.Request{Header: http.Header{"Cookie": {line}}}
		if DropSession(r.Header); len(r.CookiesNamed(cookieName))+len(r.CookiesNamed(hostOnly+cookieName)) > 0 {
			t.Errorf("%q is left of %q", r.Header["Cookie"], line)
		}
	})
}
