//go:build linux

package serve_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// smallImage imports an image that has busybox and a few files, and returns the flag that makes it the template small.
func smallImage(t *testing.T, c *harness.Caller, greeting string) string {
	t.Helper()
	binary, err := os.ReadFile(harness.Need(t, "busybox"))
	harness.Must(t, errors.Join(err, os.Chmod(c.Write("rootfs/bin/busybox", string(binary)), 0o755)))
	for _, name := range []string{"sh", "cat", "rm", "mkdir", "find", "sort", "sleep", "id"} {
		_ = os.Symlink("busybox", c.Dir+"/rootfs/bin/"+name) // it may be there from the last time
	}
	for _, name := range []string{"data/greeting", "data/old/a", "data/remade/a", "etc/ssl/certs/ca-certificates.crt", "etc/profile.d/empty.sh"} {
		c.Write("rootfs/"+name, greeting)
	}
	c.Write("rootfs/etc/profile", "PATH=/bin\nfor f in /etc/profile.d/*path.sh; do . $f; done")
	harness.Must(t, filepath.Walk(c.Dir+"/rootfs", func(path string, _ os.FileInfo, _ error) error { return os.Chmod(path, 0o755) }))
	harness.Equal(t, "the import's exit code", c.Do("image", "import", "./rootfs", "small").Code, 0)
	return "--template=small=" + c.Write("small.toml", "image = 'small'\nuser = 'root'\n")
}

// startBuild returns the path of the status of a build on the template small.
func (u *tenant) startBuild(name, steps string) string {
	u.t.Helper()
	id := u.call("POST /v3/templates", `{"name": "`+name+`"}`).expect(u.t, 202, "").field(u.t, "buildID")
	path := "/templates/" + name + "/builds/" + id
	u.call("POST /v2"+path, `{"fromTemplate": "small", "steps": [`+steps+`]}`).expect(u.t, 202, "")
	return path + "/status"
}

func (u *tenant) awaitBuild(status string) (last reply) {
	u.t.Helper()
	eventually(u.t, "the build", func() bool {
		last = u.call("GET "+status, "")
		state := last.field(u.t, "status")
		return state != "waiting" && state != "building"
	})
	return last
}

func step(kind string, args ...string) string {
	text, _ := json.Marshal(map[string]any{"type": kind, "args": args}) //nolint:errchkjson // Strings always encode.
	return string(text)
}

func TestBuildsAreTheirTenantsAlone(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0", smallImage(t, c, "hello"))
	other := as(t, s, s.NewKey("other"))
	hash := strings.Repeat("ab", 32)
	link := u.call("GET /templates/one/files/"+hash, "").expect(t, 201, `"present":false`).field(t, "url")
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	harness.Must(t, errors.Join(files.WriteHeader(&tar.Header{Name: "private", Mode: 0o644}), files.Close()))
	other.call("GET /sandboxes", "").expect(t, 200, "[]")
	for old, with := range map[string]string{"/default/": "/other/", "/abab": "/baba", "expires=": "expires=1", "signature=": "signature=0"} {
		request(t, "PUT", strings.Replace(link, old, with, 1), archive.String()).expect(t, 401, "link")
	}
	request(t, "GET", link, "").expect(t, 401, "link")
	request(t, "PUT", link, archive.String()).expect(t, 204, "")
	u.call("GET /templates/one/files/"+hash, "").expect(t, 201, `"present":true`)
	other.call("GET /templates/one/files/"+hash, "").expect(t, 201, `"present":false`)

	run := step("RUN", "sleep 0.3")
	steps := run + "," + step("ENV", "PATH", "/opt/own:/bin") + `,{"type": "COPY", "args": ["private", "/"], "filesHash": "` + hash + `"}`
	one, two, theirs := u.startBuild("one", steps), u.startBuild("two", steps), other.startBuild("one", steps)
	other.call("GET "+one, "").expect(t, 404, "no build")
	for _, status := range []string{one, two} {
		if got := u.awaitBuild(status).expect(t, 200, `"status":"ready"`); strings.Contains(got.body, "CACHED") {
			t.Errorf("the builds did not merge: %s", got.body)
		}
	}
	if got := other.awaitBuild(theirs).expect(t, 200, "have not been uploaded").expect(t, 200, `"step":"3"`); strings.Contains(got.body, "CACHED") {
		t.Errorf("another tenant had the cache: %s", got.body)
	}
	all, err := u.Snapshots(t.Context())
	if harness.Must(t, err); len(all) != 1 || fmt.Sprint(all[0].Names) != "[one:default two:default]" {
		t.Fatalf("the templates are %+v", all)
	}
	u.call("GET /templates/two/tags", "").expect(t, 200, strings.Split(two, "/")[4])
	b := u.create(hotcell.Options{Template: "two"})
	b.expect(`sh -lc 'echo ${PATH%%:*}'; cat /private`, 0, "/opt/own\n")
	harness.Must(t, b.Kill(t.Context()))
	r, err := u.Receipt(t.Context(), b.ID)
	harness.Must(t, err)
	var seen struct{ Image struct{ Name, Digest string } }
	harness.Must(t, json.Unmarshal(r.JSON, &seen))
	for _, name := range []string{"one", "default/one", all[0].ID, seen.Image.Name, seen.Image.Digest} {
		other.restore(name).expect(t, 404, "no template")
	}
}

func TestASnapshotRestsOnItsImage(t *testing.T) {
	if _, err := exec.LookPath("busybox"); err != nil && testing.Short() {
		t.Skip("missing: busybox, which the VM does not have")
	}
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0", smallImage(t, c, "hello"))
		b := u.create(hotcell.Options{Template: "small"})
		b.expect("cd /data; rm -r old remade; mkdir remade; echo , you >>greeting; >remade/b", 0, "")
		name := b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
		// The second shows that what was restored can be saved again.
		for range 2 {
			b = u.create(hotcell.Options{Template: name})
			b.expect("cd /data; cat greeting; find * | sort", 0, "hello, you\ngreeting\nremade\nremade/b\n")
			name = b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
		}
		smallImage(t, c, "changed")
		u.restore(name).expect(t, 422, "its base was sha256:")
	})
}

func TestABackupHasSnapshotsAndTemplates(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	template := smallImage(t, c, "hello")
	_, u := serve(t, c, "--pool", "0", template)
	u.awaitBuild(u.startBuild("built", step("RUN", "echo built >/tmp/made"))).expect(t, 200, `"status":"ready"`)
	b := u.create(hotcell.Options{Template: "built"})
	b.expect("echo paused >>/tmp/made", 0, "")
	harness.Must(t, b.Pause(t.Context()))
	harness.Equal(t, "the backup's exit code", c.Do("backup", "b.tar.gz").Code, 0)

	restored := harness.New(t)
	harness.Contains(t, restored.Do("restore", c.Dir+"/b.tar.gz").Stdout, "the log is whole")
	s := restored.Serve("--pool", "0", template)
	u = as(t, s, u.key)
	u.connect(b.ID).expect("cat /tmp/made", 0, "built\npaused\n")
	u.create(hotcell.Options{Template: "built"}).snapshot(hotcell.SnapshotOptions{Name: "last"})

	as(t, s, s.NewOperatorKey()).call("DELETE /hotcell/v1/tenants/default", "").expect(t, 204, "")
	for _, folder := range []string{"builds/default", "artifacts/v1/tenants/default"} {
		if _, err := os.Stat(filepath.Join(restored.State, folder)); err == nil {
			t.Errorf("an erasure has left %s", folder)
		}
	}
}

func TestWhatABuildWaitsForAndFailsAt(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--pool", "0", smallImage(t, c, "hello"), "--config", c.Write("c.toml", "admission.wait = '0.1s'\n[tenant.default]\nquota = {sandboxes = 2, storage = '12MiB'}\n"))
	held := []*sandbox{u.create(hotcell.Options{}), u.create(hotcell.Options{})}
	slow := u.startBuild("same", step("RUN", "sleep 1; echo slow >/tmp/made"))
	time.Sleep(300 * time.Millisecond)
	harness.Must(t, errors.Join(held[0].Kill(t.Context()), held[1].Kill(t.Context())))
	for _, status := range []string{u.startBuild("same", step("RUN", "echo later >/tmp/made")), slow} {
		u.awaitBuild(status).expect(t, 200, `"status":"ready"`)
	}
	u.create(hotcell.Options{Template: "same"}).expect("cat /tmp/made", 0, "later\n")

	for steps, failure := range map[string]string{
		step("RUN", "echo mine >>/etc/ssl/certs/ca-certificates.crt", "root"): "update-ca-certificates",
		step("RUN", "busybox head -c 6000000 /dev/urandom >/tmp/big"):         "that are allowed",
	} {
		harness.Contains(t, u.awaitBuild(u.startBuild("failed", steps)).field(t, "reason"), failure)
	}
	// Each step's record has all the variables.
	u.awaitBuild(u.startBuild("wordy", step("ENV", "A", strings.Repeat("<", 90_000))+strings.Repeat(","+step("ENV", "B", "$B."), 20)))
	if used := scratch.Measure(c.State+"/builds", 1<<20).Bytes; used > 14<<20 {
		t.Errorf("the builds take %d bytes", used)
	}
}
