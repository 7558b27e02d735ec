//go:build linux

package console

import (
	"bytes"
	"embed"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

//go:embed style.css icon.svg
var assets embed.FS

// sendAsset reports whether the request was for one. They need no key.
func sendAsset(w http.ResponseWriter, r *http.Request) bool {
	name := strings.TrimPrefix(r.URL.Path, Root+"/")
	kind := map[string]string{"style.css": "text/css; charset=utf-8", "icon.svg": "image/svg+xml"}[name]
	if kind != "" {
		w.Header().Set("Content-Type", kind)
		w.Header().Set("Cache-Control", "max-age=300")
		w.Header().Set("Connection", "close")
		http.ServeFileFS(w, r, assets, name)
	}
	return kind != ""
}

func send(w http.ResponseWriter, status int, title string, bar node, content ...node) {
	page := bytes.NewBufferString("<!doctype html>\n")
	_ = html.Render(page, el("html", attrs{"lang", "en"}, // a buffer never fails
		el("head",
			el("meta", attrs{"charset", "utf-8"}),
			el("meta", attrs{"name", "viewport", "content", "width=device-width, initial-scale=1"}),
			el("title", title+" · hotcell"),
			el("link", attrs{"rel", "stylesheet", "href", Root + "/style.css"}),
			el("link", attrs{"rel", "icon", "href", Root + "/icon.svg"}),
		),
		el("body",
			el("header.top", el("a.brand", attrs{"href", Root}, el("img", attrs{"src", Root + "/icon.svg", "alt", ""}), "hotcell"), bar),
			el("main", content),
		),
	))
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // a client that has gone cannot be told
}

func (v *visit) show(title string, content ...node) error {
	if err := v.fleet.Health(); err != nil {
		content = append([]node{el("p.problem", attrs{"role", "status"}, "Nothing new is admitted: "+err.Error()+".")}, content...)
	}
	send(v.w, http.StatusOK, title, v.bar(), content...)
	return nil
}

// bar has the links to the other pages, and says who is signed in.
func (v *visit) bar() node {
	type tab struct{ name, path string }
	tabs := []tab{{"Sandboxes", v.path()}, {"Runs", v.path("runs")}, {"Audit", v.path("audit")}, {"Access", v.path("access")}, {"Verify", v.path("verify")}}
	switch v.tenant {
	case "":
		tabs = []tab{{"Tenants", Root}, tabs[2], tabs[3], tabs[4]}
	case audit.LocalTenant:
		tabs = slices.Delete(tabs, 0, 1)
	}
	nav := el("nav")
	for _, t := range tabs {
		isHere := v.r.URL.Path == t.path || t.path != v.path() && strings.HasPrefix(v.r.URL.Path, t.path+"/")
		nav.AppendChild(link(t.path, t.name, attrs{"aria-current", map[bool]string{false: "false", true: "page"}[isHere]}))
	}
	return el("div.bar", nav, el("form.who", attrs{"method", "post", "action", Root + "/sign-out"},
		when(v.key.Operator, link(Root, "operator")), when(v.tenant != "", el("strong", v.tenant)), el("button", "Sign out")))
}
