// Package languages keeps the interpreters of the wasm tier in the state directory, and gives the
// tier their programs and kernels. hotcell ships none: QuickJS is fetched, and CPython is the
// user's own. A module's digest is checked each time that it is read.
package languages

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/cpython"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/quickjs"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// MaxModule bounds an interpreter's module.
const MaxModule = 256 << 20

// A Set is the interpreters of one state directory. It sees those that are installed or removed
// while it is in use, and is safe for concurrent use.
type Set struct {
	dir string

	mu sync.Mutex
	// programs has one for each module, so that each is compiled once.
	programs map[Module]wasm.Program
}

// In returns those of the state directory at home.
func In(home string) *Set {
	return &Set{dir: filepath.Join(home, "languages"), programs: make(map[Module]wasm.Program)}
}

// A Module is an interpreter that has been installed.
type Module struct {
	// Name is QuickJS or Python.
	Name     string           `json:"name"`
	Language kernels.Language `json:"language"`
	// Origin is the package or the file that it came from.
	Origin string `json:"origin"`
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Library is the host's folder of Python's standard library, if the module lacks it.
	Library string `json:"library,omitempty"`
}

// The names.
const (
	QuickJS = "quickjs"
	Python  = "python"
)

// An interpreter is how a name is found, installed and run.
type interpreter struct {
	name     string
	language kernels.Language
	// commands are its names in a sandbox, and kernelFlag makes the first of them a kernel.
	commands   []string
	kernelFlag string
	// install is the command that a user must run.
	install string
	// find returns [os.ErrNotExist] if it is not installed.
	find    func(*Set) (Module, error)
	program func(m Module, read func() ([]byte, error)) wasm.Program
}

var interpreters = [...]interpreter{
	{
		QuickJS, kernels.JavaScript, []string{quickjs.Command}, quickjs.KernelFlag, "hotcell wasm fetch quickjs", (*Set).findQuickJS,
		func(_ Module, read func() ([]byte, error)) wasm.Program { return quickjs.Program(read) },
	},
	{
		Python, kernels.Python, []string{"python3", "python"}, cpython.KernelFlag, "hotcell wasm add python PYTHON.wasm", (*Set).findPython,
		func(m Module, read func() ([]byte, error)) wasm.Program { return cpython.Program(read, m.Library) },
	},
}

func (s *Set) find(i interpreter) (Module, error) {
	m, err := i.find(s)
	if errors.Is(err, os.ErrNotExist) {
		return m, fmt.Errorf("the wasm tier has no %s yet: run `%s` on its host, or use the container or gvisor tier", i.language, i.install)
	} else if err != nil {
		return m, i.damaged(err)
	}
	m.Name, m.Language = i.name, i.language
	return m, nil
}

// damaged is read inside a sandbox, so it has no path of the host's.
func (i interpreter) damaged(cause error) error {
	if located, is := errors.AsType[*os.PathError](cause); is {
		cause = located.Err
	}
	return fmt.Errorf("the wasm tier's %s is damaged (%w): run `%s` again", i.name, cause, i.install)
}

// Kernels is for [tier.Traits].
func (s *Set) Kernels() map[kernels.Language]tier.Kernel {
	all := make(map[kernels.Language]tier.Kernel)
	for _, i := range interpreters {
		_, missing := s.find(i)
		all[i.language] = tier.Kernel{Argv: []string{i.commands[0], i.kernelFlag}, Missing: missing}
	}
	return all
}

// Trusted is for [wasm.Tier]. It names each that is installed by its digest.
func (s *Set) Trusted() (all []receipt.Component) {
	for _, i := range interpreters {
		m, err := s.find(i)
		if err != nil {
			continue
		}
		if all = append(all, receipt.Component{Name: m.Name, Version: "sha256:" + m.SHA256}); m.Library != "" {
			all = append(all, receipt.Component{Name: m.Name + "'s library", Version: "not pinned"})
		}
	}
	return all
}

// Programs is for [wasm.Tier]. One that is not installed says how to do that.
func (s *Set) Programs() map[string]wasm.Program {
	all := make(map[string]wasm.Program)
	for _, i := range interpreters {
		for _, command := range i.commands {
			all[command] = func(p *wasm.Process) error {
				m, err := s.find(i)
				if err != nil {
					_, _ = fmt.Fprintln(p.Stderr, "hotcell:", err) // nobody may be reading
					return wasi.Exit(wire.NotFound)
				}
				return s.program(i, m)(p)
			}
		}
	}
	return all
}

func (s *Set) program(i interpreter, m Module) wasm.Program {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.programs[m] == nil {
		s.programs[m] = i.program(m, func() ([]byte, error) { return s.read(i, m) })
	}
	return s.programs[m]
}

// An Entry is a line of [Set.List].
type Entry struct {
	Module
	// Problem, if set, is why it cannot be used, with the fix.
	Problem string `json:"problem,omitempty"`
}

// List returns those that are installed, and checks them.
func (s *Set) List() []Entry {
	entries := []Entry{}
	for _, i := range interpreters {
		if _, err := i.find(s); errors.Is(err, os.ErrNotExist) {
			continue
		}
		m, err := s.find(i)
		if err == nil {
			_, err = s.read(i, m)
		}
		m.Name, m.Language = i.name, i.language
		if entries = append(entries, Entry{Module: m}); err != nil {
			entries[len(entries)-1].Problem = err.Error()
		}
	}
	return entries
}

// Remove uninstalls one, if it is there. Those that run go on.
func (s *Set) Remove(name string) error {
	if name != QuickJS && name != Python {
		return fmt.Errorf("there is no interpreter named %.40q: use %s or %s", name, QuickJS, Python)
	}
	return errors.Join(os.RemoveAll(s.path(name+".json")), os.RemoveAll(s.path(name+".wasm")))
}

func (s *Set) path(file string) string { return filepath.Join(s.dir, file) }

// read returns the very bytes that it has checked.
func (s *Set) read(i interpreter, m Module) ([]byte, error) {
	binary, err := readModule(s.path(m.Name + ".wasm"))
	if err != nil {
		return nil, i.damaged(err)
	} else if digestOf(binary) != m.SHA256 {
		return nil, i.damaged(errors.New("its SHA-256 has changed"))
	}
	return binary, nil
}

func readModule(path string) ([]byte, error) {
	// Before it is opened, since a pipe would wait for a writer.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > MaxModule {
		return nil, fmt.Errorf("it is not a regular file of at most %d MiB", MaxModule>>20)
	}
	return os.ReadFile(path)
}

func digestOf(binary []byte) string {
	sum := sha256.Sum256(binary)
	return hex.EncodeToString(sum[:])
}
