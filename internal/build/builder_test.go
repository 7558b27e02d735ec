//go:build linux

package build

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tarOf takes "folder/", "file=content", "link->target" and "hard=>file". Each has other times.
func tarOf(entries ...string) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, entry := range entries {
		h, content := &tar.Header{Name: entry, Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Now(), Format: tar.FormatPAX}, ""
		if name, target, ok := strings.Cut(entry, "->"); ok {
			h.Name, h.Typeflag, h.Linkname = name, tar.TypeSymlink, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			h.Name, h.Typeflag, h.Linkname = name, tar.TypeLink, target
		} else if name, text, ok := strings.Cut(entry, "="); ok {
			h.Name, h.Typeflag, h.Mode, h.Size, content = name, tar.TypeReg, 0o644, int64(len(text)), text
		}
		must(0, archive.WriteHeader(h))
		must(io.WriteString(archive, content))
	}
	must(0, archive.Close())
	return data.Bytes()
}

// A bench builds recipes that have no RUN.
type bench struct {
	Builder
	t       testing.TB
	base    *store.Image
	uploads map[string][]byte
	log     []string
}

func newBench(t testing.TB) *bench {
	var scheme owners.Scheme
	if os.Geteuid() == 0 {
		scheme.Kind = owners.Literal
	}
	b, dir := &bench{t: t, uploads: map[string][]byte{}}, t.TempDir()
	must(0, os.WriteFile(dir+"/base.tar", tarOf("etc/passwd=root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh",
		"etc/group=root:x:0:\nnode:x:1000:\n", "usr/lib/old=old", "lib->/usr/lib", "conf->/usr/lib/old", "loop->loop"), 0o600))
	b.Images = must(store.Open(dir+"/images", store.Options{Owners: func() owners.Scheme { return scheme }}))
	b.base = must(b.Images.Get(t.Context(), dir+"/base.tar"))
	b.MaxBytes = 1 << 20
	b.Files = func(hash string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(b.uploads[hash])), nil }
	b.Log = func(_ int, _, line string) { b.log = append(b.log, line) }
	return b
}

func step(kind string, args ...string) Step { return Step{Type: kind, Args: args} }

func (b *bench) copying(archive []byte, args ...string) Step {
	hash := fmt.Sprintf("%064x", len(b.uploads))
	b.uploads[hash] = archive
	return Step{Type: Copy, Args: args, FilesHash: hash}
}

func (b *bench) build(steps ...Step) (*store.Image, error) {
	b.log = nil
	return b.Run(b.t.Context(), b.base, &Recipe{Steps: steps, User: "user"})
}

// has checks "file=content", and as root "path UID:GID MODE".
func (b *bench) has(image *store.Image, facts ...string) {
	b.t.Helper()
	stack, scheme, err := image.Files(b.t.Context())
	must(0, err)
	for _, fact := range facts {
		if name, want, ok := strings.Cut(fact, "="); ok {
			if got, err := stack.ReadFile(name, 1<<20); err != nil || string(got) != want {
				b.t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
			}
			continue
		}
		name, want, _ := strings.Cut(fact, " ")
		_, info, err := stack.Resolve(name)
		stat := must(info, err).Sys().(*syscall.Stat_t)
		if got := fmt.Sprintf("%d:%d %o", stat.Uid, stat.Gid, info.Mode()&fs.ModePerm); got != want && scheme.Kind == owners.Literal {
			b.t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(data))
	must(0, w.Close())
	return packed.Bytes()
}

func TestCopy(t *testing.T) {
	b := newBench(t)
	b.has(must(b.build(
		b.copying(gzipped(tarOf("d/a=1")), "d/a", "/renamed"),
		b.copying(tarOf("d/a=2"), "./d/a", "/new/deep/", "node", "0600"),
		b.copying(tarOf("a=3"), "a", "/lib"),
		b.copying(tarOf("a=4"), "a", "/conf", "7:8"),
		b.copying(tarOf("a=5"), "a", "at-home"),
		b.copying(tarOf("d/", "d/sub/", "d/sub/a=6", "d/hard=>d/sub/a", "d/soft->sub/a", "d/\xff=odd"), "d/", "/tree"),
		b.copying(tarOf("a.txt=7"), "*.txt", "/one"),
		b.copying(tarOf("s/a/x.ts=8", "s/y.ts=9"), "s/**/*.ts", "/ts"),
		b.copying(tarOf("s/a/", "s/a/x=10", "s/y=11"), "s/*", "/flat/"),
		b.copying(tarOf("./", "etc/", "etc/app=12", "lib/", "lib/b=13"), ".", "/"),
		b.copying(tarOf("empty/"), "empty", "/empty"),
		step(WorkDir, "/w/x"), step(WorkDir, "../y"), b.copying(tarOf("[id].js=14"), "[id].js", "."),
	)),
		"/renamed=1", "/renamed 1001:1001 644", "/new/deep/a=2", "/new/deep/a 1000:1000 600", "/new 1000:1000 755",
		"/usr/lib/a=3", "/usr/lib/old=4", "/conf 7:8 644", "/home/user/at-home=5", "/home 0:0 755", "/home/user 1001:1001 755",
		"/tree/sub/a=6", "/tree/hard=6", "/tree/soft=6", "/tree/\xff=odd", "/one/a.txt=7", "/ts/a/x.ts=8", "/ts/y.ts=9", "/flat/x=10", "/flat/y=11",
		"/etc/app=12", "/etc 0:0 755", "/usr/lib/b=13", "/empty 1001:1001 755", "/w/y/[id].js=14", "/w/x 1001:1001 755")
}

func TestRefusals(t *testing.T) {
	b := newBench(t)
	for want, bad := range map[string]Step{
		"no step of type":           step(account, "me"),
		"takes a command":           step(Run),
		"takes a source":            step(Copy, "a"),
		"has no value":              step(Env, "A", "1", "B"),
		"is not a user":             step(User, "a\nb:x:0"),
		"NUL":                       step(Run, "\x00"),
		"filesHash":                 {Type: Copy, Args: []string{"a", "b"}, FilesHash: "../x"},
		"cannot be expanded":        step(Env, "A", "${PATH//a/$PATH}"),
		"expands to more":           step(Env, "A", strings.Repeat("$PATH", 10000)),
		"is not octal":              b.copying(nil, "a", "b", "", "u+x"),
		`source "../a" lies`:        b.copying(nil, "../a", "b"),
		`"a/../../b" lies outside`:  b.copying(tarOf("a/../../b=1"), ".", "/"),
		"no whole tar":              b.copying([]byte("words"), ".", "/"),
		"larger than the 1MiB":      b.copying(gzipped(tarOf("a="+strings.Repeat("0", 2<<20))), "a", "/"),
		`have no "a"`:               b.copying(tarOf(), "a", "/"),
		`has no "ghost"`:            b.copying(tarOf("a=1"), "a", "/", "ghost"),
		"is a folder in the image":  b.copying(tarOf("etc=1"), ".", "/"),
		"is a file in the image":    b.copying(tarOf("a=1"), "a", "/conf/"),
		"too many levels":           b.copying(tarOf("a=1"), "a", "/loop/"),
		"/proc/ of its own":         b.copying(tarOf("a=1"), "a", "/proc/"),
		"means a deletion":          b.copying(tarOf(".wh.etc="), ".", "/"),
		"that is not copied":        b.copying(tarOf("a=>/etc/passwd"), ".", "/x"),
		"through the absolute link": b.copying(tarOf("a->/etc", "a/passwd=1"), ".", "/x"),
	} {
		_, err := b.build(step(User, "root"), bad)
		if failed, ok := errors.AsType[*StepError](err); !ok || failed.Number != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %.300v, want step 2 and %q", bad, err, want)
		}
	}
	if _, err := b.build(slices.Repeat([]Step{step(User, "root")}, MaxSteps+1)...); err == nil {
		t.Error("it has no limit on steps")
	}
}

func TestEnvAndUsers(t *testing.T) {
	b := newBench(t)
	image := must(b.build(step(Env, "A", "1"), step(Env, "A", "2", "B", `$A ${A}0 ${NO:-${A}} '$A' "\n" $(id) $HOME`, "PATH", "/opt:$PATH"), step(User, "app")))
	if want := []string{"A=2", `B=1 10 1 '1' "\n" $(id) /home/user`, strings.Replace(DefaultPath, "=", "=/opt:", 1)}; !slices.Equal(image.Env, want) {
		t.Errorf("its variables are %q, want %q", image.Env, want)
	}
	b.has(image, "/etc/group=root:x:0:\nnode:x:1000:\nuser:x:1001:\napp:x:1002:\n", "/home/app 1002:1002 755")
}

func TestCache(t *testing.T) {
	b := newBench(t)
	build := func(want int, content string, force bool) {
		t.Helper()
		second := b.copying(tarOf("a="+content), "a", "/")
		second.Force = force
		b.has(must(b.build(step(Env, "A", "1"), second, step(WorkDir, "/w"))), "/a="+content)
		if got := strings.Count(strings.Join(b.log, "\n"), "CACHED"); got != want {
			t.Errorf("%d were cached, want %d: %q", got, want, b.log)
		}
	}
	build(0, "1", false)
	build(4, "1", false) // with other times, and another hash from the client
	build(2, "2", false)
	build(2, "2", true)
	b.Scope = "another"
	build(0, "2", false)
}

// Or one build could put what it likes under the key of another's files.
func TestFilesThatChange(t *testing.T) {
	b, opened := newBench(t), 0
	b.Files = func(string) (io.ReadCloser, error) {
		opened++
		return io.NopCloser(bytes.NewReader(tarOf(fmt.Sprint("a=", opened)))), nil
	}
	if _, err := b.build(b.copying(nil, "a", "/")); !errors.Is(err, errChanged) {
		t.Errorf("got %v", err)
	}
}

func FuzzCopy(f *testing.F) {
	f.Add(tarOf("d/", "d/a=1", "d/b=>d/a", "d/c->/etc"), "d", "/lib")
	f.Add(gzipped(tarOf("s/a/x=1")), "s/**/{x,y/z}", "rel/")
	b := newBench(f)
	f.Fuzz(func(t *testing.T, archive []byte, source, dest string) {
		b.t = t
		clear(b.uploads)
		if image, err := b.build(b.copying(archive, source, dest)); err == nil {
			must(0, image.Close())
		} else if _, ok := errors.AsType[*StepError](err); !ok {
			t.Errorf("%v names no step", err)
		}
	})
}

func FuzzExpand(f *testing.F) {
	f.Add(`$A ${A:-${B+x}} \ "$(a)" $`)
	f.Fuzz(func(t *testing.T, value string) {
		if checkText(value) != nil {
			return
		}
		got, err := (&variables{EnvGetter: shell.EnvsFromSlice([]string{"A=" + strings.Repeat("a", 60000)})}).expand(value)
		if len(got) > len(value)+2*oci.MaxEnv || !strings.Contains(value, "$") && (got != value || err != nil) {
			t.Errorf("%q became %.100q, of %d bytes (%v)", value, got, len(got), err)
		}
	})
}

func FuzzLines(f *testing.F) {
	f.Add("one\r\n\ntwo\rthree", uint16(2))
	f.Add(strings.Repeat("x", 3*maxLine)+"\ny", uint16(5000))
	f.Fuzz(func(t *testing.T, output string, size uint16) {
		output = strings.Map(func(r rune) rune { return r & 0x7f }, output)
		var joined strings.Builder
		l := &lines{log: func(line string) {
			if joined.WriteString(line); line == "" || len(line) > maxLine {
				t.Errorf("a line has %d bytes", len(line))
			}
		}}
		for piece := range slices.Chunk([]byte(output), 1+int(size)) {
			l.add(piece)
		}
		if l.flush(); joined.String() != strings.NewReplacer("\r", "", "\n", "").Replace(output) {
			t.Errorf("%q became %q", output, &joined)
		}
	})
}
