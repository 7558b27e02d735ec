package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Masker overwrites secrets with asterisks, which keeps every length and frame
// valid. It knows the usual spellings of an echo, and cannot know all.
type Masker struct {
	// More, if set, is asked before each search for the secrets that there are by then.
	More func() []string

	secrets []string
	needles []needle
}

// A needle is one spelling. In base64, the character before it and the one after
// may hold some bits of the secret too.
type needle struct {
	text          []byte
	before, after int
}

// Add has it look for one more.
func (m *Masker) Add(secret string) {
	if slices.Contains(m.secrets, secret) {
		return
	}
	m.secrets = append(m.secrets, secret)
	quoted, _ := json.Marshal(secret) // a string always encodes
	spellings := []string{secret, url.QueryEscape(secret), string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(secret, "/", `\/`)}
	slices.Sort(spellings)
	for _, spelling := range slices.Compact(spellings) {
		m.needles = append(m.needles, needle{text: []byte(spelling)})
	}
	// In Basic credentials, it may start at any of three places in a group.
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		first, end := offset*8, (offset+len(secret))*8 // in bits, of which a character holds six
		// A lease's id may be a single byte, which at one offset fills no character.
		if from, to := (first+5)/6, end/6; from < to {
			m.needles = append(m.needles, needle{[]byte(encoded[from:to]), min(first%6, 1), min(end%6, 1)})
		}
	}
}

// Mask overwrites out wherever raw has a secret. Searching the one and writing the
// other, it finds secrets that overlap.
func (m *Masker) Mask(out, raw []byte) {
	if m.More != nil {
		for _, secret := range m.More() {
			m.Add(secret)
		}
	}
	for _, n := range m.needles {
		for from := 0; ; from++ {
			at := bytes.Index(raw[from:], n.text)
			if at < 0 {
				break
			}
			from += at
			for i := max(from-n.before, 0); i < min(from+len(n.text)+n.after, len(out)); i++ {
				out[i] = '*'
			}
		}
	}
}

// Unfinished returns the length of the longest end of p that begins a secret.
func (m *Masker) Unfinished(p []byte) (longest int) {
	for _, n := range m.needles {
		for length := min(len(n.text)+n.after-1, len(p)); length > 0; length-- {
			if p[len(p)-length] == n.text[0] && bytes.HasSuffix(p, n.text[:length]) {
				longest = max(longest, min(length+n.before, len(p)))
				break
			}
		}
	}
	return longest
}

// Text returns s, masked.
func (m *Masker) Text(s string) string {
	p := []byte(s)
	m.Mask(p, []byte(s))
	return string(p)
}

// Header masks h in place.
func (m *Masker) Header(h http.Header) {
	for name, values := range h {
		for i := range values {
			values[i] = m.Text(values[i])
		}
		// A name has lost its letter case, and could not be masked and stay a name.
		if slices.ContainsFunc(m.needles, func(n needle) bool {
			return strings.Contains(strings.ToLower(name), strings.ToLower(string(n.text)))
		}) {
			delete(h, name)
		}
	}
}
