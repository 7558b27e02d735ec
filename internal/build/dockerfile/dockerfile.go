//go:build linux

// Package dockerfile turns a Dockerfile and its context into a recipe. BuildKit's parser
// reads the file, and its lexer expands the words.
package dockerfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/build"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
)

const (
	maxBytes = 1 << 20
	platform = "linux/" + runtime.GOARCH
)

// A File is a Dockerfile of one stage.
type File struct {
	// Base is the image that it starts from, on line Line.
	Base string
	Line int

	lexer *shell.Lex
	// given are the caller's arguments, and global the values of those before FROM.
	given  map[string]string
	global []string
	// declared has the names of the arguments that have been met.
	declared map[string]bool
	stage    []*parser.Node
}

// Parse reads a Dockerfile, with the values of its ARGs. Errors name their line.
func Parse(r io.Reader, args map[string]string) (*File, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxBytes:
		return nil, fmt.Errorf("it is longer than %d bytes: move its scripts into files", maxBytes)
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("it has NUL bytes, as UTF-16 does: save it as UTF-8")
	}
	// The parser would keep carriage returns in a here-document.
	ending := "\r\n"
	if bytes.IndexByte(text, '\n') < 0 {
		ending = "\r"
	}
	parsed, err := parser.Parse(strings.NewReader(strings.ReplaceAll(string(text), ending, "\n")))
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		return nil, onLine(max(1, located.Locations[0][0].Start.Line), err)
	} else if err != nil {
		return nil, err
	}
	f := &File{lexer: shell.NewLex(parsed.EscapeToken), given: args, declared: map[string]bool{}}
	for _, machine := range []string{"BUILD", "TARGET"} {
		f.global = append(f.global, machine+"PLATFORM="+platform, machine+"OS=linux", machine+"ARCH="+runtime.GOARCH)
	}
	for _, node := range parsed.AST.Children {
		node.Value = strings.ToUpper(node.Value)
		if err := f.add(node); err != nil {
			return nil, onLine(node.StartLine, err)
		}
	}
	if f.Base == "" {
		return nil, errors.New("it has no FROM: begin with one, such as FROM debian:12")
	}
	return f, nil
}

func onLine(line int, err error) error { return fmt.Errorf("line %d: %w", line, err) }

func (f *File) add(node *parser.Node) (err error) {
	if err := checkSupported(node); err != nil {
		return err
	}
	switch {
	case f.Base != "" && node.Value == "FROM":
		return errors.New("a second FROM is not supported: use one stage, or build the image elsewhere and run `hotcell image import`")
	case f.Base != "":
		f.stage = append(f.stage, node)
	case node.Value == "ARG":
		f.global, err = f.declare(node, f.global, nil)
	case node.Value == "FROM":
		err = f.from(node)
	default:
		err = fmt.Errorf("%s comes before FROM: move it below", node.Value)
	}
	return err
}

func (f *File) from(node *parser.Node) error {
	words, err := f.expand(f.global, append([]string{flag(node, "platform")}, arguments(node)...)...)
	if err != nil {
		return err
	}
	asked, words := words[0], words[1:]
	switch {
	case len(words) != 1 && (len(words) != 3 || !strings.EqualFold(words[1], "AS")), words[0] == "":
		return errors.New("FROM takes one image, and perhaps AS and a name")
	case asked != "" && !strings.HasPrefix(asked+"/", platform+"/"):
		return fmt.Errorf("it asks for %.40s, and this host is %s: drop --platform", asked, platform)
	case words[0] == "scratch" || words[0] == contract.HostImage:
		return fmt.Errorf("FROM %s is not supported: name an image, or make one of a folder with `hotcell image import`", words[0])
	case store.IsPath(words[0]):
		return errors.New("a Dockerfile may read no path outside its context: give the image a name with `hotcell image import`, and use that")
	}
	f.Base, f.Line = words[0], node.StartLine
	return nil
}

// declare adds those of an ARG to the arguments in force. Env hides them.
func (f *File) declare(node *parser.Node, args, env []string) ([]string, error) {
	for _, word := range arguments(node) {
		name, value, set := strings.Cut(word, "=")
		words, err := f.expand(slices.Concat(args, env), name, value)
		if err != nil {
			return nil, err
		} else if name, value = words[0], words[1]; name == "" || strings.Contains(name, "=") {
			return nil, errors.New("ARG takes NAME or NAME=DEFAULT")
		}
		if given, ok := f.given[name]; ok {
			value, set = given, true
		} else if !set {
			value, set = shell.EnvsFromSlice(f.global).Get(name)
		}
		if f.declared[name] = true; set {
			args = build.WithVariable(args, name, value)
		}
	}
	return args, nil
}

// expand replaces the variables in words, and removes their quotes. Of two variables the later wins.
func (f *File) expand(env []string, words ...string) (expanded []string, err error) {
	const most = 128 << 10
	known := shell.EnvsFromSlice(env)
	for _, word := range words {
		if !utf8.ValidString(word) {
			return nil, errors.New("it is not UTF-8: save it as that")
		} else if word, _, err = f.lexer.ProcessWord(word, known); err != nil {
			return nil, fmt.Errorf("%.300w", err)
		} else if len(word) > most {
			return nil, fmt.Errorf("a word of it expands to more than %d bytes", most)
		}
		expanded = append(expanded, word)
	}
	return expanded, nil
}

func arguments(node *parser.Node) (all []string) {
	for next := node.Next; next != nil; next = next.Next {
		all = append(all, next.Value)
	}
	return all
}

func flag(node *parser.Node, name string) (value string) {
	for _, given := range node.Flags {
		if after, ok := strings.CutPrefix(given, "--"+name+"="); ok {
			value = cmp.Or(after, value)
		}
	}
	return value
}
