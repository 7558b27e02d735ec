package egress

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
)

// A credential is a secret, and the placeholder that the sandbox has for it.
type credential struct {
	name, placeholder string
	value             secret.Value
	headers           []string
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
func (c *credential) inject(header http.Header) (found bool) {
	replace := func(text string) string {
		found = found || strings.Contains(text, c.placeholder)
		return strings.Replace(text, c.placeholder, c.value.Reveal(), 1)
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

// masks reports whether replies from a host could hold a secret.
func (p *policy) masks(d destination) bool {
	return p.lendsSecret(d) || holdsSecret(p.headers.of(d.name))
}

func (p *policy) lendsSecret(d destination) bool {
	return slices.ContainsFunc(p.rules, func(r *rule) bool { return r.secret != nil && r.names(d) })
}

// masker returns one for all of the policy's secrets, and for more.
func (p *policy) masker(more ...string) *masker {
	m := new(masker)
	for _, value := range more {
		m.add(value)
	}
	for _, c := range p.secrets {
		m.add(c.value.Reveal())
	}
	return m
}
