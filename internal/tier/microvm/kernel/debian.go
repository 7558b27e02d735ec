//go:build linux

package kernel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The packages that lead to a distribution's kernel for virtual machines: Debian's, and Ubuntu's.
var metapackages = []string{"linux-image-cloud-amd64", "linux-image-virtual"}

// download has apt fetch and verify the packages, as any user. It installs nothing.
func (p *preparation) download(ctx context.Context) (files []string, err error) {
	const otherwise = "name a kernel, as in `hotcell microvm prepare /boot/vmlinuz-$(uname -r)`"
	if _, err := exec.LookPath("apt-get"); err != nil {
		return nil, errors.New("only with apt can hotcell fetch a kernel: " + otherwise)
	}
	var packages []string
	for i := 0; i < len(metapackages) && packages == nil; i++ {
		listing, _ := p.run(ctx, "apt-cache", "depends", "--recurse", "--important", metapackages[i]) // it fails if there is no such package
		packages = kernelPackages(listing)
	}
	if packages == nil {
		return nil, fmt.Errorf("apt knows no %s: run `sudo apt-get update`, or %s", strings.Join(metapackages, " or "), otherwise)
	}
	p.progress("downloading " + strings.Join(packages, " "))
	stop := p.showDownload()
	_, err = p.run(ctx, "apt-get", append([]string{"download", "-qq", "--"}, packages...)...)
	if stop(); err != nil {
		return nil, fmt.Errorf("%w: run `sudo apt-get update`, or %s", err, otherwise)
	}
	return p.find("*.deb"), nil
}

// kernelPackages picks, from the packages that apt-cache lists, those of one release of Linux.
func kernelPackages(listing string) (packages []string) {
	release := ""
	for name := range strings.Lines(listing) {
		for _, prefix := range []string{"linux-image-", "linux-binary-", "linux-modules-"} {
			rest, found := strings.CutPrefix(strings.TrimSpace(name), prefix)
			if found && release == "" && rest != "" && '0' <= rest[0] && rest[0] <= '9' {
				release = rest
			}
			if found && release != "" && rest == release && !slices.Contains(packages, prefix+rest) {
				packages = append(packages, prefix+rest)
			}
		}
	}
	return packages
}

func (p *preparation) showDownload() (stop func()) {
	stopping := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopping:
				return
			case <-time.After(3 * time.Second):
			}
			var bytes int64
			for _, file := range p.find("*.deb") {
				if info, err := os.Stat(file); err == nil {
					bytes += info.Size()
				}
			}
			p.progress(fmt.Sprintf("downloading: %d MiB so far", bytes>>20))
		}
	}()
	return func() { stopping <- struct{}{} }
}

// find returns the paths in the working folder that match a pattern.
func (p *preparation) find(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(p.work), pattern) // it fails only on a bad pattern
	for i, name := range names {
		names[i] = filepath.Join(p.work, name)
	}
	return names
}

func isPackage(name string) bool {
	const magic = "!<arch>\ndebian-binary"
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(magic)))) // reading it as a kernel says what is wrong
	return string(start) == magic
}

// extract runs none of the packages' scripts.
func (p *preparation) extract(ctx context.Context, packages []string) (file, modules string, err error) {
	for _, name := range packages {
		if name, err = filepath.Abs(name); err != nil || !isPackage(name) {
			return "", "", fmt.Errorf("%s is not a Debian package: name one kernel, or only packages", name)
		}
		p.progress("extracting " + filepath.Base(name))
		if _, err := p.run(ctx, "dpkg-deb", "--extract", name, "root"); err != nil {
			return "", "", err
		}
	}
	kernels := slices.Concat(p.find("root/boot/vmlinuz-*"), p.find("root/usr/lib/modules/*/vmlinuz"))
	if len(kernels) == 0 {
		return "", "", fmt.Errorf("there is no kernel in %s: name the package that holds /boot/vmlinuz-*", p.Origin)
	}
	return kernels[0], filepath.Join(p.work, "root"), nil
}

func (p *preparation) run(ctx context.Context, program string, args ...string) (stdout string, err error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir, command.WaitDelay = p.work, time.Second
	out, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s failed: %.600s", program, strings.Join(strings.Fields(string(failure.Stderr)), " "))
	}
	return string(out), err
}
