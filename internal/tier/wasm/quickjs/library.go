package quickjs

import (
	"embed"
	"errors"
	"io/fs"
	"sync/atomic"
)

//go:embed javascript/*.js
var sources embed.FS

// stock lists the globals that the kernel's modules are given as they were at the start, since a
// cell may declare a Map or a Symbol of its own.
const stock = "Array, ArrayBuffer, BigInt, Boolean, DataView, Date, DOMException, Error, Function, Int8Array, JSON, Map, Math, Number, Object, " +
	"Promise, RangeError, Reflect, RegExp, Set, String, Symbol, SyntaxError, TypeError, Uint8Array, WeakMap, WeakSet, performance"

const loader = "loader.js"

// A library holds the bytecode of the files of javascript/, by name, for all instances. To parse
// them would be most of the cost of starting one.
type library struct {
	bytecode atomic.Pointer[map[string]string]
}

// scriptOf returns one whose value loader.js can run as a module. The loader's own is its function.
func scriptOf(name string) (script, filename string, _ error) {
	text, err := sources.ReadFile("javascript/" + name)
	if script = "({" + stock + "}) => function (host, require, module) {" + string(text) + "}"; name == loader {
		script = "(() => {" + string(text) + "return boot})()"
	}
	return script, "<hotcell>/" + name, err
}

// fill compiles them all, unless that is done. QuickJS trusts bytecode, and every tenant gets this.
// So the instance must not yet have been given a byte of any tenant's.
func (l *library) fill(v *vm) {
	if l.bytecode.Load() != nil {
		return
	}
	const withoutSource = 1 << 4 // JS_WRITE_OBJ_STRIP_SOURCE
	all := make(map[string]string)
	files, _ := fs.ReadDir(sources, "javascript") // they are embedded
	for _, file := range files {
		text, name, _ := scriptOf(file.Name())
		script, filename := v.put(text), v.put(name)
		at := v.call("qjs_compile", script.at, script.size, filename.at, 0, withoutSource, v.scratch)
		if at == 0 {
			v.fail(errors.New("QuickJS cannot compile " + name))
		}
		bytecode := span{at, v.word(v.scratch)}
		all[file.Name()] = string(v.view(bytecode))
		v.release(script, filename, bytecode)
	}
	l.bytecode.Store(&all)
}

// load evaluates a file, from its source if the library is empty.
func (l *library) load(v *vm, name string) (value, error) {
	if all := l.bytecode.Load(); all != nil && (*all)[name] != "" {
		bytecode := v.put((*all)[name])
		defer v.release(bytecode)
		return v.allocated(v.call("qjs_eval_bytecode", bytecode.at, bytecode.size)), nil
	}
	text, name, err := scriptOf(name)
	if err != nil {
		return 0, err
	}
	script, filename := v.put(text), v.put(name)
	defer v.release(script, filename)
	return v.allocated(v.call("qjs_eval", script.at, script.size, filename.at, 0)), nil
}
