// Package rewrite turns a cell of JavaScript into a script that QuickJS can run beside the cells
// before it: what it declares can be declared again, and it may import and export. Every line
// keeps its number.
//
// It runs on the host, on hostile text. So it builds no tree, does not recurse into brackets, and
// takes time and memory in proportion to the source. It knows the tokens of the language and not
// its grammar, and leaves what it does not understand for QuickJS to refuse. A wrong guess can
// spoil the cell, and nothing else.
package rewrite

import "strings"

// A Script is to be evaluated in the global scope, with await allowed.
type Script struct {
	Text string
	// HasResult is set if its last statement is an expression.
	HasResult bool
}

// Cell rewrites a cell. It calls yield every so often, which may block or panic.
func Cell(source string, yield func()) Script { return rewrite(source, true, yield) }

// File rewrites a program that is run once, whose declarations therefore stay as they are.
func File(source string, yield func()) Script { return rewrite(source, false, yield) }

type rewriter struct {
	scanner
	redeclare bool
	// afterDo is set if the last statement was the first half of a do loop.
	afterDo bool
	out     strings.Builder
	// copied is how much of the source has been dealt with.
	copied int
}

func rewrite(source string, redeclare bool, yield func()) Script {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(source, "\uFEFF"))
	if rest, found := strings.CutPrefix(source, "#!"); found {
		source = "//" + rest
	}
	if redeclare && isObject(source, yield) {
		return Script{"(" + source + "\n)", true}
	}
	r := &rewriter{scanner: scanner{source: source, yield: yield}, redeclare: redeclare}
	hasResult := false
	for first := r.next(); first.kind != end; first = r.next() {
		if !first.is(";") {
			hasResult, r.afterDo = r.statement(first), first.is("do")
		}
	}
	return Script{r.out.String() + source[r.copied:], hasResult}
}

// isObject reports whether a cell such as {a: 1} is meant as an object, as it is in a REPL.
func isObject(source string, yield func()) bool {
	s := scanner{source: source, yield: yield}
	braces := s.next()
	if !braces.opens('{') || s.next().kind != end {
		return false
	}
	inside := scanner{source: strings.TrimSuffix(braces.text[1:], "}"), yield: yield}
	key, after := inside.next(), inside.next()
	return key.is("...") || after.kind == end || after.is(":", ",")
}

// replace puts text in the place of some of the source, whose line ends stay.
func (r *rewriter) replace(from, to int, text string) {
	old := r.source[from:to]
	r.out.WriteString(r.source[r.copied:from])
	r.out.WriteString(text)
	if lines := strings.Count(old, "\n"); lines > 0 {
		r.out.WriteString(strings.Repeat("\n", lines))
	} else {
		r.out.WriteString(strings.Repeat(" ", max(0, len(old)-len(text))))
	}
	r.copied = to
}

func (r *rewriter) insert(at int, text string) { r.replace(at, at, text) }

// statement reads the rest of one, and reports whether it is an expression. What follows else,
// catch and finally counts as a statement of its own.
func (r *rewriter) statement(first token) (isExpression bool) {
	if first.is("export") {
		if first = r.export(first); first.kind == end {
			return false
		}
	}
	switch second := r.peek(); {
	case first.is("import") && !second.is(".") && !second.opens('('):
		r.importDeclaration(first)
	case first.is("var", "const"), first.is("let") && (second.kind == word && second.operand || second.opens('[') || second.opens('{')):
		r.variables(first)
	case first.is("class"):
		r.class(first, second)
	case first.opens('{'):
	case first.is("while") && r.afterDo:
		r.next()
	case first.is("function", "if", "else", "for", "while", "do", "switch", "try", "catch", "finally", "with"),
		first.is("async") && second.is("function") && !second.fresh,
		first.kind == word && second.is(":"):
		r.finish(first, func(_, t token) bool { return t.block })
	default:
		r.finish(first, func(_, _ token) bool { return false })
		return true
	}
	return false
}

// finish reads to the end of a statement, or until visit returns true.
func (r *rewriter) finish(last token, visit func(before, t token) (over bool)) {
	for !endsBetween(last, r.peek()) {
		t := r.next()
		if visit(last, t) {
			return
		}
		last = t
	}
}

// endsBetween reports whether a semicolon is written or implied between two tokens.
func endsBetween(last, next token) bool {
	if next.kind == end || next.is(";") {
		return true
	} else if !next.fresh || !last.operand && !last.block {
		return false
	}
	switch next.kind {
	case word:
		return !next.is("in", "instanceof") && !last.is("let", "function", "class")
	case literal:
		return next.text[0] != '`'
	case group:
		return next.opens('{') && last.block
	}
	return next.is("++", "--", "~")
}

// variables makes a declaration one by var, which alone may be repeated.
func (r *rewriter) variables(keyword token) {
	if r.redeclare {
		r.replace(keyword.at, keyword.end(), "var")
	}
	r.finish(keyword, func(before, t token) bool {
		// Unlike let, var would keep the value that it had.
		if r.redeclare && keyword.is("let") && t.kind == word && before.is("let", ",") && !r.peek().is("=") {
			r.insert(t.end(), "=void 0")
		}
		return false
	})
}

func (r *rewriter) class(keyword, name token) {
	redeclare := r.redeclare && name.kind == word
	if redeclare {
		r.insert(keyword.at, "var "+name.text+"=")
	}
	for t := r.next(); t.kind != end; t = r.next() {
		if t.opens('{') {
			if redeclare {
				r.insert(t.end(), ";")
			}
			return
		}
	}
}
