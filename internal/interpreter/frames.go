package interpreter

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// maxFrame is PIPE_BUF: the most that a kernel can write with no child's output in the middle.
const maxFrame = 4096

// A framer divides one of a kernel's outputs into frames and the rest. It holds at most one
// frame. What begins like a frame and does not end like one is output.
type framer struct {
	// mark begins a frame. Its first byte is nowhere else in it, and never in JSON.
	mark []byte
	// Neither may keep what it is given. A frame comes without its mark and its newline.
	output, frame func([]byte)

	held []byte
}

func (f *framer) write(p []byte) {
	for len(p) > 0 {
		switch {
		case len(f.held) == 0:
			p = f.seek(p)
		case len(f.held) < len(f.mark):
			p = f.readMark(p)
		default:
			p = f.readFrame(p)
		}
	}
}

// seek passes output on, up to a mark or what may be the start of one.
func (f *framer) seek(p []byte) (rest []byte) {
	at := bytes.Index(p, f.mark)
	if at < 0 {
		if at = bytes.LastIndexByte(p, f.mark[0]); at < 0 || !bytes.HasPrefix(f.mark, p[at:]) {
			at = len(p)
		}
	}
	if at > 0 {
		f.output(p[:at])
	}
	return f.hold(p[at:], len(f.mark))
}

func (f *framer) readMark(p []byte) (rest []byte) {
	wanted := f.mark[len(f.held):]
	if n := min(len(p), len(wanted)); bytes.Equal(p[:n], wanted[:n]) {
		return f.hold(p, n)
	}
	f.flush()
	return p
}

func (f *framer) readFrame(p []byte) (rest []byte) {
	room := maxFrame - len(f.held)
	end := bytes.IndexAny(p[:min(len(p), room)], "\n\x1e")
	if end < 0 {
		if rest = f.hold(p, room); len(f.held) == maxFrame {
			f.flush()
		}
		return rest
	}
	if rest = f.hold(p, end); rest[0] != '\n' {
		f.flush()
		return rest
	}
	f.frame(f.held[len(f.mark):])
	f.held = f.held[:0]
	return rest[1:]
}

// hold takes up to n bytes.
func (f *framer) hold(p []byte, n int) (rest []byte) {
	n = min(n, len(p))
	f.held = append(f.held, p[:n]...)
	return p[n:]
}

// flush gives up on what is held being a frame.
func (f *framer) flush() {
	if len(f.held) > 0 {
		f.output(f.held)
		f.held = f.held[:0]
	}
}

// A decoder turns bytes into text, and keeps a character whole that comes in two parts.
type decoder struct{ partial string }

func (d *decoder) decode(p []byte) string {
	text := d.partial + string(p)
	end := len(text)
	for i := end - 1; i >= max(0, len(text)-(utf8.UTFMax-1)); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRuneInString(text[i:]) {
				end = i
			}
			break
		}
	}
	d.partial = strings.Clone(text[end:])
	return repair(text[:end])
}

// rest returns what stands for a character that was never finished.
func (d *decoder) rest() (text string) {
	text, d.partial = repair(d.partial), ""
	return text
}

// repair replaces each byte that is not UTF-8, and not each run, which would depend on the reads.
func repair(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.Map(func(r rune) rune { return r }, text)
}
