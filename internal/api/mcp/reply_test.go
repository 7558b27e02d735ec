package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func FuzzExcerpt(f *testing.F) {
	for _, times := range []uint16{0, 1, 2457, 2458, 9000} {
		for _, piece := range []uint16{0, 6, kept, 60000} {
			f.Add("aé日😀", times, piece)
			f.Add("😀日", times*2, piece)
		}
	}
	f.Fuzz(func(t *testing.T, unit string, times, piece uint16) {
		whole, e := strings.Repeat(unit[:min(len(unit), 20)], int(times)), new(excerpt)
		for part := range slices.Chunk([]byte(whole), int(piece)+1) {
			_, _ = e.Write(part)
		}
		got := e.text("\x00advice")
		if len(whole) <= 2*kept {
			if got != whole {
				t.Fatalf("%d bytes came back as %d others", len(whole), len(got))
			}
			return
		}
		head, rest, _ := strings.Cut(got, "\n[... ")
		note, tail, _ := strings.Cut(rest, " ...]\n")
		switch want := fmt.Sprintf("%d of %d bytes", len(whole)-len(head)-len(tail), len(whole)); {
		case strings.Contains(whole, "\n[... "):
		case !strings.HasPrefix(whole, head) || !strings.HasSuffix(whole, tail) || min(len(head), len(tail)) <= kept-utf8.UTFMax:
			t.Errorf("the ends are wrong, with %d and %d bytes", len(head), len(tail))
		case !strings.HasPrefix(note, want):
			t.Errorf("it says %q, want %q", note, want)
		case utf8.ValidString(whole) && !utf8.ValidString(got):
			t.Error("a character is cut")
		case len(e.head)+len(e.tail) > 3*kept:
			t.Errorf("it holds %d bytes", len(e.head)+len(e.tail))
		}
	})
}

func TestImagesAreCheckedAndBounded(t *testing.T) {
	png := []byte("\x89PNG\r\n\x1a\n")
	var r reply
	r.value("", []byte("<html>"))
	r.value("", nil, append(png, make([]byte, maxImageBytes)...))
	for range mostImages + 1 {
		r.value("", png)
	}
	content := r.result(nil).Content
	if text := content[0].(*sdk.TextContent).Text; len(content) != 1+mostImages || strings.Count(text, "left out") != 3 {
		t.Errorf("got %d images with %q", len(content)-1, text)
	}
}
