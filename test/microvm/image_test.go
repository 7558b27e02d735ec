//go:build linux && microvm

package microvm_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// oddImage saves one of two layers, with all that a disk could get wrong.
func oddImage(t *testing.T, c *harness.Caller) string {
	t.Helper()
	busybox, err := os.ReadFile(harness.Need(t, "busybox"))
	harness.Must(t, err)
	type file struct {
		tar.Header
		content string
	}
	plain := func(name string, mode int64, content string) file {
		return file{tar.Header{Name: name, Mode: mode, Size: int64(len(content)), Uid: 7, Gid: 8}, content}
	}
	link := func(kind byte, name, to string) file {
		return file{Header: tar.Header{Typeflag: kind, Name: name, Linkname: to}}
	}
	lower := []file{
		plain("bin/busybox", 0o755, string(busybox)), link(tar.TypeLink, "bin/sh", "bin/busybox"),
		plain("odd/gone", 0o644, "x"), plain("odd/opaque/old", 0o644, "x"), plain("odd/replaced", 0o644, "old"), plain("odd/empty", 0o4755, ""),
		plain("odd/shut", 0, "a mode of 0000"), plain("odd/\xff !-", 0o600, "sorts before a dot"), plain("odd/"+strings.Repeat("n", 255), 0o644, "x"),
		plain("odd/holes", 0o644, strings.Repeat("\x00", 1<<20)+"end"), link(tar.TypeSymlink, "odd/link", "/odd/../replaced"),
	}
	for i := range 400 {
		lower = append(lower, link(tar.TypeLink, fmt.Sprint("odd/many/", i), "odd/replaced"))
	}
	upper := []file{plain("odd/.wh.gone", 0, ""), plain("odd/opaque/.wh..wh..opq", 0, ""), plain("odd/opaque/new", 0o644, "x"), plain("odd/replaced", 0o640, "new")}

	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}})
	harness.Must(t, err)
	for _, files := range [][]file{lower, upper} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, f := range files {
			harness.Must(t, w.WriteHeader(&f.Header))
			_, _ = w.Write([]byte(f.content)) // Close reports a failure
		}
		harness.Must(t, w.Close())
		image, err = mutate.AppendLayers(image, static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer))
		harness.Must(t, err)
	}
	saved := c.Write("odd.tar", "")
	harness.Must(t, tarball.WriteToFile(saved, name.MustParseReference("odd"), image))
	return saved
}

// As an ordinary user too, whose monitor has their own id and no cgroup.
func TestAnImageIsAsInAContainer(t *testing.T) {
	isolated(t)
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		equip(t, c)
		const list = `cd /odd; busybox find . ! -type d | busybox sort >/tmp/all
			busybox tr '\n' '\0' </tmp/all | busybox xargs -0 busybox stat -c '%n %a %u:%g %s %Y %N'
			busybox stat -c %i many/* | busybox uniq | busybox wc -l; busybox sha256sum holes shut replaced many/399`
		flags := []string{"--image", oddImage(t, c), "--user", "root"}
		want := c.Sh(list, append(flags, "--tier", "container")...)
		harness.Contains(t, want.Stdout, "./opaque/new", "./empty 4755", "  shut\n")
		r := c.Sh(list, flags...)
		if diff := cmp.Diff(want.Stdout, r.Stdout); diff != "" || r.Code != 0 {
			t.Fatalf("exit %d: %s%s", r.Code, r.Stderr, diff)
		}
		if c.UID != 0 {
			harness.Contains(t, strings.Join(r.Receipt.Assumptions, "\n"), "belong to the account")
		}
		expectNothingLeft(t, c)
	})
}
