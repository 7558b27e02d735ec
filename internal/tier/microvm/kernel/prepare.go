//go:build linux

package kernel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// A Source says where a kernel comes from.
type Source struct {
	// Files are one kernel, or the Debian packages of one and its modules. With none, it is
	// the distribution's.
	Files []string
	// Modules is a folder beneath which a kernel's modules lie, if they are not in /lib/modules.
	Modules string
}

// Prepare puts a kernel in the tier's folder, in place of any that is there. It reports each step.
func Prepare(ctx context.Context, home string, source Source, progress func(string)) (*Kernel, error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	turn, err := hostfs.LockFolder(home, hostfs.Exclusive|hostfs.NoWait)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: wait for the other `hotcell microvm prepare` to end", home, err)
	}
	defer turn.Close()
	defer removeUnlinked(home)
	dir, err := os.MkdirTemp(home, link+"-")
	if err != nil {
		return nil, err
	}
	p := &preparation{progress: progress, work: filepath.Join(dir, "work"), Kernel: Kernel{Version: formatVersion, Modules: map[string]Module{}, dir: dir}}
	if err := p.fill(ctx, source); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	manifest, err := json.MarshalIndent(&p.Kernel, "", "  ")
	if err = errors.Join(err, os.RemoveAll(p.work), p.keep(manifestFile, manifest), hostfs.Sync(dir)); err != nil {
		return nil, err
	} else if err := os.Symlink(filepath.Base(dir), dir+".link"); err != nil {
		return nil, err
	}
	return &p.Kernel, errors.Join(os.Rename(dir+".link", filepath.Join(home, link)), hostfs.Sync(home))
}

// removeUnlinked removes the kernel that has been replaced, and what interrupted work has left.
func removeUnlinked(home string) {
	current, _ := os.Readlink(filepath.Join(home, link)) // there may be none
	entries, _ := os.ReadDir(home)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, link+"-") && name != current {
			_ = os.RemoveAll(filepath.Join(home, name)) // or the next one does
		}
	}
}

type preparation struct {
	Kernel
	progress func(string)
	// work is a folder for downloads.
	work string
}

func (p *preparation) fill(ctx context.Context, source Source) error {
	file, modules, err := p.locate(ctx, source.Files)
	if err != nil {
		return err
	}
	p.progress("unpacking " + filepath.Base(file))
	packed, err := readBounded(file)
	if err != nil {
		return err
	}
	image, err := unpackImage(ctx, packed)
	if err != nil {
		return fmt.Errorf("%s is not an x86-64 Linux kernel that can be used: %w: name a vmlinuz, a vmlinux or a .deb", filepath.Base(file), err)
	}
	if p.Release, p.SHA256 = releaseOf(image), digest(packed); p.Release == "" {
		return fmt.Errorf("%s does not say that it is Linux: name a vmlinuz, a vmlinux or a .deb", filepath.Base(file))
	} else if err := checkRelease(p.Release); err != nil {
		return err
	}
	if modules = cmp.Or(source.Modules, modules); modules == "" && hostfs.Exists("/lib/modules/"+p.Release) {
		modules = "/lib/modules/" + p.Release
	}
	if modules == "" {
		p.progress("there is no /lib/modules/" + p.Release + ": unless all that a guest needs is built in, pass --modules")
	} else if err := p.keepModules(ctx, modules); err != nil {
		return fmt.Errorf("cannot take the kernel's modules: %w", err)
	}
	return p.keep(imageFile, image)
}

// locate returns the kernel's file and, if that came in a package, the folder of its modules.
func (p *preparation) locate(ctx context.Context, files []string) (file, modules string, err error) {
	if err := os.Mkdir(p.work, 0o700); err != nil {
		return "", "", err
	}
	if len(files) == 0 {
		if files, err = p.download(ctx); err != nil {
			return "", "", err
		}
	}
	var names []string
	for _, file := range files {
		names = append(names, filepath.Base(file))
	}
	if p.Origin = strings.Join(names, " "); len(files) == 1 && !isPackage(files[0]) {
		return files[0], "", nil
	}
	return p.extract(ctx, files)
}

// keep gives a file a mode that a monitor's own id can read.
func (p *preparation) keep(name string, content []byte) error {
	name = filepath.Join(p.dir, name)
	return errors.Join(os.WriteFile(name, content, 0o644), os.Chmod(name, 0o644), hostfs.Sync(name))
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// releaseOf reads the kernel's banner.
func releaseOf(image []byte) string {
	for rest, found := image, true; found; {
		_, rest, found = bytes.Cut(rest, []byte("Linux version "))
		release, _, _ := bytes.Cut(rest[:min(len(rest), 64)], []byte(" "))
		if len(release) > 0 && '0' <= release[0] && release[0] <= '9' && !bytes.ContainsFunc(release, func(r rune) bool { return r <= ' ' || r > '~' || r == '/' }) {
			return string(release)
		}
	}
	return ""
}

// checkRelease refuses a kernel that lacks calls with which a guest builds its root.
func checkRelease(release string) error {
	var major, minor int
	if _, _ = fmt.Sscanf(release, "%d.%d", &major, &minor); major < 5 || major == 5 && minor < 15 {
		return fmt.Errorf("the kernel is Linux %s: a guest needs 5.15 or later", release)
	}
	return nil
}
