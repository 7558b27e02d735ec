package contract

import (
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

func quote(value string) string { return document.Quote(value) }

// oneOf lists two or more choices as "a, b or c".
func oneOf[T ~string](choices []T) string {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
