//go:build linux

package wasm_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A notebook runs the cells of one language in a wasm sandbox.
type notebook struct {
	*hotcell.Sandbox
	client   *hotcell.Client
	t        *testing.T
	language string
}

// serveNotebooks starts a server whose sandboxes have small limits, and returns what opens one.
func serveNotebooks(t *testing.T, c *harness.Caller, language string) (open func(*testing.T) *notebook) {
	c.Write("base.toml", "[limits]\nmemory = '128m'\ndisk = '32m'\nmax-output = '4m'")
	s := c.Serve("--template", "base=base.toml")
	client, err := hotcell.New(hotcell.Config{URL: s.URL, Key: s.Key})
	harness.Must(t, err)
	return func(t *testing.T) *notebook {
		sandbox, err := client.Create(t.Context(), hotcell.Options{Tier: contract.WASM, Env: map[string]string{"OF": "the sandbox"}})
		harness.Must(t, err)
		return &notebook{sandbox, client, t, language}
	}
}

func (n *notebook) run(cell hotcell.Cell) *hotcell.Execution {
	n.t.Helper()
	if cell.Context == "" {
		cell.Language = n.language
	}
	e, err := n.RunCode(n.t.Context(), cell)
	harness.Must(n.t, err)
	return e
}

func (n *notebook) gives(code, text string) *hotcell.Execution {
	n.t.Helper()
	e := n.run(hotcell.Cell{Code: code})
	if e.Error != nil || e.Text() != text {
		n.t.Errorf("%.300s\ngave %.300q and %v with %.1000q, want %.300q", code, e.Text(), e.Error, e.Stderr, text)
	}
	return e
}

func (n *notebook) fails(code, name string, parts ...string) *hotcell.Execution {
	n.t.Helper()
	return n.failed(n.run(hotcell.Cell{Code: code}), name, parts...)
}

func (n *notebook) failed(e *hotcell.Execution, name string, parts ...string) *hotcell.Execution {
	n.t.Helper()
	if e.Error == nil || e.Error.Name != name {
		n.t.Fatalf("cell %d gave %.100q and %v with %.1000q, want %s", e.Count, e.Text(), e.Error, e.Stderr, name)
	}
	harness.Contains(n.t, e.Error.Value+"\n"+e.Error.Traceback, parts...)
	return e
}

// interrupted runs a cell, and interrupts it once it has printed.
func (n *notebook) interrupted(code string) *hotcell.Execution {
	n.t.Helper()
	contexts, err := n.Contexts(n.t.Context())
	harness.Must(n.t, err)
	printed, printer := io.Pipe()
	defer printer.Close()
	go func() {
		_, _ = printed.Read(make([]byte, 1))
		for _, c := range contexts {
			_ = n.InterruptContext(n.t.Context(), c.ID) // if it fails, the cell's timeout tells
		}
		_, _ = io.Copy(io.Discard, printed)
	}()
	return n.run(hotcell.Cell{Code: code, Stdout: printer, Timeout: time.Minute})
}

func (n *notebook) refuses(language string, parts ...string) {
	n.t.Helper()
	_, err := n.RunCode(n.t.Context(), hotcell.Cell{Code: "1", Language: language})
	harness.Contains(n.t, fmt.Sprint(err), parts...)
}

// One server has them all, so that QuickJS is compiled once.
func TestJavaScriptCells(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	open := serveNotebooks(t, c, "javascript")
	early := open(t)
	early.refuses("javascript", "hotcell wasm fetch quickjs")
	early.refuses("python", "hotcell wasm add python")
	early.refuses("typescript", "runs no typescript cells", "container or gvisor")
	early.refuses("bash", "runs no bash cells", "container or gvisor")
	c.InstallQuickJS()
	early.gives("6 * 7", "42")

	for name, test := range map[string]func(*testing.T, *notebook){
		"state": keepsState, "results": showsResults, "output": printsOutput, "errors": describesErrors, "waiting": awaitsAndTimes,
		"interrupts": survivesInterrupts, "limits": meetsLimits, "files": hasFiles, "modules": hasModules, "globals": hasGlobals,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
	t.Run("sandboxes share nothing", func(t *testing.T) {
		open(t).gives("globalThis.secret = Array.prototype.secret = 1; require('fs').writeFileSync('/tmp/secret', '1')", "")
		open(t).gives("[globalThis.secret, [].secret, require('fs').existsSync('/tmp/secret')].join()", ",,false")
	})
	t.Run("programs", func(t *testing.T) { runsPrograms(t, c) })
	harness.Contains(t, harness.Story(c.Events("--kind", "cell,exit")), "cell started, exit exited, ", "exit canceled", "exit timeout", "exit memory", "exit output")
}

func keepsState(t *testing.T, n *notebook) {
	const declarations = "const a = %d; let b; class C { v = a }; function f() { return new C().v }\n"
	n.gives(fmt.Sprintf(declarations, 1)+"b = 5; f()", "1")
	n.gives("a + b", "6")
	harness.Equal(t, "the count", n.gives(fmt.Sprintf(declarations, 2)+"[f(), b]", "[ 2, undefined ]").Count, 3)
	n.fails("const d = missing()", "ReferenceError")
	n.gives("const d = 3; d", "3")
	// The kernel's own code must not be given these.
	n.gives("const Map = 1, JSON = 2, Object = 3; new Set([{ Map }])", "Set(1) { { Map: 1 } }")

	harness.Equal(t, "a cell's variable", n.run(hotcell.Cell{Code: "process.env.OF", Env: map[string]string{"OF": "a=cell"}}).Text(), "a=cell")
	n.gives("process.env.OF", "the sandbox")
	other, err := n.CreateContext(t.Context(), "js", "/tmp")
	harness.Must(t, err)
	harness.Equal(t, "another context", n.run(hotcell.Cell{Code: "typeof a + process.cwd()", Context: other.ID}).Text(), "undefined/tmp")
}

func showsResults(t *testing.T, n *notebook) {
	for code, text := range map[string]string{
		"'é😀'":                                              "é😀",
		"[-0, 1n, null, , Symbol('s')]":                     "[ -0, 1n, null, <empty>, Symbol(s) ]",
		"for (const i of [1]) i":                            "",
		"1; var quiet = 2":                                  "",
		"var o = {'a-b': \"'\"}; o.o = o":                   `{ 'a-b': "'", o: [Circular] }`,
		"({ get a() { throw 1 }, f() {}, C: class {} })":    "{ a: [Getter], f: [Function: f], C: [class C] }",
		"[new Map([[1, {}]]), new Date(0), /a/g]":           "[ Map(1) { 1 => {} }, 1970-01-01T00:00:00.000Z, /a/g ]",
		"[Promise.resolve(1), new Promise(() => {})]":       "[ Promise { 1 }, Promise { <pending> } ]",
		"[new (class P { x = 1 })(), Uint8Array.of(1)]":     "[ P { x: 1 }, Uint8Array(1) [ 1 ] ]",
		"({ a: 'a'.repeat(40), b: { c: 'c'.repeat(40) } })": "{\n  a: '" + strings.Repeat("a", 40) + "',\n  b: { c: '" + strings.Repeat("c", 40) + "' }\n}",
		"'x'.repeat(10_000)":                                strings.Repeat("x", 10_000),
	} {
		n.gives(code, text)
	}
	harness.Equal(t, "the JSON", string(n.gives("{a: [1]}", "{ a: [ 1 ] }").Results[0].JSON), `{"a":[1]}`)
	harness.Equal(t, "the JSON of what is too large", string(n.gives("({ a: { a: { a: { a: { a: new Array(1e9) } } } } })", "{ a: { a: { a: { a: { a: [Array] } } } } }").Results[0].JSON), "")
	harness.Contains(t, n.run(hotcell.Cell{Code: "'x'.repeat(2 ** 20 + 7)"}).Text(), "7 characters left out")
}

func printsOutput(t *testing.T, n *notebook) {
	e := n.gives(`console.log('%s: %d', 'a', 1, [2]); console.error('e'); console.group('g'); console.info('\ud800'); console.groupEnd()
		process.stdout.write(Uint8Array.of(104, 105)); console.warn({})`, "")
	harness.Equal(t, "stdout", e.Stdout, "a: 1 [ 2 ]\ng\n  \uFFFD\nhi")
	harness.Equal(t, "stderr", e.Stderr, "e\n{}\n")
	harness.Equal(t, "a table", n.gives("console.table([{ab: 1}])", "").Stdout, "| (index) | ab |\n| ------- | -- |\n| 0       | 1  |\n")
	// Its real stdin has the host's requests.
	n.gives("require('fs').readFileSync(0).length", "0")
}

func describesErrors(t *testing.T, n *notebook) {
	e := n.fails("class Bad extends Error {}\nfunction f() {\n  throw new Bad('no', { cause: 7 })\n}\nf()", "Bad", "Bad: no\n", "at f (cell-1:3:", "(cell-1:5:", "[cause]: 7")
	harness.Equal(t, "the value", e.Error.Value, "no")
	n.fails("\nlet = = 1", "SyntaxError", "cell-2:2:")
	n.fails("throw { a: 1 }", "Error", "{ a: 1 }")
	n.fails("({ [Symbol.for('nodejs.util.inspect.custom')]() { throw new URIError() } })", "URIError")
	n.fails("process.exit(3)", "SystemExit", "3")
	n.gives("process.exit(); 1", "")
	if trace := n.fails("require('fs').readFileSync('absent')", "Error", "ENOENT").Error.Traceback; strings.Contains(trace, "<hotcell>") {
		t.Errorf("the traceback has the kernel's frames: %s", trace)
	}
	for _, deep := range []string{"(function r() { r() })()", "JSON.parse('['.repeat(1e5))", "eval('('.repeat(1e5))"} {
		n.gives("try { "+deep+" } catch (e) { var caught = e }; caught.name", "RangeError")
	}
	n.gives("(function r(n) { return n && 1 + r(n - 1) })(3000)", "3000")
}

func awaitsAndTimes(t *testing.T, n *notebook) {
	n.gives("const sleep = (ms) => new Promise((r) => setTimeout(r, ms)); const got = await Promise.resolve(1); got", "1")
	n.gives("sleep(1).then(() => 'awaited')", "awaited")
	n.gives(`var order = []; setTimeout(() => order.push('b')); clearTimeout(setTimeout(() => order.push('x'))); queueMicrotask(() => order.push('a'))
		await new Promise((r) => { const i = setInterval(() => order.push('c') == 4 && r(clearInterval(i)), 1) }); order.join('')`, "abcc")
	n.gives("var late = 0; void setTimeout(() => late++)", "")
	harness.Must(t, n.Pause(t.Context()))
	_, err := n.client.Connect(t.Context(), n.ID, 0)
	harness.Must(t, err)
	n.gives("late", "1")
	harness.Contains(t, n.gives("Promise.reject(new Error('lost')); 1", "1").Stderr, "Uncaught Error: lost")
	harness.Equal(t, "stderr", n.gives("await Promise.reject(1).catch(() => 2)", "2").Stderr, "")
	n.fails("await new Promise(() => {})", "Error", "nothing can settle")
	n.fails("setTimeout(() => { throw new TypeError('in a timer') }); await sleep(1e6)", "TypeError", "in a timer")
}

func survivesInterrupts(t *testing.T, n *notebook) {
	n.gives("var count = 0; const sleep = (ms) => new Promise((r) => setTimeout(r, ms))", "")
	for _, endless := range []string{
		"for (;;) try { for (;;) count++ } catch {}",
		"for (;;) { await 0; count++ }",
		"for (;;) { await sleep(1); count++ }",
		"await sleep(1e9)",
		"for (const slow = new Float64Array(1e5); ; count++) slow.reverse().sort()",
		"(function again() { count++; queueMicrotask(again); queueMicrotask(again) })()",
		"/(a+)+$/.test('a'.repeat(99) + '!')",
	} {
		n.failed(n.interrupted("console.log('begun'); "+endless), "KeyboardInterrupt", "keeps its state")
		n.gives("var before = count; await sleep(5); count - before", "0")
	}
	n.failed(n.run(hotcell.Cell{Code: "function spin() { for (;;); }\nspin()", Timeout: 50 * time.Millisecond}), "TimeoutError", "keeps its state")
	n.gives("typeof count", "number")

	harness.Must(t, n.Upload(t.Context(), "slow.js", strings.NewReader("if (count) for (console.log('begun'); ; ); exports.whole = true")))
	n.failed(n.interrupted("count = 1; require('./slow')"), "KeyboardInterrupt")
	n.gives("count = 0; require('./slow').whole", "true")
}

func meetsLimits(t *testing.T, n *notebook) {
	n.gives("var kept = 1", "")
	e := n.fails("for (;;) console.log('x'.repeat(1 << 18))", "OutputLimitError", "keeps its state")
	harness.Equal(t, "the output's size", len(e.Stdout), 4<<20)
	n.fails("require('fs').writeFileSync('big', new Uint8Array(33 << 20))", "Error", "ENOSPC")
	n.gives("require('fs').rmSync('big'); kept", "1")
	// Catching it does not help, as on any tier.
	n.fails("for (const all = []; all.length < 64; ) try { all.push(new ArrayBuffer(16 << 20)) } catch { break }", "OutOfMemoryError", "memory limit", "lost its state")
	n.gives("typeof kept", "undefined")
	n.fails("new ArrayBuffer(2 ** 31 - 1)", "OutOfMemoryError")
	n.fails("await 0; new ArrayBuffer(2 ** 31 - 1)", "OutOfMemoryError")
	// A cell can break its own kernel, and the next has a new one.
	n.fails("Object.defineProperty(Object.prototype, 'outcome', { get() { throw 'trap' } })", "DeadKernelError")
	n.gives("1", "1")
}

func hasFiles(t *testing.T, n *notebook) {
	harness.Must(t, n.Upload(t.Context(), "in.txt", strings.NewReader("héllo")))
	n.gives("const fs = require('fs'); [fs.readFileSync('in.txt', 'utf8'), fs.readFileSync('in.txt'), fs.statSync('in.txt').size]", "[ 'héllo', <Buffer 68 c3 a9 6c 6c 6f>, 6 ]")
	n.gives(`fs.mkdirSync('a/b', { recursive: true }); fs.writeFileSync('a/f', ''); fs.appendFileSync('a/f', 'b25l', 'base64'); fs.appendFileSync('a/f', Buffer.from('two'))
		await fs.promises.rename('a/f', 'a/b/g'); fs.copyFileSync('a/b/g', 'out.txt'); fs.readdirSync('a', { recursive: true })`, "[ 'b', 'b/g' ]")
	out, err := n.Download(t.Context(), "out.txt")
	harness.Must(t, err)
	defer out.Close()
	content, _ := io.ReadAll(out)
	harness.Equal(t, "the download", string(content), "onetwo")
	for code, failure := range map[string]string{
		"fs.readFileSync('/etc/passwd')":                   "ENOENT",
		"fs.readFileSync('../../../../proc/self/environ')": "ENOENT",
		"fs.readFileSync('a')":                             "EISDIR",
		"fs.writeFileSync('/new', '')":                     "EROFS",
		"fs.writeFileSync('in.txt', '', { flag: 'wx' })":   "EEXIST",
		"fs.rmdirSync('a')":                                "ENOTEMPTY",
		"fs.statSync('x/'.repeat(1e5))":                    "ENAMETOOLONG",
	} {
		n.gives("try { "+code+" } catch (e) { var code = e.code }; code", failure)
	}
	n.gives("fs.rmSync('a', { recursive: true }); fs.readdirSync('.')", "[ 'in.txt', 'out.txt' ]")
}

func hasModules(t *testing.T, n *notebook) {
	for name, text := range map[string]string{
		"lib/esm.js":    "import common from './common.js'\nexport const v = common.v + await 1",
		"lib/common.js": "exports.v = require('./data.json').v + 1",
		"lib/data.json": `{"v": 1}`,
	} {
		harness.Must(t, n.Upload(t.Context(), name, strings.NewReader(text)))
	}
	n.gives("import { v } from './lib/esm.js'\nimport path, { join } from 'node:path'\n[v, require('./lib/common').v, join('a', '../b'), path.extname('a.b')]", "[ 3, 2, 'b', '.b' ]")
	n.fails("import { absent } from 'fs'", "SyntaxError", "no export named 'absent'")
	n.fails("require('./absent')", "Error", "Cannot find module")
	for _, code := range []string{"require('child_process')", "import net from 'node:net'", "await import('lodash')", "await fetch('http://example.invalid')"} {
		n.fails(code, "Error", "the wasm tier has no", "container or gvisor")
	}
}

func hasGlobals(_ *testing.T, n *notebook) {
	n.gives("const d = new TextDecoder(), b = new TextEncoder().encode('é😀'); d.decode(b.slice(0, 3), { stream: true }) + '|' + d.decode(b.slice(3))", "é|😀")
	n.fails("new TextDecoder('utf-8', { fatal: true }).decode(Uint8Array.of(255))", "TypeError")
	n.gives("[Buffer.from('é').toString('base64'), Buffer.from('c3a9', 'hex') + '', btoa('a')].join()", "w6k=,é,YQ==")
	n.gives("/^[0-9a-f]{8}-.{4}-4.{3}-.{4}-.{12}$/.test(crypto.randomUUID()) && crypto.randomUUID() != crypto.randomUUID()", "true")
	n.gives("const assert = require('assert'), m = new Map([[1, { a: [new Date(0)] }]]); assert.deepStrictEqual(structuredClone(m), m); structuredClone(m).get(1) == m.get(1)", "false")
	n.fails("assert.deepStrictEqual({ a: new Set([1]) }, { a: new Set([2]) })", "AssertionError", "to deeply equal")
	n.gives("new Date(0).getHours()", "0")
}

func runsPrograms(t *testing.T, c *harness.Caller) {
	qjs := func(args ...string) harness.Result { return c.Run(append([]string{"--tier", "wasm"}, args...)...) }
	c.Write("main.js", `import fs from 'fs'
		setTimeout(() => console.log(process.argv.slice(2), require.main === module, fs.readFileSync(0, 'utf8')), 1)
		process.exitCode = 3`)
	cmd := c.Command("run", "--tier", "wasm", "-i", "main.js", "--", "qjs", "main.js", "a")
	cmd.Stdin = strings.NewReader("piped")
	r := c.Start(cmd)().Expect(t, 3, "[ 'a' ] true piped\n")
	harness.Contains(t, fmt.Sprint(r.Receipt.Trusted), "quickjs "+pinnedQuickJS)
	harness.Contains(t, qjs("--", "qjs", "-e", "const a = 1; a = 2").Expect(t, 1, "").Stderr, "Uncaught TypeError")
	qjs("--", "qjs", "-e", "try { process.exit(4) } finally { console.log('on') }").Expect(t, 4, "")
	qjs("--timeout", "200ms", "--", "qjs", "-e", "setInterval(() => {}, 1e6)").Expect(t, 124, "")
	// The host takes seconds to scan this, and QuickJS would refuse it at once.
	c.Write("long.js", ")"+strings.Repeat("a\n", 8<<20-1))
	r = qjs("--cpu-time", "200ms", "-i", "long.js", "--", "qjs", "long.js")
	harness.Equal(t, "the outcome of a long scan", fmt.Sprint(r.Receipt.Outcome), "cpu-time")
	harness.Contains(t, qjs("--", "qjs", "absent.js").Expect(t, 1, "").Stderr, "no such file")
}
