//go:build linux

package console

import (
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

// A page is built as a tree, in which a string can only become a text or the value of an attribute, and
// which package html then escapes. Nothing here turns a string into markup. html/template is not used since
// its reflection would stop the linker from dropping unused methods, all over the binary.

type node = *html.Node

// attrs are names and values in turn. An address among them comes from pathOf or with, and never from outside.
type attrs []string

// el returns an element. The tag, a constant, may have classes after dots. A part is a string, a node, some nodes or attrs.
func el(tag string, parts ...any) node {
	name, classes, _ := strings.Cut(tag, ".")
	n := &html.Node{Type: html.ElementNode, Data: name}
	if classes != "" {
		n.Attr = []html.Attribute{{Key: "class", Val: strings.ReplaceAll(classes, ".", " ")}}
	}
	for _, part := range parts {
		var children []node
		switch part := part.(type) {
		case attrs:
			for pair := range slices.Chunk(part, 2) {
				n.Attr = append(n.Attr, html.Attribute{Key: pair[0], Val: printable.Text(pair[1])})
			}
		case node:
			children = []node{part}
		case []node:
			children = part
		default:
			children = []node{text(printable.Text(part.(string)))}
		}
		for _, child := range children {
			if child != nil {
				n.AppendChild(child)
			}
		}
	}
	return n
}

func text(s string) node { return &html.Node{Type: html.TextNode, Data: s} }

// verbatim keeps the line ends and tabs of a text. As in any other, what is invisible or would reorder it is spelled out.
func verbatim(s string) node {
	var shown strings.Builder
	for {
		i := strings.IndexAny(s, "\n\t")
		if i < 0 {
			return text(shown.String() + printable.Text(s))
		}
		shown.WriteString(printable.Text(s[:i]) + s[i:i+1])
		s = s[i+1:]
	}
}

func when(is bool, n node) node {
	if is {
		return n
	}
	return nil
}

func link(to string, parts ...any) node { return el("a", append(parts, attrs{"href", to})...) }

// rows are a table that is being filled. Each cell has its heading too, for narrow screens.
type rows struct {
	headings []string
	body     node
}

func table(headings ...string) rows { return rows{headings, el("tbody")} }

func (t rows) add(cells ...any) {
	row := el("tr")
	for i, cell := range cells {
		row.AppendChild(el("td", attrs{"data-label", t.headings[i]}, el("div", cell)))
	}
	t.body.AppendChild(row)
}

// or returns the table, or if it has no rows a note. An empty note gives nothing.
func (t rows) or(note string) node {
	if t.body.FirstChild == nil {
		return when(note != "", el("p.empty", note))
	}
	head := el("tr")
	for _, heading := range t.headings {
		head.AppendChild(el("th", heading))
	}
	return el("table.rows", el("thead", head), t.body)
}
