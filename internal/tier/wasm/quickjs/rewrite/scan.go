package rewrite

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type kind int

const (
	// end is the end of the source, and stands for what comes before its first token too.
	end kind = iota
	// word is a name, a keyword or a number.
	word
	// literal is a string, a template or a regular expression.
	literal
	// group is a bracket, its partner and all between them.
	group
	sign
)

type token struct {
	kind kind
	text string
	at   int
	// fresh is set if a line ends between it and the token before.
	fresh bool
	// operand is set if an expression may end with it, so that a slash after it divides.
	operand bool
	// block is set for braces that hold statements or a class's members, and not an object.
	block bool
	// member is set for a word after a dot, which is no keyword.
	member bool
}

func (t token) end() int { return t.at + len(t.text) }

// is reports whether the token is one of some keywords or signs.
func (t token) is(texts ...string) bool { return !t.member && slices.Contains(texts, t.text) }

// isString is false for one that goes over a line's end, and so cannot be moved.
func (t token) isString() bool {
	return t.kind == literal && strings.ContainsAny(t.text[:1], `"'`) && !strings.Contains(t.text, "\n")
}

func (t token) opens(bracket byte) bool { return t.kind == group && t.text[0] == bracket }

// An expression or a statement must follow each of these.
var leadingWords = []string{
	"await", "case", "const", "delete", "do", "else", "extends", "in", "instanceof", "new", "of", "return", "throw", "typeof", "var", "void", "yield",
}

// maxDepth is how deep brackets are followed, which is deeper than QuickJS's stack lets it parse.
const maxDepth = 10_000

// stride is how many bytes are scanned between two yields.
const stride = 16 << 10

// A scanner gives the tokens that are outside all brackets. A copy of one looks ahead.
type scanner struct {
	source string
	at     int
	last   token
	yield  func()
}

func (s scanner) peek() token { return s.next() }

// An opening is a bracket whose partner is yet to come.
type opening struct{ template, operand, block bool }

// next reads one token, and for a bracket all up to its partner. If there is none, that is the rest.
func (s *scanner) next() token {
	var open []opening
	var first token
	for {
		from, before := s.at, s.last
		t := s.piece()
		if len(open) == 0 {
			first = t
		}
		switch {
		case t.kind == end:
			open = nil
		case len(open) > maxDepth:
			s.at = len(s.source)
		case t.is("`"), t.is("}") && len(open) > 0 && open[len(open)-1].template:
			if t.is("}") {
				open = open[:len(open)-1]
			} else if len(open) == 0 {
				first.kind = literal
			}
			if t.operand = s.skipTemplateText(); !t.operand {
				open, t.text = append(open, opening{template: true}), "("
			}
		case t.is("await") && before.is("for"):
			t.text = before.text // so that the bracket after it is known for a loop's head
		case t.is("(", "[", "{"):
			if len(open) == 0 {
				first.kind = group
			}
			block := t.is("{") && opensBlock(before)
			heads := t.is("(") && before.is("if", "for", "while", "with")
			open = append(open, opening{operand: !block && !heads, block: block})
		case t.is(")", "]", "}") && len(open) > 0:
			t.operand, t.block = open[len(open)-1].operand, open[len(open)-1].block
			open = open[:len(open)-1]
		}
		if from/stride != s.at/stride {
			s.yield()
		}
		if s.last = t; len(open) == 0 {
			first.text, first.operand, first.block = s.source[first.at:s.at], t.operand, t.block
			return first
		}
	}
}

// opensBlock guesses what a brace is from the token before it.
func opensBlock(before token) bool {
	return before.operand || before.kind == end || before.is(")", ";", "{", "}", "=>", "else", "do")
}

// piece reads a word, a string, a regular expression or a sign.
func (s *scanner) piece() token {
	t := token{fresh: s.skipSpace(), at: s.at}
	rest := s.source[s.at:]
	size := 1
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case rest == "":
		return t
	case inWord(first):
		t.kind, t.member, size = word, s.last.is("."), wordSize(rest)
		t.operand = t.member || !slices.Contains(leadingWords, rest[:size])
	case first == '"' || first == '\'':
		t.kind, t.operand, size = literal, true, quotedSize(rest)
	case first == '/' && !s.last.operand:
		t.kind, t.operand, size = literal, true, quotedSize(rest)
		size += wordSize(rest[size:])
	default:
		t.kind = sign
		for _, long := range [...]string{"...", "=>", "++", "--"} {
			if strings.HasPrefix(rest, long) {
				size = len(long)
			}
		}
	}
	t.text, s.at = rest[:size], s.at+size
	if t.is("++", "--") {
		t.operand = s.last.operand && !t.fresh
	}
	return t
}

func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func inWord(r rune) bool {
	return r >= utf8.RuneSelf && !isSpace(r) || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(`_$#\`, r)
}

func wordSize(text string) int {
	if size := strings.IndexFunc(text, func(r rune) bool { return !inWord(r) }); size >= 0 {
		return size
	}
	return len(text)
}

// quotedSize measures a string or a regular expression. One that is left open ends with its line.
func quotedSize(text string) int {
	inClass := false
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '\n':
			return i
		case text[0] == '/' && (c == '[' || c == ']'):
			inClass = c == '['
		case c == text[0] && !inClass:
			return i + 1
		}
	}
	return len(text)
}

// skipTemplateText goes past the next backquote or "${", and reports whether the template is over.
func (s *scanner) skipTemplateText() (over bool) {
	for ; s.at < len(s.source); s.at++ {
		switch rest := s.source[s.at:]; {
		case rest[0] == '`':
			s.at++
			return true
		case strings.HasPrefix(rest, "${"):
			s.at += len("${")
			return false
		case rest[0] == '\\' && len(rest) > 1:
			s.at++
		}
	}
	return true
}

// skipSpace goes past comments too, and reports whether a line has ended.
func (s *scanner) skipSpace() (fresh bool) {
	rest := s.source[s.at:]
	for {
		switch rest = strings.TrimLeftFunc(rest, isSpace); {
		case strings.HasPrefix(rest, "//"):
			_, rest, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest[len("/*"):], "*/")
		default:
			from := s.at
			s.at = len(s.source) - len(rest)
			return strings.Contains(s.source[from:s.at], "\n")
		}
	}
}
