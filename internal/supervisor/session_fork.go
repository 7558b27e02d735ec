package supervisor

import (
	"slices"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
)

// readAtStart holds the prefixes of variables that Python, or a library of numbers or plots,
// reads only as it starts.
var readAtStart = []string{
	"PYTHON", "LD_", "PATH=", "HOME=", "LANG=", "LC_", "VIRTUAL_ENV=", "MALLOC_", "GLIBC_", "OPENSSL_",
	"OMP_", "OPENBLAS_", "MKL_", "BLIS_", "NUMEXPR_", "NUMBA_", "NPY_", "NUMPY_", "PANDAS_", "MPL", "MATPLOTLIB",
}

// forkedKernel returns, once, the Python kernel that was forked into the sandbox, if there
// is one. It has its source, and waits for the greeting. [Session.release] must be called.
func (s *Session) forkedKernel() *guest.Process {
	if s.b.forked.pid == 0 || s.take(&s.running, MaxRunning, "commands and file operations") != nil {
		return nil
	}
	s.forking.Lock()
	kernel, _ := s.b.takeForked() // a cold start meets the same fault, and reports it
	s.forking.Unlock()
	if kernel == nil {
		s.give(&s.running)
		return nil
	}
	s.keepWatch()
	if name := firstReadAtStart(s.env); name != "" {
		s.noteCold(name)
		_ = kernel.SignalTree(int(syscall.SIGKILL)) // as above
		s.release(kernel)
		return nil
	}
	return kernel
}

func firstReadAtStart(env map[string]string) string {
	for name := range env {
		if name != "PYTHONUNBUFFERED" && slices.ContainsFunc(readAtStart, func(prefix string) bool { return strings.HasPrefix(name+"=", prefix) }) {
			return name
		}
	}
	return ""
}

func (s *Session) noteCold(variable string) {
	s.note(Info, "Python starts cold, since the preloaded one started without %.100s: set that in the template", variable)
}

// importHint says how to get a module that the image lacks, if it is one for data or one that
// the contract would preload.
func (s *Session) importHint(module string) string {
	if s.b.traits.Modules {
		return "Python on WASI has no pip and no native packages, and lacks part of its standard library: use the container or gvisor tier"
	}
	if !slices.Contains(s.b.contract.Preload, module) && !slices.Contains(contract.DataModules(), module) {
		return ""
	}
	return s.b.howToGet(module)
}
