// Package kernels holds the programs that run inside a sandbox and keep a context's state.
// Like all that is inside, a kernel is hostile: nothing here is a control.
//
// # Starting one
//
// Run the argv of [Command] with pipes for stdin, stdout and stderr, write the source to its
// stdin, and then the greeting and the cells, each through [Encode]. A cell may be sent before
// the greeting is answered. The end of stdin ends the kernel. A kernel that cannot enter its
// directory says so on stderr and exits with status 1. A tier's own kernel has another argv, and
// takes no source.
//
// # What it says
//
// The kernel's children inherit its stdout and stderr, and read /dev/null. All that is not in a
// frame is the cell's output. A frame may begin in the middle of a line, and is
//
//	"\x1e" Mark JSON "\n"
//
// in one write of at most 4096 bytes, which a pipe never tears. A longer message goes in pieces,
// between which there may be output:
//
//	"\x1e" Mark "+" part "\n"    each but the last
//	"\x1e" Mark "=" part "\n"    the last
//
// The JSON is an object, whose "type" is one of:
//
//	ready    answers the greeting
//	result   is_main_result, and any of text, html, markdown, svg, latex, javascript,
//	         png, jpeg, pdf (those three in base64), json, data, chart and extra
//	error    name, value and traceback; at most one in a cell
//	done     ends a cell; it alone comes on stderr too, and the cell is over when both have come
//
// # Interrupts
//
// SIGINT to the kernel's process group ends the running cell with an error named
// KeyboardInterrupt, and the state stays. One that comes between cells is dropped, and so may be
// one in a cell's first moments (40 ms, in Node): repeat it until the cell is done. One that comes
// before "ready" may find the interpreter still starting, and kill it.
//
// # Forking the Python kernel
//
// [PythonModule] is the same kernel as the text of a module, which only defines things:
//
//	kernel = {"__name__": "kernel"}
//	exec(text, kernel)
//	import pandas, matplotlib.pyplot, IPython  # whatever is to be preloaded
//	kernel["prepare"]()                        # once; leaves no thread and no descriptor
//	if os.fork() == 0:
//	    ...                                    # put the pipes on descriptors 0, 1 and 2
//	    kernel["serve"]()                      # reads the greeting, and never returns
package kernels

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// A Language has a kernel.
type Language string

// The languages.
const (
	Python     Language = "python"
	JavaScript Language = "javascript"
	TypeScript Language = "typescript"
	Bash       Language = "bash"
)

// TypeStripper is the argv[0] under which hotcell turns a cell of TypeScript into the JavaScript
// that its kernel takes.
const TypeStripper = "hotcell-typescript"

// Throw returns a cell of JavaScript that ends with an error of a built-in class.
func Throw(class, message string) string {
	literal, _ := json.Marshal(message) // A string cannot fail.
	return fmt.Sprintf("throw new %s(%s)", class, literal)
}

// A Request is the greeting if it has a Mark, and otherwise a cell.
type Request struct {
	// Mark is 32 random hex digits, which begin every frame.
	Mark string `json:"mark,omitempty"`
	// Environ replaces the whole environment, with entries of the form K=V.
	Environ []string `json:"environ,omitempty"`
	// Dir is the working directory.
	Dir string `json:"dir,omitempty"`

	// Count is the cell's execution count, from 1.
	Count int    `json:"count"`
	Code  string `json:"code"`
	// Env holds for this cell only.
	Env map[string]string `json:"env,omitempty"`

	// Renew makes it neither, but a request of the host's own that ends as a cell does. Its Mark, if
	// it has one, and its Env hold from then on. Reseed is for the generators of random numbers,
	// and Import lists modules for Python to load.
	Renew  bool     `json:"renew,omitempty"`
	Reseed bool     `json:"reseed,omitempty"`
	Import []string `json:"import,omitempty"`
}

//go:embed python/*.py python/hotcell_kernel/*.py javascript/*.js bash/kernel.bash
var sources embed.FS

// Each of these reads the source and not a byte more, since the requests follow it.
const (
	pythonStart = `import os
s = b""
while len(s) < %[1]d: s += os.read(0, %[1]d - len(s)) or os._exit(1)
exec(s)
serve()`

	nodeStart = `const text = Buffer.alloc(%d);
for (let at = 0; at < text.length; ) at += require("fs").readSync(0, text, at, text.length - at) || process.exit(1);
require("vm").compileFunction(text.toString(), ["require", "module"], { filename: "<hotcell>/loader.js" })(require, {});`

	// This is one line, since bash counts a cell's lines from that of its eval. Given a
	// descriptor, it takes up the state that is there: see __hotcell_revive.
	bashStart = `trap : INT; if (($#)); then read -r -d '' -u "$1" __hotcell_code; eval "exec $1<&-; shift; $__hotcell_code" 2>/dev/null; ` +
		`else LC_ALL=C read -r -N %d __hotcell_code; eval "$__hotcell_code"; __hotcell_start; fi; ` +
		`while { __hotcell_leave; } 2>/dev/null; __hotcell_next; do eval "$__hotcell_code"; done`
)

// Command returns the command that starts a kernel, and the source to write to its stdin first.
// Both are nil for a language that has no kernel.
func Command(l Language) (argv []string, source []byte) {
	switch l {
	case Python:
		source = PythonModule()
		return []string{"python3", "-c", fmt.Sprintf(pythonStart, len(source))}, source
	case JavaScript, TypeScript:
		source = fmt.Appendf(read("javascript/loader.js"), "\nmodule.exports(%s, %q);\n", bundle("javascript/*.js"), l)
		// The internals are wanted for their parser, and those checks would abort Node when an
		// interrupt stops a callback. The braces keep the names from being global.
		start := "{" + fmt.Sprintf(nodeStart, len(source)) + "}"
		return []string{"node", "--expose-internals", "--no-force-async-hooks-checks", "-e", start}, source
	case Bash:
		source = read("bash/kernel.bash")
		return []string{"bash", "-c", fmt.Sprintf(bashStart, len(source))}, source
	}
	return nil, nil
}

// PythonModule returns the text of a module that defines prepare and serve.
func PythonModule() []byte {
	return fmt.Appendf(read("python/loader.py"), "\nSOURCES.update(%s)\n", bundle("python/hotcell_kernel/*.py"))
}

// Encode returns a request as the language's kernel reads it.
func Encode(l Language, r Request) []byte {
	if l == Bash {
		return encodeForBash(r)
	}
	line, _ := json.Marshal(r) // Strings and numbers cannot fail.
	return append(line, '\n')
}

// bundle returns a literal, in Python as in JavaScript, that maps the files' bare names to their text.
// A kernel compiles each only when it needs it.
func bundle(pattern string) []byte {
	names, _ := fs.Glob(sources, pattern) // The pattern is a constant.
	texts := make(map[string]string, len(names))
	for _, name := range names {
		texts[strings.TrimSuffix(path.Base(name), path.Ext(name))] = string(read(name))
	}
	literal, _ := json.Marshal(texts)
	return literal
}

func read(name string) []byte {
	text, err := sources.ReadFile(name)
	if err != nil {
		panic(err)
	}
	return text
}
