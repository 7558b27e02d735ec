//go:build linux && shared

package serve_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// work is what PostgreSQL has done for each of some creates, as it counts that itself.
type work struct{ statements, rows, pages, log float64 }

// measured returns a cluster whose tenant has a quota, and whose database keeps count.
func measured(t testing.TB) *cluster {
	k := newDatabase(t, "--shared_preload_libraries=pg_stat_statements", "--fsync=on")
	k.ask("CREATE EXTENSION pg_stat_statements")
	return k.start("[tenant.acme]\nquota.sandboxes = 1000000\nquota.log-rate = 'none'\n")
}

func makeSandbox(t testing.TB, client *hotcell.Client) *hotcell.Sandbox {
	b, err := client.Create(t.Context(), hotcell.Options{Timeout: time.Hour})
	harness.Must(t, err)
	return b
}

// workOfCreates takes in each one's kill too. It leaves out what replicas do each second, whatever is asked of them.
func (k *cluster) workOfCreates(count int) (w work) {
	client := k.client(0, k.key)
	k.ask("ANALYZE")
	k.ask("SELECT pg_stat_statements_reset()")
	for range count {
		harness.Must(k.t, makeSandbox(k.t, client).Kill(k.t.Context()))
	}
	_, err := fmt.Sscan(k.ask(fmt.Sprintf(`SELECT concat_ws(' ', sum(calls) / %d, sum(rows) / %[1]d, sum(shared_blks_hit + shared_blks_read) / %[1]d, sum(wal_bytes) / %[1]d)
		FROM pg_stat_statements WHERE query !~ '^(UPDATE replicas|SELECT id FROM (replicas|\()|SELECT id, name, disk|SELECT pg_stat)|owner'`, count)), &w.statements, &w.rows, &w.pages, &w.log)
	harness.Must(k.t, err)
	return w
}

// crowd brings the rows of sandboxes up to a number, as if a hundred more replicas had them.
func (k *cluster) crowd(from, to int) {
	k.ask(fmt.Sprintf(`INSERT INTO replicas SELECT 'crowd' || n, '', '', '', '', 'closed', 0, 0, 9e18 FROM generate_series(0, 99) n ON CONFLICT DO NOTHING;
		INSERT INTO holdings SELECT 'acme', 'crowd' || n, %[2]d / 100, 0, 0, 0, 0 FROM generate_series(0, 99) n ON CONFLICT (tenant, replica) DO UPDATE SET sandboxes = %[2]d / 100;
		INSERT INTO runs SELECT md5(n::text), 'acme', md5(n::text), 'base', n, 0, '', '', '', 'crowd' || n %% 100, '' FROM generate_series(%[1]d + 1, %[2]d) n;
		INSERT INTO sandboxes SELECT md5(n::text), 'acme', 'crowd' || n %% 100, n::text, false, '', '{}' FROM generate_series(%[1]d + 1, %[2]d) n`, from, to))
}

func TestReplicasAskNoMoreOfTheDatabaseInACrowd(t *testing.T) {
	t.Parallel()
	k := measured(t)
	k.crowd(0, 1000)
	k.workOfCreates(10)
	few := k.workOfCreates(20)
	k.crowd(1000, 50_000)
	many := k.workOfCreates(20)
	// An index gains a level, and events share commits by chance. A scan would add a thousand pages.
	if t.Logf("%+v, and then %+v", few, many); many.statements > 1.5*few.statements || many.rows > 1.5*few.rows || many.pages > 1.5*few.pages {
		t.Error("the work has grown")
	}
	time.Sleep(3 * time.Second) // for each chore to have its turn
	harness.Equal(t, "the statements, chores too, that read many pages", k.ask("SELECT query FROM pg_stat_statements WHERE (shared_blks_hit + shared_blks_read) / calls > 200"), "")
}

// BenchmarkReplicas prints the tables of docs/performance.md. It runs once, with -benchtime 1x.
func BenchmarkReplicas(b *testing.B) {
	k := measured(b)
	own := makeSandbox(b, k.client(0, k.key))
	far, err := k.client(1, k.key).Find(b.Context(), own.ID)
	harness.Must(b, err)
	var times [2][]time.Duration
	for round := range 2000 {
		began := time.Now()
		_, err := [...]*hotcell.Sandbox{own, far}[round%2].Exec(b.Context(), hotcell.Command{Argv: []string{"/bin/true"}})
		times[round%2] = append(times[round%2], time.Since(began))
		harness.Must(b, err)
		time.Sleep(2 * time.Millisecond)
	}
	fmt.Println("\n| `/bin/true` in a live sandbox | Median, ms | 95th percentile |\n|---|---|---|")
	for i, name := range []string{"Asked of its own replica", "Forwarded"} {
		slices.Sort(times[i])
		fmt.Printf("| %s | %.2f | %.2f |\n", name, times[i][500].Seconds()*1000, times[i][950].Seconds()*1000)
	}

	fmt.Println("\n| A create and its kill, beside | Statements | Rows | Pages | Bytes of PostgreSQL's log |\n|---|---|---|---|---|")
	row := func(name string) {
		k.workOfCreates(20)
		w := k.workOfCreates(200)
		fmt.Printf("| %s | %.1f | %.1f | %.0f | %.0f |\n", name, w.statements, w.rows, w.pages, w.log)
	}
	live := 1
	for _, count := range []int{100, 1000} {
		for ; live < count; live++ {
			makeSandbox(b, k.client(live%3, k.key))
		}
		row(fmt.Sprint(count, " live sandboxes"))
	}
	k.crowd(0, 99_000)
	row("Those, and the rows of 99,000 more on 100 replicas")
}
