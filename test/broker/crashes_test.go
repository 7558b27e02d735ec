//go:build linux

package broker_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"hash/fnv"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/ncruces/go-sqlite3/driver"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/verify/provider"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// stall keeps the server from writing its database, and kills it while it waits to.
func (w *world) stall(s *server) {
	driver, source := "sqlite3", "file:"+filepath.Join(w.State, "hotcell.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)"
	if harness.AllShared() {
		driver, source = "pgx", w.SharedDatabase()
	}
	db, err := sql.Open(driver, source)
	var tx *sql.Tx
	if err == nil {
		tx, err = db.Begin()
	}
	if err == nil && harness.AllShared() {
		_, err = tx.Exec("LOCK TABLE ledger IN EXCLUSIVE MODE")
	}
	if err != nil {
		w.t.Error(err)
		return
	}
	time.AfterFunc(300*time.Millisecond, func() {
		s.crash()
		_, _ = tx.Rollback(), db.Close()
	})
}

func TestTheServerIsKilledAtEachStep(t *testing.T) {
	t.Parallel()
	dies := func(s *server, commits bool) provider.Fate {
		return func(_ context.Context, _ provider.Write, commit func()) int {
			if commits {
				commit()
			}
			s.crash()
			return 0
		}
	}
	onLookup := func(w *world, act func()) {
		w.Decide(provider.CommitAndHangUp)
		w.Watch(func(request string) {
			if strings.Contains(request, "/writes/") {
				act()
			}
		})
	}
	for _, step := range []struct {
		name string
		// arrange has the server die during two calls in a row, or else it is killed after them.
		arrange func(*world, *server)
		// left is the effect's state after the crash, and found after a reconciliation.
		left, found string
	}{
		{"before it is recorded", func(w *world, _ *server) { w.Caller.Write("die", "") }, "", ""},
		{"before the provider commits", func(w *world, s *server) { w.Decide(dies(s, false)) }, "unknown", "failed"},
		{"before the provider replies", func(w *world, s *server) { w.Decide(dies(s, true)) }, "unknown", "confirmed"},
		{"before the reply is recorded", func(w *world, s *server) {
			w.Decide(func(_ context.Context, _ provider.Write, commit func()) int {
				commit()
				w.stall(s)
				return http.StatusCreated
			})
		}, "unknown", "confirmed"},
		{"before the loss of the reply is recorded", func(w *world, s *server) {
			w.Decide(func(_ context.Context, _ provider.Write, commit func()) int { commit(); w.stall(s); return 0 })
		}, "unknown", "confirmed"},
		{"during the look-up", func(w *world, s *server) { onLookup(w, s.crash) }, "unknown", "confirmed"},
		{"before the look-up is recorded", func(w *world, s *server) { onLookup(w, func() { w.stall(s) }) }, "unknown", "confirmed"},
		{"after the look-up", func(w *world, _ *server) { w.Decide(provider.CommitAndHangUp) }, "confirmed", "confirmed"},
	} {
		t.Run(step.name, func(t *testing.T) {
			harness.NeedTier(t, contract.Container) // whose processes the host can see
			w, mark := once(t), rand.Text()
			w.declare(leased("", `[ ! -e die ] || kill -9 $PPID`) + w.Provider.Write("step", "LEASED", w.Lookup(settle)))
			s := w.serve()
			b, script := s.create("", "step"), write("step", "k", mark)
			b.try("sh -c 'sleep 100; :' " + mark + " >/dev/null 2>&1 &")
			w.eventually("the sandbox's process", func() bool { return len(w.Running(mark)) > 0 })
			step.arrange(w, s)
			b.try(script + "; " + script)
			s.crash()
			w.Decide(nil)
			w.Watch(nil)
			w.remove("die")
			w.eventually("the sandbox's death", func() bool { return len(w.Running(mark)) == 0 })

			s = w.serve()
			if step.left != "" {
				e := only(w, "effect", step.left)
				ended, err := s.Receipt(t.Context(), b.ID)
				harness.Must(t, err)
				harness.Contains(t, string(ended.JSON), e.ID, `"state":"`+step.left)
				time.Sleep(settle)
				found, err := s.Reconcile(t.Context(), e.ID)
				harness.Must(t, err)
				harness.Equal(t, "the state after a reconciliation", found.State, step.found)
			}
			again := s.create("", "step").ask(script).expect(t, "")
			harness.Equal(t, "whether the next call was a repeat", again.Repeated, step.found == "confirmed")
			harness.Equal(t, "the writes", w.Count(mark), 1)
			only(w, "effect", hotcell.Confirmed)
			// The dead server's lease is revoked by the next, unless nobody has learned its id.
			w.eventually("the first lease's end", func() bool {
				all := list[hotcell.Lease](w, "lease")
				return all[len(all)-1].State == map[bool]string{false: "revoked", true: "unknown"}[step.left == ""]
			})
			w.CheckLog()
		})
	}
}

// writer takes numbers, calls for each, at once again if that fails, and prints those that are confirmed. One in ten has no look-up.
const writer = `
import json, os, sys, urllib.request, concurrent.futures
def write(n):
    url = os.environ["HOTCELL_BROKER"] + ("/patient" if n % 10 else "/unseen")
    key = {"Idempotency-Key": f"key-{n}"} if n % 2 else {}
    for _ in range(2):
        try:
            reply = json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps({"text": str(n)}).encode(), key)))
            return os.write(1, f"{n} {reply['effect']}\n".encode())
        except OSError:
            pass
list(concurrent.futures.ThreadPoolExecutor(12).map(write, map(int, sys.argv[1:])))
`

// A chaos gives each attempt at a write a fate that depends only on the seed, the write and the attempt.
type chaos struct {
	server atomic.Pointer[server]

	mu       sync.Mutex
	attempts map[string]int
	fates    map[string]int
}

func (c *chaos) decide(ctx context.Context, w provider.Write, commit func()) int {
	const seed = 12
	c.mu.Lock()
	c.attempts[w.Text]++
	text := fnv.New64()
	_, _ = fmt.Fprint(text, w.Text, c.attempts[w.Text])
	random := mathrand.New(mathrand.NewPCG(seed, text.Sum64()))
	fate, commits := "plain", random.IntN(2) == 0
	switch n := random.IntN(100); {
	case c.attempts[w.Text] > 2: // so that it ends
	case n < 1:
		fate = "crash"
	case n < 5:
		fate = "late"
	case n < 10:
		fate = "slow"
	case n < 30:
		fate = "drop"
	case n < 36:
		fate = "error"
	case n < 40:
		fate = "refusal"
	}
	c.fates[fate]++
	c.mu.Unlock()

	status := 0
	switch fate {
	case "plain", "slow":
		time.Sleep(time.Duration(map[string]int{"slow": random.IntN(100)}[fate]) * time.Millisecond)
		status, commits = http.StatusCreated, true
	case "crash":
		defer c.server.Load().crash()
	case "late": // it arrives after the broker has given up
		<-ctx.Done()
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
	case "error":
		status = http.StatusInternalServerError
	case "refusal":
		status, commits = http.StatusTooManyRequests, false
	}
	if commits {
		commit()
	}
	return status
}

func TestAThousandWritesUnderDropsDelaysAndCrashes(t *testing.T) {
	const count, settled = 1000, 3 * time.Second
	if os.Getenv("CI") == "" {
		t.Skip("missing: CI=true, since this takes half a minute")
	}
	harness.Need(t, "/usr/bin/python3")
	w, c := once(t), &chaos{attempts: map[string]int{}, fates: map[string]int{}}
	w.Patience = 10 * time.Minute
	const terms = "timeout = '500ms'\nuses = 'none'\n"
	w.declare(w.Provider.Write("patient", "TOKEN", terms+w.Lookup(settled)) + w.Provider.Write("unseen", "TOKEN", terms))
	w.Decide(c.decide)

	ctx, told, starts := hotcell.WithRunID(t.Context(), "job"), map[string]string{}, 0
	var s *server
	for deadline := time.Now().Add(8 * time.Minute); len(told) < count; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("only %d writes are confirmed", len(told))
		}
		var b *hotcell.Sandbox
		if s != nil {
			b, _ = s.Create(ctx, hotcell.Options{Operations: []string{"patient", "unseen"}, Subject: "ann"})
		}
		if b == nil {
			if s != nil {
				s.crash()
			}
			s, starts = w.serve(), starts+1
			c.server.Store(s)
			continue
		}
		argv := []string{"/usr/bin/python3", "-c", writer}
		for n := range count {
			if told[fmt.Sprint(n)] == "" {
				argv = append(argv, fmt.Sprint(n))
			}
		}
		var out strings.Builder
		_, _ = b.Exec(ctx, hotcell.Command{Argv: argv, Stdout: &out}) // the server may die
		for line := range strings.Lines(out.String()) {
			if n, id, _ := strings.Cut(line, " "); strings.HasSuffix(id, "\n") {
				told[n] = strings.TrimSpace(id)
			}
		}
		_ = b.Kill(ctx) // as above
		// A person asks the provider about those that have no look-up.
		unknown, _ := s.Effects(ctx, hotcell.RecordFilter{State: hotcell.Unknown}) // as above
		for _, e := range unknown {
			if e.Name == "unseen" && time.Since(e.Updated) > settled {
				made := w.Writes(func(made provider.Write) bool { return made.Key == e.ID })
				_, _ = s.Resolve(ctx, e.ID, map[bool]string{false: hotcell.Failed, true: hotcell.Confirmed}[len(made) > 0], "") // as above
			}
		}
	}
	s.Stop()
	t.Logf("%d starts of the server, %d requests that wrote, and these fates: %v", starts, w.Saw("POST"), c.fates)
	if starts < 5 || len(c.fates) < 7 {
		t.Error("there was too little chaos")
	}

	made, inLedger, inReceipts := map[string]string{}, map[string]string{}, map[string]bool{}
	for _, write := range w.Writes(func(provider.Write) bool { return true }) {
		harness.Equal(t, "the earlier write of "+write.Text, made[write.Text], "")
		made[write.Text] = write.Key
	}
	for _, e := range list[hotcell.Effect](w, "effect", "--last=2000") {
		inLedger[e.ID] = e.State
	}
	for _, r := range w.Receipts() {
		for _, e := range r.Effects {
			inReceipts[e.ID] = true
		}
	}
	harness.Equal(t, "the writes, the effects, and those in receipts", fmt.Sprint(len(made), len(inLedger), len(inReceipts)), fmt.Sprint(count, count, count))
	for n, id := range told {
		harness.Equal(t, "the key and the state of write "+n, made[n]+" "+inLedger[id], id+" confirmed")
	}
	w.CheckLog()
}
