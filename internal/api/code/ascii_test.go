//go:build linux

package code

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzASCII takes a kernel's raw JSON, which need not be UTF-8.
func FuzzASCII(f *testing.F) {
	for _, seed := range []string{"plain", "é€😀\u2028", "\xff\xe2\x82", `\\é\n`, strings.Repeat("aé", 1<<15)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out bytes.Buffer
		var got, want any
		in := []byte(`"` + text + `"`)
		if json.Unmarshal(in, &want) != nil {
			return
		} else if n, err := (asciiWriter{&out}).Write(in); n != len(in) || err != nil {
			t.Fatalf("wrote %d of %d: %v", n, len(in), err)
		}
		if err := json.Unmarshal(out.Bytes(), &got); err != nil || got != want || bytes.ContainsFunc(out.Bytes(), func(r rune) bool { return r >= utf8.RuneSelf }) {
			t.Errorf("%.200q became %.200q: %v", in, out.Bytes(), err)
		}
	})
}
