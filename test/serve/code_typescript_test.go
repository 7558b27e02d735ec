//go:build linux

package serve_test

import (
	"os"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestTypeScriptNeedsOnlyNode(t *testing.T) {
	harness.SameOnEveryKernel(t)
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		if c.UID != os.Geteuid() {
			t.Skip("the tester's Node may lie where this user cannot read")
		}
		_, u := serve(t, c, "--best-effort", "--pool", "0", "--template", "base="+c.Write("base.toml", "tool = ['"+harness.Need(t, "node")+"']\n[limits]\nmemory = '256m'"))
		b := u.create(hotcell.Options{Tier: c.Tier})
		ts := func(code string) hotcell.Cell { return hotcell.Cell{Language: "ts", Code: code} }
		for _, step := range [][2]string{
			{"\ufeffimport { basename, ParsedPath } from 'node:path'\r\ninterface P { n: number }\r\nconst p: P = { n: await Promise.resolve<number>(1) }\r\np.n", "1"},
			{"enum E { A, B }\nclass C { constructor(public e: E) {} }", ""},
			{"type T = string", ""},
			{"const p = { n: 2 } as P; [p.n, new C(E.B).e, basename('/a/é')].join()", "2,1,é"},
			{"const twice = (f: any) => () => 2 * f()\nclass D { @twice n() { return 3 } }\nnew D().n()", "6"},
		} {
			if e := b.cell(ts(step[0])); e.Error != nil || e.Text() != step[1] {
				t.Errorf("%s\ngave %q and %v, want %q", step[0], e.Text(), e.Error, step[1])
			}
		}
		b.fails(ts("\nconst q: = 1"), "SyntaxError", "(line 2)")
		// The parser's stack is the sandbox's, and not the server's.
		b.fails(ts(strings.Repeat("[", 1<<20)), "Error", "too deeply nested")
		b.fails(ts("throw new TypeError(p.n as any)"), "TypeError", "2")
	})
}
