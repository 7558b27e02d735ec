package operation

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/document"
)

const (
	defaultTimeout, maxTimeout = 30 * time.Second, 10 * time.Minute
	defaultSettle              = time.Minute
	defaultLifetime            = contract.Duration(time.Hour)
	defaultUses                = 1000
)

// decodeOperation returns one even after an error.
func decodeOperation(n *document.Node) (*Operation, error) {
	o := &Operation{Name: n.Key, Timeout: defaultTimeout, Most: contract.Grant{Lifetime: defaultLifetime, Uses: defaultUses}}
	if err := contract.CheckOperation(n.Key); err != nil {
		return o, document.ErrorAt(n.Offset, "%w", err)
	}
	t := tableOf(n, "operation."+n.Key+".", "description", "arguments", "method", "url", "headers", "body", "form", "secret",
		"write", "timeout", "lifetime", "uses", "lookup", "compensate")
	t.text("description", func(text string) error { o.Description = text; return nil })
	t.text("secret", func(name string) (err error) {
		o.Secret = name
		_, err = checkSource(name, map[string]any{})
		return err
	})
	t.span("timeout", &o.Timeout, maxTimeout)
	t.with("lifetime", func(n *document.Node, name string) error { return n.Quantity(name, &o.Most.Lifetime) })
	t.with("uses", func(n *document.Node, name string) error { return n.Quantity(name, &o.Most.Uses) })

	t.method(&o.request)
	o.Write = o.request.method != http.MethodGet && o.request.method != http.MethodHead
	t.with("write", func(n *document.Node, _ string) (err error) { o.Write, err = n.Boolean(); return err })

	bound := scope{roots: []string{tenant, subject}, used: map[string]bool{}}
	if o.Write {
		bound = bound.with(effect)
	}
	bound.arguments, _ = o.setSchema(nil) // that one is right
	t.value("arguments", func(value any) (err error) {
		written, isTable := value.(map[string]any)
		if !isTable {
			return errors.New("it must be a JSON Schema, as a table of keys")
		}
		bound.arguments, err = o.setSchema(written)
		return err
	})
	t.request(&o.request, bound.with(arguments))
	t.headers(o, bound)
	t.demand(o.Secret == "" || isConfidential(o.request.origin), "a secret is sent only over https, or to loopback; change the url")
	t.demand(o.Write || t.members["lookup"] == nil && t.members["compensate"] == nil, "only a write has a lookup or a compensation; set write = true")
	t.with("lookup", func(n *document.Node, name string) error { return o.decodeLookup(n, name, bound.with(arguments)) })
	t.with("compensate", func(n *document.Node, name string) error { return o.decodeUndo(n, name, bound.with(arguments, result)) })
	o.ForSubject = bound.used[subject]
	return o, t.err
}

func (t *table) span(key string, into *time.Duration, most time.Duration) {
	t.with(key, func(n *document.Node, name string) error {
		if n.Quantity(name, (*contract.Duration)(into)) != nil || *into < 0 || *into > most {
			return blame(n, name, fmt.Errorf(`it must be above zero and at most %s; write a duration such as "30s"`, contract.Duration(most)))
		}
		return nil
	})
}

func (t *table) method(r *request) {
	r.method = http.MethodGet
	t.text("method", func(text string) error {
		methods := []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
		if r.method = strings.ToUpper(text); !slices.Contains(methods, r.method) {
			return fmt.Errorf("it cannot be %.20q; choose from %s", text, strings.Join(methods, ", "))
		}
		return nil
	})
}

func (t *table) request(r *request, s scope) {
	t.demand(t.members["url"] != nil, "it has no url; add one")
	t.text("url", func(text string) error { return r.parseURL(text, s) })
	t.text("form", func(text string) (err error) { r.form, err = s.parseFields(text); return err })
	t.value("body", func(value any) (err error) { r.body, err = s.parseBody(value); return err })
	_, isText := r.body.(string)
	t.demand(!isText, "its body is a string, which would be sent in quotes; write it as a table, such as { a = 1 }")
	t.demand(r.form == nil || r.body == nil, "it has both a body and a form; keep one")
	t.demand(r.form == nil && r.body == nil || r.method != http.MethodGet && r.method != http.MethodHead, `its method takes no body; set method = "POST"`)
}

// headers reads those of an operation. No argument is in their scope.
func (t *table) headers(o *Operation, s scope) {
	if o.request.headers = map[string]text{}; o.Secret != "" {
		s = s.with(secret)
	}
	t.each("headers", func(n *document.Node) error {
		name, canonical := t.prefix+"headers."+document.Quote(n.Key), http.CanonicalHeaderKey(n.Key)
		if err := n.Expect(name, document.String); err != nil {
			return err
		}
		value, err := s.parse(n.Text)
		switch _, reserved := checkSource("NAME", map[string]any{"headers": []string{n.Key}}); {
		case reserved != nil || canonical == KeyHeader || canonical == "Accept-Encoding":
			err = errors.New("it is no header's name, or is one that the broker sets; remove it")
		case !httpguts.ValidHeaderFieldValue(n.Text) || o.request.headers[canonical] != nil:
			err = errors.New("a header is given once, on one line")
		}
		o.request.headers[canonical] = value
		return blame(n, name, err)
	})
	if o.Secret != "" && !s.used[secret] {
		t.demand(o.request.headers["Authorization"] == nil, "no header has its secret; write ${secret} in one")
		o.request.headers["Authorization"] = text{"Bearer ", secret, ""}
	}
}

func isConfidential(origin string) bool {
	u, err := url.Parse(origin)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(u.Hostname()) // a name is no loopback
	return u.Scheme == "https" || address.IsLoopback() || u.Hostname() == "localhost"
}

func (o *Operation) decodeLookup(n *document.Node, name string, s scope) error {
	l, t := &Lookup{Settle: defaultSettle}, tableOf(n, name+".", "method", "url", "body", "form", "found", "settle")
	o.Lookup, l.request.headers, l.request.strict = l, o.request.headers, true
	t.method(&l.request)
	own := scope{s.roots, s.arguments, map[string]bool{}}
	t.request(&l.request, own)
	maps.Copy(s.used, own.used)
	l.ByID = own.used[effect]
	t.text("found", func(path string) error {
		if l.found = path; slices.Contains(strings.Split(path, "."), "") {
			return errors.New("it is a path in the reply; write one such as data.0")
		}
		return nil
	})
	t.span("settle", &l.Settle, 24*time.Hour)
	t.demand(l.request.origin == o.request.origin, "it gets the operation's credential, so its url must begin with "+o.request.origin)
	t.demand(own.used[effect] || own.used[arguments], "it does not say which write it asks about; put ${effect} or an argument in it")
	t.demand(l.request.method == http.MethodGet || l.request.method == http.MethodHead || l.request.method == http.MethodPost, "it must change nothing; use GET, HEAD or POST")
	return t.err
}

func (o *Operation) decodeUndo(n *document.Node, name string, s scope) error {
	c, t := &Compensation{arguments: map[string]any{}}, tableOf(n, name+".", "operation", "arguments")
	t.text("operation", func(name string) error { c.Operation = name; return nil })
	t.value("arguments", func(value any) (err error) { c.arguments, err = s.parseBody(value); return err })
	t.demand(c.Operation != "", "it names no operation; add one")
	o.Undo = c
	return t.err
}
