package rewrite

import (
	"strings"
	"testing"
)

// same stands for a source that must not change.
const same = "(same)"

var cells = []struct {
	source, want string
	hasResult    bool
}{
	{"const a = 1; a", "var   a = 1; a", true},
	{"let a, b = f(c, d), e\ng, h", "var a=void 0, b = f(c, d), e=void 0\ng, h", true},
	{"let [a] = b\nlet {c} = d", "var [a] = b\nvar {c} = d", false},
	{"let\na = 1", "var\na = 1", false},
	{"let = 1; let in a; a.const; a.\nlet\nb", same, true},
	{"class A extends f({}) { b() {} } [A]", "var A=class A extends f({}) { b() {} }; [A]", true},
	{"a = class B {}", same, true},
	{"f(); function g() { const a = 1 }", same, false},
	{"async function f() {}\n(f)", same, true},
	{"if (a)\n  b()\nelse\n  c()", same, false},
	{"for (const a of b) c()", same, false},
	{"for await (const a of b)\n  c()", same, false},
	{"do a(); while (b)\nconst c = 1", "do a(); while (b)\nvar   c = 1", false},
	{"try { a } catch { b } const c = 1", "try { a } catch { b } var   c = 1", false},
	{"f(); { const a = 1 }", same, false},
	{"a: for (;;) break a", same, false},
	{"const f = () => {}\nf()", "var   f = () => {}\nf()", true},
	{"const a = b\n  .c()\n  + d", "var   a = b\n  .c()\n  + d", false},
	{"a++\nconst b = 1\n++b", "a++\nvar   b = 1\n++b", true},
	{"a;;", same, true},
	{"", same, false},

	{"'; const a' + \"\\\"; const b\" // ; const c", same, true},
	{"/* ;\nconst a */ b", same, true},
	{"`; const a ${ `}` + {b: '`'} } ; const c`; const d = 1", "`; const a ${ `}` + {b: '`'} } ; const c`; var   d = 1", false},
	{"a = /[/'(]; const b/g; const c = 1", "a = /[/'(]; const b/g; var   c = 1", false},
	{"a / b; const c = (d) / e[0] / 2", "a / b; var   c = (d) / e[0] / 2", false},
	{"if (a) /'/.test(b); const c = 1", "if (a) /'/.test(b); var   c = 1", false},
	{"a.return / 2; const b = {} / 2; const c = 1", "a.return / 2; var   b = {} / 2; var   c = 1", false},
	{"function f() { return /}/ } const a = 1", "function f() { return /}/ } var   a = 1", false},

	{"{a: 1}", "({a: 1}\n)", true},
	{"{a}", "({a}\n)", true},
	{"{ f() }", same, false},
	{"\uFEFF#!qjs\r\na\rb", "//qjs\na\nb", true},

	{`import "a"`, `var {}=__hotcell.imported(await import("a"),[]);`, false},
	{"import a, {b as c,\n'd' as e,} from 'f'\ng", `var {"default":a,"b":c,'d':e,}=__hotcell.imported(await import('f'),["default","b",'d',]);` + "\n\ng", true},
	{`import * as a from "b" with {type: "json"}`, `var a=__hotcell.imported(await import("b"),[]),{}=a;`, false},
	{`import("a"); import.meta`, same, true},
	{`import {a b} from "c"`, same, true},
	{"import 'a\\\nb'", same, false},
	{"export const a = 1", ";      var   a = 1", false},
	{"export default function f() {}", ";              function f() {}", false},
	{"export default class {}", "0,             class {}", false},
	{"await (a)\nconst b = await (c) / 2; let d = 1", "await (a)\nvar   b = await (c) / 2; var d = 1", false},
	{"a; export {a}", "a; ;         ", false},
	{"export * from 'a'", ";                ", false},
}

func TestCell(t *testing.T) {
	for _, c := range cells {
		want := Script{strings.Replace(c.want, same, c.source, 1), c.hasResult}
		if got := Cell(c.source, nil); got != want {
			t.Errorf("%q\n got %#v\nwant %#v", c.source, got, want)
		}
	}
}

func TestAFileKeepsItsDeclarations(t *testing.T) {
	const declarations = "const a = 1; let b; class C {}\n"
	got := File(declarations+"import 'd'", nil).Text
	if want := declarations + "var {}=__hotcell.imported(await import('d'),[]);"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// In time that grew with the square of the size, any of these would take hours.
func TestHostileCellsTakeLinearTime(t *testing.T) {
	for _, unit := range []string{"(", "`${", "/[", "/*", "let a,", "import {", "import a ", "export ", "export default async ", "class ", "{}", "a\n", "'\n"} {
		source := strings.Repeat(unit, 256<<10/len(unit))
		checkInvariants(t, source)
		checkInvariants(t, "let "+source)
	}
}

func checkInvariants(t *testing.T, source string) {
	lines := func(text string) int {
		return strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
	}
	for _, script := range []Script{Cell(source, func() {}), File(source, func() {})} {
		// An object gains a line at its end.
		if more := lines(script.Text) - lines(source); more != 0 && (more != 1 || !strings.HasSuffix(script.Text, "\n)")) {
			t.Errorf("%.100q has gained %d lines: %.100q", source, more, script.Text)
		} else if len(script.Text) > 8*len(source)+8 {
			t.Errorf("%.100q has grown from %d bytes to %d", source, len(source), len(script.Text))
		}
	}
}

func FuzzCell(f *testing.F) {
	for _, c := range cells {
		f.Add(c.source)
	}
	f.Fuzz(checkInvariants)
}
