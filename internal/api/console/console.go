//go:build linux

// Package console serves the pages that show what agents did. They have no script, and load nothing
// from elsewhere. Most of what is on them came from a sandbox: see markup.go for how that stays text.
package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// Root is the path of the first page.
const Root = "/console"

// pageSize is the most rows of a listing.
const pageSize = 50

// Has reports whether a path is the console's.
func Has(path string) bool { return path == Root || strings.HasPrefix(path, Root+"/") }

// A visit is a request of one who is signed in.
type visit struct {
	fleet *fleet.Fleet
	w     http.ResponseWriter
	r     *http.Request
	key   store.Key
	// tenant is whose page it is. It is empty on the operator's own.
	tenant string
}

// Routes returns those for requests that [Receive] has let through.
func Routes(f *fleet.Fleet) (routes []rest.Route) {
	const tenant = Root + "/tenants/{tenant}"
	for pattern, serve := range map[string]func(*visit) error{
		"GET " + Root:                  (*visit).home,
		"GET " + Root + "/{$}":         (*visit).home,
		"POST " + signInPath:           (*visit).signIn,
		"POST " + Root + "/sign-out":   (*visit).signOut,
		"GET " + Root + "/audit":       (*visit).audit,
		"GET " + Root + "/verify":      (*visit).verification,
		"GET " + tenant:                (*visit).sandboxes,
		"GET " + tenant + "/runs":      (*visit).runs,
		"GET " + tenant + "/runs/{id}": (*visit).run,
		"GET " + Root + "/access":      (*visit).access,
		"GET " + tenant + "/audit":     (*visit).audit,
		"GET " + tenant + "/access":    (*visit).access,
		"GET " + tenant + "/verify":    (*visit).verification,

		"GET " + tenant + "/runs/{id}/receipt":            (*visit).sendReceipt,
		"GET " + tenant + "/runs/{id}/artifacts/{sha256}": (*visit).sendArtifact,
		"POST " + Root + "/keys/{key}/revoke":             (*visit).revokeKey,
		"POST " + tenant + "/runs/{id}/patch":             (*visit).livePatch,
		"POST " + tenant + "/runs/{id}/kill":              (*visit).kill,
		"POST " + tenant + "/grants/{grant}/revoke":       (*visit).revokeGrant,
		"POST " + tenant + "/keys/{key}/revoke":           (*visit).revokeKey,
	} {
		routes = append(routes, rest.Route{Pattern: pattern, Handle: func(w http.ResponseWriter, r *http.Request, _ string) error {
			v := &visit{fleet: f, w: w, r: r, key: *keyOf(r)}
			if err := v.chooseTenant(r.PathValue("tenant")); err != nil {
				return err
			}
			return serve(v)
		}})
	}
	return routes
}

// chooseTenant is the one check of whose pages may be seen. A tenant gets the same answer for
// another's as for those of nobody.
func (v *visit) chooseTenant(name string) error {
	if v.tenant = v.key.Tenant; name == "" || name == v.tenant {
		return nil
	} else if !v.key.Operator {
		return rest.Errorf(http.StatusForbidden, "this key shows only the tenant %s: sign out, and sign in with another", v.tenant)
	}
	all, err := v.tenants()
	if v.tenant = name; err == nil && !slices.Contains(all, name) {
		return rest.Errorf(http.StatusNotFound, "there is no tenant %.100q", name)
	}
	return err
}

// tenants returns their names, and last that of the command line.
func (v *visit) tenants() (names []string, _ error) {
	all, err := v.fleet.Store.Tenants(v.r.Context())
	for _, tenant := range all {
		names = append(names, tenant.Name)
	}
	return append(names, audit.LocalTenant), err
}

// pathOf returns that of one of a tenant's pages.
func pathOf(tenant string, parts ...string) string {
	path := Root
	if tenant != "" {
		path += "/tenants/" + url.PathEscape(tenant)
	}
	for _, part := range parts {
		path += "/" + url.PathEscape(part)
	}
	return path
}

func (v *visit) path(parts ...string) string { return pathOf(v.tenant, parts...) }

func (v *visit) query(name string) string { return strings.TrimSpace(v.r.URL.Query().Get(name)) }

// with returns the address of this page, with one parameter changed.
func (v *visit) with(name, value string) string {
	query := v.r.URL.Query()
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}

func (v *visit) goTo(path string) error {
	http.Redirect(v.w, v.r, path, http.StatusSeeOther)
	return nil
}

// home lists the tenants, for the operator.
func (v *visit) home() error {
	if !v.key.Operator {
		return v.goTo(v.path())
	}
	names, err := v.tenants()
	if err != nil {
		return err
	}
	rows := table("Tenant", "Shows")
	for _, name := range names {
		if name == audit.LocalTenant {
			rows.add(link(pathOf(name, "runs"), name), "hotcell run and hotcell mcp, in this state directory")
		} else {
			rows.add(link(pathOf(name), name), "What its keys have made")
		}
	}
	return v.show("Tenants", el("h1", "Tenants"), rows.or(""))
}
