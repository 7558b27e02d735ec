//go:build linux && sdk

package sdk_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// smallRoot writes an archive with the host's bash, which the SDK needs, and busybox for the rest.
const smallRoot = `mkdir -p root/bin root/etc && cd root && echo welcome >etc/motd && cp /bin/bash "$1" bin &&
	for name in $("$1" --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done &&
	cp --parents $(ldd /bin/bash | grep -o '/[^ ]*') . && tar -cf ../root.tar --owner=0 --group=0 .`

// publish starts a registry, and returns the name of a small image there.
func publish(t *testing.T) string {
	t.Helper()
	// The lab has a network of its own, in which the port is free. Replicas reach this address too.
	const address = netlab.Gateway + ":5000"
	dir := t.TempDir()
	config := filepath.Join(dir, "registry.yml")
	harness.Must(t, os.WriteFile(config, fmt.Appendf(nil, "version: 0.1\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: '%s'}\n", dir, address), 0o600))
	registry := exec.CommandContext(t.Context(), harness.Need(t, "docker-registry"), "serve", config)
	harness.Must(t, registry.Start())
	t.Cleanup(func() { _ = registry.Wait() }) // it has been killed

	pack := exec.Command("sh", "-c", smallRoot, "sh", harness.Need(t, "busybox"))
	pack.Dir, pack.Stderr = dir, os.Stderr
	harness.Must(t, pack.Run())
	layer, err := tarball.LayerFromFile(filepath.Join(dir, "root.tar"))
	harness.Must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH})
	harness.Must(t, err)
	image, err = mutate.AppendLayers(image, layer)
	harness.Must(t, err)
	harness.Eventually(t, time.Minute, "the registry", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	const ref = address + "/small:1"
	harness.Must(t, remote.Write(name.MustParseReference(ref), image))
	return ref
}

func TestTemplates(t *testing.T) {
	t.Parallel()
	image := publish(t)
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		c.Patience, c.Env = 10*time.Minute, append(c.Env, "HOTCELL_INSECURE_REGISTRIES="+netlab.Gateway)
		s := c.Serve("--offer-image", image, "--config", c.Write("policy.toml", "[tenant.default]\nnetwork = ['public.lab.test']\n"))
		runScript(t, c, s, s.Key, "templates.test.js", "IMAGE="+image, fmt.Sprint("TASKS=", harness.Many(64)))
		c.CheckLog()
	})
}
