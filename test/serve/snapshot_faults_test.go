//go:build linux

package serve_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // a missing one has none
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestAFullDiskSpoilsNoSnapshot(t *testing.T) {
	if os.Geteuid() != 0 {
		harness.Missing(t, "root, to mount a small disk")
	}
	c := once(t)
	_, u := serve(t, c, "--pool", "0")
	shelf := folderOf(c, "")
	// In the lab's mounts. There is room for the files, and on gVisor not for the memory.
	harness.Must(t, errors.Join(os.MkdirAll(shelf, 0o700), unix.Mount("tmpfs", shelf, "tmpfs", 0, "size=2m,mode=700")))
	t.Cleanup(func() { harness.Must(t, unix.Unmount(shelf, unix.MNT_DETACH)) })
	b := u.create(hotcell.Options{})
	b.expect("echo first >note; sleep 1000 >/dev/null 2>&1 & echo $! >pid", 0, "")
	first := b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
	if harness.Mounted() == contract.GVisor {
		u.call("POST /sandboxes/"+b.ID+"/snapshots", "{}").expect(t, 503, "cannot write")
	}
	b.expect("head -c 3M /dev/urandom >big", 0, "")
	for _, route := range []string{"snapshots", "pause", "fork"} {
		u.call("POST /sandboxes/"+b.ID+"/"+route, "{}").expect(t, 503, "cannot write")
		b.expect("kill -0 $(cat pid) && wc -c <big", 0, "3145728\n")
	}
	harness.Equal(t, "what is on disk", fmt.Sprint(namesIn(shelf)), "["+filepath.Base(folderOf(c, first))+"]")
	u.create(hotcell.Options{Template: first}).expect("cat note; ls big 2>/dev/null", 2, "first\n")
}

func TestACrashSpoilsNoSnapshot(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0")
	b := u.create(hotcell.Options{})
	b.expect("echo first >note", 0, "")
	first := b.snapshot(hotcell.SnapshotOptions{Name: "same"})
	b.expect("echo second >note; head -c 100M /dev/zero | tr '\\0' x >big", 0, "")
	go b.Snapshot(t.Context(), hotcell.SnapshotOptions{Name: "same"}) //nolint:errcheck // It is cut off.
	shelf := folderOf(c, "")
	for began := time.Now(); len(namesIn(shelf)) < 2 && time.Since(began) < time.Minute; {
		time.Sleep(time.Millisecond)
	}
	harness.Must(t, s.Cmd.Process.Kill())
	if s.Wait(); !strings.HasPrefix(namesIn(shelf)[0], ".") {
		t.Skip("this machine made the snapshot before it could be interrupted")
	}
	u = as(t, c.Serve("--pool", "0"), u.key)
	u.create(hotcell.Options{Template: first}).expect("cat note", 0, "first\n")
	harness.Equal(t, "the snapshots on disk", len(namesIn(shelf)), 1)
}

func TestSnapshotCommands(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0")
	do := func(args ...string) harness.Result {
		cmd := c.Command(append([]string{"snapshot"}, args...)...)
		cmd.Env = append(cmd.Env, "E2B_API_URL="+s.URL, "E2B_API_KEY="+u.key)
		return c.Start(cmd)()
	}
	b := u.create(hotcell.Options{})
	b.expect("echo kept >note", 0, "")
	said := do("create", "--name", "step:1", b.ID).Expect(t, 0, "default/step:1\n").Stderr
	harness.Equal(t, "whether it says that it has only files", strings.Contains(said, "only the files"), harness.Mounted() != contract.GVisor)
	ids := strings.Fields(do("fork", "-n", "2", b.ID).Stdout + do("restore", "step:1").Stdout)
	harness.Equal(t, "the copies", len(ids), 3)
	do("pause", b.ID).Expect(t, 0, "")
	harness.Contains(t, do("list").Stdout, "pause", b.ID, "step:1")
	do("resume", b.ID).Expect(t, 0, "")
	for _, id := range append(ids, b.ID) {
		found, err := u.Find(t.Context(), id)
		harness.Must(t, err)
		(&sandbox{found, u}).expect("cat note", 0, "kept\n")
	}
	do("rm", "step:1").Expect(t, 0, "")
	do("list", "--json").Expect(t, 0, "[]\n")
	harness.Contains(t, do("restore", "step:1").Expect(t, 125, "").Stderr, "no template")
}
