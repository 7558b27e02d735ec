//go:build linux

package image_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// debian returns the image that test/image/build has made with debootstrap.
func debian(t *testing.T) v1.Image {
	t.Helper()
	path := os.Getenv("HOTCELL_TEST_DEBIAN")
	if path == "" {
		cached, err := exec.Command("./build", "--cached").Output()
		if err != nil {
			harness.Missing(t, "a Debian root filesystem: run test/image/build as root")
		}
		path = strings.TrimSpace(string(cached))
	}
	root, err := tarball.LayerFromFile(path, tarball.WithMediaType(types.OCILayer))
	harness.Must(t, err)
	return compose(t, v1.Config{}, root)
}

func TestDebianFromARegistry(t *testing.T) {
	t.Parallel()
	image, storage := debian(t), t.TempDir()
	first := startRegistry(t, storage)
	first.push(t, "debian:12", image)
	first.stop()

	eachNow(t, func(t *testing.T, c *caller) {
		r, digest := startRegistry(t, storage), digestOf(t, image)
		c.login(r, password)
		byDigest, byTag := r.host+"/debian@"+digest, r.host+"/debian:12"
		run := func(ref string) harness.Result {
			t.Helper()
			ran := c.in(ref, `. /etc/os-release; echo "$ID $(id -un) $HOME $PWD"`).Expect(t, 0, "debian user /home/user /workspace\n")
			harness.Equal(t, "the receipt's image", ran.Receipt.Image, receipt.Image{Name: ref, Pinned: true, Digest: digest})
			return ran
		}
		// The digest comes first, or the tag's image would answer for it.
		for _, ref := range []string{byDigest, byTag} {
			harness.Contains(t, run(ref).Stderr, "pulling "+ref)
		}
		r.stop()
		for _, ref := range []string{byDigest, byTag} {
			harness.Equal(t, "the stderr of a second run", run(ref).Stderr, "")
		}
		installsAPackage(t, c, byTag)
		servesATemplate(t, c, byTag)
	})
}

func installsAPackage(t *testing.T, c *caller, ref string) {
	const script = `
		echo 'deb [trusted=yes] copy:/srv/repository ./' >/etc/apt/sources.list
		{ apt-get update && apt-get install -y greeter; } >&2
		greet
		stat -c %U:%G /var/lib/greeter/shipped /var/lib/greeter
		id -un greeter
		dpkg-query -Wf '${Status}\n' greeter`
	r := c.in(ref, script, "--user", "root", "-i", aptRepository(t, c)+":/srv/repository")
	owners := c.byIDs("daemon:mail\ngreeter:greeter", "root:root\nroot:root")
	r.Expect(t, 0, lines("hello", owners, "greeter", "install ok installed"))
	for line := range strings.Lines(r.Stderr) {
		if strings.HasPrefix(line, "W: ") || strings.HasPrefix(line, "E: ") {
			t.Errorf("apt complains: %s", line)
		}
	}
	c.in(ref, "test ! -e /usr/bin/greet; ! id greeter").Expect(t, 0, "")
}

// servesATemplate runs what E2B's clients do: a login shell, whose profile sets the PATH.
func servesATemplate(t *testing.T, c *caller, ref string) {
	s := c.Serve("--template", "base="+ref, "--pool", "0")
	defer s.Stop()
	c.Env = append(c.Env, "E2B_API_URL="+s.URL, "E2B_API_KEY="+s.Key)
	sandbox := func(args ...string) harness.Result {
		return c.Start(c.Command(append([]string{"sandbox"}, args...)...))()
	}
	// Twice, since a launch changes the process that makes it.
	for range 2 {
		id := strings.TrimSpace(sandbox("create").Stdout)
		sandbox("cp", c.Write("sent", "sent\n"), id+":").Expect(t, 0, "")
		sandbox("exec", id, "bash", "-lc", "echo $PWD $(id -un) $(sudo id -un); sudo mv sent /etc; cat /etc/sent").
			Expect(t, 0, lines("/home/user user "+c.byIDs("root", "user"), "sent"))
	}
}

// aptRepository has one package, which ships a system user's file and adds a user.
func aptRepository(t *testing.T, c *caller) string {
	const (
		control  = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: Nobody <nobody@example.com>\nDescription: greets\n"
		postinst = "#!/bin/sh -e\nuseradd --system --user-group greeter\nchown greeter:greeter /var/lib/greeter\n"
	)
	shipped := file("./var/lib/greeter/shipped", "").owner(1, 8).mode(0o640)
	shipped.Uname, shipped.Gname = "daemon", "mail"
	deb := "!<arch>\n"
	add := func(name string, content []byte) {
		deb += fmt.Sprintf("%-16s%-12d%-6d%-6d%-8d%-10d`\n%s", name, 0, 0, 0, 644, len(content), content)
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar", archive(t, file("./control", control), file("./postinst", postinst).mode(0o755)))
	add("data.tar", archive(t, file("./usr/bin/greet", "#!/bin/sh\necho hello\n").mode(0o755), folder("./var/lib/greeter"), shipped))

	index := fmt.Sprintf("%sFilename: greeter.deb\nSize: %d\nSHA256: %x\n", control, len(deb), sha256.Sum256([]byte(deb)))
	release := fmt.Sprintf("Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(index)), len(index))
	// apt downloads as a user of its own.
	for name, content := range map[string]string{"greeter.deb": deb, "Packages": index, "Release": release} {
		harness.Must(t, os.Chmod(c.Write("repository/"+name, content), 0o644))
	}
	dir := filepath.Join(c.Dir, "repository")
	harness.Must(t, os.Chmod(dir, 0o755))
	return dir
}
