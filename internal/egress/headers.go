package egress

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// The bounds on a grant's headers, which are E2B's.
const (
	mostHeaderHosts, mostHeaders  = 10, 20
	maxHeaderName, maxHeaderValue = 64, 2048
)

// maxFilled bounds the secrets in one request's headers, together.
const maxFilled = 16 << 10

// shortestMasked is the length below which a secret would be found all over a reply.
const shortestMasked = 4

// A secret's placeholder is these two around its name.
const beforeSecret, afterSecret = "${e2b.secrets.", "}" //nolint:gosec // It is no secret itself.

// headers are those that a grant sets.
type headers struct {
	// byHost has names, and *.names.
	byHost map[string]map[string]string
	secret func(context.Context, string) (string, error)
}

func newHeaders(grant *Grant) (*headers, error) {
	if len(grant.Headers) > mostHeaderHosts {
		return nil, fmt.Errorf("headers may be set for %d hosts: use *.name", mostHeaderHosts)
	}
	h := &headers{map[string]map[string]string{}, grant.Secret}
	for host, given := range grant.Headers {
		target, err := ParseHost(host)
		if err != nil {
			return nil, fmt.Errorf("cannot set headers: %w", err)
		}
		if host = target.Name; target.Wildcard {
			host = "*." + host
		}
		if host == "" || h.byHost[host] != nil || len(given) > mostHeaders {
			return nil, fmt.Errorf("headers are set for a name or *.name, once, and number at most %d", mostHeaders)
		}
		h.byHost[host] = map[string]string{}
		for name, value := range given {
			if err := checkHeader(name, value); err != nil {
				return nil, fmt.Errorf("cannot set the header %.64q for %s: %w", name, host, err)
			}
			h.byHost[host][http.CanonicalHeaderKey(name)] = value
		}
	}
	if len(h.audiences()) > mostHeaderHosts*mostHeaders {
		return nil, fmt.Errorf("headers may name %d secrets in all", mostHeaderHosts*mostHeaders)
	}
	return h, nil
}

// checkHeader never repeats the value.
func checkHeader(name, value string) error {
	framing := []string{"host", "content-length", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "forwarded"}
	lower := strings.ToLower(name)
	switch {
	case len(name) > maxHeaderName || !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("a name is a token of up to %d bytes", maxHeaderName)
	case slices.Contains(framing, lower) || strings.HasPrefix(lower, "proxy-") || strings.HasPrefix(lower, "x-forwarded-"):
		return errors.New("it belongs to the connection")
	case len(value) > maxHeaderValue || !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("a value is one line of up to %d bytes", maxHeaderValue)
	case strings.Count(value, "${e2b.") != strings.Count(value, beforeSecret):
		return fmt.Errorf("the only placeholder is %sNAME%s", beforeSecret, afterSecret)
	}
	return nil
}

// of returns those of the very name, or else of the longest wildcard.
func (h *headers) of(name string) map[string]string {
	if h == nil {
		return nil
	}
	found := h.byHost[name]
	for parent := name; found == nil && parent != ""; {
		_, parent, _ = strings.Cut(parent, ".")
		found = h.byHost["*."+parent]
	}
	return found
}

// headersFor returns those that are set on requests to a destination.
func (p *policy) headersFor(d destination) map[string]string {
	if d.port != 443 {
		return nil
	}
	return p.headers.of(d.name)
}

// storedGrant returns the name of a stored secret's grant, which no variable or operation can have.
func storedGrant(name string) string { return "e2b.secrets." + strings.ToLower(name) }

// audiences returns the hosts that each stored secret is sent to, by the name of its grant.
func (h *headers) audiences() map[string][]string {
	all := map[string][]string{}
	for host, templates := range h.byHost {
		for _, template := range templates {
			for _, part := range strings.Split(template, beforeSecret)[1:] {
				name, _, _ := strings.Cut(part, afterSecret)
				all[storedGrant(name)] = append(all[storedGrant(name)], host)
			}
		}
	}
	return all
}

func holdsSecret(headers map[string]string) bool {
	for _, value := range headers {
		if strings.Contains(value, beforeSecret) {
			return true
		}
	}
	return false
}

// fill returns a host's headers with their secrets in place, and those secrets by name.
func (p *policy) fill(ctx context.Context, d destination) (filled http.Header, secrets map[string]string, _ error) {
	templates := p.headers.of(d.name)
	if len(templates) == 0 {
		return nil, nil, nil
	} else if holdsSecret(templates) && p.lendsSecret(d) {
		// What is masked of an echo would show whether a guess overlaps the operator's.
		return nil, nil, &denial{reason: "the template uses a secret on this host, so the caller's rules cannot"}
	}
	filled, secrets = http.Header{}, map[string]string{}
	size := 0
	for header, template := range templates {
		parts := strings.Split(template, beforeSecret)
		for i, part := range parts[1:] {
			name, rest, closed := strings.Cut(part, afterSecret)
			if secrets[name] == "" {
				if value, err := p.headers.secret(ctx, name); err == nil {
					secrets[name] = strings.TrimSpace(value) // as a file or a terminal leaves it
				}
			}
			if value := secrets[name]; value == "" || !closed || !httpguts.ValidHeaderFieldValue(value) {
				return nil, nil, &denial{reason: fmt.Sprintf("its header %s needs the secret %.128q, which is missing or is not one line", header, name)}
			} else if size += len(value); size > maxFilled || len(secrets) > mostHeaders {
				return nil, nil, &denial{reason: fmt.Sprintf("its headers may hold %d secrets, and %d KiB of them", mostHeaders, maxFilled>>10)}
			}
			parts[i+1] = secrets[name] + rest
		}
		filled.Set(header, strings.Join(parts, ""))
	}
	return filled, secrets, nil
}

func maskable(secrets map[string]string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Values(secrets)), func(value string) bool { return len(value) < shortestMasked })
}
