package export

import (
	"slices"
	"strings"
)

// fitsWindows reports whether Windows would take a name for a plain file of just that name. It
// reads a colon as the start of a stream, drops final dots and spaces, and has devices in every
// folder. A tilde and a digit may be the short form of any other name.
func fitsWindows(name string) bool {
	for part := range strings.SplitSeq(strings.ToUpper(name), "/") {
		stem, _, _ := strings.Cut(part, ".")
		stem = strings.TrimRight(stem, " ")
		number, port := strings.CutPrefix(stem, "COM")
		if !port {
			number, port = strings.CutPrefix(stem, "LPT")
		}
		tilde := strings.LastIndexByte(stem, '~')
		switch {
		case strings.ContainsFunc(part, func(r rune) bool { return r < ' ' || strings.ContainsRune(`\:*?"<>|`, r) }),
			strings.TrimRight(part, ". ") != part,
			slices.Contains([]string{"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"}, stem),
			port && slices.Contains(strings.Split("0123456789¹²³", ""), number),
			len(stem) <= 8 && tilde > 0 && tilde < len(stem)-1 && strings.Trim(stem[tilde+1:], "0123456789") == "":
			return false
		}
	}
	return true
}
