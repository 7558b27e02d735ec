//go:build linux

package serve_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const subordinateUser = 61236

// listSubordinateUser covers the host's files, in the lab's mounts only.
var listSubordinateUser = sync.OnceValue(func() error {
	_, noHelper := exec.LookPath("newuidmap")
	passwd, err := os.ReadFile("/etc/passwd")
	if err = errors.Join(err, noHelper); err != nil {
		return err
	}
	const ids = "hotcell-test:1600100000:65536\n"
	account := fmt.Sprintf("hotcell-test:x:%d:%[1]d::/nonexistent:/bin/false\n", subordinateUser)
	for name, content := range map[string]string{"passwd": string(passwd) + account, "subuid": ids, "subgid": ids} {
		file, err := os.CreateTemp("", "hotcell-"+name+"-")
		if err != nil {
			return err
		}
		_, err = file.WriteString(content)
		if err = errors.Join(err, file.Chmod(0o644), file.Close(), unix.Mount(file.Name(), "/etc/"+name, "", unix.MS_BIND, ""), os.Remove(file.Name())); err != nil {
			return err
		}
	}
	return nil
})

// eachScheme is [each], with a user who has subordinate ids too.
func eachScheme(t *testing.T, test func(*testing.T, *harness.Caller)) {
	t.Helper()
	if each(t, test); os.Geteuid() != 0 || testing.Short() {
		return
	}
	t.Run("subordinate", func(t *testing.T) {
		if err := listSubordinateUser(); err != nil {
			harness.Missing(t, "uidmap, /etc/subuid and /etc/subgid: "+err.Error())
		}
		c := harness.New(t)
		c.UID = subordinateUser
		c.Own(filepath.Dir(c.Dir))
		test(t, c)
	})
}

type volume struct {
	owner     *tenant
	id, token string
}

func (u *tenant) volume(name string) *volume {
	u.t.Helper()
	made := u.call("POST /volumes", `{"name": "`+name+`"}`).expect(u.t, 201, name)
	return &volume{u, made.field(u.t, "volumeID"), made.field(u.t, "token")}
}

// do makes a request of a route such as "GET file". After a question mark, the path has more of the query.
func (v *volume) do(route, path, body string) reply {
	v.owner.t.Helper()
	method, kind, _ := strings.Cut(route, " ")
	path, more, _ := strings.Cut(path, "?")
	return request(v.owner.t, method, v.owner.url+"/volumecontent/"+v.id+"/"+kind+"?path="+url.QueryEscape(path)+"&"+more, body, "Authorization", "Bearer "+v.token)
}

func (v *volume) paths(path string) string {
	v.owner.t.Helper()
	var entries []struct{ Path string }
	harness.Must(v.owner.t, json.Unmarshal([]byte(v.do("GET dir", path, "").body), &entries))
	return strings.NewReplacer("{", "", "}", "").Replace(fmt.Sprint(entries))
}

// mounts takes names and paths in turn.
func (u *tenant) mounts(pairs ...string) reply {
	u.t.Helper()
	var all []string
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, fmt.Sprintf(`{"name": %q, "path": %q}`, pairs[i], pairs[i+1]))
	}
	return u.call("POST /sandboxes", `{"timeout": 300, "volumeMounts": [`+strings.Join(all, ",")+`]}`)
}

func (u *tenant) mount(pairs ...string) *sandbox {
	u.t.Helper()
	b, err := u.Connect(u.t.Context(), u.mounts(pairs...).expect(u.t, 201, "").field(u.t, "sandboxID"), 0)
	harness.Must(u.t, err)
	return &sandbox{b, u}
}

func TestAVolumesContentThroughTheAPI(t *testing.T) {
	eachScheme(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		v := u.volume("data")
		u.call("POST /volumes", `{"name": "data"}`).expect(t, 409, "already")
		u.call("POST /volumes", `{"name": "a/b"}`).expect(t, 400, "cannot name")
		u.call("GET /volumes", "").expect(t, 200, `[{"volumeID":"`+v.id+`","name":"data"}]`)
		u.call("GET /volumes/"+v.id, "").expect(t, 200, v.token)
		v.do("GET dir", "/", "").expect(t, 200, "[]")

		large := strings.Repeat("0123456789", 300_000)
		v.do("PUT file", "a/b/f", large).expect(t, 201, `"name":"f","path":"/a/b/f","type":"file","size":3000000,"mode":420,"uid":1000,"gid":1000`)
		harness.Equal(t, "the content is the same", v.do("GET file", "/a/b/f", "").body == large, true)
		v.do("PUT file", "/a/b/f?force=false", "new").expect(t, 409, `"code":"conflict"`)
		owner := map[bool]string{true: `"uid":0,"gid":7`, false: `"uid":1000,"gid":1000`}[c.UID == 0 || c.UID == subordinateUser]
		v.do("PATCH path", "/a/b/f", `{"uid": 0, "gid": 7, "mode": 384}`).expect(t, 200, `"mode":384,`+owner)
		v.do("PUT file", "/a/b/f", "new").expect(t, 201, `"size":3,"mode":384,`+owner)
		v.do("GET file", "/a/b/f", "").expect(t, 200, "new")
		v.do("POST dir", "/c/d", "").expect(t, 404, `"code":"not_found"`)
		v.do("POST dir", "/c/d?force=true&mode=448&uid=0&gid=7", "").expect(t, 201, `"mode":448,`+owner)
		v.do("POST dir", "/c/d", "").expect(t, 409, "already")
		v.do("PUT file", "/c/d/e", "").expect(t, 201, `"size":0`)
		harness.Equal(t, "the listings", v.paths("/")+v.paths("/?depth=2")+v.paths("/c?depth=9"), "[/a /c][/a /a/b /c /c/d][/c/d /c/d/e]")

		v.do("GET file", "/a", "").expect(t, 409, "is a folder")
		v.do("PUT file", "/a", "").expect(t, 409, "is a folder")
		v.do("GET dir", "/a/b/f", "").expect(t, 409, "not a folder")
		v.do("GET file", "../volume.json", "").expect(t, 400, "has .. in it")
		v.do("GET dir", "/?depth=101", "").expect(t, 400, "depth")
		v.do("PUT file", "/s?mode=2541", "").expect(t, 400, "setuid")
		v.do("PUT file", "/s?uid=65536", "").expect(t, 400, "no id")
		v.do("DELETE path", "/", "").expect(t, 400, "top")
		v.do("DELETE path", "/c", "").expect(t, 204, "")
		v.do("GET path", "/c", "").expect(t, 404, "is not in volume data")

		u.call("DELETE /volumes/"+v.id, "").expect(t, 204, "")
		u.call("DELETE /volumes/"+v.id, "").expect(t, 404, "not found")
		v.do("GET path", "/", "").expect(t, 401, "token")
		left, _ := filepath.Glob(c.State + "/volumes/v1/*/*")
		harness.Equal(t, "what is left", len(left), 0)
		harness.Contains(t, harness.Story(c.Events("--kind", "account,file")),
			"account volume-created, file upload, file download, file upload, file metadata, ", "file mkdir", "file remove, account volume-deleted")
	})
}

func TestAVolumeIsSharedAndLasts(t *testing.T) {
	eachScheme(t, func(t *testing.T, c *harness.Caller) {
		s, u := serve(t, c, "--pool", "0")
		v := u.volume("data")
		v.do("PUT file", "/in/api", "api\n").expect(t, 201, "")
		first, second := u.mount("data", "/mnt/data"), u.mount("data", "/home/user/d")
		first.expect("cd /mnt/data && cat in/api && echo first >>in/api && echo top >top", 0, "api\n")
		second.expect("cat d/in/api d/top && stat -c %u d/top d/in", 0, "api\nfirst\ntop\n1000\n1000\n")
		v.do("GET path", "/top", "").expect(t, 200, `"uid":1000`)
		v.do("PUT file", "/top", "again\n").expect(t, 201, "")
		second.expect("cat d/top", 0, "again\n")
		u.create(hotcell.Options{}).expect("test -e /mnt/data || test -e d", 1, "")

		harness.Must(t, first.Kill(t.Context()))
		u.call("DELETE /volumes/"+v.id, "").expect(t, 409, "is mounted")
		s.Stop()

		// What a crash would leave of a create or a delete, and of an upload.
		halves := []string{c.State + "/volumes/v1/.limbo/vol_x/data", c.State + "/volumes/v1/default/" + v.id + "/incoming/1"}
		for _, half := range halves {
			harness.Must(t, os.MkdirAll(half, 0o700))
			c.Own(filepath.Dir(half))
		}
		c.Own(c.State + "/volumes/v1/.limbo")
		v.owner = as(t, c.Serve("--pool", "0"), u.key)
		v.do("GET file", "/in/api", "").expect(t, 200, "api\nfirst\n")
		third := v.owner.mount("data", "/data")
		third.expect("cat /data/top", 0, "again\n")
		for _, half := range halves {
			_, err := os.Stat(half)
			harness.Equal(t, half+" is gone", errors.Is(err, os.ErrNotExist), true)
		}
		harness.Must(t, third.Kill(t.Context()))
		v.owner.call("DELETE /volumes/"+v.id, "").expect(t, 204, "")
	})
}

func TestAVolumeIsItsTenantsAlone(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0")
	other := as(t, s, s.NewKey("other"))
	v, others := u.volume("data"), other.volume("mine")
	v.do("PUT file", "/f", "private").expect(t, 201, "")
	other.call("GET /volumes/"+v.id, "").expect(t, 404, "not found")
	other.call("DELETE /volumes/"+v.id, "").expect(t, 404, "not found")
	other.mounts("data", "/mnt").expect(t, 400, "no volume")
	for _, token := range []string{"", others.token, u.key, v.token[1:]} {
		for _, route := range []string{"GET file", "PUT file", "GET dir", "POST dir", "GET path", "PATCH path", "DELETE path"} {
			(&volume{u, v.id, token}).do(route, "/f", "").expect(t, 401, `"code":"unauthorized"`)
		}
	}
	request(t, "GET", s.URL+"/volumes", "", "Authorization", "Bearer "+v.token).expect(t, 401, "X-API-Key")
	v.do("GET file", "/f", "").expect(t, 200, "private")
	eventually(t, "the refusals", func() bool {
		return strings.Contains(fmt.Sprint(c.Events("--kind", "refusal")), "/volumecontent/"+v.id)
	})

	for _, path := range []string{"", "/", "mnt", "/mnt/", "/mnt/../proc", "/proc/x", "/sys", "/dev/shm", "/run", "/run/hotcell/x"} {
		u.mounts("data", path).expect(t, 400, "cannot be mounted")
	}
	u.mounts("data", "/a/b", "data", "/a").expect(t, 400, "overlap")
	u.mounts(strings.Fields(strings.Repeat("data /a ", 17))...).expect(t, 400, "16 volumes")
	// A create that fails keeps no hold on it.
	u.mounts("data", "/a", "missing", "/b").expect(t, 400, "no volume")
	u.call("DELETE /volumes/"+v.id, "").expect(t, 204, "")

	others.do("PUT file", "/f", "erased-canary").expect(t, 201, "")
	other.mount("mine", "/mnt").expect("mkdir /mnt/d && cp /mnt/f /mnt/d && chmod 0 /mnt/d", 0, "")
	kept := u.volume("kept")
	as(t, s, s.NewOperatorKey()).call("DELETE /hotcell/v1/tenants/other", "").expect(t, 204, "")
	harness.Equal(t, "what is left of it", fmt.Sprint(holders(t, c, "erased-canary"), holders(t, c, others.token)), "[] []")
	others.do("GET path", "/", "").expect(t, 401, "token")
	kept.do("GET path", "/", "").expect(t, 200, "directory")
}

func TestWhatAWorkloadPlantsInAVolumeLeadsNowhere(t *testing.T) {
	eachScheme(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		v, canary := u.volume("data"), c.Write("outside/canary", "host")
		outside := filepath.Dir(canary)
		b := u.mount("data", "/v")
		b.expect(fmt.Sprintf(`cd /v && ln -s %s file && ln -s %s dir && ln -s .. up && mkfifo fifo && echo in >real && ln -s real near &&
			mkdir tree && ln -s %[2]s tree/dir && touch -d @99999999999999 real`, canary, outside), 0, "")
		if c.Tier == contract.GVisor {
			// It keeps a FIFO in its own memory.
			harness.Must(t, unix.Mkfifo(c.State+"/volumes/v1/default/"+v.id+"/data/fifo", 0o644))
		}

		v.do("GET file", "/near", "").expect(t, 200, "in")
		v.do("GET file", "/file", "").expect(t, 403, "leaves the volume")
		for _, path := range []string{"/dir/canary", "/up/volume.json"} {
			for _, route := range []string{"GET file", "PUT file", "GET dir", "POST dir", "GET path", "PATCH path", "DELETE path"} {
				v.do(route, path, `{"mode": 511}`).expect(t, 403, "leaves the volume")
			}
		}
		v.do("GET path", "/file", "").expect(t, 200, `"type":"symlink"`).expect(t, 200, canary)
		v.do("PATCH path", "/file", `{"mode": 511}`).expect(t, 400, "is a link")
		v.do("PATCH path", "/file", `{"uid": 7}`).expect(t, 200, "symlink")
		harness.Equal(t, "the listing", v.paths("/?depth=5"), "[/dir /fifo /file /near /real /tree /tree/dir /up]")
		v.do("GET file", "/fifo", "").expect(t, 400, "not a regular file")
		v.do("GET dir", "/fifo", "").expect(t, 409, "not a folder")
		v.do("PUT file", "/fifo/x", "").expect(t, 409, "not a folder")
		v.do("PUT file", "/fifo", "x").expect(t, 201, `"type":"file"`)
		v.do("PUT file", "/file", "x").expect(t, 201, `"type":"file"`)
		v.do("DELETE path", "/tree", "").expect(t, 204, "")
		v.do("DELETE path", "/dir", "").expect(t, 204, "")

		var stat unix.Stat_t
		content, err := os.ReadFile(canary)
		harness.Must(t, errors.Join(err, unix.Stat(canary, &stat)))
		harness.Equal(t, "the canary", fmt.Sprintf("%s %o %d", content, stat.Mode&0o777, stat.Uid), fmt.Sprint("host 600 ", c.UID))

		// What lies too deep could not be counted.
		b.expect("mkdir -p /v/$(printf 'd/%.0s' $(seq 140))", 0, "")
		_ = b.Kill(t.Context()) // it may have been ended for that
		u.mounts("data", "/v").expect(t, 409, "cannot be measured")
		v.do("DELETE path", "/d", "").expect(t, 204, "")
		u.mounts("data", "/v").expect(t, 201, "")
	})
}

func TestAVolumesQuota(t *testing.T) {
	eachScheme(t, func(t *testing.T, c *harness.Caller) {
		flags := []string{"--pool", "0", "--config", c.Write("c.toml", "[tenant.\"*\"]\nquota.volume-size = \"4MiB\"\nquota.storage = \"7MiB\"\n")}
		s, u := serve(t, c, flags...)
		v, second := u.volume("data"), u.volume("second")
		mebibytes := func(n int) string { return strings.Repeat("x", n<<20) }
		v.do("PUT file", "/f", "old").expect(t, 201, "")
		v.do("PUT file", "/f", mebibytes(4)).expect(t, 507, "may hold 4MiB")
		harness.Equal(t, "the old file", v.do("GET file", "/f", "").body, "old")
		v.do("PUT file", "/f", mebibytes(3)).expect(t, 201, "")
		second.do("PUT file", "/f", mebibytes(3)).expect(t, 201, "")
		third := u.volume("third")
		s.Stop()
		u = as(t, c.Serve(flags...), u.key)
		v.owner, second.owner, third.owner = u, u, u
		third.do("PUT file", "/f", mebibytes(1)+"x").expect(t, 507, "quota of storage")
		second.do("DELETE path", "/f", "").expect(t, 204, "")
		third.do("PUT file", "/f", mebibytes(1)+"x").expect(t, 201, "")

		writer, bystander, apart := u.mount("data", "/v"), u.mount("data", "/v"), u.mount("second", "/v")
		// It may be ended before it can answer.
		_, _ = writer.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "head -c 2M /dev/zero >/v/more; sleep 20"}})
		for _, b := range []*sandbox{writer, bystander} {
			eventually(t, "its end", func() bool {
				return strings.Contains(u.call("GET /hotcell/v1/audit?kind=receipt&sandbox="+b.ID, "").body, `"action":"disk"`)
			})
		}
		v.do("PUT file", "/g", "x").expect(t, 507, "may hold")

		// Over its quota, it can be emptied. The refusal has it counted meanwhile.
		cleaner := u.mount("data", "/v")
		v.do("PUT file", "/g", "x").expect(t, 507, "may hold")
		cleaner.expect("rm /v/f /v/more", 0, "")
		// Where a count is slow, the last is believed for a while.
		eventually(t, "the room to be found", func() bool { return v.do("PUT file", "/g", mebibytes(3)).status == 201 })
		cleaner.expect("ls /v", 0, "g\n")
		apart.expect("true", 0, "")
	})
}

func TestFoldersCountTowardAVolume(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--pool", "0", "--config", c.Write("c.toml", "[tenant.default]\nquota.volume-size = '1MiB'\n"))
	u.volume("data")
	b := u.mount("data", "/mnt/data")
	if info, err := os.Stat(c.State); err != nil || info.Sys().(*syscall.Stat_t).Blocks == 0 {
		t.Skip("folders take no blocks on this filesystem")
	}
	_, _ = b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "cd /mnt/data; mkdir $(seq 500)"}}) // it may be ended meanwhile
	eventually(t, "the watcher", func() bool {
		r, err := u.Receipt(t.Context(), b.ID)
		return err == nil && r.Outcome == "disk"
	})
}

func TestASnapshotLeavesVolumesAlone(t *testing.T) {
	_, u := serve(t, once(t), "--pool", "0")
	home, data := u.volume("home"), u.volume("data")
	b := u.mount("home", "/home/user", "data", "/tmp/data")
	b.expect("echo scratch >/tmp/note; echo early >early; echo early >/tmp/data/early", 0, "")
	plain := u.create(hotcell.Options{}).snapshot(hotcell.SnapshotOptions{FilesOnly: true})
	name := b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
	b.expect("mv early later; mv /tmp/data/early /tmp/data/later", 0, "")
	u.create(hotcell.Options{Template: name}).expect("find . /tmp -type f", 0, "/tmp/note\n")
	u.call("POST /v2/sandboxes", `{"templateID": "`+plain+`", "volumeMounts": [{"name": "home", "path": "/workspace"}, {"name": "data", "path": "/tmp/data"}]}`).expect(t, 201, "")
	copies, _ := b.fork(1)
	harness.Must(t, b.Pause(t.Context()))
	for _, twin := range append(copies, u.connect(b.ID)) {
		twin.expect("cat later /tmp/data/later /tmp/note", 0, "early\nearly\nscratch\n")
	}
	harness.Equal(t, "the volumes", home.paths("/")+data.paths("/"), "[/later][/later]")
}
