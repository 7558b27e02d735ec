//go:build unix

package kernels_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

func TestJavaScriptCells(t *testing.T) {
	t.Parallel()
	k := start(t, kernels.JavaScript, "node")
	k.check(
		step{code: "const x = 20; let y = 1\nfunction sum() { return x + later() }"},
		step{code: "const x = 40, [a, {b = 2, ...c}] = [1, {d: 3}]\nsum() + b\nfunction later() { return 0 }"},
		step{code: "sum() + b;", text: "42"},
		step{code: "let y\ntypeof y", text: "undefined"},
		step{code: "class y { static n = 1 }\n[y.n]", results: `[{"text": "[ 1 ]", "json": [1], "is_main_result": true}]`},
		step{code: "for (var i = 0; i < 3; i++) if (i) var odd = i; else { let hidden }\nfor (var [k] of [[7]]);"},
		step{code: "[i, odd, k, typeof hidden].join()", text: "3,2,7,undefined"},
		step{code: "{a: 1, b: [new Date(0)]}", results: `[{"json": {"a": 1, "b": ["1970-01-01T00:00:00.000Z"]}}]`},
		step{code: "new Map([[1, 2]])", results: `[{"text": "Map(1) { 1 => 2 }", "json": "absent"}]`},
		step{code: "const loop = {}; loop.loop = loop", results: `[{"json": "absent"}]`},
		step{code: "\ufeff#!/usr/bin/env node\r\n`a\r\nb`.length // three", text: "3"},
		step{code: "'use strict'\nfunction self() { return this }\ntypeof self()", text: "undefined"},
		step{code: ""},
		step{code: "null", text: "null"},
		step{code: "const v = await(Promise.resolve(1)) + await await 2\nfor await (const n of [v]) console.log(n)\nawait v", stdout: "3\n", text: "3"},
		step{code: "(async () => 4)()", text: "4"},
		step{code: "(async function () { await 1 }).toString()", text: "async function () { await 1 }"},
		step{code: "typeof fs", text: "undefined"},
		step{code: "import fs, {\n  writeFileSync as put } from 'node:fs'\nimport * as path from 'path'\nput('m.mjs', 'export default 5'); put('c.js', 'exports.n = 6')"},
		step{code: "export const five = (await import('./m.mjs')).default\nexport default function six() { return require('./c.js').n }\nexport {five as cinq}"},
		step{code: "five + six() + path.sep + import.meta.dirname", text: "11/" + k.dir},
		step{code: "import {nothing} from 'fs'", failure: "SyntaxError", trace: "no export named 'nothing'"},
		step{code: "require('late')", failure: "Error", trace: "npm install late"},
		step{code: "import 'late'", failure: "Error", trace: "npm install late"},
		step{code: `for (const dir of ['node_modules/late', '.local/lib/node_modules/global']) {
  fs.mkdirSync(dir, {recursive: true}); put(dir + '/package.json', '{"main": "lib.js"}'); put(dir + '/lib.js', 'exports.n = 1')
}
import {n} from 'late'; import g from 'global'; n + g.n + require('late').n + require('global').n`, text: "4"},
		step{code: "console.log('é'); const sh = (c) => void require('child_process').execSync(c, {stdio: 'inherit'}); sh('echo 2; cat; echo 3 >&2'); process.stdout.write('4');; undefined",
			stdout: "é\n2\n4", stderr: "3\n"},
		step{code: "sh('echo $GREETED,$ONCE,$OF_THE_PARENT')", env: map[string]string{"GREETED": "x", "ONCE": "é"}, stdout: "x,é,\n"},
		step{code: "sh('echo $GREETED,$ONCE')", stdout: "a=b c,\n"},
		step{code: "console.log('x'.repeat(300000)); 'é'.repeat(300000)", stdout: strings.Repeat("x", 300000) + "\n", text: strings.Repeat("é", 300000)},
		step{code: "'" + strings.Repeat("é", 1<<20) + "'.length", text: "1048576"},

		step{code: "\nfunction fail() {\n  throw new RangeError('no')\n}"},
		step{code: "await 0\nfail()", failure: "RangeError", trace: "RangeError: no\n    at fail (cell-31:3:9)\n    at cell-32:2:"},
		step{code: "x = 0\nlet = = 1", failure: "SyntaxError", trace: ":2\nlet = = 1\n      ^"},
		step{code: "throw 'text'", failure: "Error", trace: "text"},
		step{code: "class Mine extends Error {}; throw new Mine('a', {cause: new Error('b')})", failure: "Mine", trace: "[cause]: Error: b"},
		step{code: "Promise.reject(new Error('dropped')); 1", text: "1", stderr: "Uncaught Error: dropped"},
		step{code: "await new Promise(() => setTimeout(fail))", failure: "RangeError"},
		step{code: "process.exit(3); console.log('went on')", failure: "SystemExit"},
		step{code: "process.exit(); console.log('went on')"},
		step{code: "x", text: "40"},

		// Hiding one of Node's globals hides it from cells alone.
		step{code: "const URL = 'data:,a', crypto = require('crypto'), JSON = 1, Promise = 2\nimport {setTimeout} from 'timers/promises'"},
		step{code: "async function get() { return (await fetch(URL)).text() }\nfunction fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }"},
		step{code: "const URL = 'data:,b', slow = fib; fib = () => 10; [await get(), await setTimeout(1, slow(9)), slow.name, typeof crypto.createHash, x]",
			results: `[{"json": ["b", 20, "fib", "function", 40]}]`},
		step{code: "\nfail()", failure: "RangeError", trace: "(cell-44:2:"},
	)
}

func TestJavaScriptInterrupts(t *testing.T) {
	t.Parallel()
	k := start(t, kernels.JavaScript, "node")
	k.signal()
	k.check(step{code: "let x = 1, release; const nap = (ms) => new Promise((r) => setTimeout(r, ms)); void process.on('SIGINT', () => {})"})
	for _, code := range []string{
		"console.log(); for (;;);",
		"console.log(); await new Promise((r) => release = r); x = 'went on'",
		"console.log(); for (;;) await 0",
		"console.log(); for (;;) console.log('')",
		"async function main() { await nap(1); console.log(); for (;;); }; await main()",
		"await new Promise(() => setTimeout(() => { console.log(); for (;;); }))",
		"await new Promise(() => require('fs').stat('.', () => { console.log(); for (;;); }))",
		"require('child_process').execSync('echo; sleep 600', {stdio: 'inherit'})",
	} {
		k.interrupt(code)
		k.check(step{code: "release?.(); await nap(1); x", text: "1"})
	}
	stop := k.signalEvery(100 * time.Microsecond)
	for range 200 {
		k.run("Array(3000).fill(0)")
	}
	stop()
	k.run("await nap(50)")
	k.interrupt("console.log(); for (;;);")
	k.check(step{code: "x", text: "1"},
		// Stopping a callback must not leave the event loop spinning.
		step{code: "const {nodeTiming} = performance, idle = nodeTiming.idleTime; await nap(50); nodeTiming.idleTime > idle", text: "true"})
}
