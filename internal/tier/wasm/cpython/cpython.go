// Package cpython runs a user's own CPython WASI build in the wasm tier: as a command, and as the
// Python kernel of package kernels. It is an ordinary WASI program, and gets no function of ours.
//
// WASI has no signals. So an interrupt kills the kernel, and the context loses its state.
package cpython

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
)

// KernelFlag is the one argument that makes the command a kernel.
const KernelFlag = "--hotcell-kernel"

// home is the prefix under which a sandbox has a separate library.
const home = "/opt/python"

var kernel = sync.OnceValues(func() ([]string, []byte) { return kernels.Command(kernels.Python) })

// Program returns the command, given a way to read the module, and its library if that is separate.
func Program(read func() ([]byte, error), library string) wasm.Program {
	module := &engine.Builtin{Read: read}
	return func(p *wasm.Process) error {
		if library != "" {
			if err := lend(p, library); err != nil {
				return errors.New("the folder of Python's library is gone or unreadable: run `hotcell wasm add python` again")
			}
			p.Env = append(p.Env, "PYTHONHOME="+home)
		}
		if slices.Equal(p.Args[1:], []string{KernelFlag}) {
			argv, source := kernel()
			p.Args, p.Stdin = argv, io.MultiReader(bytes.NewReader(source), p.Stdin)
			p.AbsolutePaths = true // the kernel enters its directory
		}
		instance, err := p.Instantiate(module)
		if err == nil {
			_, err = instance.Call("_start")
		}
		return err
	}
}

// lend shows the library, and the archive beside it in which some builds keep most of that.
func lend(p *wasm.Process, library string) error {
	parent, name := filepath.Split(library)
	archive := strings.Replace(name, ".", "", 1) + ".zip"
	if err := p.Lend(path.Join(home, "lib", archive), parent+archive); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return p.Lend(path.Join(home, "lib", name), library)
}

// Check says what is wrong with a file that is plainly some other thing. It is no control.
func Check(binary []byte) error {
	switch {
	case !bytes.HasPrefix(binary, []byte("\x00asm\x01\x00\x00\x00")):
		return errors.New("is not a WebAssembly module")
	case !bytes.Contains(binary, []byte("PYTHONHOME")):
		return errors.New("is not CPython")
	case !bytes.Contains(binary, []byte("\x06_start")) || !bytes.Contains(binary, []byte("wasi_snapshot_preview1")):
		return errors.New("is not a WASI command")
	}
	return nil
}

// FindLibrary returns the absolute path of a standard library, given its folder, which has a name
// such as python3.13, or the one above that.
func FindLibrary(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	for _, parent := range [...]string{filepath.Dir(dir), dir} {
		found, _ := fs.Glob(os.DirFS(parent), "python3.*/os.py") // the pattern is a constant
		for _, landmark := range found {
			if library := filepath.Join(parent, path.Dir(landmark)); library == dir || parent == dir && len(found) == 1 {
				return library, nil
			}
		}
	}
	return "", fmt.Errorf("%s is not Python's standard library: give the build's lib/python3.N, which holds os.py", dir)
}
