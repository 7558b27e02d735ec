package egress

import (
	"context"
	"errors"
	"fmt"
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

const mostPlaceholders = 4

// shortestMasked is the length below which a secret would be found all over a reply.
const shortestMasked = 4

// A secret's placeholder is these two around its name.
const beforeSecret, afterSecret = "${e2b.secrets.", "}"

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
		target, err := parseHost(host)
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
	return h, nil
}

// checkHeader never repeats the value.
func checkHeader(name, value string) error {
	framing := []string{"host", "content-length", "connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}
	switch {
	case len(name) > maxHeaderName || !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("a name is a token of up to %d bytes", maxHeaderName)
	case slices.Contains(framing, strings.ToLower(name)):
		return errors.New("it belongs to the connection")
	case len(value) > maxHeaderValue || !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("a value is one line of up to %d bytes", maxHeaderValue)
	case strings.Count(value, "${e2b.") != strings.Count(value, beforeSecret) || strings.Count(value, beforeSecret) > mostPlaceholders:
		return fmt.Errorf("the only placeholder is %sNAME%s, and a value may have %d", beforeSecret, afterSecret, mostPlaceholders)
	}
	return nil
}

// headersFor returns those of the very name, or else of the longest wildcard.
func (p *policy) headersFor(d destination) map[string]string {
	if p.headers == nil || d.port != 443 {
		return nil
	}
	found := p.headers.byHost[d.name]
	for parent := d.name; found == nil && parent != ""; {
		_, parent, _ = strings.Cut(parent, ".")
		found = p.headers.byHost["*."+parent]
	}
	return found
}

func holdsSecret(headers map[string]string) bool {
	for _, value := range headers {
		if strings.Contains(value, beforeSecret) {
			return true
		}
	}
	return false
}

// fill returns the headers for a request, the names of the secrets in them, and the values
// that must not come back.
func (p *policy) fill(ctx context.Context, d destination) (filled http.Header, names, values []string, _ error) {
	filled = http.Header{}
	for header, template := range p.headersFor(d) {
		parts := strings.Split(template, beforeSecret)
		for i, part := range parts[1:] {
			name, rest, closed := strings.Cut(part, afterSecret)
			value, err := p.headers.secret(ctx, name)
			// As a file or a terminal leaves it.
			if value = strings.TrimSpace(value); err != nil || !closed || !httpguts.ValidHeaderFieldValue(value) {
				return nil, nil, nil, &denial{reason: fmt.Sprintf("its header %s needs the secret %.128q, which is missing or is not one line", header, name)}
			}
			if parts[i+1] = value + rest; !slices.Contains(names, name) {
				names = append(names, name)
			}
			if len(value) >= shortestMasked && !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		filled.Set(header, strings.Join(parts, ""))
	}
	return filled, names, values, nil
}
