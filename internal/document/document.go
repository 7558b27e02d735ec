// Package document reads TOML and JSON strictly, into a tree that knows where each value
// is, so that an error can name its line.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// MaxBytes bounds a document.
const MaxBytes = 1 << 20

// Decode has read, which is [TOML] or [JSON], make a tree, and decode make sense of it.
func Decode[T any](data []byte, read func([]byte) (*Node, error), decode func(*Node) (*T, error)) (*T, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %dMiB; keep large data in a file of its own", MaxBytes>>20)
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	// Otherwise a script in a multi-line string would keep its carriage returns.
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	if err := checkEncoding(data); err != nil {
		return nil, withLine(data, err)
	}
	root, err := read(data)
	if err != nil {
		return nil, withLine(data, err)
	}
	decoded, err := decode(root)
	if err != nil {
		return nil, withLine(data, err)
	}
	return decoded, nil
}

// checkEncoding comes first because encoding/json would replace a bad byte, and
// so change a path or an argument without a word.
func checkEncoding(data []byte) error {
	if len(data) >= 2 {
		if head := string(data[:2]); head == "\xff\xfe" || head == "\xfe\xff" || strings.Count(head, "\x00") == 1 {
			return errors.New("it looks like UTF-16; save it as UTF-8")
		}
	}
	for offset := 0; offset < len(data); {
		r, size := utf8.DecodeRune(data[offset:])
		if r == utf8.RuneError && size == 1 {
			return ErrorAt(offset, "byte %#x is not UTF-8; save it as UTF-8", data[offset])
		}
		offset += size
	}
	return nil
}
