//go:build linux

package serve_test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func onGVisor(t *testing.T, test func(*testing.T, *harness.Caller)) {
	t.Helper()
	if harness.Mounted() != contract.GVisor {
		t.Skip("only gVisor saves memory: set HOTCELL_TEST_TIER=gvisor")
	}
	each(t, test)
}

// says returns what a cell prints or comes to.
func (b *sandbox) says(language, code string) string {
	t := b.owner.t
	t.Helper()
	ran, err := b.RunCode(t.Context(), hotcell.Cell{Language: language, Code: code})
	if harness.Must(t, err); ran.Error != nil {
		t.Fatalf("%s: %v", code, ran.Error)
	}
	return strings.TrimSpace(ran.Stdout + ran.Text())
}

// This is the table in docs/snapshots.md.
func TestWhatACopyHasOfItsOwn(t *testing.T) {
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		harness.Need(t, "node")
		_, u := serve(t, c, "--pool", "0", "--template", "base="+c.Write("node.toml", "tool = ['node']\n"))
		b := u.create(hotcell.Options{})
		b.says("javascript", "const node = require('crypto'); node.randomBytes(1); node.randomInt(9); crypto.randomUUID(); Math.random()")
		b.says("python", "import os, random, ssl, numpy; own = random.Random(); kept = 42; random.random(); numpy.random.rand(); ssl.RAND_bytes(1)")
		b.says("bash", "kept=43; echo $RANDOM")
		b.listen()
		draws := [][2]string{
			{"python", "random.random()"}, {"python", "numpy.random.rand()"}, {"python", "ssl.RAND_bytes(8)"}, {"python", "os.urandom(8)"},
			{"python", "os.environ['E2B_SANDBOX_ID']"}, {"bash", "echo $RANDOM$RANDOM$RANDOM"}, {"bash", "echo $E2B_SANDBOX_ID"}, {"bash", "cat /etc/hotcell/instance"},
			{"javascript", "Math.random()"}, {"javascript", "crypto.randomUUID()"}, {"javascript", "node.randomBytes(8).toString('hex')"},
			{"javascript", "node.randomInt(2 ** 47)"}, {"javascript", "crypto.getRandomValues(new Uint32Array(3)).join()"},
			{"javascript", "node.randomFillSync(new Uint32Array(3), 1).join()"}, {"javascript", "(await require('util').promisify(node.randomBytes)(8)).toString('hex')"},
		}
		name := b.snapshot(hotcell.SnapshotOptions{})
		copies, _ := b.fork(1)
		time.Sleep(1500 * time.Millisecond)
		late := u.create(hotcell.Options{Template: name})
		before := time.Now().Unix()
		said, _ := late.run("date +%s")
		if now, _ := strconv.ParseInt(strings.TrimSpace(said), 10, 64); now < before-1 || now > time.Now().Unix()+1 {
			t.Errorf("the clock says %q, and the host's %d", said, before)
		}
		seen, shared := map[string]bool{}, map[string]bool{}
		for _, twin := range append(copies, late, b) {
			harness.Equal(t, "the variables", twin.says("python", "kept")+twin.says("bash", "echo $kept"), "4243")
			all := []string{twin.ID, twin.TrafficToken, twin.headers()[5]}
			for _, draw := range draws {
				all = append(all, draw[1]+" "+twin.says(draw[0], draw[1]))
			}
			for _, drawn := range all {
				if seen[drawn] {
					t.Errorf("two have %s", drawn)
				}
				seen[drawn] = true
			}
			shared[twin.says("python", "own.random()")] = true
			request(t, http.MethodGet, u.url+"/page", "", "Host", twin.Host(8000)).expect(t, 200, "GET /page")
		}
		harness.Equal(t, "the draws of a generator of the workload's own", len(shared), 1)
	})
}

func TestACopyIsGrantedItsNetworkAnew(t *testing.T) {
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		u.call("POST /secrets", `{"name": "token", "value": "a value"}`).expect(t, 201, "")
		b := withSecret(u)
		const secure = "import ssl, urllib.request; print(urllib.request.urlopen('https://public.lab.test/digest', context=trust).read().decode())"
		harness.Equal(t, "what it sends", b.says("python", "import ssl; trust = ssl.create_default_context(); "+secure), strings.TrimSpace(sum("a value")))
		const fetch = "curl -so /dev/null -w '%{http_code}' --max-time 20 http://public.lab.test/"
		b.expect(fetch, 0, "200")
		b.says("python", "import socket; held = socket.create_connection(('public.lab.test', 80), 20)")
		const ask = "try: held.sendall(b'GET / HTTP/1.0\\r\\nHost: public.lab.test\\r\\n\\r\\n'); print(held.recv(4))\nexcept ConnectionError: print('closed')"
		name := b.snapshot(hotcell.SnapshotOptions{})
		copies, _ := b.fork(1)
		harness.Equal(t, "the source's connection", b.says("python", ask), "b'HTTP'")
		harness.Equal(t, "the copy's connection", copies[0].says("python", ask), "closed")
		copies[0].expect(fetch, 0, "200")
		harness.Equal(t, "what the copy sends", copies[0].says("python", secure), strings.TrimSpace(sum("a value")))
		if said, exit := u.create(hotcell.Options{Template: name}).run(fetch); exit.Code == 0 && said == "200" {
			t.Error("a sandbox that asked for no network has that of its snapshot")
		}
	})
}

func TestACopyCarriesOnWithWhatWasRunning(t *testing.T) {
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		b := u.create(hotcell.Options{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		// More than a pipe holds, so each would wait for ever if nobody read it.
		go b.RunCode(ctx, hotcell.Cell{Code: "import os, time\nopen('began', 'w')\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint('x' * 300000); kept = 7"}) //nolint:errcheck // It is cut off.
		go b.Exec(ctx, hotcell.Command{Argv: []string{"sh", "-c", ">began2; until [ -e go ]; do sleep 0.05; done; seq 100000; >ended"}})                              //nolint:errcheck // As above.
		b.expect("until [ -e began -a -e began2 ]; do sleep 0.02; done", 0, "")
		copies, _ := b.fork(1)
		twin := copies[0]
		request(t, http.MethodPost, u.url+"/process.Process/List", "{}", twin.headers()...).expect(t, 200, "seq 100000")
		harness.Must(t, twin.Pause(t.Context()))
		twin = u.connect(twin.ID)
		twin.expect(">go; until [ -e ended ]; do sleep 0.02; done", 0, "")
		harness.Equal(t, "the cell's result", twin.says("python", "kept"), "7")
		b.expect("ls go 2>/dev/null", 2, "")
	})
}

func TestWhatAPauseMustNotLose(t *testing.T) {
	onGVisor(t, func(t *testing.T, c *harness.Caller) {
		_, u := limited(t, c, "memory = '256m'")
		b := u.create(hotcell.Options{})
		b.expect("exec 9<>big; truncate -s 900M big; rm big; sleep 1000 >/dev/null 2>&1 & echo $! >pid", 0, "")
		u.call("POST /sandboxes/"+b.ID+"/pause", "").expect(t, 422, "deleted files open")
		b.expect("kill $(cat pid)", 0, "")

		go b.RunCode(t.Context(), hotcell.Cell{Code: "import time\nkept = 7\nopen('began', 'w')\ntime.sleep(1000)", Timeout: 3 * time.Second}) //nolint:errcheck // It is cut off.
		b.expect("until [ -e began ]; do sleep 0.02; done", 0, "")
		harness.Must(t, b.Pause(t.Context()))
		b = u.connect(b.ID)
		harness.Equal(t, "after the cell's timeout", b.says("python", "kept"), "7")
		seenBy := func(b *sandbox) string {
			return fmt.Sprint(namesIn(fmt.Sprint("/proc/", c.Runtimes(b.ID)[0], "/root/snapshot")))
		}
		harness.Equal(t, "what the jail holds of a snapshot that has gone", seenBy(b), "[]")
		twin := u.create(hotcell.Options{Template: b.snapshot(hotcell.SnapshotOptions{})})
		harness.Equal(t, "what it has of one that is kept", seenBy(twin), "[checkpoint.img files pages.img pages_meta.img]")
	})
}
