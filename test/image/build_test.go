//go:build linux

package image_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// importBase keeps busybox, with some accounts and files, as base.
func (c *caller) importBase() {
	c.t.Helper()
	ref := c.busybox(v1.Config{Env: []string{"PATH=/bin"}},
		file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1500:1500::/home/app:/bin/sh\n"), file("etc/group", "root:x:0:\napp:x:1500:\n"),
		file("etc/hosts", "the base's\n"), folder("root").mode(0o700), folder("usr/lib"), link("lib", "/usr/lib"),
		file("d/kept", ""), file("d/gone", ""), file("opaque/old", ""))
	harness.Equal(c.t, "the import's exit code", c.image("import", ref, "base").Code, 0)
}

// build builds app from base and some instructions, in the folder context.
func (c *caller) build(instructions string, flags ...string) harness.Result {
	c.t.Helper()
	c.Write("context/Dockerfile", "FROM base\n"+instructions)
	if c.Tier != "" {
		flags = append(flags, "--tier", string(c.Tier))
	}
	return c.image(append([]string{"build", "-t", "app", "context"}, flags...)...)
}

// built checks that a build succeeded, and which of its steps were cached, as in "CC-".
func built(t *testing.T, r harness.Result, want string) harness.Result {
	t.Helper()
	if r.Code != 0 || !strings.HasPrefix(r.Stdout, "sha256:") {
		t.Fatalf("exit %d with stdout %q\n%s", r.Code, r.Stdout, r.Stderr)
	}
	var got string
	for line := range strings.Lines(r.Stderr) {
		if strings.HasPrefix(line, "hotcell: CACHED [") {
			got += "C"
		} else if strings.HasPrefix(line, "hotcell: [") && !strings.Contains(line, "] FROM ") {
			got += "-"
		}
	}
	harness.Equal(t, "the steps that were cached", got, want)
	return r
}

func TestBuild(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		const instructions = `ARG WORD=unset
RUN echo "$WORD in $PWD as $(id -u)"; rm -r /d/gone /opaque; mkdir /opaque; touch /opaque/new; sleep 600 &
COPY --chown=app src /lib/app
COPY src/a /root/private/
ENV MODE=$WORD
USER app
WORKDIR /srv
RUN cat /lib/app/a >made
CMD ["unused"]
`
		c.importBase()
		source := c.Write("context/src/a", "one\n")
		first := built(t, c.build(instructions, "--build-arg", "WORD=hello"), "-------")
		harness.Contains(t, first.Stderr, "\n  hello in / as 0\n", "line 10: passing over CMD", "built app:latest")
		c.in("app", `echo $MODE $WORD $PWD $(ls /d /opaque); cat made; stat -c %u made /usr/lib/app/a`).
			Expect(t, 0, lines("hello /srv /d: kept /opaque: new", "one", "1500", "1500"))
		c.in("app", "cat /root/private/a", "--user", "root").Expect(t, 0, "one\n")
		c.holds("app:latest", "base:latest")

		harness.Must(t, os.Chtimes(source, time.Time{}, time.Now().Add(time.Hour)))
		again := built(t, c.build(instructions, "--build-arg", "WORD=hello"), "CCCCCCC").Expect(t, 0, first.Stdout)
		harness.Equal(t, "whether a sandbox was started", again.Receipt != nil, false)

		c.Write("context/src/a", "two\n")
		built(t, c.build(instructions, "--build-arg", "WORD=hello"), "C------")
		c.image("prune").Expect(t, 0, "")
		harness.Equal(t, "the steps left by a prune", c.list().Steps, 0)
		c.in("app", "cat made").Expect(t, 0, "two\n")
	})
}

func TestBuildAgain(t *testing.T) {
	c := once(t)
	c.importBase()
	const instructions = "ENV A=1\nARG B\nRUN echo $B\n"
	built(t, c.build(instructions), "--")
	built(t, c.build(instructions, "--build-arg", "B=2"), "C-")
	built(t, c.build(instructions, "--no-cache"), "--")
}

func TestBuildThatFails(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		c.importBase()
		const good = "RUN echo good >/state\n"
		const bad = good + "\nRUN echo bad >/state; echo why >&2; exit 3\n"
		r := c.build(bad).Expect(t, 125, "")
		harness.Contains(t, r.Stderr, "\n  why\n", "step 2, on line 4 (RUN echo bad", "exit status 3")
		c.holds("base:latest")

		built(t, c.build(good), "C")
		c.build(bad).Expect(t, 125, "")
		harness.Contains(t, c.build("RUN sleep 600\n", "--timeout", "100ms").Expect(t, 125, "").Stderr, "step 1", "timeout")
		c.in("app", "cat /state").Expect(t, 0, "good\n")
	})
}

func TestBuildNetwork(t *testing.T) {
	if !inLab {
		// The lab has no way to build one. t.Setenv would forbid t.Parallel.
		harness.Must(t, os.Setenv("HOTCELL_TEST_BINARY", harness.Binary))
		t.Parallel()
		harness.Must(t, netlab.Run("-test.run=^"+t.Name()+"$"))
		return
	}
	const name, address = "packages.example.com", "203.0.113.7"
	dns, err := netlab.StartDNS()
	harness.Must(t, err)
	t.Cleanup(func() { _ = dns.Close() })
	dns.Set(name, netip.MustParseAddr(address))
	listener, err := netlab.Listen(address + ":80")
	harness.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "fetched")
	})}}
	server.Start()
	t.Cleanup(server.Close)

	c := once(t)
	c.importBase()
	const instructions = "RUN busybox wget -qO /got http://" + name + "/\n"
	harness.Contains(t, c.build(instructions).Expect(t, 125, "").Stderr, "denied "+name, "--allow "+name, "step 1, on line 2")
	built(t, c.build(instructions, "--allow", name), "-")
	c.in("app", "cat /got").Expect(t, 0, "fetched\n")
}

func TestBuildLeavesNoTrace(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		c.importBase()
		built(t, c.build("RUN test -s $SSL_CERT_FILE && touch /made\nENV COPIED=$SSL_CERT_FILE\n", "--allow", "example.com"), "--")
		for name, want := range map[string]int{"made": 1, "hosts": 1, "resolv.conf": 0, "hostname": 0, "gitconfig": 0, "sudo": 0, "hotcell": 0, "ca-bundle.pem": 0} {
			var inLayers int
			for _, path := range c.stored(name) {
				if strings.HasPrefix(path, filepath.Join(c.State, "images")) {
					inLayers++
				}
			}
			harness.Equal(t, "the layers with "+name, inLayers, want)
		}
		// It would be root's.
		c.in("app", "touch /workspace/mine").Expect(t, 0, "")
		c.in("app", `echo "[$COPIED$SSL_CERT_FILE]"`).Expect(t, 0, "[]\n")
	})
}
