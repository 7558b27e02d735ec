package operation

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"
)

// maxURL is what most servers take.
const maxURL = 8 << 10

// A request is the shape of one. A value can go only into a segment of its path, a field of its
// query or form, or a hole of its body, and is quoted for that place.
type request struct {
	method, origin string
	segments       []text
	query, form    []field
	headers        map[string]text
	body           any
	// strict is set for a look-up, which with a value left out would ask about something else.
	strict bool
}

// A field is NAME=VALUE. The name is literal, with its equals sign if it has one.
type field struct {
	name  string
	value text
}

func (r *request) build(ctx context.Context, values map[string]any) (*http.Request, error) {
	target, body, err := r.render(values)
	if err != nil {
		return nil, err
	}
	built, err := http.NewRequestWithContext(ctx, r.method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	built.Header = http.Header{"User-Agent": {"hotcell"}, "Accept": {"application/json, */*;q=0.5"}}
	if r.form != nil {
		built.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else if r.body != nil {
		built.Header.Set("Content-Type", "application/json")
	}
	for name, t := range r.headers {
		value, err := t.render(values, func(plain string) (string, error) { return plain, nil })
		if err != nil {
			return nil, err
		}
		built.Header.Set(name, value)
	}
	return built, nil
}

func (r *request) render(values map[string]any) (target string, body []byte, _ error) {
	target = r.origin
	for _, t := range r.segments {
		segment, err := t.render(values, inPath)
		if err != nil {
			return "", nil, err
		}
		target += "/" + segment
	}
	query, err := r.renderFields(r.query, values)
	if query != "" {
		target += "?" + query
	}
	if err == nil && len(target) > maxURL {
		err = fmt.Errorf("the arguments make a URL of over %d KiB: send less", maxURL>>10)
	}
	switch {
	case err != nil:
	case r.form != nil:
		var form string
		form, err = r.renderFields(r.form, values)
		body = []byte(form)
	case r.body != nil:
		filled, missing := fill(r.body, values)
		if body, err = json.Marshal(filled); r.strict && missing != "" {
			err = errMissing(missing)
		}
	}
	return target, body, err
}

// renderFields leaves out one whose whole value is an argument that was not given.
func (r *request) renderFields(fields []field, values map[string]any) (string, error) {
	var all []string
	for _, f := range fields {
		if path, alone := f.value.alone(); alone && !r.strict {
			if value, _ := follow(values, path); value == nil {
				continue
			}
		}
		value, err := f.value.render(values, inField)
		if err != nil {
			return "", err
		}
		all = append(all, f.name+value)
	}
	return strings.Join(all, "&"), nil
}

func inField(plain string) (string, error) {
	return strings.ReplaceAll(url.QueryEscape(plain), "+", "%20"), nil
}

// inPath refuses what escaping does not make safe: some servers and proxies decode a path, even
// twice, before they split it.
func inPath(plain string) (string, error) {
	if strings.Trim(plain, ". ") == "" || strings.ContainsAny(plain, `/\%;?#`) || strings.ContainsFunc(plain, unicode.IsControl) {
		return "", errors.New(`goes in a path, so it cannot be empty or only dots, or have a control character or any of / \ % ; ? #`)
	}
	return inField(plain)
}

// parseURL reads one with placeholders after its host.
func (r *request) parseURL(written string, s scope) (err error) {
	written, query, hasQuery := strings.Cut(written, "?")
	scheme, rest, whole := strings.Cut(written, "://")
	host, path, _ := strings.Cut(rest, "/")
	r.origin = strings.ToLower(scheme + "://" + host)
	if whole && strings.Contains(r.origin, "${") {
		return errors.New("its host has a placeholder; name the one host that gets the credential")
	} else if u, err := url.Parse(r.origin); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || strings.Contains(host, "#") {
		return errors.New("it must begin with https:// or http:// and a host, with no password; write one such as https://api.example.com/orders")
	}
	for segment := range strings.SplitSeq(path, "/") {
		t, err := s.parseEscaped(segment)
		if err != nil {
			return err
		}
		r.segments = append(r.segments, t)
	}
	if hasQuery {
		r.query, err = s.parseFields(query)
	}
	return err
}

func (s scope) parseFields(written string) (fields []field, _ error) {
	for pair := range strings.SplitSeq(written, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if strings.Contains(name, "${") {
			return nil, fmt.Errorf("the name %.40q has a placeholder; only a value can", name)
		}
		_, badName := s.parseEscaped(name)
		t, err := s.parseEscaped(value)
		if err = errors.Join(badName, err); err != nil {
			return nil, err
		}
		fields = append(fields, field{strings.TrimSuffix(pair, value), t})
	}
	return fields, nil
}

// parseEscaped demands that the literal parts be escaped already. Otherwise package url would
// spell the whole path anew, and undo the escaping of its values.
func (s scope) parseEscaped(written string) (text, error) {
	for _, root := range s.roots {
		if strings.Contains(written, "$"+root) {
			return nil, fmt.Errorf("$%s has no braces; write ${%[1]s}", root)
		}
	}
	t, err := s.parse(written)
	for i := 0; i < len(t) && err == nil; i += 2 {
		_, malformed := url.PathUnescape(t[i])
		if malformed != nil || strings.ContainsFunc(t[i], func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("\"#<>\\^`{|}", r) }) {
			err = fmt.Errorf("%.60q has a character that a URL cannot; percent-encode it, and write a placeholder as ${args.NAME}", written)
		}
	}
	return t, err
}
