//go:build linux

package code

import (
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// An asciiWriter takes whole JSON texts, and escapes all in them that is not ASCII. E2B's client
// decodes each piece from the network by itself, and would spoil a character that two share.
type asciiWriter struct{ io.Writer }

func (w asciiWriter) Write(text []byte) (int, error) {
	const piece, digits = 64 << 10, "0123456789abcdef"
	var out []byte
	for rest := text; len(rest) > 0; {
		n := 0
		for n < len(rest) && rest[n] < utf8.RuneSelf {
			n++
		}
		if n == len(text) {
			return w.Writer.Write(text)
		}
		if n > 0 {
			out = append(out, rest[:n]...)
		} else {
			var r rune
			var units [2]uint16
			r, n = utf8.DecodeRune(rest)
			for _, u := range utf16.AppendRune(units[:0], r) {
				out = append(out, '\\', 'u', digits[u>>12], digits[u>>8&15], digits[u>>4&15], digits[u&15])
			}
		}
		if rest = rest[n:]; len(out) >= piece || len(rest) == 0 {
			if _, err := w.Writer.Write(out); err != nil {
				return 0, err
			}
			out = out[:0]
		}
	}
	return len(text), nil
}
