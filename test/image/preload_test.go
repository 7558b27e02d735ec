//go:build linux

package image_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// python returns the host's, with as much of its library as a kernel needs.
func python(t *testing.T) []entry {
	t.Helper()
	entries := program(t, "/usr/bin/python3", "usr/bin/python3")
	library := strings.TrimSpace(host(t, "/usr/bin/python3", "-c", "import os; print(os.path.dirname(os.__file__))"))
	unneeded := regexp.MustCompile(`/(__pycache__|test|config-.*|distutils|lib2to3|idlelib|pydoc_data|tkinter|unittest|email|xml|ensurepip)$`)
	harness.Must(t, filepath.WalkDir(library, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case unneeded.MatchString(path):
			return fs.SkipDir
		case strings.Contains(path, "/_ctypes."):
			entries = append(entries, withLibraries(t, path, path[1:])...)
		case d.Type().IsRegular():
			entries = append(entries, file(path[1:], read(t, path)))
		}
		return nil
	}))
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(entries, func(a, b entry) bool { return a.Name == b.Name })
}

// parentOwnsNoSandbox fails if a parent's id owns a user namespace that lies beneath another.
// It could then trace the launcher that makes one.
func parentOwnsNoSandbox(t *testing.T, s *harness.Server) {
	t.Helper()
	all, err := proctree.Tree(s.Cmd.Process.Pid)
	harness.Must(t, err)
	var parents, owners []string
	for _, p := range all {
		status, _ := os.ReadFile(fmt.Sprint("/proc/", p.Pid, "/status"))
		if found := regexp.MustCompile(`(?s)\nUid:\t(\d+).*CapEff:\t0+200000\n`).FindSubmatch(status); found != nil {
			parents = append(parents, string(found[1]))
		} else if regexp.MustCompile(`NSpid:\t\d+\t\d+\t1\n`).Match(status) {
			namespace, err := os.Open(fmt.Sprint("/proc/", p.Pid, "/ns/user"))
			harness.Must(t, err)
			owner, err := unix.IoctlGetUint32(int(namespace.Fd()), unix.NS_GET_OWNER_UID)
			harness.Must(t, errors.Join(err, namespace.Close()))
			owners = append(owners, fmt.Sprint(owner))
		}
	}
	if len(parents) == 0 || len(owners) != 1 || slices.Contains(parents, owners[0]) {
		t.Errorf("the parents run as %v, and the sandbox's namespace belongs to %v", parents, owners)
	}
}

func TestAnImagesPythonIsForked(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	harness.SameOnEveryKernel(t)
	t.Parallel()
	image := onBusybox(t, v1.Config{}, python(t)...)
	eachNow(t, func(t *testing.T, c *caller) {
		flags, ref := []string{"--pool", "0"}, c.save(image)
		for _, user := range []string{"root", "user"} {
			flags = append(flags, "--template", user+"="+c.Write(user+".toml", "preload = ['colorsys']\nimage = '"+ref+"'\nuser = '"+user+"'"))
		}
		s := c.Serve(flags...)
		client, err := hotcell.New(hotcell.Config{URL: s.URL, Key: s.Key})
		harness.Must(t, err)
		for _, account := range [][2]string{{"user", "1000"}, {"root", "0"}} {
			user, uid := account[0], account[1]
			b, err := client.Create(t.Context(), hotcell.Options{Template: user})
			harness.Must(t, err)
			// The program that it runs is a file of the parent's root, which its own root may write.
			e, err := b.RunCode(t.Context(), hotcell.Cell{Code: `import os, sys
open('made', 'w').close()
print('colorsys' in sys.modules, os.getuid(), os.stat('made').st_uid, os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY)`})
			harness.Must(t, err)
			harness.Equal(t, "what the cell printed", e.Stdout, c.byIDs("True "+uid+" "+uid+" 1\n", "False "+uid+" "+uid+" 0\n"))
			if !c.oneID {
				parentOwnsNoSandbox(t, s)
			}
			exit, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"rm", "made"}})
			harness.Must(t, err)
			harness.Equal(t, "a command's exit code", exit.Code, 0)
			harness.Must(t, b.Kill(t.Context()))
			r, err := client.Receipt(t.Context(), b.ID)
			harness.Must(t, err)
			harness.Contains(t, string(r.JSON), c.byIDs("hash seed", "with one id, only the host image is preloaded"))
		}
	})
}
