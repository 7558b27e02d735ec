//go:build linux

package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/build"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// The bounds on a tenant's builds. Each is remembered for buildMemory after it was announced or ended.
const (
	mostBuilds, mostUnended = 2000, 256
	maxBuildLog, maxLogs    = 4 << 20, 64 << 20
	buildPatience           = time.Hour
	buildMemory             = time.Hour
)

// builds are a tenant's.
type builds struct {
	sync.Mutex
	byID map[string]*announced
	// jobs holds those that have not ended, by all that they are to do.
	jobs map[string]*job
	// turns holds a token for each that runs.
	turns  chan struct{}
	logged int
}

// An announced build has a name, and a job once it has been started.
type announced struct {
	naming Naming
	cpus   contract.CPUs
	memory contract.Size
	at     time.Time
	job    *job
}

// A job is one run of a specification, for all the builds that have asked for it meanwhile.
type job struct {
	namings []Naming
	BuildStatus
	logged int
	ended  time.Time
}

// A BuildStatus is how far a build has come.
type BuildStatus struct {
	// State is waiting, building, ready or error.
	State string
	Log   []BuildLine
	// Failure is set in the last state, and Step is then "base", "finalize" or a number.
	Failure, Step string
}

// A BuildLine is one of a build's log. It holds no control character.
type BuildLine struct {
	Time              time.Time
	Step, Level, Text string
}

// A BuildSpec says what to build.
type BuildSpec struct {
	// One of FromImage and FromTemplate is set. Login is for the former's registry.
	FromImage, FromTemplate string
	Login                   *Login
	Steps                   []build.Step
	Force                   bool
	Start, Ready            string

	CPUs   contract.CPUs
	Memory contract.Size
}

// A Login is a tenant's own for a registry. It is used once, and not kept.
type Login struct{ Username, Password string }

// AnnounceBuild returns the id of a build, which waits for [Fleet.StartBuild]. A limit of zero is the base's.
func (f *Fleet) AnnounceBuild(tenant string, n Naming, cpus contract.CPUs, memory contract.Size) (string, error) {
	limits := contract.Limits{CPUs: cpus, Memory: memory}
	if err := supervisor.CheckTemplate(contract.Contract{Limits: limits}); err != nil || cpus < 0 || memory < 0 {
		return "", &Refusal{Malformed, cmp.Or(err, errors.New("cpuCount and memoryMB cannot be negative"))}
	}
	all := &f.tenant(tenant).builds
	all.Lock()
	defer all.Unlock()
	if all.forget(); len(all.byID) >= mostBuilds {
		return "", refuse(Full, "a tenant may have %d builds in an hour: try again later", mostBuilds)
	}
	// E2B's clients take it for a UUID.
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	id := fmt.Sprintf("%x-%x-%x-%x-%x", random[:4], random[4:6], random[6:8], random[8:10], random[10:])
	all.byID[id] = &announced{naming: n, cpus: cpus, memory: memory, at: time.Now()}
	return id, nil
}

// forget is called with the lock held.
func (all *builds) forget() {
	if all.byID == nil {
		all.byID, all.jobs, all.turns = map[string]*announced{}, map[string]*job{}, make(chan struct{}, max(runtime.NumCPU()/2, 2))
	}
	maps.DeleteFunc(all.byID, func(_ string, a *announced) bool {
		if a.job == nil {
			return time.Since(a.at) > buildMemory
		} else if a.job.ended.IsZero() || time.Since(a.job.ended) <= buildMemory {
			return false
		}
		all.logged, a.job.logged = all.logged-a.job.logged, 0
		return true
	})
}

func (all *builds) find(tenant, name, id string) (*announced, error) {
	name, _ = splitName(tenant, name)
	if a := all.byID[id]; a != nil && a.naming.Name == name {
		return a, nil
	}
	return nil, refuse(NotFound, "the template %.100q has no build %.40q: a build is forgotten an hour after its end, and when the server stops", name, id)
}

// StartBuild queues a build, or joins it to one just like it that has not ended.
func (f *Fleet) StartBuild(ctx context.Context, tenant, name, id string, spec BuildSpec) error {
	t := f.tenant(tenant)
	all := &t.builds
	if err := cmp.Or(spec.check(), f.Health(), f.checkStorage(t), f.trail(t).Ready(ctx)); err != nil {
		return err
	}
	all.Lock()
	defer all.Unlock()
	a, err := all.find(tenant, name, id)
	if err != nil {
		return err
	} else if a.job != nil {
		return refuse(Conflict, "the build has been started already: announce another")
	}
	spec.CPUs, spec.Memory = a.cpus, a.memory
	from, err := f.baseOf(ctx, t, &spec)
	if err != nil {
		return err
	}
	described, err := json.Marshal([]any{spec, from})
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%x", sha256.Sum256(described))
	if a.job = all.jobs[key]; a.job == nil {
		if len(all.jobs) >= mostUnended {
			return refuse(Full, "a tenant may have %d builds waiting: let some finish", mostUnended)
		}
		a.job = &job{BuildStatus: BuildStatus{State: "waiting"}}
		all.jobs[key] = a.job
		done := f.busy(t)
		go func(j *job) {
			defer done()
			f.carryOut(audit.WithCaller(t.ctx, audit.CallerOf(ctx)), t, key, j, &spec, from)
		}(a.job)
	}
	a.naming.build, a.naming.asked = id, time.Now()
	a.job.namings = append(a.job.namings, a.naming)
	f.noteKept(ctx, t, "build-started", a.naming.Name+" "+id)
	return nil
}

// carryOut is a job's whole life. Only one that succeeds gives any name a new meaning.
func (f *Fleet) carryOut(ctx context.Context, t *tenant, key string, j *job, spec *BuildSpec, from lineage) {
	all := &t.builds
	ctx, cancel := until(ctx, f.admitting)
	defer cancel()
	var k *kept
	var err error
	select {
	case all.turns <- struct{}{}:
		all.Lock()
		j.State = "building"
		all.Unlock()
		ctx, cancel := context.WithTimeoutCause(ctx, buildPatience, fmt.Errorf("a build may take %v", buildPatience))
		k, err = f.build(ctx, t, spec, from, func(step, level, text string) { all.log(j, step, level, text) })
		cancel()
		<-all.turns
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	all.Lock()
	delete(all.jobs, key)
	all.Unlock()
	for i := 0; i < len(j.namings) && err == nil; i++ {
		err = f.name(ctx, t, k, j.namings[i])
	}
	if k != nil {
		f.dropUnnamed(t, k)
	}
	all.Lock()
	defer all.Unlock()
	if j.State, j.ended = "ready", time.Now(); err != nil {
		j.State, j.Failure, j.Step = "error", printable.Text(err.Error()), "finalize"
		if failed, ok := errors.AsType[*build.StepError](err); ok {
			j.Step = stepName(failed.Number)
		}
		j.Log = append(j.Log, BuildLine{j.ended, j.Step, "error", j.Failure})
		f.noteKept(ctx, t, "build-failed", j.namings[0].Name+" at "+j.Step)
	}
}

func stepName(number int) string {
	if number == 0 {
		return "base"
	}
	return fmt.Sprint(number)
}

// log drops what a step prints past the bounds, and says so once.
func (all *builds) log(j *job, step, level, text string) {
	const eachLine, leastEach = 100, 16 << 10
	all.Lock()
	defer all.Unlock()
	full := func() bool { return j.logged > maxBuildLog || j.logged > leastEach && all.logged > maxLogs }
	if full() {
		return
	}
	j.Log = append(j.Log, BuildLine{time.Now(), step, level, printable.Text(text)})
	if j.logged, all.logged = j.logged+len(text)+eachLine, all.logged+len(text)+eachLine; full() {
		j.Log = append(j.Log, BuildLine{time.Now(), step, "warn", "the log is full, and the build goes on without one"})
	}
}

// BuildStatus returns that of a build, with up to limit lines of its log after the first skip.
func (f *Fleet) BuildStatus(tenant, name, id string, skip, limit int) (BuildStatus, error) {
	all := &f.tenant(tenant).builds
	all.Lock()
	defer all.Unlock()
	a, err := all.find(tenant, name, id)
	if err != nil || a.job == nil {
		return BuildStatus{State: "waiting"}, err
	}
	status := a.job.BuildStatus
	status.Log = status.Log[min(skip, len(status.Log)):]
	status.Log = slices.Clone(status.Log[:min(limit, len(status.Log))])
	return status, nil
}
