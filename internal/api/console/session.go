//go:build linux

package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

const (
	signInPath  = Root + "/sign-in"
	sessionLife = 12 * time.Hour
	// maxForm bounds the body of a request.
	maxForm = 16 << 10

	cookieName = "hotcell-console"
	// A browser takes a cookie with this prefix only from the host itself, and so not from a sandbox's port beneath it.
	hostOnly = "__Host-"
)

// policy would keep markup from doing harm, if any got onto a page.
const policy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

type keyKey struct{}

// Received reports whether a request has been through [Receive], so that a person reads its reply.
func Received(r *http.Request) bool { return r.Context().Value(keyKey{}) != nil }

// keyOf has no ID for one who is not signed in.
func keyOf(r *http.Request) *store.Key { return r.Context().Value(keyKey{}).(*store.Key) }

// Receive returns the key behind a request. If that is nil and so is the error, it has answered.
func Receive(w http.ResponseWriter, r *http.Request, keys *store.Store) (*http.Request, *store.Key, error) {
	for name, value := range map[string]string{
		"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store", "Referrer-Policy": "same-origin",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
	} {
		w.Header().Set(name, value)
	}
	key := new(store.Key)
	r = r.WithContext(context.WithValue(r.Context(), keyKey{}, key))
	// SameSite is not enough: a sandbox's port is another origin, but may be the same site.
	if new(http.CrossOriginProtection).Check(r) != nil {
		return r, nil, rest.Errorf(http.StatusForbidden, "this request came from another site's page, so nothing was done")
	} else if sendAsset(w, r) {
		return r, nil, nil
	}
	var err error
	isSigningIn := r.Method == http.MethodPost && r.URL.Path == signInPath
	if isSigningIn {
		*key, err = keyInForm(w, r, keys)
	} else {
		*key, err = keyInCookie(r, keys)
	}
	switch {
	case err == nil:
		return r, key, nil
	case !errors.Is(err, store.ErrNotFound):
		return r, nil, err
	case isSigningIn:
		return r, nil, rest.Errorf(http.StatusUnauthorized, "that key is unknown, or has been revoked")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return r, nil, rest.Errorf(http.StatusUnauthorized, "the session has ended, so nothing was done: sign in, and try again")
	}
	w.Header().Set("Connection", "close") // a stranger keeps none
	askForKey(w, http.StatusOK, "", r.URL.RequestURI())
	return r, nil, nil
}

func keyInForm(w http.ResponseWriter, r *http.Request, keys *store.Store) (store.Key, error) {
	if r.Body = http.MaxBytesReader(w, r.Body, maxForm); r.ParseForm() != nil {
		return store.Key{}, rest.Malformed("the form is malformed, or is over %d KiB: paste only the key", maxForm>>10)
	}
	// It may have been pasted with its `export E2B_API_KEY=`.
	given := r.PostForm.Get("key")
	return keys.Authenticate(r.Context(), strings.Trim(given[strings.LastIndexByte(given, '=')+1:], " \t\r\n\"'"))
}

func keyInCookie(r *http.Request, keys *store.Store) (store.Key, error) {
	// Of two, one was planted by a page of the same site.
	if found := r.CookiesNamed(cookieFor(r, "").Name); len(found) == 1 {
		return keys.SignedIn(r.Context(), found[0].Value)
	}
	return store.Key{}, store.ErrNotFound
}

// cookieFor returns one that holds a session's token or, with none, removes that.
func cookieFor(r *http.Request, token string) *http.Cookie {
	name, path, age := cookieName, Root, 0
	if rest.IsSecure(r) {
		name, path = hostOnly+cookieName, "/"
	}
	if token == "" {
		age = -1
	}
	//nolint:gosec // Over plain HTTP, as on loopback, not every browser would send a Secure one back.
	return &http.Cookie{Name: name, Value: token, Path: path, MaxAge: age, Secure: rest.IsSecure(r), HttpOnly: true, SameSite: http.SameSiteLaxMode}
}

// DropSession takes the console's cookie out of a request that is going to a sandbox.
func DropSession(header http.Header) {
	for i, line := range header["Cookie"] {
		if strings.Contains(line, cookieName) {
			header["Cookie"][i] = strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(line, ";"), func(pair string) bool {
				name, _, _ := strings.Cut(pair, "=")
				return strings.TrimPrefix(strings.TrimSpace(name), hostOnly) == cookieName
			}), ";"))
		}
	}
}

func (v *visit) signIn() error {
	var token string
	err := v.fleet.ChangeSecrets(v.r.Context(), v.key.Tenant, func(s *store.Store) (err error) {
		token, err = s.SignIn(v.r.Context(), v.key, time.Now().Add(sessionLife))
		return err
	})
	if err != nil {
		return err
	}
	http.SetCookie(v.w, cookieFor(v.r, token))
	return v.goTo(within(v.r.PostForm.Get("to")))
}

// within returns an address that a form has given, or the first page if that leads out of the console.
func within(address string) string {
	to, err := url.Parse(address)
	if err != nil || !Has(path.Clean(to.Path)) || path.Clean(to.Path) == signInPath {
		return Root
	}
	return (&url.URL{Path: path.Clean(to.Path), RawQuery: to.Query().Encode()}).String()
}

func (v *visit) signOut() error {
	http.SetCookie(v.w, cookieFor(v.r, ""))
	return v.goTo(Root)
}

func askForKey(w http.ResponseWriter, status int, problem, then string) {
	send(w, status, "Sign in", nil, el("form.sign-in", attrs{"method", "post", "action", signInPath},
		el("h1", "Sign in"),
		when(problem != "", el("p.problem", attrs{"role", "alert"}, sentence(problem))),
		el("label", "API key", el("input", attrs{"name", "key", "type", "password", "placeholder", "e2b_…", "required", "", "autofocus", ""})),
		el("input", attrs{"name", "to", "type", "hidden", "value", within(then)}),
		el("button.main", "Sign in"),
		el("p.quiet", "A tenant's key, such as the one that the server printed at its first start, shows that tenant. One from ",
			el("code", "hotcell key create --operator"), " shows them all, and the runs of the command line."),
	))
}

// Fail answers a request that was [Received] with an error.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	status, key := rest.Status(err), keyOf(r)
	if status == http.StatusUnauthorized {
		askForKey(w, status, err.Error(), r.PostForm.Get("to"))
		return
	}
	var bar node
	if key.ID != "" {
		bar = (&visit{r: r, key: *key, tenant: key.Tenant}).bar()
	}
	send(w, status, http.StatusText(status), bar, el("h1", http.StatusText(status)), problem(key, err), el("p", link(Root, "To the first page")))
}

// problem shows an error. One that nobody foresaw may name the host's files or its database, and is for the operator.
func problem(key *store.Key, err error) node {
	if rest.Status(err) == http.StatusInternalServerError && !key.Operator {
		return el("p.problem", "The server has failed at this. Its log says why.")
	}
	return el("p.problem", sentence(err.Error()))
}
