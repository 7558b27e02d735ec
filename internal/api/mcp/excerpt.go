package mcp

import (
	"fmt"
	"unicode/utf8"
)

// kept is how much of each end of a long text a model is shown.
const kept = 12 << 10

// An excerpt keeps the two ends of all that is written to it.
type excerpt struct {
	head, tail []byte
	size       int64
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.size += int64(len(p))
	n := min(len(p), kept-len(e.head))
	e.head = append(e.head, p[:n]...)
	if e.tail = append(e.tail, p[max(n, len(p)-kept):]...); len(e.tail) > 2*kept {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-kept:]...)
	}
	return len(p), nil
}

// endLine ends the last line, unless it has an end.
func (e *excerpt) endLine() {
	last := e.tail
	if len(last) == 0 {
		last = e.head
	}
	if len(last) > 0 && last[len(last)-1] != '\n' {
		_, _ = e.Write([]byte{'\n'}) // it never fails
	}
}

// text returns all of it, or else its ends around a line that says how to see the rest.
func (e *excerpt) text(advice string) string {
	if e.size <= 2*kept {
		return string(e.head) + string(e.tail)
	}
	// The cuts fall between characters.
	head, tail := e.head, e.tail[len(e.tail)-kept:]
	for back := 1; back < utf8.UTFMax; back++ {
		if last := e.head[kept-back:]; utf8.RuneStart(last[0]) && !utf8.FullRune(last) {
			head = e.head[:kept-back]
		}
		if !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	return fmt.Sprintf("%s\n[... %d of %d bytes are cut here. %s ...]\n%s", head, e.size-int64(len(head)+len(tail)), e.size, advice, tail)
}
