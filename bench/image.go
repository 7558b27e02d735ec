//go:build linux

package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// imageLayers is about as many as the official images of languages have.
const imageLayers = 7

// image times a start from a cached image, of several layers, beside one from host.
func (b *suite) image() error {
	archive := filepath.Join(b.dir, "image.tar")
	if err := writeImage(archive); err != nil {
		return err
	}
	if output, err := exec.Command(b.hotcell, "image", "import", archive, "bench").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return compare("Start and exit of `true`", "host", b.runs, []command{
		{name: "`--image host`", argv: []string{b.hotcell, "run", "--", "true"}},
		{name: fmt.Sprintf("A cached image of %d layers", imageLayers), argv: []string{b.hotcell, "run", "--image", "bench", "--", "true"}},
	})
}

// writeImage saves an image whose lowest layer has the host's own `true` and its
// libraries, so that both starts run the same program. more are other files of the host.
func writeImage(archive string, more ...string) error {
	libraries, err := exec.Command("ldd", "/usr/bin/true").Output()
	if err != nil {
		return err
	}
	base := append(regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1), "/usr/bin/true", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf")
	base = append(base, more...)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	for i := 0; i < imageLayers && err == nil; i++ {
		var content bytes.Buffer
		w := tar.NewWriter(&content)
		add := func(path string, data []byte) {
			err = errors.Join(err, w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(data))}))
			_, _ = w.Write(data) // Close reports a failure
		}
		for _, path := range base {
			data, unread := os.ReadFile(path)
			err = errors.Join(err, unread)
			add(path, data)
		}
		// Each layer has the folders that a start looks into.
		base = nil
		add(fmt.Sprint("/etc/layer", i), nil)
		add(fmt.Sprint("/usr/bin/layer", i), nil)
		unclosed := w.Close()
		layer, unmade := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil })
		if err = errors.Join(err, unclosed, unmade); err == nil {
			image, err = mutate.AppendLayers(image, layer)
		}
	}
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, name.MustParseReference("bench"), image)
}
