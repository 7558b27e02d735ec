package interpreter

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

const testMark = "\x1emark"

// divide returns a stream's output, with each frame in its place between < and >.
func divide(stream []byte, size int) (whole string, mostHeld int) {
	var out strings.Builder
	f := framer{mark: []byte(testMark), output: func(p []byte) { out.Write(p) }, frame: func(p []byte) { out.WriteString("<" + string(p) + ">") }}
	for part := range slices.Chunk(stream, size) {
		f.write(part)
		mostHeld = max(mostHeld, len(f.held))
	}
	f.flush()
	return out.String(), mostHeld
}

// FuzzFramer holds the framer and the decoder, however the reads fall, to a plain statement of each.
func FuzzFramer(f *testing.F) {
	longest := testMark + strings.Repeat("x", maxFrame-len(testMark)-1)
	for _, seed := range []string{
		"a" + testMark + "{}\nb\n", "\x1e\x1ema" + testMark + "\n\x1em", testMark + "torn" + testMark + "{}\n", testMark + "no end",
		longest + "\n", longest + "x\n" + testMark + "1\n", "é€😀\xf0\x9f\x98", "\xe2\x82a\x80\x80\x80\x80\xc3",
	} {
		for _, size := range []uint16{0, 1, 2, 6, 9999} {
			f.Add([]byte(seed), size)
		}
	}
	frame := regexp.MustCompile(testMark + "[^\n\x1e]*\n")
	f.Fuzz(func(t *testing.T, stream []byte, size uint16) {
		want := frame.ReplaceAllStringFunc(string(stream), func(frame string) string {
			if len(frame) > maxFrame {
				return frame
			}
			return "<" + frame[len(testMark):len(frame)-1] + ">"
		})
		if got, held := divide(stream, int(size)+1); got != want || held > maxFrame {
			t.Errorf("got %q after holding %d, want %q", got, held, want)
		}
		var d decoder
		var text strings.Builder
		for part := range slices.Chunk(stream, int(size)+1) {
			piece := d.decode(part)
			if text.WriteString(piece); !utf8.ValidString(piece) {
				t.Errorf("%q is not whole", piece)
			}
		}
		if got, want := text.String()+d.rest(), string(bytes.Runes(stream)); got != want {
			t.Errorf("decoded %q, want %q", got, want)
		}
	})
}

func TestNearMarksDoNotMultiplyEvents(t *testing.T) {
	var events int
	f := framer{mark: []byte(testMark), output: func([]byte) { events++ }}
	if f.write(bytes.Repeat([]byte("\x1e\x1emar"), 10_000)); events != 1 {
		t.Errorf("one read gave %d events", events)
	}
}

func BenchmarkFramer(b *testing.B) {
	for name, unit := range map[string]string{"text": "a line of output\n", "near marks": "\x1emar", "torn frames": testMark} {
		b.Run(name, func(b *testing.B) {
			stream := bytes.Repeat([]byte(unit), 1<<17/len(unit))
			f := framer{mark: []byte(testMark), output: func([]byte) {}}
			b.SetBytes(int64(len(stream)))
			for b.Loop() {
				f.write(stream)
			}
		})
	}
}
