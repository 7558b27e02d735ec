package egress

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
)

// A credential is a secret, and the placeholder that the sandbox has for it.
type credential struct {
	name, placeholder string
	// value is zero for one that is leased, which the broker gives at each use.
	value   secret.Value
	headers []string
}

func newCredential(ctx context.Context, name string, source contract.Secret) (*credential, error) {
	value, err := secret.Load(ctx, name, source)
	return &credential{name, "hotcell_placeholder_" + rand.Text(), value, source.Headers}, err
}

// goesIn reports whether the secret may be put in a header. A server stores or
// repeats most headers, such as User-Agent, and would so hand the secret back.
func (c *credential) goesIn(header string) bool {
	if len(c.headers) > 0 {
		return slices.ContainsFunc(c.headers, func(name string) bool { return strings.EqualFold(name, header) })
	}
	header = strings.ToLower(header)
	return !strings.Contains(header, "-meta-") && slices.ContainsFunc(
		[]string{"authorization", "token", "api-key", "apikey", "auth-key", "access-key", "subscription-key"},
		func(ending string) bool { return strings.HasSuffix(header, ending) })
}

// inject replaces the placeholder, and reports whether it found one.
func (c *credential) inject(header http.Header, value secret.Value) (found bool) {
	replace := func(text string) string {
		found = found || strings.Contains(text, c.placeholder)
		return strings.Replace(text, c.placeholder, value.Reveal(), 1)
	}
	for name, values := range header {
		for i := 0; i < len(values) && c.goesIn(name); i++ {
			scheme, encoded, _ := strings.Cut(values[i], " ")
			if pair, err := base64.StdEncoding.DecodeString(encoded); err == nil && strings.EqualFold(scheme, "Basic") {
				values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(replace(string(pair))))
			} else {
				values[i] = replace(values[i])
			}
		}
	}
	return found
}

// lend takes a use of each secret that a request is to carry, and returns the values of the rules'.
// Until done is called, which it must be, the end of one's grant breaks the exchange off.
func (e *exchange) lend(ctx context.Context, interrupt func(), sent, granted http.Header, allowing []*rule) (lent map[*credential]secret.Value, done func(), _ error) {
	var uses []func()
	done = func() {
		for _, over := range uses {
			over()
		}
	}
	use := func(name string) (secret.Value, error) {
		value, over, err := e.c.holder.Use(ctx, name, func() {
			e.outcome.CompareAndSwap(nil, new(errors.New("it was broken off at the end of the grant of "+name)))
			interrupt()
		})
		if err != nil {
			return value, &denial{reason: err.Error()}
		}
		uses = append(uses, over)
		return value, nil
	}
	for _, name := range e.record.Secrets {
		if _, err := use(storedGrant(name)); err != nil {
			e.record.Secrets = nil
			return nil, done, err
		}
	}
	lent = map[*credential]secret.Value{}
	for _, r := range allowing {
		if _, has := lent[r.secret]; has || r.secret == nil || !e.secure {
			continue
		}
		trial := sent.Clone()
		if maps.Copy(trial, granted.Clone()); !r.secret.inject(trial, secret.Value{}) {
			continue
		}
		leased, err := use(r.secret.name)
		if err != nil {
			e.record.Secrets = nil
			return nil, done, err
		} else if lent[r.secret] = r.secret.value; leased.Reveal() != "" {
			lent[r.secret], e.filled = leased, append(e.filled, leased.Reveal())
		}
	}
	return lent, done, nil
}

// masks reports whether replies from a host could hold a secret.
func (p *policy) masks(d destination) bool {
	return p.lendsSecret(d) || holdsSecret(p.headers.of(d.name))
}

func (p *policy) lendsSecret(d destination) bool {
	return slices.ContainsFunc(p.rules, func(r *rule) bool { return r.secret != nil && r.names(d) })
}

// masker returns one for all secrets that the exchange could meet. A lease may be made while a reply is open.
func (e *exchange) masker() *secret.Masker {
	m := new(secret.Masker)
	for _, value := range e.filled {
		m.Add(value)
	}
	for _, c := range e.c.policy.secrets {
		if value := c.value.Reveal(); value != "" {
			m.Add(value)
		} else {
			m.More = e.c.holder.Leased
		}
	}
	return m
}
