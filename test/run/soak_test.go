//go:build linux

package run_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const soakSeed = 20240229

// A soak is one caller's many runs. Other tests run sandboxes meanwhile, so all
// that these make can be told by a name: the ids, the binary, the input or the sleep.
type soak struct {
	*harness.Caller
	binary, duration, content string
	// life is how long the latest whole run took, in nanoseconds.
	life atomic.Int64
	// whole counts the runs that were not killed.
	whole atomic.Int64
}

func TestSoak(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		runs, atOnce := byTier(c, 1000, 200), 16
		if testing.Short() || c.Tier == contract.GVisor {
			runs, atOnce = 40, 4
		} else if os.Getenv("CI") == "" {
			runs /= 10
		}
		s := &soak{Caller: c, binary: filepath.Join(c.Dir, "hotcell"), duration: longSleep(), content: noise(mib / 4)}
		host(t, c.Dir, `cp "$1" hotcell`, harness.Binary)
		c.Write("data", s.content)
		s.run(t, 0, -1)

		random, slots := rand.New(rand.NewPCG(soakSeed, 0)), make(chan struct{}, atOnce)
		var all sync.WaitGroup
		for i := 1; i <= runs && !t.Failed(); i++ {
			moment := -1.0
			if i%10 == 0 {
				moment = random.Float64()
			}
			slots <- struct{}{}
			all.Go(func() {
				// A run that outpaces its kill is done again, with an earlier one.
				for !s.run(t, i, moment) && moment > 0 && !t.Failed() {
					moment *= 0.9
				}
				<-slots
			})
		}
		all.Wait()

		// The workloads end without the help of a later run.
		if !eventually(func() bool { return len(s.survivors()) == 0 }) {
			t.Errorf("processes are left: %s", host(t, "/", `for dir; do cat "$dir/stat"; done`, s.survivors()...))
		}
		ids := files(t, filepath.Join(c.State, "runs"))
		s.run(t, runs+1, -1)
		outcomes := map[receipt.Outcome]int{}
		for _, r := range c.Receipts() {
			ids = append(ids, r.ID)
			outcomes[r.Outcome]++
		}
		t.Logf("%d runs whole and %d killed; the receipts say %v", s.whole.Load(), runs/10, outcomes)
		between(t, "the number that exited", int64(outcomes[receipt.Exited]), s.whole.Load(), s.whole.Load()+int64(runs/10))
		s.checkNothingIsLeft(t, ids)
		c.CheckLog()
	})
}

// run does one run. Unless moment is negative, it kills hotcell that far, from 0
// to 1, through the life of a run.
func (s *soak) run(t *testing.T, number int, moment float64) (killed bool) {
	name := strconv.Itoa(number)
	cmd := shell(s.Caller, fmt.Sprintf("setsid sleep %s & cp data %s && echo done", s.duration, name), "-i", "data", "-o", name)
	var stdout, stderr strings.Builder
	cmd.Path, cmd.Stdout, cmd.Stderr = s.binary, &stdout, &stderr
	if err := cmd.Start(); err != nil {
		t.Error(err)
		return false
	}
	began := time.Now()
	if moment >= 0 {
		kill := func() { _ = cmd.Process.Kill() } // it may have ended
		defer time.AfterFunc(time.Duration(moment*float64(s.life.Load())), kill).Stop()
	}
	err := cmd.Wait()
	if moment >= 0 && cmd.ProcessState.ExitCode() == -1 {
		return true
	}
	s.whole.Add(1)
	s.life.Store(int64(time.Since(began)))
	_, lost := os.Stat(filepath.Join(s.Dir, "out", name))
	words := strings.Count(stderr.String(), "\n") - strings.Count(stderr.String(), "hotcell: best effort: ")
	if err = errors.Join(err, lost); err != nil || stdout.String() != "done\n" || words > 0 {
		t.Errorf("run %d: %v, with stdout %q and stderr %q", number, err, &stdout, &stderr)
	}
	return false
}

// survivors returns their folders in /proc.
func (s *soak) survivors() (dirs []string) {
	for _, pid := range slices.Concat(s.Running(s.duration), harness.Processes("maps", s.binary), harness.Processes("mountinfo", s.Mark())) {
		dirs = append(dirs, fmt.Sprint("/proc/", pid))
	}
	return dirs
}

// kept matches what runs are meant to leave: receipts and whole artifacts.
var kept = regexp.MustCompile(`^(receipts/[^.]+\.json|artifacts/v1/(pruned|tenants/local/(runs/[^.]+\.json|blobs/../[0-9a-f]{64})))$`)

func (s *soak) checkNothingIsLeft(t *testing.T, ids []string) {
	t.Helper()
	left := slices.Concat(s.survivors(), s.Leftovers(ids))
	for _, name := range leftBy(t, s.Caller) {
		if !kept.MatchString(name) {
			left = append(left, name)
		}
	}
	for _, name := range files(t, s.Dir) {
		whole, _ := filepath.Match("out/[0-9]*", name)
		if name != "data" && name != "hotcell" && (!whole || read(t, s.Dir, name) != s.content) {
			left = append(left, name)
		}
	}
	if len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}
