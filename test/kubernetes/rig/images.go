//go:build linux

package rig

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	// Busybox is an image on the node. No registry has it.
	Busybox = "rig.invalid/busybox:1"
	// Linked is [Busybox] with Debian's link from /var/run to /run, and a VOLUME that only root may write.
	Linked = "rig.invalid/linked:1"
	// WithVolume has the VOLUME /data, with a folder in it that anyone may write.
	WithVolume = "rig.invalid/volume:1"

	pause           = "rig.invalid/pause:1"
	agentRepository = "rig.invalid/hotcell"
	ctr             = "ctr --namespace k8s.io images "
)

// AgentImage waits for the node, and returns the name of its image of the hotcell under test:
// [Busybox] with the path, user and entry point that the Containerfile gives.
func (c *Cluster) AgentImage(t testing.TB) string {
	t.Helper()
	c.AwaitNode(t)
	return c.agent
}

// importImages gives the node those that it lacks.
func (c *Cluster) importImages() error {
	hotcell, err1 := os.ReadFile(harness.Binary)
	base, err2 := busyboxLayer(c.path("payload", "bin", "busybox"))
	top, err3 := layer(file{tar.Header{Name: "usr/local/bin/hotcell", Mode: 0o755}, hotcell})
	listed, err4 := shell(ctr+"list --quiet", nil)
	extras, err5 := layer(
		file{Header: tar.Header{Name: "run", Typeflag: tar.TypeDir, Mode: 0o755}},
		file{Header: tar.Header{Name: "var/run", Typeflag: tar.TypeSymlink, Linkname: "/run"}},
		file{Header: tar.Header{Name: "data/open", Typeflag: tar.TypeDir, Mode: 0o777}},
	)
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	c.agent = fmt.Sprintf("%s:%.8x", agentRepository, sha256.Sum256(hotcell))
	env := []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	images := map[name.Reference]v1.Image{}
	for _, wanted := range []struct {
		name   string
		config v1.Config
		layers []v1.Layer
	}{
		{pause, v1.Config{Entrypoint: []string{"/bin/sleep", "inf"}, User: "65535:65535"}, []v1.Layer{base}},
		{Busybox, v1.Config{Cmd: []string{"sh"}, Env: env}, []v1.Layer{base}},
		{Linked, v1.Config{Env: env, Volumes: map[string]struct{}{"/closed": {}}}, []v1.Layer{base, extras}},
		{WithVolume, v1.Config{Env: env, Volumes: map[string]struct{}{"/data": {}}}, []v1.Layer{base, extras}},
		{c.agent, v1.Config{Entrypoint: []string{"/usr/local/bin/hotcell"}, Env: env, User: "65532:65532"}, []v1.Layer{base, top}},
	} {
		if slices.Contains(strings.Fields(listed), wanted.name) {
			continue
		}
		tag, err1 := name.NewTag(wanted.name)
		image, err2 := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64", RootFS: v1.RootFS{Type: "layers"}, Config: wanted.config})
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		if images[tag], err1 = mutate.AppendLayers(image, wanted.layers...); err1 != nil {
			return err1
		}
	}
	if len(images) == 0 {
		return nil
	}
	var archive bytes.Buffer
	if err := tarball.MultiRefWrite(images, &archive); err != nil {
		return err
	}
	_, err := shell(ctr+"import -", archive.Bytes())
	return err
}

func busyboxLayer(path string) (v1.Layer, error) {
	program, err1 := os.ReadFile(path)
	applets, err2 := output(exec.Command(path, "--list"))
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	files := []file{
		{Header: tar.Header{Name: "tmp", Typeflag: tar.TypeDir, Mode: 0o1777}},
		{Header: tar.Header{Name: "bin", Typeflag: tar.TypeSymlink, Linkname: "usr/bin"}},
		{tar.Header{Name: "etc/passwd", Mode: 0o644}, []byte("root:x:0:0::/root:/bin/sh\n")},
		{tar.Header{Name: "etc/group", Mode: 0o644}, []byte("root:x:0:\n")},
		{tar.Header{Name: "usr/bin/busybox", Mode: 0o755}, program},
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			files = append(files, file{Header: tar.Header{Name: "usr/bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}})
		}
	}
	return layer(files...)
}

type file struct {
	tar.Header
	content []byte
}

// layer is not compressed, which spares the emulator.
func layer(files ...file) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		f.Size = int64(len(f.content))
		if err := w.WriteHeader(&f.Header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return static.NewLayer(archive.Bytes(), types.DockerUncompressedLayer), err
}
