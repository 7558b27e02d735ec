//go:build linux && sdk

package wasm_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// It has the sdk tag since CPython takes seconds to compile.
func TestPythonOnWASI(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.InstallPythonWASI()
	open := serveNotebooks(t, c, "python")
	open(t).gives("6 * 7", "42")

	t.Run("cells", func(t *testing.T) {
		n := open(t)
		harness.Must(t, n.Upload(t.Context(), "mine.py", strings.NewReader("v = 3")))
		e := n.gives("import mine, os, sys\nprint('out'); print('err', file=sys.stderr)\n{'v': mine.v}", "{'v': 3}")
		harness.Equal(t, "all that it gave", e.Stdout+e.Stderr+string(e.Results[0].JSON), "out\nerr\n"+`{"v":3}`)
		n.gives("os.environ['OF'], os.getcwd(), sys.stdin.read()", "('the sandbox', '/home/user', '')")
		n.fails("def f(): 1 / 0\nf()", "ZeroDivisionError", `File "<cell 3>", line 1, in f`)
		n.fails("def r(): r()\nr()", "RecursionError")
		n.fails("open('/etc/passwd')", "FileNotFoundError")
		n.gives("import asyncio\nawait asyncio.sleep(0.01, 5)", "5")
		n.gives("async def both(): return await asyncio.gather(asyncio.sleep(0.01, 1), asyncio.sleep(0, 2))\nasyncio.run(both())", "[1, 2]")
		for code, name := range map[string]string{
			"import subprocess; subprocess.run('ls')": "OSError", "os.system('ls')": "AttributeError", "import socket; socket.socket()": "OSError",
			"import threading; threading.Thread().start()": "RuntimeError", "import numpy": "ModuleNotFoundError", "!ls": "SyntaxError",
		} {
			n.fails(code, name, "container or gvisor")
		}
	})
	t.Run("a cell that is stopped takes the state with it", func(t *testing.T) {
		n := open(t)
		n.failed(n.interrupted("print('begun')\nwhile True: pass"), "DeadKernelError", "was interrupted", "lost its state")
		n.gives("import time", "")
		n.failed(n.run(hotcell.Cell{Code: "time.sleep(1e6)", Timeout: 100 * time.Millisecond}), "DeadKernelError", "timeout", "lost its state")
		n.fails("time", "NameError")
		n.fails("all = [bytearray(16 << 20) for _ in range(64)]", "OutOfMemoryError")
	})
	t.Run("a program, and a library in a folder", func(t *testing.T) {
		// This build holds its library, so it is asked for a copy.
		c.Write("unpack.py", `import os, shutil, sys
os.makedirs("lib/python3.12")
for name in "python312.zip", "python3.12/os.py":
    shutil.copyfile(f"/usr/local/lib/{name}", f"lib/{name}")
print(sys.argv[1])`)
		r := c.Run("--tier", "wasm", "-i", "unpack.py", "-o", "lib", "--", "python3", "unpack.py", "a").Expect(t, 0, "a\n")
		module := harness.Module(t, harness.PythonModule)
		harness.Contains(t, fmt.Sprint(r.Receipt.Trusted), fmt.Sprintf("python sha256:%x", sha256.Sum256([]byte(module))))

		c.Write("empty/python3.12/os.py", "")
		refused(t, c.Do("wasm", "add", "python", c.Write("python.wasm", module), "--library", "empty"), "does not start", "No module named 'encodings'")
		harness.Equal(t, "the library after that", installed(t, c)[0].Library, "")
		c.Do("wasm", "add", "python", "python.wasm", "--library", "out/lib")
		r = c.Run("--tier", "wasm", "--", "python3", "-c", "import encodings; print(encodings.__file__); open('/opt/python/lib/python3.12/os.py', 'w')")
		harness.Contains(t, r.Expect(t, 1, "/opt/python/lib/python312.zip/encodings/__init__.pyc\n").Stderr, "Read-only file system")
		harness.Contains(t, fmt.Sprint(r.Receipt.Trusted), "python's library not pinned")
	})
}
