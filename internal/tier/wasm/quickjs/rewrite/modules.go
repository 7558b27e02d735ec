package rewrite

import (
	"fmt"
	"strings"
)

// export leaves of one only what it declares or evaluates, since nothing imports a cell. It
// returns the first token of a declaration, if one is left.
func (r *rewriter) export(keyword token) token {
	last := keyword
	switch next := r.peek(); {
	case next.is("default"):
		if last = r.next(); !r.declaresName() {
			r.replace(keyword.at, last.end(), "0,")
			r.finish(token{}, func(_, _ token) bool { return false })
			return token{}
		}
	case next.is("*") || next.opens('{'):
		for last = r.next(); last.kind != end && last.kind != literal && (!last.opens('{') || r.peek().is("from")); {
			last = r.next()
		}
		r.replace(keyword.at, last.end(), ";")
		return token{}
	}
	r.replace(keyword.at, last.end(), ";")
	return r.next()
}

// declaresName reports whether a function or a class with a name comes next.
func (s scanner) declaresName() bool {
	t := s.next()
	if t.is("async") {
		t = s.next()
	}
	if !t.is("function", "class") {
		return false
	} else if t = s.next(); t.is("*") {
		t = s.next()
	}
	return t.kind == word && !t.is("extends")
}

// importDeclaration turns one into a call of import, which runs where it stands.
func (r *rewriter) importDeclaration(keyword token) {
	var names bindings
	namespace, before, from := "", keyword, r.next()
	for ; !from.isString(); before, from = from, r.next() {
		switch {
		case from.opens('{') && names.addList(from.text, r.yield):
		case from.kind == word && before.is("as"):
			namespace = from.text
		case from.kind == word && before.is("import"):
			names.add("default", from.text)
		case !from.is(",", "*", "as", "from"):
			return
		}
	}
	last := from
	// A module's type is known by its name, so its attributes say nothing.
	if r.peek().is("with") {
		r.next()
		last = r.next()
	}
	loading := fmt.Sprintf("__hotcell.imported(await import(%s),[%s])", from.text, &names.wanted)
	if namespace != "" {
		loading = fmt.Sprintf("%s=%s,{%s}=%[1]s", namespace, loading, &names.pattern)
	} else {
		loading = fmt.Sprintf("{%s}=%s", &names.pattern, loading)
	}
	r.replace(keyword.at, last.end(), "var "+loading+";")
}

// bindings are what an import takes, as the inside of an array and of an object pattern.
type bindings struct{ wanted, pattern strings.Builder }

func (b *bindings) add(export, local string) {
	if export[0] != '"' && export[0] != '\'' {
		export = `"` + export + `"`
	}
	b.wanted.WriteString(export + ",")
	b.pattern.WriteString(export + ":" + local + ",")
}

// addList reads {a, b as c}, and reports whether it was that.
func (b *bindings) addList(braces string, yield func()) bool {
	s := scanner{source: strings.TrimSuffix(braces[1:], "}"), yield: yield}
	for export := s.next(); export.kind != end; export = s.next() {
		local, after := export, s.next()
		if after.is("as") {
			local, after = s.next(), s.next()
		}
		if export.kind != word && !export.isString() || local.kind != word || after.kind != end && !after.is(",") {
			return false
		}
		b.add(export.text, local.text)
	}
	return true
}
