package document

import (
	"strconv"
	"strings"
)

// MaxQuoted is how many bytes of a user's value an error repeats.
const MaxQuoted = 80

// Quote makes a user's value short and safe to print on a terminal.
func Quote(value string) string {
	if len(value) > MaxQuoted {
		return strconv.Quote(value[:MaxQuoted]) + "..."
	}
	return strconv.Quote(value)
}

// printable does for a library's message, which may repeat a user's key, what
// Quote does for a value.
func printable(message string) string {
	const most = 3 * MaxQuoted
	if len(message) > most {
		message = message[:most] + "..."
	}
	return strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return '?'
	}, message)
}
