//go:build linux

package gvisor

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Release is the one that hotcell is tested with.
const Release = "v0.0.0-20260527191743-a81fd9dd382e"

// pathVariable names a runsc that is not on PATH.
const pathVariable = "HOTCELL_RUNSC"

const install = "run `CGO_ENABLED=0 go install gvisor.dev/gvisor/runsc@" + Release + "`, and put it on PATH or name it in " + pathVariable

type runsc struct {
	path, version string
	changed       time.Time
}

// known is the last that was found. It may be installed or replaced while a server runs.
var known struct {
	sync.Mutex
	*runsc
}

func findRunsc() (*runsc, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv(pathVariable), "runsc"))
	if err == nil {
		path, err = filepath.Abs(path)
	}
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(path)
	}
	if err != nil {
		return nil, &tier.Unavailable{Cause: fmt.Errorf("the gvisor tier needs runsc: %w", cmp.Or(errors.Unwrap(err), err)), Fix: install}
	}
	known.Lock()
	defer known.Unlock()
	if known.runsc == nil || known.path != path || !known.changed.Equal(info.ModTime()) {
		known.runsc = &runsc{path, versionOf(path), info.ModTime()}
	}
	return known.runsc, nil
}

// versionOf asks Go's record first: what `go install` builds does not know its own version.
func versionOf(path string) string {
	if build, err := buildinfo.ReadFile(path); err == nil && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version
	}
	said, _ := exec.Command(path, "--version").Output() // if it cannot run, the start says so
	line, _, _ := strings.Cut(string(said), "\n")
	return fmt.Sprintf("%.60s", cmp.Or(strings.TrimPrefix(line, "runsc version "), "unknown"))
}

// explain is for a start that failed, after which runsc has said why if it could.
func (r *runsc) explain(err error, lastWords string) error {
	if lastWords != "" {
		err = fmt.Errorf("it said %q", lastWords)
	}
	if r.version != Release {
		return fmt.Errorf("gVisor did not start: %w: %s is not the release that hotcell is tested with: %s", err, r.path, install)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("gVisor did not start within %v, and gave no reason: see whether the host's processors or its disk are overloaded", bootPatience)
	}
	return fmt.Errorf("gVisor did not start: %w: it needs two more user namespaces, the right to trace its own children, and over 256 descriptors", err)
}
