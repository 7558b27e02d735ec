package mcp

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// The bounds on one reply's images. In base64, they are within what models and clients take.
const mostImages, maxImageBytes = 8, 3 << 20

// A reply gathers what a call shows the model, in bounded memory.
type reply struct {
	// preface is never cut.
	preface string
	excerpt
	// advice says how to see what is cut.
	advice string
	// terminal is set for the output of programs, which may have colours.
	terminal bool
	failed   bool

	images     []sdk.Content
	imageBytes int
}

// line adds one, apart from whatever came before.
func (r *reply) line(format string, args ...any) {
	r.endLine()
	fmt.Fprintf(r, format, args...)
	r.endLine()
}

// imageType returns that of an image which models read, by how it begins.
func imageType(start []byte) (string, bool) {
	kind := http.DetectContentType(start)
	return kind, slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind)
}

func (r *reply) image(data []byte) {
	switch kind, known := imageType(data); {
	case !known:
		r.line("[An image is left out: it is not the PNG or JPEG that it claims to be.]")
	case len(r.images) == mostImages || r.imageBytes+len(data) > maxImageBytes:
		r.line("[An image is left out: a call returns up to %d, of %d MiB in all. Make it smaller, or use save_file.]", mostImages, maxImageBytes>>20)
	default:
		r.images, r.imageBytes = append(r.images, &sdk.ImageContent{MIMEType: kind, Data: data}), r.imageBytes+len(data)
	}
}

// value adds what a cell has displayed: its text, and the first of its images.
func (r *reply) value(text string, images ...[]byte) {
	if text != "" {
		r.line("%s", text)
	}
	if i := slices.IndexFunc(images, func(data []byte) bool { return len(data) > 0 }); i >= 0 {
		r.image(images[i])
	}
}

// raised adds a cell's error.
func (r *reply) raised(name, value, traceback string) {
	if r.failed = true; traceback != "" {
		r.line("%s", traceback)
	}
	if plain := colours().ReplaceAllString(traceback, ""); !strings.Contains(plain, name) || !strings.Contains(plain, value) {
		r.line("%s: %s", name, value)
	}
}

var colours = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("\x1b\\[[0-9;]*[mK]") })

func (r *reply) result(err error) *sdk.CallToolResult {
	if err != nil {
		r.line("Error: %.2000v", err)
	}
	text := r.text(r.advice)
	if r.terminal {
		text = colours().ReplaceAllString(text, "")
	} else if !utf8.ValidString(text) {
		text += "\n[Some bytes are not UTF-8, and are shown as \uFFFD. Saving the file keeps them.]"
	}
	if text == "" && len(r.images) > 0 && r.preface == "" {
		return &sdk.CallToolResult{Content: r.images}
	}
	text = r.preface + cmp.Or(strings.ToValidUTF8(text, "\uFFFD"), "[No output.]")
	return &sdk.CallToolResult{Content: append([]sdk.Content{&sdk.TextContent{Text: text}}, r.images...), IsError: r.failed || err != nil}
}
