//go:build linux

package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bench/workload"
)

const (
	// MostAlive is the largest crowd. Each member holds a request open, and a server takes about 2,000 from a tenant.
	MostAlive = 1000
	// A crowd leaves half of the memory that it found available, and at least leastFree.
	leastFree = 512 << 20
	// It is weighed in so many batches, each of which is a sample.
	batches = 5
	// pause is how long the host is left alone before and after each.
	pause = 100 * time.Millisecond
)

// What can bound a crowd.
const (
	byCount  = "the count asked for"
	byTime   = "the time allowed"
	byMemory = "free memory"
)

// crowds has one subject at a time, since the memory that is read is the whole host's.
func (r *run) crowds() {
	for _, s := range r.subjects {
		if r.ctx.Err() != nil {
			return
		}
		c := &crowd{subject: s}
		weights, bound, err := c.weigh(r.Crowd, r.Patience)
		c.disperse()
		if err != nil {
			r.fail(s, err, Memory, Density)
			continue
		}
		each := summarize(weights)
		r.record(s, Memory, &Figure{Status: Measured, Unit: "MiB", Summary: each})
		r.record(s, Density, &Figure{
			Status: Measured, Unit: "sandboxes/GiB", Summary: &Summary{1024 / each.Median, 1024 / each.Tail, each.Samples}, Alive: len(c.members), Bound: bound,
		})
	}
}

// A crowd is sandboxes that are alive together, each with a `cat` that waits for input.
type crowd struct {
	*subject
	// server is nil unless the subject is a tier.
	server  *Server
	members []*member
}

// A member is the two ends of one `cat`.
type member struct {
	in, out *os.File
	// wait returns once it has ended, which it does with its input.
	wait func() error
}

// weigh grows the crowd, and returns what each member of each batch took from the host, in MiB.
func (c *crowd) weigh(most int, patience time.Duration) (weights []float64, bound string, err error) {
	if c.IsTier {
		if c.server, err = c.serve(0); err != nil {
			return nil, "", err
		}
	}
	floor := max(BytesIn(meminfo, "MemAvailable")/2, leastFree)
	// The first brings in all that the rest share, and is not weighed.
	if _, bound, err = c.grow(1, time.Now().Add(time.Hour), floor); err != nil {
		return nil, "", err
	}
	settle(c.ctx)
	var weighed []batch
	for left, full := batches, bound != byCount; left > 0 && len(c.members) < most && !full; left-- {
		var b batch
		idle := taken()
		rest(c.ctx, pause)
		before, began := taken(), time.Now()
		if b.members, bound, err = c.grow((most-len(c.members)+left-1)/left, began.Add(patience/batches), floor); err != nil {
			return nil, "", err
		} else if full = bound != byCount && bound != byTime; b.members > 0 {
			rest(c.ctx, pause) // for what only starts a sandbox to end
			// Chance changes add up as the root of the time that they have.
			b.bytes, b.noise = float64(taken()-before), math.Abs(float64(before-idle))*math.Sqrt(time.Since(began).Seconds()/pause.Seconds())
			weighed = append(weighed, b)
		}
	}
	for _, m := range c.members {
		if err := m.echo(c.ctx); err != nil {
			return nil, "", err
		}
	}
	if len(weighed) == 0 {
		return nil, "", skip("there is no room for a crowd, which is bound by " + bound + ": end other work on this host")
	}
	weights, err = weightsOf(weighed)
	return weights, bound, err
}

// A batch is so many new members, and the bytes that the host lost meanwhile. noise is about how far
// that would have moved without them.
type batch struct {
	members      int
	bytes, noise float64
}

// weightsOf returns each batch's MiB for a member, unless those are not the crowd's own doing.
func weightsOf(all []batch) (weights []float64, _ error) {
	var lost, noise []float64
	for _, b := range all {
		weights, lost, noise = append(weights, b.bytes/(1<<20)/float64(b.members)), append(lost, b.bytes), append(noise, b.noise)
	}
	if Percentile(lost, 50) <= 4*Percentile(noise, 50) {
		return nil, skip("the host's memory changed too much for other reasons: run it on a quiet host, or with a larger --density")
	}
	return weights, nil
}

// grow adds up to count members, and says what kept it from more.
func (c *crowd) grow(count int, deadline time.Time, floor int64) (added int, bound string, _ error) {
	for ; added < count; added++ {
		if BytesIn(meminfo, "MemAvailable") < floor {
			return added, byMemory, nil
		} else if added > 0 && time.Now().After(deadline) {
			return added, byTime, nil
		}
		err := c.add()
		if refusal, refused := errors.AsType[*hotcell.Error](err); refused && refusal.Status == http.StatusTooManyRequests {
			return added, "the server (" + refusal.Message + ")", nil
		} else if errors.Is(err, syscall.EMFILE) {
			return added, "descriptors, `ulimit -Hn`", nil
		} else if err != nil {
			return added, "", fmt.Errorf("with %d alive: %w", len(c.members), err)
		}
	}
	return added, byCount, nil
}

// add returns once a new member has answered.
func (c *crowd) add() error {
	stdin, in, err := os.Pipe()
	out, stdout, unpiped := os.Pipe()
	m := &member{in: in, out: out}
	if err = errors.Join(err, unpiped); err == nil && c.server != nil {
		m.wait, err = c.catOnServer(stdin, stdout)
	} else if err == nil {
		m.wait, err = c.catAlone(stdin, stdout)
	}
	if err != nil {
		_, _, _, _ = stdin.Close(), stdout.Close(), in.Close(), out.Close()
		return err
	}
	m.wait = sync.OnceValue(m.wait)
	if err := m.echo(c.ctx); err != nil {
		m.dismiss()
		return err
	}
	c.members = append(c.members, m)
	return nil
}

// catAlone starts one as a command of its own. Like the next, it owns its files unless it fails.
func (c *crowd) catAlone(stdin, stdout *os.File) (wait func() error, _ error) {
	cmd, stderr, err := c.prepare(c.ctx, "cat")
	if err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stdout = stdin, stdout
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, stderr.Close())
	}
	return func() error {
		defer stderr.Close()
		return stderr.explain(cmd.Wait())
	}, errors.Join(stdin.Close(), stdout.Close())
}

func (c *crowd) catOnServer(stdin, stdout *os.File) (wait func() error, _ error) {
	cat := hotcell.Command{Argv: []string{"cat"}, Stdin: stdin, Stdout: stdout}
	sandbox, err := c.server.Open(c.ctx, "")
	if err == nil && c.is(contract.WASM) {
		cat.Argv[0] = workload.ModuleFor(cat.Argv)
		err = sandbox.Upload(c.ctx, cat.Argv[0], bytes.NewReader(workload.Modules()[cat.Argv[0]]))
	}
	if err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		defer stdin.Close()
		defer stdout.Close()
		exit, err := sandbox.Exec(c.ctx, cat)
		if err == nil && exit.Code != 0 {
			err = fmt.Errorf("`cat` exited with %d", exit.Code)
		}
		ended <- err
	}()
	return func() error { return <-ended }, nil
}

// echo fails unless the member is alive.
func (m *member) echo(ctx context.Context) error {
	_ = m.out.SetReadDeadline(time.Now().Add(longest)) // a pipe takes one
	defer context.AfterFunc(ctx, func() { _ = m.out.SetReadDeadline(time.Now()) })()
	_, _ = m.in.WriteString(".") // the read fails too
	_, err := m.out.Read(make([]byte, 1))
	if errors.Is(err, io.EOF) {
		return errors.Join(errors.New("a sandbox ended"), m.wait())
	}
	return err
}

// dismiss does not wait, since a member that has failed may never end. Its server's end or this process's is its own.
func (m *member) dismiss() {
	_, _ = m.in.Close(), m.out.Close()
	go func() { _ = m.wait() }()
}

// disperse returns once all have gone.
func (c *crowd) disperse() {
	if c.server != nil {
		c.server.Stop()
	}
	for _, m := range c.members {
		_ = m.in.Close()
	}
	for _, m := range c.members {
		_, _ = m.wait(), m.out.Close() // how it ended is not what is measured
	}
}
