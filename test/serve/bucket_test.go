//go:build linux && shared

package serve_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// objects returns the keys of the first tenant's that are beneath a folder.
func objects(t *testing.T, in *bucket.S3, folder string) []string {
	return harness.Keys(t, in, artifact.PrefixOf("default")+folder)
}

func crash(t *testing.T, s *harness.Server) {
	harness.Must(t, s.Cmd.Process.Kill())
	s.Wait()
}

func TestTheBucketHasAllThatAServerLoses(t *testing.T) {
	c := once(t)
	in, template := c.UseBucket(), smallImage(t, c, "hello")
	s, u := serve(t, c, "--pool", "0", template)
	u.awaitBuild(u.startBuild("built", step("RUN", "echo built >/tmp/made"))).expect(t, 200, `"status":"ready"`)
	layers := len(objects(t, in, "layers/"))
	b := u.create(hotcell.Options{Template: "built", Env: map[string]string{"WORD": "env-canary"}})
	b.expect("echo saved >>/tmp/made; sleep 1000 >/dev/null 2>&1 & echo $! >/tmp/pid", 0, "")
	name := b.snapshot(hotcell.SnapshotOptions{Name: "step"})
	b.expect("echo paused >>/tmp/made", 0, "")
	harness.Must(t, b.Pause(t.Context()))
	run, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "printf made >f"}, Export: []string{"f"}}})
	harness.Must(t, err)
	harness.Equal(t, "the layers, each once", len(objects(t, in, "layers/")), layers)
	crash(t, s)

	s = c.Serve("--pool", "0", template)
	u = as(t, s, u.key)
	harness.Equal(t, "what a start keeps of the cache", fmt.Sprint(namesIn(filepath.Join(c.State, "bucket"))), "[]")
	harness.Equal(t, "the files with a sandbox's variable", fmt.Sprint(holders(t, c, "env-canary")), "[]")
	u.call("GET /hotcell/v1/runs/"+run.ID+"/artifacts/"+sum("made"), "").expect(t, 200, "made")
	u.create(hotcell.Options{Template: "built"}).expect("cat /data/greeting /tmp/made", 0, "hellobuilt\n")
	// The others rest on its image, and must keep that.
	harness.Must(t, u.DeleteSnapshot(t.Context(), "built"))
	eventually(t, "its removal", func() bool { return len(namesIn(c.Snapshots("default"))) == 0 })
	s.Stop()

	s = c.Serve("--pool", "0", template)
	u = as(t, s, u.key)
	b = u.connect(b.ID)
	b.expect("cat /tmp/made; echo $WORD", 0, "built\nsaved\npaused\nenv-canary\n")
	if harness.Mounted() == contract.GVisor {
		b.expect("kill -0 $(cat /tmp/pid)", 0, "")
	}
	u.create(hotcell.Options{Template: name}).expect("cat /tmp/made", 0, "built\nsaved\n")
	if !harness.AllShared() { // of PostgreSQL it makes none
		harness.Contains(t, c.Do("backup", "b.tar.gz").Stderr, "left out")
	}
	harness.Must(t, u.DeleteSnapshot(t.Context(), name))
	eventually(t, "the bucket to empty", func() bool { return len(objects(t, in, "snapshots/"))+len(objects(t, in, "layers/")) == 0 })

	// A sandbox that has outlasted all of them still has the image to give.
	harness.Must(t, b.Pause(t.Context()))
	harness.Equal(t, "the layers", len(objects(t, in, "layers/")), layers)
	as(t, s, s.NewOperatorKey()).call("DELETE /hotcell/v1/tenants/default", "").expect(t, 204, "")
	harness.Equal(t, "what an erasure leaves", fmt.Sprint(objects(t, in, ""), namesIn(c.State+"/bucket/builds"), namesIn(c.State+"/bucket/v1/tenants")), "[] [] []")
}

func TestATemplateInTheBucketCanBeBuiltOn(t *testing.T) {
	c := once(t)
	c.UseBucket()
	template := smallImage(t, c, "hello")
	s, u := serve(t, c, "--pool", "0", template)
	u.awaitBuild(u.startBuild("first", step("RUN", "echo one >/tmp/made"))).expect(t, 200, `"status":"ready"`)
	s.Stop()
	u = as(t, c.Serve("--pool", "0", template), u.key)
	path := "/templates/second/builds/" + u.call("POST /v3/templates", `{"name": "second"}`).field(t, "buildID")
	u.call("POST /v2"+path, `{"fromTemplate": "first", "steps": [`+step("RUN", "echo two >>/tmp/made")+`]}`).expect(t, 202, "")
	u.awaitBuild(path+"/status").expect(t, 200, `"status":"ready"`)
	u.create(hotcell.Options{Template: "second"}).expect("cat /tmp/made", 0, "one\ntwo\n")
}

func TestATamperedBucketStartsNothing(t *testing.T) {
	c := once(t)
	in, template := c.UseBucket(), smallImage(t, c, "hello")
	s, u := serve(t, c, "--pool", "0", template)
	u.awaitBuild(u.startBuild("built", step("RUN", "echo honest >/tmp/made"))).expect(t, 200, `"status":"ready"`)
	b := u.create(hotcell.Options{Template: "small"})
	b.expect("echo honest >/tmp/note", 0, "")
	name := b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
	s.Stop()
	u = as(t, c.Serve("--pool", "0", template), u.key)
	put := func(key string, content []byte) {
		harness.Must(t, in.Write(t.Context(), key, func(w io.Writer) error { _, err := w.Write(content); return err }))
	}
	for folder, template := range map[string]string{"layers/": "built", "snapshots/" + strings.TrimSuffix(name, ":default") + "/": name} {
		spoiled := 0
		for _, key := range objects(t, in, folder) {
			content, err := in.Open(t.Context(), key)
			harness.Must(t, err)
			whole, err := io.ReadAll(content)
			if harness.Must(t, errors.Join(err, content.Close())); !bytes.Contains(whole, []byte("honest")) {
				continue
			}
			put(key, bytes.ReplaceAll(whole, []byte("honest"), []byte("forged")))
			u.restore(template).expect(t, 422, "damaged")
			harness.Must(t, in.Remove(t.Context(), key))
			u.restore(template).expect(t, 422, "damaged")
			put(key, whole)
			spoiled++
		}
		harness.Equal(t, "the objects that were spoiled", spoiled, 1)
		u.create(hotcell.Options{Template: template}).expect("cat /tmp/made /tmp/note 2>/dev/null; true", 0, "honest\n")
	}
}

// A gate stands before the caller's bucket.
type gate struct {
	shut atomic.Bool
	// A write of a snapshot's whose answer is withheld is sent on withheld, while holding is set.
	holding  atomic.Bool
	withheld chan struct{}
}

func newGate(t *testing.T, c *harness.Caller) *gate {
	g, behind := &gate{withheld: make(chan struct{}, 16)}, harness.SharedBucket(t).Address
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: behind})
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case g.shut.Load():
			panic(http.ErrAbortHandler)
		case g.holding.Load() && r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/snapshots/"):
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			g.withheld <- struct{}{}
			<-r.Context().Done()
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	for i := range c.Env {
		c.Env[i] = strings.Replace(c.Env[i], behind, server.Listener.Addr().String(), 1)
	}
	return g
}

func TestABucketThatIsAway(t *testing.T) {
	c := once(t)
	in, g := c.UseBucket(), newGate(t, c)
	g.shut.Store(true)
	harness.Contains(t, c.Do("serve", "--listen", "127.0.0.1:0").Expect(t, 125, "").Stderr, "the bucket cannot be used")
	g.shut.Store(false)
	s, u := serve(t, c, "--pool", "0")
	b := u.create(hotcell.Options{})
	b.expect("echo kept >note", 0, "")
	name := b.snapshot(hotcell.SnapshotOptions{FilesOnly: true})
	harness.Must(t, b.PauseFiles(t.Context()))
	s.Stop()
	s = c.Serve("--pool", "0")
	u = as(t, s, u.key)

	g.shut.Store(true)
	u.call("POST /v2/sandboxes/"+b.ID+"/connect", "{}").expect(t, 503, "try again")
	u.restore(name).expect(t, 503, "try again")
	u.call("POST /hotcell/v1/runs", `{"command": ["touch", "f"], "export": ["f"]}`).expect(t, 200, `"exit_code":125`)
	g.shut.Store(false)
	b = u.connect(b.ID)

	g.shut.Store(true)
	for _, route := range []string{"snapshots", "pause"} {
		u.call("POST /sandboxes/"+b.ID+"/"+route, `{"memory": false}`).expect(t, 503, "try again")
		b.expect("cat note", 0, "kept\n")
	}
	b.fork(1)
	harness.Must(t, u.DeleteSnapshot(t.Context(), name))
	u.restore(name).expect(t, 404, "")
	eventually(t, "the removal to fail", func() bool { return strings.Contains(s.Stderr(), "snapshot="+strings.TrimSuffix(name, ":default")) })
	g.shut.Store(false)
	eventually(t, "it to be tried again", func() bool { return len(objects(t, in, "snapshots/")) == 0 })
}

func TestACrashLeavesNoOrphanInTheBucket(t *testing.T) {
	c := once(t)
	in, g := c.UseBucket(), newGate(t, c)
	s, u := serve(t, c, "--pool", "0")
	small, large, resumed := u.create(hotcell.Options{}), u.create(hotcell.Options{}), u.create(hotcell.Options{})
	large.expect("head -c 9M /dev/urandom >big", 0, "")
	small.snapshot(hotcell.SnapshotOptions{Name: "same", FilesOnly: true})
	whole := objects(t, in, "snapshots/")
	harness.Must(t, resumed.PauseFiles(t.Context()))
	g.holding.Store(true)
	for _, b := range []*sandbox{small, large} {
		go b.Snapshot(t.Context(), hotcell.SnapshotOptions{Name: "same", FilesOnly: true}) //nolint:errcheck // It is cut off.
		<-g.withheld
	}
	g.shut.Store(true)
	u.connect(resumed.ID)
	crash(t, s)
	left := func() string {
		uploads := 0
		harness.Must(t, in.Abort(t.Context(), "", func(artifact.Object) bool { uploads++; return false }))
		return fmt.Sprint(len(objects(t, in, "snapshots/")), uploads)
	}
	harness.Equal(t, "the objects and uploads after the crash", left(), "3 1")

	g.shut.Store(false)
	g.holding.Store(false)
	u = as(t, c.Serve("--pool", "0"), u.key)
	u.call("GET /sandboxes/"+resumed.ID, "").expect(t, 404, "")
	eventually(t, "the sweep", func() bool { return left() == "1 0" })
	harness.Equal(t, "whether the first is whole", slices.Equal(objects(t, in, "snapshots/"), whole), true)
	u.restore("same").expect(t, 201, "")
}

// The older hotcell is a copy with a byte more.
func TestMemoryInTheBucketOutlastsAnUpgrade(t *testing.T) {
	harness.Need(t, "runsc")
	c := once(t)
	c.UseBucket()
	binary, err := os.ReadFile(harness.Binary)
	older := filepath.Join(filepath.Dir(c.Dir), "older")
	harness.Must(t, errors.Join(err, os.WriteFile(older, append(binary, 0), 0o755), os.Chmod(filepath.Dir(older), 0o755)))
	c.Program = older
	s, u := serve(t, c, "--pool", "0", "--tier", "gvisor")
	b := u.create(hotcell.Options{})
	b.expect("sleep 1000 >/dev/null 2>&1 & echo $! >pid", 0, "")
	harness.Must(t, b.Pause(t.Context()))
	s.Stop()
	c.Program = ""
	as(t, c.Serve("--pool", "0", "--tier", "gvisor"), u.key).connect(b.ID).expect("kill -0 $(cat pid)", 0, "")
}
