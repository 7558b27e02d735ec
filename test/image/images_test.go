//go:build linux

package image_test

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// This file makes the images that the tests run.

// An entry is one member of a tar.
type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func folder(name string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}}
}

func link(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

func hardLink(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target, Mode: 0o644}}
}

func (e entry) mode(mode int64) entry {
	e.Mode = mode
	return e
}

func (e entry) owner(uid, gid int) entry {
	e.Uid, e.Gid = uid, gid
	return e
}

// archive stops short at an entry that claims more than it holds.
func archive(t *testing.T, entries ...entry) []byte {
	t.Helper()
	var data bytes.Buffer
	writer := tar.NewWriter(&data)
	for _, e := range entries {
		harness.Must(t, writer.WriteHeader(&e.Header))
		_, err := writer.Write([]byte(e.content))
		harness.Must(t, err)
		if e.Size > int64(len(e.content)) {
			return data.Bytes()
		}
	}
	harness.Must(t, writer.Close())
	return data.Bytes()
}

func layer(t *testing.T, entries ...entry) v1.Layer {
	t.Helper()
	return static.NewLayer(archive(t, entries...), types.OCIUncompressedLayer)
}

// program returns a program of the host, with the libraries that it loads.
func program(t *testing.T, name, at string) []entry {
	t.Helper()
	return withLibraries(t, harness.Need(t, name), at)
}

func withLibraries(t *testing.T, path, at string) []entry {
	t.Helper()
	entries := []entry{file(at, read(t, path)).mode(0o755)}
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(host(t, "ldd", path), -1) {
		entries = append(entries, file(library[1][1:], read(t, library[1])).mode(0o755))
	}
	return entries
}

func staticBusybox(t *testing.T) string {
	t.Helper()
	content := read(t, harness.Need(t, "busybox"))
	binary, err := elf.NewFile(strings.NewReader(content))
	harness.Must(t, err)
	if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		harness.Missing(t, "busybox-static")
	}
	return content
}

var applets = strings.Fields("cat chmod chown dd echo grep id ls mkdir mv readlink rm rmdir seq sh sleep stat touch")

var sharedBase struct {
	sync.Mutex
	layer v1.Layer
}

// base is a layer with nothing but busybox in /bin.
func base(t *testing.T) v1.Layer {
	t.Helper()
	sharedBase.Lock()
	defer sharedBase.Unlock()
	if sharedBase.layer == nil {
		entries := []entry{folder("bin"), file("bin/busybox", staticBusybox(t)).mode(0o755)}
		for _, applet := range applets {
			entries = append(entries, link("bin/"+applet, "busybox"))
		}
		sharedBase.layer = layer(t, entries...)
	}
	return sharedBase.layer
}

// compose returns an image for this host, with its layers bottom first.
func compose(t *testing.T, config v1.Config, layers ...v1.Layer) v1.Image {
	t.Helper()
	return composeFor(t, runtime.GOARCH, config, layers...)
}

func composeFor(t *testing.T, architecture string, config v1.Config, layers ...v1.Layer) v1.Image {
	t.Helper()
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	harness.Must(t, err)
	image, err = mutate.AppendLayers(image, layers...)
	harness.Must(t, err)
	return image
}

// onBusybox returns an image of the base and, if there are entries, a layer of them.
func onBusybox(t *testing.T, config v1.Config, entries ...entry) v1.Image {
	t.Helper()
	if len(entries) == 0 {
		return compose(t, config, base(t))
	}
	return compose(t, config, base(t), layer(t, entries...))
}

func digestOf(t *testing.T, image v1.Image) string {
	t.Helper()
	digest, err := image.Digest()
	harness.Must(t, err)
	return digest.String()
}

// save writes an image as an OCI layout, and returns its path.
func (c *caller) save(image v1.Image) string {
	c.t.Helper()
	dir, err := os.MkdirTemp(filepath.Dir(c.Dir), "layout")
	harness.Must(c.t, err)
	path, err := layout.Write(dir, empty.Index)
	harness.Must(c.t, err)
	harness.Must(c.t, path.AppendImage(image))
	c.Own(dir)
	return dir
}

// busybox saves an image [onBusybox].
func (c *caller) busybox(config v1.Config, entries ...entry) string {
	c.t.Helper()
	return c.save(onBusybox(c.t, config, entries...))
}
