//go:build linux

package envd

import (
	"slices"
	"strings"
)

// withoutShell is for a sandbox that has none. E2B's clients give every command to bash, so a
// line that only names a program and its arguments is taken apart here. Any other is left as it
// is, for the tier to refuse.
func withoutShell(argv []string) []string {
	if len(argv) == 4 && slices.Equal(argv[:3], []string{"/bin/bash", "-l", "-c"}) {
		if words := plainWords(argv[3]); len(words) > 0 && !strings.Contains(words[0], "=") {
			return words
		}
	}
	return argv
}

// plainWords splits a line as bash would, or returns nil if bash might do more than that.
func plainWords(line string) (words []string) {
	var word []byte
	for rest := strings.TrimSpace(line) + " "; rest != ""; {
		next := rest[0]
		switch rest = rest[1:]; {
		case next == ' ' || next == '\t':
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		case next == '\'' || next == '"':
			quoted, after, closed := strings.Cut(rest, string(next))
			if !closed || next == '"' && strings.ContainsAny(quoted, "$`\\") {
				return nil
			} else if word == nil {
				word = []byte{} // even if it stays empty
			}
			word, rest = append(word, quoted...), after
		case strings.IndexByte("\n|&;<>()$`\\*?[]{}#~!", next) >= 0:
			return nil
		default:
			word = append(word, next)
		}
	}
	return words
}
