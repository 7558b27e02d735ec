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

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func (b *sandbox) snapshot(o hotcell.SnapshotOptions) string {
	b.owner.t.Helper()
	name, _, err := b.Snapshot(b.owner.t.Context(), o)
	harness.Must(b.owner.t, err)
	return name
}

func (b *sandbox) fork(count int) (copies []*sandbox, memory bool) {
	b.owner.t.Helper()
	made, memory, err := b.Fork(b.owner.t.Context(), count, 0)
	harness.Must(b.owner.t, err)
	for _, twin := range made {
		copies = append(copies, &sandbox{twin, b.owner})
	}
	return copies, memory
}

func (u *tenant) connect(id string) *sandbox {
	u.t.Helper()
	found, err := u.Connect(u.t.Context(), id, 0)
	harness.Must(u.t, err)
	return &sandbox{found, u}
}

func (u *tenant) restore(name string) reply {
	return u.call("POST /v2/sandboxes", fmt.Sprintf(`{"templateID": %q}`, name))
}

// folderOf returns where a snapshot of the first tenant's lies.
func folderOf(c *harness.Caller, name string) string {
	return filepath.Join(c.Snapshots("default"), strings.TrimSuffix(name, ":default"))
}

// everyKind makes one of each thing that a snapshot must keep, and describeAll shows them.
const (
	everyKind = `mkdir -p d/e shut; echo one >d/e/f; ln d/e/f hard; ln -s nowhere link; mkfifo pipe; printf x >"$(printf 'odd\n\377')"
		truncate -s 300M holes; echo end >>holes; chmod 751 d; chmod 400 hard; echo in >shut/in; chmod 500 shut; echo t >"${TMPDIR:-/tmp}/t"
		touch -h -d @1234567890.5 d/e/f link d shut`
	describeAll = `find . -mindepth 1 ! -type p -printf '%y %m %n %p %l\n' | sort; stat -c '%Y %s' d/e/f link; stat -c %Y d shut; stat -c %s holes
		cat d/e/f shut/in "${TMPDIR:-/tmp}/t"; tail -c4 holes`
)

func TestASnapshotHasTheFilesAsTheyWere(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0", "--tier", string(c.Tier))
		b := u.create(hotcell.Options{Env: map[string]string{"KEPT": "yes"}})
		b.expect(everyKind, 0, "")
		before, _ := b.run(describeAll)
		name := b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
		copies, memory := b.fork(2)
		harness.Equal(t, "a fork's memory", memory, c.Tier == contract.GVisor)
		b.expect("rm -rf d; echo later >later", 0, "")

		restored := u.create(hotcell.Options{Template: name})
		for _, twin := range append(copies, restored) {
			twin.expect(describeAll, 0, before)
			twin.expect(`echo $KEPT $E2B_SANDBOX_ID; echo mine >mine`, 0, "yes "+twin.ID+"\n")
		}
		// gVisor keeps a FIFO in its memory, and shows no holes.
		if copies[0].expect("test -p pipe", 0, ""); c.Tier != contract.GVisor {
			restored.expect("test -p pipe -a $(du -k holes | cut -f1) -lt 1000", 0, "")
		}
		b.expect("ls mine 2>/dev/null", 2, "")
		all, err := u.Snapshots(t.Context())
		if harness.Must(t, err); len(all) != 1 || all[0].Memory || all[0].Sandbox != b.ID || all[0].Size > 100<<10 {
			t.Errorf("the snapshots are %+v, want a small one of %s", all, b.ID)
		}
		harness.Must(t, restored.Kill(t.Context()))
		u.call("GET /hotcell/v1/runs/"+restored.ID+"/receipt", "").expect(t, 200, `"restored":{"snapshot":"`+all[0].ID)
	})
}

func TestAPausedSandboxOutlivesACrash(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		s, u := serve(t, c, "--pool", "0")
		b, killed := u.create(hotcell.Options{Metadata: map[string]string{"job": "long"}}), u.create(hotcell.Options{})
		b.expect(`echo kept >note; sleep 1000 >/dev/null 2>&1 & echo $! >pid`, 0, "")
		name := b.snapshot(hotcell.SnapshotOptions{Name: "Night:v1"})
		harness.Equal(t, "the name", name, "default/night:v1")
		harness.Must(t, errors.Join(b.Pause(t.Context()), killed.Pause(t.Context()), killed.Kill(t.Context())))
		token := u.call("GET /sandboxes/"+b.ID, "").field(t, "envdAccessToken")
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()

		s = c.Serve("--pool", "0")
		u = as(t, s, u.key)
		u.call("GET /sandboxes/"+b.ID, "").expect(t, 200, `"state":"paused"`).expect(t, 200, `"job":"long"`).expect(t, 200, token)
		u.call("GET /sandboxes/"+killed.ID, "").expect(t, 404, "")
		as(t, s, s.NewKey("other")).call("POST /v2/sandboxes/"+b.ID+"/connect", "").expect(t, 404, "")
		alive := map[bool]string{true: "sleep\n"}[harness.Mounted() == contract.GVisor]
		const show = `cat note; grep -x sleep /proc/$(cat pid)/comm 2>/dev/null; true`
		u.connect(b.ID).expect(show, 0, "kept\n"+alive)
		u.create(hotcell.Options{Template: "night:v1"}).expect(show, 0, "kept\n"+alive)

		// It has gone on, so its pause must not come back.
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()
		as(t, c.Serve("--pool", "0"), u.key).call("GET /sandboxes/"+b.ID, "").expect(t, 404, "")
	})
}

func TestPausingByItself(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	s, u := serve(t, c, "--pool", "0", "--drain", "1s", "--config", c.Write("quota.toml", "[tenant.default]\nquota.storage = '5GiB'\n"))
	b := u.create(hotcell.Options{AutoPause: true, AutoResume: true})
	b.expect("echo kept >note", 0, "")
	harness.Must(t, b.SetTimeout(t.Context(), time.Second))
	eventually(t, "the pause", func() bool { return u.call("GET /sandboxes/"+b.ID, "").field(t, "state") == "paused" })
	b.expect("cat note; echo more >note; sleep 1000 >/dev/null 2>&1 &", 0, "kept\n")

	s.Stop()
	u = as(t, c.Serve("--pool", "0"), u.key)
	found, err := u.Find(t.Context(), b.ID)
	harness.Must(t, err)
	b = &sandbox{found, u}
	b.expect("cat note; sleep 1000 >/dev/null 2>&1 &", 0, "more\n")
	harness.Must(t, b.PauseFiles(t.Context()))
	if left := built(c); len(left) > 0 {
		t.Errorf("a sandbox that was paused without its memory holds %v", left)
	}
	b.expect("cat note; grep -lx sleep /proc/*/comm", 1, "more\n")
}

func TestASnapshotIsBound(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0")
	b := u.create(hotcell.Options{})
	b.expect("echo secret >note", 0, "")
	name := b.snapshot(hotcell.SnapshotOptions{})
	folder, otherKey := folderOf(c, name), s.NewKey("other")
	other := as(t, s, otherKey)
	other.restore(name).expect(t, 404, "no template")
	other.call("DELETE /templates/"+name, "").expect(t, 404, "")
	other.call("POST /sandboxes/"+b.ID+"/fork", "").expect(t, 404, "")
	other.call("GET /snapshots", "").expect(t, 200, "[]")
	u.call("POST /v2/sandboxes", `{"templateID": "`+name+`", "metadata": {"hotcell.tier": "process"}}`).expect(t, 422, "it was taken on "+string(harness.Mounted()))

	for file, spoil := range map[string]func([]byte) []byte{
		"parts/files":   func(whole []byte) []byte { return whole[:len(whole)-1] },
		"parts/./files": func(whole []byte) []byte { return []byte(strings.Replace(string(whole), "secret", "SECRET", 1)) },
		"manifest.json": func(whole []byte) []byte { return []byte(strings.Replace(string(whole), `"2GiB"`, `"9GiB"`, 1)) },
	} {
		path := filepath.Join(folder, file)
		whole, err := os.ReadFile(path)
		harness.Must(t, errors.Join(err, os.Chmod(path, 0o644), os.WriteFile(path, spoil(whole), 0o644)))
		u.restore(name).expect(t, 422, "checksum")
		harness.Must(t, os.WriteFile(path, whole, 0o644))
		u.restore(name).expect(t, 201, "")
	}

	harness.LocalFiles(t)
	s.Stop()
	stolen := strings.Replace(folder, "/default/", "/other/", 1)
	harness.Must(t, os.CopyFS(stolen, os.DirFS(folder)))
	s = c.Serve("--pool", "0", "--config", c.Write("less.toml", "[tenant.default]\nlimits.memory = '1GiB'\n"))
	as(t, s, otherKey).restore(name).expect(t, 422, "another tenant")
	as(t, s, u.key).restore(name).expect(t, 403, "it had limits.memory of 2GiB, and the tenant may now have 1GiB")
}

func TestSnapshotsHaveAQuotaAndARetention(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0", "--config", c.Write("quota.toml", "[tenant.'*']\nquota.storage = '3MiB'\n"))
	b := u.create(hotcell.Options{})
	b.expect("head -c 2M /dev/urandom >big", 0, "")
	const files = `{"memory": false}`
	first := u.call("POST /sandboxes/"+b.ID+"/snapshots", files).expect(t, 201, `"memory":false,"notice":"files only`).field(t, "snapshotID")
	u.call("POST /sandboxes/"+b.ID+"/snapshots", files).expect(t, 403, "quota of storage")
	u.call("POST /sandboxes/"+b.ID+"/pause", files).expect(t, 403, "quota of storage")
	b.expect("wc -c <big", 0, "2097152\n")
	u.create(hotcell.Options{Template: first}).expect("wc -c <big", 0, "2097152\n")
	harness.Must(t, u.DeleteSnapshot(t.Context(), first))
	u.restore(first).expect(t, 404, "")

	b.expect("rm big", 0, "")
	for range 2 {
		b.snapshot(hotcell.SnapshotOptions{Name: "same", FilesOnly: true})
	}
	harness.Must(t, b.PauseFiles(t.Context()))
	shelf := folderOf(c, "")
	count := func() int { return len(namesIn(shelf)) }
	harness.Equal(t, "what is on disk", count(), 2)
	s.Stop()
	// As a crash in the middle of a snapshot leaves it.
	harness.Must(t, os.Mkdir(filepath.Join(shelf, ".snaphalf"), 0o700))
	u = as(t, c.Serve("--pool", "0", "--config", c.Write("short.toml", "[retention]\nsnapshots = '1s'\n")), u.key)
	eventually(t, "all to expire", func() bool { return u.call("GET /hotcell/v1/snapshots", "").body == "[]\n" && count() == 0 })
	u.call("GET /v2/sandboxes", "").expect(t, 200, "[]")
}

func TestAResumeHasWhatWasLeft(t *testing.T) {
	c := once(t)
	flags := []string{"--pool", "0", "--template", "base=" + c.Write("base.toml", "limits.net-requests = 12\n")}
	s, u := serve(t, c, flags...)
	made := u.call("POST /v2/sandboxes", `{"network": {"allowOut": ["public.lab.test"],
		"rules": {"public.lab.test": [{"transform": {"headers": {"Authorization": "header-canary"}}}]}}}`).expect(t, 201, "sandboxID")
	b := u.connect(made.field(t, "sandboxID"))
	const fetch = "curl -4fs https://public.lab.test/digest"
	b.expect(fetch, 0, sum("header-canary"))
	harness.Must(t, b.PauseFiles(t.Context()))
	s.Stop()
	harness.Equal(t, "the files that hold the header", fmt.Sprint(holders(t, c, "header-canary")), "[]")

	u = as(t, c.Serve(append(flags, "--config", c.Write("short.toml", "[tenant.default]\nlimits.timeout = '10m'\n"))...), u.key)
	u.call("POST /v2/sandboxes/"+b.ID+"/connect", `{"timeout": 86400}`).expect(t, 201, "")
	if end, _ := time.Parse(time.RFC3339, u.call("GET /sandboxes/"+b.ID, "").field(t, "endAt")); time.Until(end) > 10*time.Minute {
		t.Errorf("it lasts until %v", end)
	}
	b = u.connect(b.ID)
	b.expect(fetch+"; for i in $(seq 12); do "+fetch+" >/dev/null; done; true", 0, sum("header-canary"))
	harness.Must(t, b.PauseFiles(t.Context()))
	if said, exit := u.connect(b.ID).run(fetch + " && " + fetch); exit.Code == 0 {
		t.Errorf("its requests began anew: %s", said)
	}
}
