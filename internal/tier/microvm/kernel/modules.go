//go:build linux

package kernel

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// keepModules keeps those that a guest may load, of all that lie beneath dir. One that is not
// there is taken to be built in.
func (p *preparation) keepModules(ctx context.Context, dir string) error {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if name, packing, found := strings.Cut(entry.Name(), ".ko"); found && slices.Contains([]string{"", ".xz", ".zst", ".gz"}, packing) {
				files[moduleName(name)] = filepath.Join(dir, file)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("in %s: %w", dir, err)
	}
	for queue := wanted(); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if _, kept := p.Modules[name]; kept || files[name] == "" {
			continue
		} else if err := p.keepModule(ctx, name, files[name]); err != nil {
			return fmt.Errorf("%s: %w", filepath.Base(files[name]), err)
		}
		queue = append(queue, p.Modules[name].Needs...)
	}
	p.progress(fmt.Sprintf("keeping %d of %d modules", len(p.Modules), len(files)))
	return nil
}

// moduleName is what the kernel calls a module, whose file may have hyphens.
func moduleName(file string) string { return strings.ReplaceAll(file, "-", "_") }

func (p *preparation) keepModule(ctx context.Context, name, file string) error {
	content, err := readBounded(file)
	if err == nil {
		content, err = decompress(ctx, content)
	}
	if err != nil {
		return err
	}
	release, needs, err := describeModule(content)
	if err != nil {
		return err
	} else if release != p.Release {
		return fmt.Errorf("it is for Linux %.64q, and the kernel is %s: pass the kernel's own with --modules", release, p.Release)
	}
	p.Modules[name] = Module{digest(content), needs}
	return p.keep(name+".ko", content)
}

// describeModule returns the release that a module was built for, and the others that it needs.
func describeModule(content []byte) (release string, needs []string, err error) {
	module, err := elf.NewFile(bytes.NewReader(content))
	if err != nil || module.Section(".modinfo") == nil {
		return "", nil, errors.New("it is not a module of Linux")
	}
	info, err := module.Section(".modinfo").Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		switch key, value, _ := strings.Cut(field, "="); {
		case key == "vermagic":
			release, _, _ = strings.Cut(value, " ")
		case key == "depends" && value != "":
			needs = strings.Split(moduleName(value), ",")
		}
	}
	return release, needs, err
}
