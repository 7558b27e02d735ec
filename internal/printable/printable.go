// Package printable makes text from a sandbox or a caller safe for a terminal or a log.
package printable

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Text escapes what a terminal would act on, line ends included.
func Text(text string) string {
	var line []byte
	for _, r := range text {
		if unicode.IsPrint(r) {
			line = append(line, string(r)...)
		} else {
			line = append(line, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
	}
	return string(line)
}

// JSON returns a writer for whole JSON values. It escapes what an encoder lets pass, such as
// the C1 controls and those that reorder text, and so changes no value.
func JSON(w io.Writer) io.Writer { return jsonWriter{w} }

type jsonWriter struct{ to io.Writer }

func (w jsonWriter) Write(p []byte) (int, error) {
	safe := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r <= '~' || unicode.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	if _, err := w.to.Write(safe); err != nil {
		return 0, err
	}
	return len(p), nil
}
