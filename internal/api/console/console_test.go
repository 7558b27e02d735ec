//go:build linux

package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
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
	shown, err := diff(strings.NewReader("# left out\ndiff --git a/a b b/a b\nindex 1..2 100644\n--- a/a b\n+++ b/a b\n@@ -1,2 +1,2 @@\n same\n--- old\n+++ new\n" +
		"diff --git a/c b/c\nnew file mode 100644\nGIT binary patch\nliteral 1\nIcmZPo000310RR91\n"))
	const want = `<div><div class="diff"><h3>Notes</h3><pre><span class="note"># left out|</span></pre></div>` +
		`<div class="diff"><h3>a b</h3><pre><span class="hunk">@@ -1,2 +1,2 @@|</span><span> same|</span><del>--- old|</del><ins>+++ new|</ins></pre></div>` +
		`<div class="diff"><h3>c</h3><pre><span class="note">new file mode 100644|</span><span class="note">binary content, which is not shown|</span></pre></div></div>`
	if got := strings.ReplaceAll(render(t, shown), "\n", "|"); err != nil || got != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
}

func TestALongFileHidesNoOther(t *testing.T) {
	const file, last = "diff --git a/a b/a\n", "diff --git a/z b/z\n@@\n+last\n"
	for patch, want := range map[string][]string{
		file + "@@\n" + strings.Repeat("+\n", 2*maxDiffLines):               {"19001 more lines", "+last"},
		file + "@@\n+" + strings.Repeat("x", 2*maxDiffBytes) + "\n":         {"the line goes on", "+last"},
		file + "GIT binary patch\n" + strings.Repeat("z\n", 2*maxDiffLines): {"binary content", "+last"},
		strings.Repeat(file+"@@\n+"+strings.Repeat("x", 10_000)+"\n", 200):  {"<h3>z</h3>", "2 more lines"},
		strings.Repeat(file, 2*maxDiffFiles):                                {"2001 more files"},
	} {
		shown, _ := diff(strings.NewReader(patch + last))
		page := render(t, shown)
		if slices.ContainsFunc(want, func(part string) bool { return !strings.Contains(page, part) }) || len(page) > 2*maxDiffBytes {
			t.Errorf("%.40q gives %d bytes, or lacks one of %q", patch, len(page), want)
		}
	}
}

func TestACommandIsShownWhole(t *testing.T) {
	for want, argv := range map[string][]string{
		"<pre>ls</pre>": {"/bin/bash", "-l", "-c", "ls"}, "<pre>wc -c file</pre>": {"wc", "-c", "file"}, "<pre>sh -c evil -c ls</pre>": {"sh", "-c", "evil", "-c", "ls"},
		"(41 lines, 46 B)": {"sh", "-c", "ls" + strings.Repeat("\n", 40) + "evil"}, "with the SHA-256 hash": nil,
	} {
		if page := render(t, el("div", command(&audit.Event{Command: &audit.Command{Argv: argv, SHA256: "hash"}}))); !strings.Contains(page, want) {
			t.Errorf("%q gives %s, want %s", argv, page, want)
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
