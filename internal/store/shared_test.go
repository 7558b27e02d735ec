//go:build linux && shared

package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func openShared(t testing.TB, url string) *Store {
	t.Helper()
	key, err := clusterkey.New(harness.ClusterKey)
	check(t, err)
	s, err := OpenShared(t.Context(), url, key)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestPostgreSQL(t *testing.T) {
	p := harness.PostgresOwner(t).StartPostgres("")
	t.Run("every statement", func(t *testing.T) { everyStatement(t, openShared(t, p.URL(t, "", "every"))) })
	t.Run("many writers make one chain", func(t *testing.T) { manyWriters(t, p.URL(t, "", "many")) })
	t.Run("many take no more than a quota", func(t *testing.T) { manyTakers(t, p.URL(t, "", "takers")) })
	t.Run("a page is not sent whole", func(t *testing.T) { largePages(t, openShared(t, p.URL(t, "", "pages"))) })
	t.Run("a user that is refused", func(t *testing.T) {
		key, _ := clusterkey.New(harness.ClusterKey)
		_, err := OpenShared(t.Context(), strings.Replace(p.URL(t, "", "public"), "tester", "stranger", 1), key)
		same(t, IsAway(err), true)
	})
	t.Run("leases", func(t *testing.T) { leases(t, p.URL(t, "", "leases")) })
	t.Run("a commit whose answer is lost is not repeated", func(t *testing.T) {
		var lose atomic.Bool
		commitsInDoubt(t, openShared(t, p.URL(t, lossyRelay(t, filepath.Join(p.Dir, ".s.PGSQL.5432"), &lose), "doubt")), &lose)
	})
}

func manyWriters(t *testing.T, url string) {
	var writing sync.WaitGroup
	for range 4 {
		writing.Go(func() {
			s := openShared(t, url) // so they migrate at once, too
			for range 50 {
				add(t, s, command(audit.LocalTenant, "job"))
			}
		})
	}
	writing.Wait()
	report := checked(t, openShared(t, url), audit.Head{})
	same(t, fmt.Sprint(report.Events, report.Faults), "200 []")
}

func manyTakers(t *testing.T, url string) {
	_, _, err := openShared(t, url).CreateKey(t.Context(), "ann")
	check(t, err)
	var taken atomic.Int64
	var taking sync.WaitGroup
	all := make([]*Store, 4)
	for i := range all {
		all[i] = openShared(t, url)
		check(t, all[i].Join(t.Context(), Replica{ID: fmt.Sprint(i)}, time.Hour, func([]Replica) error { return nil }))
		check(t, all[i].Take(t.Context(), "ann", new(Holding), func(*Account) error { return nil }))
	}
	for _, s := range all {
		taking.Go(func() {
			if s.Take(t.Context(), "ann", &Holding{Sandboxes: 1}, func(a *Account) error {
				time.Sleep(100 * time.Millisecond) // for the others to read the same, if they can
				return map[bool]error{true: ErrFull}[a.Others.Sandboxes > 0]
			}) == nil {
				taken.Add(1)
			}
		})
	}
	taking.Wait()
	same(t, taken.Load(), 1)
}

func largePages(t *testing.T, s *Store) {
	for range 20 {
		add(t, s, audit.Event{Kind: audit.KindCommand, Command: &audit.Command{Argv: []string{strings.Repeat("x", 1<<20)}}})
	}
	sent, err := s.each(t.Context(), s.searches, maxPageBytes, false, func(audit.Entry) bool { return true }, `SELECT `+entryColumns+` FROM events ORDER BY seq`)
	check(t, err)
	page, err := s.Events(t.Context(), Filter{Backward: true}, 0, 100)
	check(t, err)
	same(t, fmt.Sprint(sent, len(page.Events), page.Last, page.More), "5 4 17 true")
}

// lossyRelay leads to a socket, and while lose is set cuts each connection once it has passed a commit on.
func lossyRelay(t *testing.T, socket string, lose *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(client net.Conn) {
		server, err := net.Dial("unix", socket)
		defer client.Close()
		if err != nil {
			return
		}
		defer server.Close()
		go io.Copy(client, server) //nolint:errcheck // It ends with them.
		for message := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = client.Read(message); lose.Load() && bytes.Contains(message[:n], []byte("commit\x00")) {
				client.Close()
			}
			_, _ = server.Write(message[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String()
}

func commitsInDoubt(t *testing.T, s *Store, lose *atomic.Bool) {
	var entries []audit.Entry
	for i := range 3 {
		lose.Store(i < 2)
		entries = append(entries, audit.NewEntry(new(command(audit.LocalTenant, fmt.Sprint(i)))))
		if err := s.Append(entries, false); IsAway(err) != lose.Load() {
			t.Fatalf("try %d: %v", i, err)
		}
		lose.Store(false)
	}
	report := checked(t, s, audit.Head{})
	same(t, fmt.Sprint(report.Events, report.Faults), "3 []")
}

func leases(t *testing.T, url string) {
	ctx, live, stopped := t.Context(), openShared(t, url), openShared(t, url)
	_, _, err := live.CreateKey(ctx, "ann")
	anyone := func([]Replica) error { return nil }
	check(t, errors.Join(err, live.Join(ctx, Replica{ID: "live"}, time.Hour, anyone), stopped.Join(ctx, Replica{ID: "stopped"}, time.Hour, anyone)))
	check(t, errors.Join(stopped.SetHolding(ctx, "ann", &Holding{Sandboxes: 2}), stopped.BeginRun(ctx, Run{ID: "first", Tenant: "ann"})))
	bury := func() string {
		runs, err := live.Bury(ctx, func(r *Run) (Ending, audit.Event) {
			return Ending{ID: r.ID, At: now(), Outcome: "failed"}, command("ann", r.ID)
		})
		account, unread := live.Account(ctx, "ann")
		check(t, errors.Join(err, unread))
		return fmt.Sprint(runs, account.Others.Sandboxes)
	}
	same(t, bury(), "0 2")
	_, err = stopped.Renew(ctx, Admitting, 0, -time.Second)
	check(t, err)
	same(t, bury(), "1 0")

	// It wakes, and finds that it can take nothing. What it still writes is buried too, and changes no end.
	_, err = stopped.Renew(ctx, Admitting, 0, time.Hour)
	want(t, "a renewal", err, ErrDead)
	want(t, "more quota", stopped.Take(ctx, "ann", &Holding{Sandboxes: 3}, func(*Account) error { return nil }), ErrDead)
	check(t, errors.Join(stopped.BeginRun(ctx, Run{ID: "second", Tenant: "ann"}), stopped.Publish(ctx, &Listing{ID: "box", Tenant: "ann"}),
		stopped.EndRun(ctx, Ending{ID: "first", At: now(), Outcome: "exited"})))
	same(t, bury(), "1 0")
	_, _, err = live.Locate(ctx, "box")
	want(t, "its sandbox", err, ErrNotFound)
	first, err := live.Run(ctx, "ann", "first")
	check(t, errors.Join(err, live.ForgetDead(ctx)))
	same(t, first.Outcome, "failed")
}

// BenchmarkSharedLog appends from several replicas at once, each with a batch at a time, and waits for the disk.
func BenchmarkSharedLog(b *testing.B) {
	p := harness.PostgresOwner(b).StartPostgres("", "--fsync=on")
	for _, c := range []struct{ replicas, batch int }{{1, 1}, {4, 1}, {4, 10}, {4, 100}} {
		b.Run(fmt.Sprintf("replicas=%d/batch=%d", c.replicas, c.batch), func(b *testing.B) {
			url, left := p.URL(b, "", "public"), new(atomic.Int64)
			stores := make([]*Store, c.replicas)
			for i := range stores {
				stores[i] = openShared(b, url)
			}
			for i := range c.batch {
				_, _, err := stores[0].CreateKey(b.Context(), fmt.Sprint("tenant", i))
				check(b, err)
			}
			left.Store(int64(b.N))
			b.ResetTimer()
			var writing sync.WaitGroup
			for _, s := range stores {
				writing.Go(func() {
					for entries := make([]audit.Entry, c.batch); left.Add(-1) >= 0; {
						for i := range entries {
							entries[i] = audit.NewEntry(new(command(fmt.Sprint("tenant", i), randomHex(8))))
						}
						if err := s.Append(entries, true); err != nil {
							b.Error(err)
						}
					}
				})
			}
			writing.Wait()
			b.ReportMetric(float64(b.N*c.batch)/b.Elapsed().Seconds(), "events/s")
		})
	}
}
