package languages

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/npm"
)

// pinned is the one module that package quickjs is written for. It holds quickjs-ng 0.18.0.
var pinned = Module{
	Name: QuickJS, Language: kernels.JavaScript, Origin: "quickjs-wasi@3.7.1",
	SHA256: "4dc2ff0d041a35fa89e2b08158c4fd4b625aafd134a297eb8da33a99f776ee21", Size: 639102,
}

const pinnedFile = QuickJS + ".wasm"

func (s *Set) findQuickJS() (Module, error) {
	_, err := os.Stat(s.path(pinnedFile))
	return pinned, err
}

// FetchQuickJS installs it through the user's npm, unless it is there and whole.
func (s *Set) FetchQuickJS(ctx context.Context) (Module, error) {
	if binary, err := readModule(s.path(pinnedFile)); err == nil && digestOf(binary) == pinned.SHA256 {
		return pinned, nil
	} else if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Module{}, err
	}
	binary, err := npm.Fetch(ctx, s.dir, pinned.Origin, pinnedFile)
	if errors.Is(err, npm.ErrNoNPM) {
		return Module{}, fmt.Errorf("%w: install Node.js, or take %s from the package %s elsewhere and run `hotcell wasm add quickjs %[2]s`", err, pinnedFile, pinned.Origin)
	} else if err != nil {
		return Module{}, err
	} else if err := checkPinned(binary); err != nil {
		return Module{}, fmt.Errorf("npm gave a %s that %w: nothing was kept; check `npm config get registry`", pinnedFile, err)
	}
	return pinned, durable.Replace(s.path(pinnedFile), binary)
}

// AddQuickJS installs it from a file, for a host with no npm or no network.
func (s *Set) AddQuickJS(path string) (Module, error) {
	binary, err := readModule(path)
	if err != nil {
		return Module{}, fmt.Errorf("cannot read %s: %w", path, err)
	} else if err := checkPinned(binary); err != nil {
		return Module{}, fmt.Errorf("%s %w: give the %s of the npm package %s", path, err, pinnedFile, pinned.Origin)
	} else if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Module{}, err
	}
	return pinned, durable.Replace(s.path(pinnedFile), binary)
}

func checkPinned(binary []byte) error {
	if digest := digestOf(binary); digest != pinned.SHA256 {
		return fmt.Errorf("has the SHA-256 %s, and not the pinned %s", digest, pinned.SHA256)
	}
	return nil
}
