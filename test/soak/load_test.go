//go:build linux && soak

package soak_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	// So many jobs run at once, and so many on one tier.
	workers, workersOfLane = 4, 2
	// The load ends early at either of these.
	maxJobs, maxFailures = 100_000, 20
)

// A load is the jobs of a soak. Each tier gets about the same time, so the quick ones do the most.
type load struct {
	*rig
	t           *testing.T
	paced, cold bool
	began       time.Time
	// before is the processor time that the preparations took.
	before time.Duration
	lanes  []*lane
	// names are those by which the host may know the sandboxes.
	names                     map[string]bool
	jobs, failures, sandboxes atomic.Int64

	mu sync.Mutex
	// abandoned are the sandboxes that have been left to time out, since the last sample.
	abandoned []string
}

// A lane is one tier's part of the load. It goes through its kinds again and again, in orders that the seed decides.
type lane struct {
	tier contract.Tier
	// resident holds, unless a job has borrowed it, a sandbox that lasts the whole soak. It shows
	// what piles up for each operation, and would go with its sandbox.
	resident chan *hotcell.Sandbox

	// The load's lock guards the rest.
	random        *rand.Rand
	kinds, deck   []kind
	dealt, active int
	spent         time.Duration
	done          map[string]int
}

func newLoad(t *testing.T, r *rig, seed uint64, paced bool) *load {
	l := &load{rig: r, t: t, paced: paced, began: time.Now(), names: map[string]bool{r.tenant: true}}
	l.before = l.processorTime()
	for i, tier := range slices.Sorted(maps.Keys(templates)) {
		n := &lane{tier: tier, resident: make(chan *hotcell.Sandbox, 1), random: rand.New(rand.NewPCG(seed, uint64(i))), done: map[string]int{}}
		n.kinds = slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return slices.Contains(k.notOn, tier) })
		b, err := r.Create(t.Context(), hotcell.Options{Template: string(tier), Timeout: r.caller.Patience})
		harness.Must(t, err)
		n.resident <- b
		l.lanes = append(l.lanes, n)
	}
	return l
}

func (l *load) hopeless() bool { return l.failures.Load() >= maxFailures }

// warmUp does every kind on every tier, so that what is made once has been made, as have the residents' kernels.
func (l *load) warmUp() {
	l.cold = true
	l.run(func(n *lane) bool { return n.dealt < len(n.kinds) })
	l.cold = false
	// The slow tiers would otherwise sit out until the others had caught up.
	for _, n := range l.lanes {
		n.spent = 0
	}
}

func (l *load) runFor(d time.Duration) {
	end := time.Now().Add(d)
	l.run(func(*lane) bool { return time.Now().Before(end) })
	if l.jobs.Load() >= maxJobs {
		l.t.Fatalf("the load has ended at its bound of %d jobs, and would leave an idle server to be judged", maxJobs)
	}
}

// run does jobs for as long as some lane is open.
func (l *load) run(open func(*lane) bool) {
	var all sync.WaitGroup
	for range workers {
		all.Go(func() {
			for l.pace(); !l.hopeless() && l.jobs.Load() < maxJobs; l.pace() {
				j := l.deal(open)
				if j == nil {
					return
				}
				j.do()
			}
		})
	}
	all.Wait()
}

// deal returns the next job of the open lane that has had the least time.
func (l *load) deal(open func(*lane) bool) *job {
	l.mu.Lock()
	defer l.mu.Unlock()
	lanes := slices.DeleteFunc(slices.Clone(l.lanes), func(n *lane) bool { return !open(n) || n.active == workersOfLane })
	if len(lanes) == 0 {
		return nil
	}
	// A job that is under way is taken to be as long as the lane's others.
	claim := func(n *lane) time.Duration { return n.spent + n.spent*time.Duration(n.active)/time.Duration(n.dealt+1) }
	n := slices.MinFunc(lanes, func(a, b *lane) int { return cmp.Compare(claim(a), claim(b)) })
	if len(n.deck) == 0 {
		n.deck = slices.Clone(n.kinds)
		n.random.Shuffle(len(n.deck), func(a, b int) { n.deck[a], n.deck[b] = n.deck[b], n.deck[a] })
	}
	j := &job{TB: l.t, load: l, lane: n, kind: n.deck[0], word: fmt.Sprint("job", l.jobs.Add(1)), borrows: n.random.IntN(2) == 0}
	n.deck, n.dealt, n.active = n.deck[1:], n.dealt+1, n.active+1
	return j
}

// pace waits until the load has used no more than half a processor.
func (l *load) pace() {
	if l.paced {
		time.Sleep(2*l.processorTime() - time.Since(l.began))
	}
}

// processorTime is that of the test, the server and the children that they have reaped. So a sandbox counts once it has ended.
func (l *load) processorTime() time.Duration {
	const tick = 10 * time.Millisecond
	total := -l.before
	for _, pid := range []int{os.Getpid(), l.server.Cmd.Process.Pid} {
		stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")) // if the server has gone, each job says so
		// utime, stime, cutime and cstime, of proc_pid_stat(5)
		if fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:])); len(fields) > 15 {
			for _, field := range fields[11:15] {
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * tick
			}
		}
	}
	return total
}

// tally returns how many jobs of each kind went well on each tier, and fails the test where none did.
func (l *load) tally() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(name string, cell func(*lane) any) {
		fmt.Fprint(table, name, "\t")
		for _, n := range l.lanes {
			fmt.Fprint(table, cell(n), "\t")
		}
		fmt.Fprintln(table)
	}
	row("", func(n *lane) any { return n.tier })
	for _, k := range kinds {
		row(k.name, func(n *lane) any {
			if slices.Contains(k.notOn, n.tier) {
				return "-"
			} else if n.done[k.name] == 0 {
				l.t.Errorf("no job of the kind %q went well on %s", k.name, n.tier)
			}
			return n.done[k.name]
		})
	}
	row("time", func(n *lane) any { return n.spent.Round(time.Second) })
	harness.Must(l.t, table.Flush())
	return text.String()
}

// A job is one operation on one tier. As a [testing.TB], a fatal failure ends only the job.
type job struct {
	testing.TB
	*load
	*lane
	kind kind
	ctx  context.Context
	// word is of this job alone, so that no result can be another's.
	word string
	// borrows is whether it would rather have the resident than a sandbox of its own.
	borrows  bool
	failed   bool
	cleanups []func()
}

func (j *job) do() {
	began := time.Now()
	// Each step has a goroutine, which Fatal ends.
	step := func(f func()) {
		ctx, cancel := context.WithTimeout(j.t.Context(), patience)
		defer cancel()
		j.ctx = ctx
		var one sync.WaitGroup
		one.Go(f)
		one.Wait()
	}
	step(func() { j.kind.do(j) })
	for _, cleanup := range slices.Backward(j.cleanups) {
		step(cleanup)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.spent, j.active = j.spent+time.Since(began), j.active-1; j.failed {
		j.failures.Add(1)
	} else {
		j.done[j.kind.name]++
	}
}

func (j *job) Cleanup(f func()) { j.cleanups = append(j.cleanups, f) }

func (j *job) Errorf(format string, args ...any) {
	j.Helper()
	j.failed = true
	j.TB.Errorf("%s, %s on %s: %s", j.word, j.kind.name, j.tier, fmt.Sprintf(format, args...))
}

func (j *job) Fatalf(format string, args ...any) {
	j.Helper()
	j.Errorf(format, args...)
	runtime.Goexit()
}

func (j *job) Fatal(args ...any) {
	j.Helper()
	j.Fatalf("%s", fmt.Sprint(args...))
}
