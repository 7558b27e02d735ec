package vfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

// populate gives a folder of the host one of each kind of thing.
func populate(dir string) error {
	return errors.Join(
		os.MkdirAll(dir+"/a/b", 0o755), os.WriteFile(dir+"/a/a", []byte(strings.Repeat("lower ", 1500)), 0o644),
		os.WriteFile(dir+"/b", []byte("b"), 0o644), os.Symlink("a", dir+"/c"))
}

// outcome words an error of either side alike.
func outcome(value any, err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	} else if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("ok %v", value)
}

// contents describes a tree of the host.
func contents(dir string) map[string]string {
	all := map[string]string{}
	_ = filepath.WalkDir(dir, func(name string, e fs.DirEntry, _ error) error {
		text, _ := os.Readlink(name)
		if e.Type().IsRegular() {
			content, _ := os.ReadFile(name)
			text = string(content)
		}
		all[strings.TrimPrefix(name, dir)] = fmt.Sprint(e.Type(), text)
		return nil
	})
	return all
}

func (a At) contents(top, name string, all map[string]string) map[string]string {
	info, _ := a.Stat(top+name, false)
	text, _ := a.Readlink(top + name)
	if info.Mode.IsRegular() {
		content, _ := a.ReadFile(top+name, 1<<20)
		text = string(content)
	} else if info.Mode.IsDir() {
		entries, _ := a.ReadDir(top + name)
		for _, e := range entries {
			a.contents(top, name+"/"+e.Name, all)
		}
	}
	all[name] = fmt.Sprint(info.Mode.Type(), text)
	return all
}

// Each operation on an overlay gives what Linux gives on a copy of its folder.
func TestBehavesAsLinuxDoes(t *testing.T) {
	lower := t.TempDir()
	if err := populate(lower); err != nil {
		t.Fatal(err)
	}
	original, copies := contents(lower), t.TempDir()
	// No path leads above its top: .. comes only after a name that no link has.
	paths := rapid.OneOf(rapid.StringMatching(`[abc](/[abc]){0,2}`), rapid.StringMatching(`[abc]/(\.|[abc]/|/[ab])?`), rapid.StringMatching(`d(/\.\./[abc])?`))
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(copies, "")
		memory := budget.NewMemory(1 << 30)
		f := New(Quota{1 << 30, 1 << 20}, memory)
		defer f.Close()
		if err := errors.Join(err, populate(dir), f.Overlay("/w", lower, nil), os.Mkdir(dir+"/d", 0o755), f.Mkdir("/w/d")); err != nil {
			t.Fatal(err)
		}
		path := func() (ours, theirs string) {
			name := paths.Filter(func(name string) bool { return name != "d" }).Draw(t, "path")
			return "/w/" + name, dir + "/" + name
		}
		same := func(ours, theirs string) {
			if ours != theirs {
				t.Fatalf("got %.100q, and Linux %.100q", ours, theirs)
			}
		}
		onPath := func(ours func(string) error, theirs func(string) error) func(*rapid.T) {
			return func(*rapid.T) {
				a, b := path()
				same(outcome("", ours(a)), outcome("", theirs(b)))
			}
		}
		type pair struct {
			ours   *File
			theirs int
		}
		var open []pair
		closeAll := func() {
			for _, p := range open {
				p.ours.Close()
				_ = unix.Close(p.theirs)
			}
			open = nil
		}
		defer closeAll()
		onFile := func(do func(pair, int64)) func(*rapid.T) {
			return func(t *rapid.T) {
				if len(open) == 0 {
					t.Skip()
				}
				do(open[rapid.IntRange(0, len(open)-1).Draw(t, "file")], rapid.Int64Range(0, 3*pageSize).Draw(t, "offset"))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"mkdir":  onPath(f.Mkdir, func(name string) error { return unix.Mkdir(name, 0o755) }),
			"rmdir":  onPath(f.Rmdir, unix.Rmdir),
			"unlink": onPath(f.Unlink, unix.Unlink),
			"symlink": func(t *rapid.T) {
				target := rapid.StringMatching(`[abc](/[abc])?`).Draw(t, "target")
				a, b := path()
				same(outcome("", f.Symlink(target, a)), outcome("", unix.Symlink(target, b)))
			},
			"link": func(*rapid.T) {
				a, b := path()
				c, d := path()
				same(outcome("", f.Link(a, false, f.At, c)), outcome("", unix.Link(b, d)))
			},
			"rename": func(*rapid.T) {
				a, b := path()
				c, d := path()
				// Which of several faults is named differs between kernels and filesystems.
				same(fmt.Sprint(f.Rename(a, f.At, c) == nil), fmt.Sprint(unix.Rename(b, d) == nil))
			},
			"stat": func(*rapid.T) {
				a, b := path()
				ours, err := f.Stat(a, true)
				theirs, theirErr := os.Stat(b)
				same(outcome(ours.Mode.Type(), err), outcome(fs.ModeType&modeOf(theirs), theirErr))
				if err == nil && ours.Mode.IsRegular() {
					same(fmt.Sprint(ours.Size, ours.Links), fmt.Sprint(theirs.Size(), theirs.Sys().(*syscall.Stat_t).Nlink))
				}
			},
			"open": func(t *rapid.T) {
				ours, theirs := Read, unix.O_RDONLY
				for _, flag := range [][2]int{{int(Write), unix.O_RDWR}, {int(Create), unix.O_CREAT}, {int(Create | Exclusive), unix.O_CREAT | unix.O_EXCL},
					{int(Truncate), unix.O_TRUNC}, {int(Append), unix.O_APPEND}, {int(NoFollow), unix.O_NOFOLLOW}} {
					if rapid.Bool().Draw(t, "flag") {
						ours, theirs = ours|Flags(flag[0]), theirs|flag[1]
					}
				}
				a, b := path()
				file, err := f.Open(a, ours)
				fd, theirErr := unix.Open(b, theirs|unix.O_CLOEXEC, 0o644)
				if same(outcome("", err), outcome("", theirErr)); err == nil {
					open = append(open, pair{file, fd})
				}
			},
			"write": onFile(func(p pair, offset int64) {
				content := []byte(strings.Repeat(fmt.Sprint(offset), int(offset%2000)))
				_, _ = p.ours.Seek(offset, 0)
				_, _ = unix.Seek(p.theirs, offset, 0)
				same(outcome(p.ours.Write(content)), outcome(unix.Write(p.theirs, content)))
			}),
			"read": onFile(func(p pair, offset int64) {
				ours, theirs := []byte(strings.Repeat("?", 5000)), make([]byte, 5000)
				n, _ := p.ours.ReadAt(ours, offset)
				m, _ := unix.Pread(p.theirs, theirs, offset)
				same(string(ours[:n]), string(theirs[:max(m, 0)]))
			}),
			"truncate": onFile(func(p pair, size int64) {
				same(outcome("", p.ours.Truncate(size)), outcome("", unix.Ftruncate(p.theirs, size)))
			}),
		})
		if diff := cmp.Diff(contents(dir), f.contents("/w", "", map[string]string{})); diff != "" {
			t.Fatal(diff)
		} else if diff := cmp.Diff(original, contents(lower)); diff != "" {
			t.Fatalf("the host's folder changed: %s", diff)
		}
		closeAll()
		for _, name := range "abcd" {
			same(outcome("", f.RemoveAll("/w/"+string(name))), "ok ")
		}
		if used := f.Usage(); used != (Quota{}) {
			t.Fatalf("an empty tree uses %+v", used)
		} else if f.Close(); memory.Usage().Used != 0 {
			t.Fatalf("a closed tree holds %+v", memory.Usage())
		}
	})
}

func modeOf(info fs.FileInfo) fs.FileMode {
	if info == nil {
		return 0
	}
	return info.Mode()
}

func TestSpecialFilesOfTheHostAreLeftOut(t *testing.T) {
	dir, f := t.TempDir(), roomy(t)
	must(t, unix.Mkfifo(dir+"/fifo", 0o666), os.WriteFile(dir+"/file", nil, 0o644), f.Lend("/in", dir, true))
	if entries, err := f.ReadDir("/in"); err != nil || len(entries) != 1 || entries[0].Name != "file" {
		t.Errorf("it holds %v, %v", entries, err)
	}
	// One that takes a file's place later is not waited on.
	must(t, os.Rename(dir+"/fifo", dir+"/file"))
	_, err := f.Open("/in/file", Read)
	expect(t, "open", err, EIO)
}

func TestKernelFilesReadAsEmpty(t *testing.T) {
	f := roomy(t)
	must(t, f.Lend("/in", fmt.Sprint("/proc/", os.Getpid()), true))
	file, err := f.Open("/in/cmdline", Read)
	must(t, err)
	defer file.Close()
	if n, _ := file.Read(make([]byte, 100)); n != 0 {
		t.Errorf("%d bytes were read of hotcell's own process", n)
	}
}

func TestOpenFilesTakeFewOfTheHostsDescriptors(t *testing.T) {
	dir, f := t.TempDir(), roomy(t)
	must(t, f.Lend("/in", dir, true))
	var files []*File
	for i := range 100 {
		must(t, os.WriteFile(fmt.Sprint(dir, "/", i), []byte{byte(i)}, 0o644))
	}
	held := func() (count int) {
		links, _ := filepath.Glob("/proc/self/fd/*")
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) {
				count++
			}
		}
		return count
	}
	for i := range 100 {
		file, err := f.Open(fmt.Sprint("/in/", i), Read)
		must(t, err)
		files = append(files, file)
	}
	for i, file := range files {
		var b [1]byte
		if _, err := file.Read(b[:]); err != nil || int(b[0]) != i {
			t.Fatalf("file %d gave %v, %v", i, b, err)
		}
	}
	if count := held(); count == 0 || count > mostReading+1 {
		t.Errorf("it holds %d descriptors", count)
	} else if f.Close(); held() != 0 {
		t.Errorf("once closed, it holds %d", held())
	}
}
