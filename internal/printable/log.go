package printable

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Word returns text that can stand among others on a line. It is quoted unless it is one plain word.
func Word(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(" \"'\\=\uFFFD", r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Lines is a log handler for people. Each record is one line, "hotcell: MESSAGE KEY=VALUE".
type Lines struct {
	To    io.Writer
	Level slog.Leveler

	attrs []slog.Attr
}

// Enabled implements [slog.Handler].
func (h Lines) Enabled(_ context.Context, level slog.Level) bool { return level >= h.Level.Level() }

// Handle implements [slog.Handler].
func (h Lines) Handle(_ context.Context, r slog.Record) error {
	line := "hotcell: " + Text(r.Message)
	for _, attr := range slices.AppendSeq(slices.Clip(h.attrs), r.Attrs) {
		line += fmt.Sprintf(" %s=%s", attr.Key, Word(attr.Value.Resolve().String()))
	}
	_, err := io.WriteString(h.To, line+"\n")
	return err
}

// WithAttrs implements [slog.Handler].
func (h Lines) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

// WithGroup implements [slog.Handler]. A line has no groups.
func (h Lines) WithGroup(string) slog.Handler { return h }
