//go:build linux && shared

package serve_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A cluster is three replicas, each in a network of its own, with a PostgreSQL of their own.
type cluster struct {
	// caller reads the database from the command line.
	caller   *harness.Caller
	database *harness.Postgres
	// address is the database's.
	address  string
	replicas []*harness.Replica
	bucket   *bucket.S3
	key      string
	t        testing.TB
}

var databases atomic.Int32

func newDatabase(t testing.TB, flags ...string) *cluster {
	t.Helper()
	if harness.AllShared() {
		t.Skip("HOTCELL_TEST_SHARED is set, and this has a database of its own")
	}
	k := &cluster{caller: harness.New(t), address: fmt.Sprint("10.78.0.", databases.Add(1)), t: t}
	k.database = harness.PostgresOwner(t).StartPostgres(k.address, flags...)
	k.caller.Env, k.caller.Patience = harness.DatabaseEnv(k.database.URL(t, k.address, "public")), 20*time.Minute
	return k
}

func newCluster(t *testing.T, config string, flags ...string) *cluster {
	t.Helper()
	t.Parallel()
	return newDatabase(t).start(config, flags...)
}

func (k *cluster) start(config string, flags ...string) *cluster {
	k.bucket = k.caller.UseBucket()
	flags = append([]string{"--listen", "0.0.0.0:7070", "--offer-image", "host", "--best-effort", "--pool", "0", "--config", k.caller.Write("c.toml", config)}, flags...)
	for i := range 3 {
		k.replicas = append(k.replicas, k.caller.NewReplica(fmt.Sprint("r", i), flags...))
	}
	k.key = k.replicas[0].NewKey("acme")
	k.awaitReplicas(3)
	return k
}

// awaitReplicas returns once each that runs has seen so many, and that they admit.
func (k *cluster) awaitReplicas(count int) {
	k.t.Helper()
	harness.Eventually(k.t, time.Minute, "the replicas", func() bool {
		return k.ask("SELECT count(*) FROM replicas WHERE state = 'admitting'") == fmt.Sprint(count)
	})
	since := k.ask("SELECT max(renewed) FROM replicas")
	harness.Eventually(k.t, time.Minute, "their renewals", func() bool {
		return k.ask("SELECT count(*) FROM replicas WHERE state = 'admitting' AND renewed > "+since) == fmt.Sprint(count)
	})
}

func (k *cluster) ask(query string) string {
	k.t.Helper()
	rows, err := k.database.SQL(query)
	harness.Must(k.t, err)
	return rows
}

func (k *cluster) url(i int) string { return "http://" + k.replicas[i].Host.Address + ":7070" }

func (k *cluster) client(i int, key string) *hotcell.Client {
	client, err := hotcell.New(hotcell.Config{URL: k.url(i), Key: key})
	harness.Must(k.t, err)
	return client
}

func (k *cluster) as(i int, key string) *tenant {
	return &tenant{k.client(i, key), k.t.(*testing.T), k.url(i), key}
}

// at returns the tenant, as a caller of one replica.
func (k *cluster) at(i int) *tenant { return k.as(i, k.key) }

// through returns a sandbox, as a caller of one replica has it.
func (k *cluster) through(i int, b *sandbox) *sandbox {
	k.t.Helper()
	found, err := k.at(i).Find(k.t.Context(), b.ID)
	harness.Must(k.t, err)
	return &sandbox{found, k.at(i)}
}

// home returns the name of the replica that has a sandbox or a run.
func (k *cluster) home(id string) string {
	return k.ask(fmt.Sprintf("SELECT name FROM runs JOIN replicas ON replica = replicas.id WHERE '%s' IN (sandbox, runs.id) ORDER BY started DESC LIMIT 1", id))
}

func TestReplicasTakeAnyRequest(t *testing.T) {
	k := newCluster(t, "")
	own := k.at(0).create(hotcell.Options{Metadata: map[string]string{"job": "50%_\x00"}})
	far, ctx := k.through(1, own), t.Context()
	harness.Equal(t, "the sandbox's replica", k.home(own.ID), "r0")

	t.Run("a stream in both directions", func(t *testing.T) {
		in, feed := io.Pipe()
		echoed, out := io.Pipe()
		var running sync.WaitGroup
		running.Go(func() {
			_, err := far.Exec(ctx, hotcell.Command{Argv: []string{"cat"}, Stdin: in, Stdout: out})
			out.CloseWithError(err)
		})
		for _, word := range []string{"one\n", "two\n"} {
			_, _ = io.WriteString(feed, word)
			line, err := bufio.NewReader(echoed).ReadString('\n')
			harness.Must(t, err)
			harness.Equal(t, "the echo", line, word)
		}
		feed.Close()
		running.Wait()
	})
	t.Run("a large file", func(t *testing.T) {
		content := []byte(strings.Repeat(rand.Text(), 300_000))
		harness.Must(t, far.Upload(ctx, "large", bytes.NewReader(content)))
		back, err := k.through(2, own).Download(ctx, "large")
		harness.Must(t, err)
		defer back.Close()
		got, err := io.ReadAll(back)
		harness.Must(t, err)
		harness.Equal(t, "its hash", sha256.Sum256(got), sha256.Sum256(content))
	})
	t.Run("a signed URL", func(t *testing.T) {
		own.expect("echo signed >note", 0, "")
		sum := sha256.Sum256([]byte("note:read::" + far.headers()[5]))
		query := "/files?path=note&signature=v1_" + url.QueryEscape(base64.RawStdEncoding.EncodeToString(sum[:]))
		request(t, "GET", k.url(2)+query, "").expect(t, 200, "signed")
		request(t, "GET", k.url(2)+strings.Replace(query, "note", "other", 1), "").expect(t, 401, "signature")
	})
	t.Run("a port, which needs its token and sees the true client", func(t *testing.T) {
		own.listen()
		to := []string{"E2b-Sandbox-Id", own.ID, "E2b-Sandbox-Port", "8000", "Hotcell-Via", "x", "Hotcell-Client", "192.0.2.9:1", "Hotcell-Tls", "true"}
		for i := range 2 {
			request(t, "GET", k.url(i), "", to...).expect(t, 403, "trafficAccessToken")
			seen := request(t, "GET", k.url(i)+"/a%2Fb?x=1;y", "", append(to, "E2B-Traffic-Access-Token", own.TrafficToken)...)
			seen.expect(t, 200, "GET /a%2Fb?x=1;y ").expect(t, 200, "X-Forwarded-For: 10.77.0.1\r").expect(t, 200, "X-Forwarded-Proto: http\r")
		}
	})
	t.Run("an upgrade", func(t *testing.T) {
		own.expect(`/usr/bin/python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 8001))
open("upgrading", "w")
conn = server.accept()[0]
conn.recv(65536)
conn.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n")
conn.sendall(conn.recv(100).upper())
' & until [ -e upgrading ]; do sleep 0.02; done`, 0, "")
		conn, err := net.Dial("tcp", k.replicas[2].Host.Address+":7070")
		harness.Must(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: 8001-%s.x\r\nE2B-Traffic-Access-Token: %s\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n", own.ID, own.TrafficToken)
		lines := bufio.NewReader(conn)
		switched, err := http.ReadResponse(lines, nil)
		harness.Must(t, err)
		defer switched.Body.Close()
		fmt.Fprintln(conn, "hello")
		answer, _ := lines.ReadString('\n')
		harness.Equal(t, "the answer", fmt.Sprint(switched.StatusCode, answer), "101HELLO\n")
	})
	t.Run("listings", func(t *testing.T) {
		second := k.at(1).create(hotcell.Options{Metadata: map[string]string{"job": "50"}})
		harness.Must(t, second.Pause(ctx))
		harness.Must(t, far.SetTimeout(ctx, 3*time.Hour))
		ids := func(query string) (ids string, r reply) {
			var page []hotcell.Info
			r = k.at(2).call("GET /v2/sandboxes?"+query, "")
			harness.Must(t, json.Unmarshal([]byte(r.body), &page))
			for _, info := range page {
				ids += strings.NewReplacer(own.ID, "own", second.ID, "second").Replace(info.ID) + fmt.Sprintf(" %s %.0f, ", info.State, time.Until(info.Deadline).Abs().Hours())
			}
			return ids, r
		}
		_, first := ids("limit=1")
		harness.Equal(t, "those running", first.header.Get("X-Total-Running"), "1")
		for query, want := range map[string]string{
			"": "second paused 0, own running 3, ", "order=asc&limit=1": "own running 3, ", "state=paused": "second paused 0, ",
			"metadata=job%3D50": "second paused 0, ", "metadata=job%3D50%252525_%252500": "own running 3, ", "template=other": "",
			"nextToken=" + first.header.Get("X-Next-Token"): "own running 3, ", "startedAfter=9999-01-01T00:00:00Z": "",
		} {
			got, _ := ids(query)
			harness.Equal(t, query, got, want)
		}
		k.at(2).call("GET /sandboxes/metrics?sandbox_ids="+own.ID, "").expect(t, 200, own.ID).expect(t, 200, "memUsed")
	})
	t.Run("another tenant", func(t *testing.T) {
		other := k.as(2, k.replicas[2].NewKey("other"))
		other.call("DELETE /sandboxes/"+own.ID, "").expect(t, 404, "not found")
		other.call("GET /v2/sandboxes", "").expect(t, 200, "[]")
		other.call("GET /sandboxes/metrics?sandbox_ids="+own.ID, "").expect(t, 200, "{}")
		request(t, "GET", k.url(2)+"/files?path=note", "", "E2b-Sandbox-Id", own.ID, "E2b-Sandbox-Port", "49983", "X-Access-Token", "wrong").expect(t, 401, "X-Access-Token")
	})

	harness.Must(t, far.Kill(ctx))
	r, err := k.at(2).Receipt(ctx, own.ID)
	harness.Must(t, err)
	k.caller.Do("receipt", "verify", k.caller.Write("receipt.json", string(r.JSON))).Expect(t, 0, fmt.Sprintf("valid: run %s, outcome canceled, exit code 137, signed by key %s\n",
		r.ID, k.ask("SELECT signer FROM log")))
	k.at(1).call("GET /sandboxes/"+own.ID, "").expect(t, 404, "not found")
	k.caller.CheckLog()
}

func TestReplicasShareEachQuota(t *testing.T) {
	k := newCluster(t, "admission.wait = '0s'\n[tenant.acme]\nquota.sandboxes = 2\nquota.storage = '5MiB'\n[tenant.stores]\nquota.storage = '5MiB'\n[tenant.slow]\nquota.create-rate = 0.01\n[tenant.large]\nquota.memory = '3GiB'\n")
	first, _ := k.at(0).create(hotcell.Options{}), k.at(1).create(hotcell.Options{})
	k.at(2).call("POST /sandboxes", "").expect(t, 429, "quota of 2 sandboxes")
	harness.Must(t, first.Kill(t.Context()))

	for i, code := range []int{0, 0, 125} {
		r, err := k.at(i).Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "head -c 2M /dev/urandom >out"}, Export: []string{"out"}}})
		harness.Must(t, err)
		harness.Equal(t, fmt.Sprint("the code of a run that says ", r.Messages), r.ExitCode, code)
	}
	volumes := k.as(1, k.replicas[0].NewKey("stores"))
	volumes.call("POST /volumes", `{"name": "data"}`).expect(t, 201, "")
	volumes.create(hotcell.Options{Volumes: map[string]string{"/data": "data"}}).expect("head -c 4M /dev/urandom >/data/file", 0, "")
	eventually(t, "the volume's size", func() bool { return k.ask("SELECT bytes > 4e6 FROM homes WHERE tenant = 'stores'") == "t" })
	defer func() {
		k.replicas[0].Stop()
		volumes.call("POST /hotcell/v1/runs", `{"command": ["sh", "-c", "head -c 2M /dev/urandom >out"], "export": ["out"]}`).expect(t, 200, "quota of storage")
	}()

	for name, refusal := range map[string]string{"slow": "0.01 creates a second", "large": "quota of 3GiB of memory"} {
		key := k.replicas[0].NewKey(name)
		k.as(0, key).create(hotcell.Options{})
		k.as(1, key).call("POST /sandboxes", "").expect(t, 429, refusal)
	}
}

func TestReplicasThatAreFullPassWorkOn(t *testing.T) {
	k := newCluster(t, "admission.wait = '0s'\n", "--max-sandboxes", "1")
	u, ctx := k.at(0), t.Context()
	paused := u.create(hotcell.Options{})
	paused.expect("echo kept >note", 0, "")
	harness.Must(t, paused.PauseFiles(ctx))
	harness.Equal(t, "the replica of the first", k.home(u.create(hotcell.Options{}).ID), "r0")

	var out strings.Builder
	r, err := u.Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"wc", "-c"}}, Stdin: strings.NewReader(strings.Repeat("x", 5<<20)), Stdout: &out})
	harness.Must(t, err)
	harness.Equal(t, "a run's input, and whether it stayed", fmt.Sprint(out.String(), k.home(r.ID) == "r0"), "5242880\nfalse")

	// The resume goes back to the replica that sent it to its owner, since that alone has room.
	free := map[string]int{"r1": 2, "r2": 1}[k.home(u.create(hotcell.Options{}).ID)]
	k.awaitReplicas(3)
	_, err = k.at(free).Connect(ctx, paused.ID, time.Minute)
	harness.Must(t, err)
	paused.expect("cat note", 0, "kept\n")
	harness.Equal(t, "the replica of the resume", k.home(paused.ID), fmt.Sprint("r", free))
	u.call("POST /sandboxes", "").expect(t, 429, "has given out its 1 sandboxes")
}

func TestReplicasHoldNoRoomForThoseWhoWait(t *testing.T) {
	k := newCluster(t, "[tenant.acme]\nquota.sandboxes = 1\n", "--max-sandboxes", "1")
	first, boss := k.at(0).create(hotcell.Options{}), k.as(1, k.replicas[0].NewOperatorKey())
	var waiting sync.WaitGroup
	waiting.Go(func() { k.at(1).call("POST /sandboxes", "").expect(t, 201, "") })
	eventually(t, "the wait", func() bool {
		return strings.Contains(boss.call("GET /metrics", "").body, `queued_sandboxes{tenant="acme"} 1`)
	})
	// The one who waits does hold the room each time that it asks the database, and a create is then passed on.
	other, homes := k.as(1, k.replicas[0].NewKey("other")), []string{}
	for len(homes) < 5 && !slices.Contains(homes, "r1") {
		b := other.create(hotcell.Options{})
		homes = append(homes, k.home(b.ID))
		harness.Must(t, b.Kill(t.Context()))
	}
	if !slices.Contains(homes, "r1") {
		t.Errorf("another tenant's creates went to %v, and none to r1", homes)
	}
	harness.Must(t, first.Kill(t.Context()))
	waiting.Wait()
}

func TestReplicasDrainWhatTheyCarry(t *testing.T) {
	k := newCluster(t, "")
	own := k.at(0).create(hotcell.Options{})
	far := k.through(1, own)
	var running sync.WaitGroup
	running.Go(func() { far.expect("touch begun; until [ -e go ]; do sleep 0.05; done; echo whole", 0, "whole\n") })
	own.expect("until [ -e begun ]; do sleep 0.05; done", 0, "")
	harness.Must(t, k.replicas[1].Cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the drain", func() bool { return request(t, "GET", k.url(1)+"/health", "").status == 503 })
	harness.Equal(t, "whether a create stayed there", k.home(k.at(1).create(hotcell.Options{}).ID) == "r1", false)
	own.expect("sleep 3; touch go", 0, "") // past the grace of any reply
	running.Wait()
	harness.Equal(t, "its exit code", k.replicas[1].Wait(), 0)
}

func TestReplicasResumeWhatAnotherHasPaused(t *testing.T) {
	k := newCluster(t, "cluster.lease = '8s'\n")
	for i, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		b := k.at(i).create(hotcell.Options{AutoResume: true})
		b.expect("echo kept >note; sleep 1000 & echo $! >pid", 0, "")
		far := k.through(2, b)
		harness.Must(t, b.Pause(t.Context()))
		harness.Must(t, k.replicas[i].Cmd.Process.Signal(signal))
		k.replicas[i].Wait()
		k.at(2).call("GET /v2/sandboxes?state=paused", "").expect(t, 200, b.ID)
		if signal == syscall.SIGKILL {
			k.at(2).call("GET /sandboxes/"+b.ID, "").expect(t, 503, "does not answer")
			eventually(t, "the lease's end", func() bool { return k.at(2).call("GET /sandboxes/"+b.ID, "").status == 200 })
		}
		far.expect("cat note", 0, "kept\n") // with the token that it had
		if harness.Mounted() == contract.GVisor {
			far.expect("cat /proc/$(cat pid)/comm", 0, "sleep\n")
		}
		harness.Equal(t, "whether it has moved", k.home(b.ID) != k.replicas[i].Name, true)
		harness.Must(t, far.Kill(t.Context()))
	}
	k.replicas[1].Start() // which removes what was frozen there
	harness.Equal(t, "the snapshots of pauses", k.ask("SELECT count(*) FROM kept WHERE sandbox <> ''"), "0")
}

func TestReplicasNeverResumeOnePauseTwice(t *testing.T) {
	k := newCluster(t, "")
	b := k.at(0).create(hotcell.Options{})
	harness.Must(t, b.PauseFiles(t.Context()))
	// The replica dies after the resume, and before it could remove the snapshot.
	k.ask("ALTER TABLE kept ADD CONSTRAINT stuck CHECK (state <> 'doomed')")
	_, err := k.at(1).Connect(t.Context(), b.ID, time.Minute)
	harness.Must(t, errors.Join(err, k.replicas[0].Cmd.Process.Kill()))
	k.replicas[0].Wait()
	k.replicas[0].Start()
	k.at(0).call("POST /sandboxes/"+b.ID+"/connect", "").expect(t, 404, "not found")
	k.ask("ALTER TABLE kept DROP CONSTRAINT stuck")
	eventually(t, "the snapshot's removal", func() bool { return len(harness.Keys(t, k.bucket, "v1/tenants/acme/snapshots/")) == 0 })
}

func TestReplicasEraseATenantEverywhere(t *testing.T) {
	k := newCluster(t, "")
	boss, mark := k.as(2, k.replicas[0].NewOperatorKey()), newMark()
	volume := k.at(1).call("POST /volumes", `{"name": "data"}`).expect(t, 201, "token")
	mounter := k.at(2).create(hotcell.Options{Volumes: map[string]string{"/data": "data"}})
	harness.Equal(t, "the replica of the volume's sandbox", k.home(mounter.ID), "r0")
	mounter.expect("echo kept >/data/note", 0, "")
	request(t, "GET", k.url(1)+"/volumecontent/"+volume.field(t, "volumeID")+"/file?path=note", "", "Authorization", "Bearer "+volume.field(t, "token")).expect(t, 200, "kept")
	k.at(1).create(hotcell.Options{}).expect("sleep "+mark+" & true", 0, "")

	// The volume's replica must not come back with it, for another tenant of the name.
	k.replicas[0].Stop()
	k.at(1).call("GET /volumes", "").expect(t, 503, "r0 has the tenant's volumes")
	boss.call("DELETE /hotcell/v1/tenants/acme", "").expect(t, 503, "r0 has the tenant's volumes")
	k.replicas[0].Start()
	if r := boss.call("DELETE /hotcell/v1/tenants/acme", ""); r.status != 404 { // it may have finished that by itself
		r.expect(t, 204, "")
	}
	harness.Equal(t, "the tenant's processes", len(marked(mark)), 0)
	k.key = boss.call("POST /hotcell/v1/tenants", `{"name": "acme"}`).field(t, "key")
	for i := range k.replicas {
		k.at(i).create(hotcell.Options{}).expect("echo anew", 0, "anew\n")
		k.at(i).call("GET /volumes", "").expect(t, 200, "[]")
	}
	harness.Equal(t, "the events that were lost", k.ask(`SELECT count(*) FROM events WHERE kind = 'log' AND body NOT LIKE '%"erased"%'`), "0")
	k.caller.CheckLog()
}

func TestReplicasRefuseToShareWhatTheyCannot(t *testing.T) {
	t.Parallel()
	k := newDatabase(t)
	c := k.caller
	config := c.Write("c.toml", "cluster.lease = '4s'\n")
	_, u := serve(t, c, "--config", config)
	u.create(hotcell.Options{}).expect("echo alone", 0, "alone\n")
	for _, refused := range []struct {
		env, flag, because string
	}{
		{"HOTCELL_CLUSTER_KEY=short", "", "openssl rand"},
		{"HOTCELL_CLUSTER_KEY=" + strings.Repeat("other", 8), "", "made under another HOTCELL_CLUSTER_KEY"},
		{"HOTCELL_DATABASE=postgres://me:hunter2%@x/y", "", "URL is malformed"},
		{"HOTCELL_DATABASE=postgres://me:hunter2@127.0.0.1:1/y", "", "cannot open the database y at 127.0.0.1"},
		{"HOTCELL_DATABASE=postgres://me:hunter2@" + k.address + "/y", "", `role "me" does not exist`},
		{"X=", "--peer-listen=127.0.0.1:0", "give --database and --bucket too"},
		{"X=", "--peer-listen=0.0.0.0:7071", "own IP:PORT"},
		{"X=", "--replica=second", "give each --peer-listen"},
	} {
		second := *c
		second.State, second.Env = c.State+"-second", slices.Concat(c.Env, []string{refused.env})
		r := second.Do(strings.Fields("serve --listen 127.0.0.1:0 --config "+config+" "+refused.flag)...).Expect(t, 125, "")
		if harness.Contains(t, r.Stderr, refused.because); strings.Contains(r.Stderr, "hunter2") {
			t.Errorf("the password is in %q", r.Stderr)
		}
	}
	harness.Contains(t, c.Do("signing-key", "rotate").Expect(t, 125, "").Stderr, "cannot be rotated")
	harness.Contains(t, c.Do("backup", "all.tar.gz").Expect(t, 125, "").Stderr, "pg_dump")
	c.Do("effect", "list", "--json").Expect(t, 0, "[]\n")
}
