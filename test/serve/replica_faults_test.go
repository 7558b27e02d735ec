//go:build linux && shared

package serve_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// newMark returns a length of time to sleep, by which the host knows a test's workloads.
func newMark() string { return fmt.Sprint(1e8 + rand.IntN(1e8)) }

// marked returns those that were all alive at one moment, since each is seen before it and after.
func marked(mark string) []int {
	before := harness.Processes("cmdline", "sleep\x00"+mark+"\x00")
	return slices.DeleteFunc(harness.Processes("cmdline", "sleep\x00"+mark+"\x00"), func(pid int) bool { return !slices.Contains(before, pid) })
}

const quota = 6

// A traffic is more callers than the quota has room for, who call any replica and note what it acknowledges.
type traffic struct {
	*cluster
	mark string
	// peak is the most workloads that the host has seen at once, and rounds counts the work done.
	peak, rounds atomic.Int64
	stop         func()

	mu        sync.Mutex
	commands  []string
	artifacts map[string]string
}

func (k *cluster) load() *traffic {
	l := &traffic{cluster: k, mark: newMark(), artifacts: map[string]string{}}
	ctx, cancel := context.WithCancel(context.Background())
	var working sync.WaitGroup
	repeat := func(work func()) {
		working.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				work()
			}
		})
	}
	repeat(func() { l.peak.Store(max(l.peak.Load(), int64(len(marked(l.mark))))) })
	repeat(l.export)
	for range quota + 3 {
		repeat(l.command)
	}
	l.stop = func() { cancel(); working.Wait() }
	k.t.Cleanup(l.stop)
	return l
}

func (l *traffic) anyone() *hotcell.Client { return l.client(rand.IntN(len(l.replicas)), l.key) }

func (l *traffic) command() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	// One whose kill is lost ends by itself.
	made, err := l.anyone().Create(ctx, hotcell.Options{Timeout: 3 * time.Second})
	if err != nil {
		return
	}
	name := "command-" + newMark()
	if b, err := l.anyone().Find(ctx, made.ID); err != nil {
		_ = made.Kill(ctx)
		return
	} else if exit, err := b.Exec(ctx, hotcell.Command{Argv: []string{"sh", "-c", "sleep " + l.mark + " & sleep 0.3", name}}); err == nil && exit.Code == 0 {
		l.mu.Lock()
		l.commands = append(l.commands, name)
		l.mu.Unlock()
		l.rounds.Add(1)
	}
	_ = made.Kill(ctx)
}

func (l *traffic) export() {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	content := newMark()
	r, err := l.anyone().Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "printf " + content + " >out"}, Export: []string{"out"}}})
	if err == nil && r.ExitCode == 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.artifacts[r.ID] = content
	}
}

// settle makes a sandbox that stays, and whose workload is counted.
func (l *traffic) settle(i int) (b *sandbox) {
	t := l.t.(*testing.T)
	eventually(t, "room", func() bool {
		made, err := l.at(i).Create(t.Context(), hotcell.Options{Timeout: time.Hour})
		b = &sandbox{made, l.at(i)}
		return err == nil
	})
	b.expect("sleep "+l.mark+" & true", 0, "")
	return b
}

// goOn returns once more of each kind of work has been done.
func (l *traffic) goOn() {
	exported := func() int {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.artifacts)
	}
	rounds, artifacts := l.rounds.Load(), exported()
	harness.Eventually(l.t, 2*time.Minute, "more work", func() bool { return l.rounds.Load() > rounds+2*quota && exported() > artifacts+1 })
}

// check comes once every replica runs again, and no sandbox is meant to stay.
func (l *traffic) check() {
	t := l.t.(*testing.T)
	l.goOn()
	l.stop()
	if l.peak.Load() > quota {
		t.Errorf("the host saw %d workloads at once, under a quota of %d", l.peak.Load(), quota)
	}
	eventually(t, "the database to hold nothing", func() bool {
		return l.ask(`SELECT (SELECT count(*) FROM runs WHERE ended = 0), (SELECT count(*) FROM sandboxes),
			(SELECT sum(sandboxes + writing) FROM holdings JOIN replicas ON id = replica WHERE state <> 'dead')`) == "0|0|0"
	})
	harness.Equal(t, "the workloads left", len(marked(l.mark)), 0)
	for _, r := range l.replicas {
		// A record stays until all that its run made is gone. One whose end could not be logged at once stays for the next start.
		left := func(folder string) string {
			all, _ := filepath.Glob(filepath.Join(r.Caller.State, folder, "*"))
			return fmt.Sprint(all)
		}
		harness.Equal(t, "the scratch that is left, and the agents", fmt.Sprint(left("scratch"), harness.Processes("stat", fmt.Sprintf(") S %d ", r.Cmd.Process.Pid))), "[][]")
		r.Stop()
		r.Start()
		harness.Equal(t, "the records that are left", left("runs"), "[]")
	}
	for _, key := range harness.Keys(t, l.bucket, "v1/tenants/acme/pending/") {
		t.Errorf("%s is left in the bucket", key)
	}

	logged := map[string]int{}
	for _, e := range l.caller.Events("--kind", "command") {
		logged[e.Command.Argv[len(e.Command.Argv)-1]]++
	}
	for _, name := range l.commands {
		harness.Equal(t, "the events of "+name, logged[name], 1)
	}
	for id, content := range l.artifacts {
		items, err := l.at(2).Artifacts(t.Context(), id)
		if harness.Must(t, err); len(items) != 1 {
			t.Fatalf("%s has %v", id, items)
		}
		file, err := l.at(1).OpenArtifact(t.Context(), id, items[0].SHA256)
		harness.Must(t, err)
		got, err := io.ReadAll(file)
		harness.Must(t, err)
		harness.Equal(t, "an artifact", string(got), content)
		file.Close()
	}
	harness.Equal(t, "the events that are there twice", l.ask("SELECT count(*) - count(DISTINCT body) FROM events"), "0")
	harness.Equal(t, "the runs with no receipt", l.ask("SELECT count(*) FROM runs WHERE receipt = '' AND reason NOT LIKE 'it never began%'"), "0")
	l.caller.CheckLog()
	t.Logf("%d commands and %d artifacts were acknowledged, and the peak was %d", len(l.commands), len(l.artifacts), l.peak.Load())
}

func loadedCluster(t *testing.T, lease string) *traffic {
	return newCluster(t, fmt.Sprintf("cluster.lease = '%s'\n[tenant.acme]\nquota.sandboxes = %d\n", lease, quota)).load()
}

// awaitLoss returns once the others have recorded that sandboxes are gone, and their quota is in use again.
func (l *traffic) awaitLoss(lost ...*sandbox) {
	t := l.t.(*testing.T)
	for _, b := range lost {
		eventually(t, "the burial", func() bool { return l.at(2).call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").status == 200 })
		l.at(2).call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").expect(t, 200, "lost with its replica").expect(t, 200, `"signature"`)
		l.at(2).call("GET /sandboxes/"+b.ID, "").expect(t, 404, "not found")
		harness.Contains(t, harness.Story(l.caller.Events("--sandbox", b.ID)), "command started, ", "receipt failed, ")
	}
	l.fillQuota()
}

// fillQuota shows that all of it is free, and that nothing else runs once it is taken.
func (l *traffic) fillQuota() {
	t := l.t.(*testing.T)
	var all []*sandbox
	for range quota {
		all = append(all, l.settle(2))
	}
	eventually(t, "their workloads", func() bool { return len(marked(l.mark)) >= quota })
	harness.Equal(t, "the workloads", len(marked(l.mark)), quota)
	for _, b := range all {
		harness.Must(t, b.Kill(t.Context()))
	}
}

func TestReplicasOutlastOneThatIsKilled(t *testing.T) {
	l := loadedCluster(t, "8s")
	first, second := l.settle(0), l.settle(0)
	l.goOn()
	harness.Must(t, l.replicas[0].Cmd.Process.Kill())
	l.awaitLoss(first, second)
	l.replicas[0].Start()
	l.check()
}

func TestReplicasOutlastOneThatIsCutOff(t *testing.T) {
	l := loadedCluster(t, "12s")
	first, second := l.settle(0), l.settle(1)
	l.goOn()
	// The first loses everyone, and the second only the database.
	harness.Must(t, l.replicas[0].Host.Cut())
	harness.Must(t, l.replicas[1].Host.Lose(l.address))
	eventually(t, "the second to stop admitting", func() bool { return request(t, "GET", l.url(1)+"/health", "").status == http.StatusServiceUnavailable })
	if l.awaitLoss(first, second); t.Failed() {
		return // they may never exit
	}
	for _, r := range l.replicas[:2] {
		harness.Equal(t, "its exit code", r.Wait(), 125)
		harness.Contains(t, r.Stderr(), "admission has stopped", "ending every sandbox")
		harness.Must(t, r.Host.Mend())
		r.Start()
	}
	l.check()
}

func TestReplicasOutlastARestartOfTheDatabase(t *testing.T) {
	l := loadedCluster(t, "2m")
	b := l.through(1, l.settle(0))
	for _, signal := range []os.Signal{syscall.SIGQUIT, os.Interrupt, syscall.SIGQUIT} {
		l.goOn()
		l.database.Stop(signal)
		eventually(t, "admission to stop", func() bool { return request(t, "GET", l.url(2)+"/health", "").status == http.StatusServiceUnavailable })
		if r := l.at(2).call("POST /sandboxes", "").expect(t, 503, "try again"); strings.Contains(r.body, l.address) {
			t.Errorf("a tenant was told %s", r.body)
		}
		harness.Must(t, l.database.Start())
	}
	l.goOn()
	b.expect("echo alive", 0, "alive\n")
	harness.Must(t, b.Kill(t.Context()))
	l.fillQuota()
	l.check()
}
