package languages

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/cpython"
)

const pythonRecord = Python + ".json"

func (s *Set) findPython() (m Module, _ error) {
	record, err := os.ReadFile(s.path(pythonRecord))
	if err == nil {
		err = json.Unmarshal(record, &m)
	}
	return m, err
}

// AddPython keeps a copy of a CPython WASI build, in place of any other. The folder of its
// library, which may be empty for a build that holds its own, stays where it is.
func (s *Set) AddPython(path, library string) (Module, error) {
	binary, err := readModule(path)
	if err != nil {
		return Module{}, fmt.Errorf("cannot read %s: %w", path, err)
	} else if err := cpython.Check(binary); err != nil {
		return Module{}, fmt.Errorf("%s %w: give the python.wasm of a CPython build for wasm32-wasip1", path, err)
	}
	m := Module{Name: Python, Language: kernels.Python, SHA256: digestOf(binary), Size: int64(len(binary))}
	if m.Origin, err = filepath.Abs(path); err != nil {
		return Module{}, err
	}
	if library != "" {
		if m.Library, err = cpython.FindLibrary(library); err != nil {
			return Module{}, err
		}
	}
	record, _ := json.Marshal(m) // strings and numbers cannot fail
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Module{}, err
	} else if err := durable.Replace(s.path(Python+".wasm"), binary); err != nil {
		return Module{}, err
	}
	return m, durable.Replace(s.path(pythonRecord), record)
}
