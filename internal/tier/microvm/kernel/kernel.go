//go:build linux

// Package kernel prepares and finds the kernel that microVMs boot.
package kernel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// link is the name, in the tier's folder, of one to the kernel's own.
const link = "kernel"

// The files in that folder, beside the modules.
const manifestFile, imageFile = "kernel.json", "vmlinux"

const formatVersion = 1

// The modules that a guest loads, unless its kernel has them built in.
var (
	// Always are for the disks. The first is a checksum that others ask for by its algorithm's name.
	Always  = []string{"crc32c_generic", "virtio_mmio", "virtio_blk", "erofs", "ext4", "overlay"}
	Serial  = []string{"virtio_console"}
	Vsock   = []string{"vmw_vsock_virtio_transport"}
	Capture = []string{"nft_chain_nat", "nft_redir"}
)

// A Kernel is one that has been prepared.
type Kernel struct {
	Version int `json:"version"`
	// Release is what `uname -r` says inside.
	Release string `json:"release"`
	// SHA256 is that of the kernel's file, as it was packaged or named.
	SHA256 string `json:"sha256"`
	Origin string `json:"origin"`
	// Modules has those that were kept.
	Modules map[string]Module `json:"modules"`

	dir string
}

// A Module is a part of the kernel that is loaded at each boot.
type Module struct {
	SHA256 string   `json:"sha256"`
	Needs  []string `json:"needs,omitempty"`
}

// Find returns the kernel that was last prepared in the tier's folder.
func Find(home string) (*Kernel, error) {
	// Once, so that another's being prepared meanwhile cannot mix the two.
	dir, err := filepath.EvalSymlinks(filepath.Join(home, link))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &tier.Unavailable{Cause: errors.New("the microvm tier has no kernel yet"), Fix: "run `hotcell microvm prepare`"}
	}
	k := &Kernel{dir: dir}
	var text []byte
	if err == nil {
		text, err = os.ReadFile(filepath.Join(dir, manifestFile))
	}
	if err == nil {
		err = json.Unmarshal(text, k)
	}
	if err == nil && k.Version != formatVersion {
		err = fmt.Errorf("it has format %d, and this hotcell reads %d", k.Version, formatVersion)
	}
	if err != nil {
		return nil, &tier.Unavailable{Cause: fmt.Errorf("cannot read the microvm tier's kernel: %w", err), Fix: "run `hotcell microvm prepare` again"}
	}
	return k, nil
}

// Borrow has a tier's folder, which it makes, use whatever kernel another has.
func Borrow(from, home string) error {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	return os.Symlink(filepath.Join(from, link), filepath.Join(home, link))
}

// Image returns the path of the kernel, which is an ELF file.
func (k *Kernel) Image() string { return filepath.Join(k.dir, imageFile) }

// ModuleFiles returns the paths of the named modules and of all that they need, in the order to load them.
func (k *Kernel) ModuleFiles(names ...string) (files []string) {
	seen := map[string]bool{}
	var add func(names []string)
	add = func(names []string) {
		for _, name := range names {
			if module, kept := k.Modules[name]; kept && !seen[name] {
				seen[name] = true
				add(module.Needs)
				files = append(files, filepath.Join(k.dir, name+".ko"))
			}
		}
	}
	add(names)
	return files
}

func wanted() []string { return slices.Concat(Always, Serial, Vsock, Capture) }
