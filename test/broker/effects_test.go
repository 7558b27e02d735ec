//go:build linux

package broker_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify/provider"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestASandboxTimesOutOnALostReply(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		t.Parallel()
		w, mark := newWorld(t, c), rand.Text()
		w.Decide(commitAndSayNothing)
		job := append(flags("write"), "--run-id=job")
		r := w.Sh(write("write", "", mark), append(job, "--timeout=6s")...).Expect(t, 124, "")
		harness.Equal(t, "the last state", r.Receipt.Lifecycle[len(r.Receipt.Lifecycle)-1].State, receipt.Collected)
		harness.Equal(t, "its processes", len(w.Running(mark)), 0)

		e := only(w, "effect", hotcell.Unknown)
		harness.Contains(t, r.Stderr, "the outcome of write, effect "+e.ID+", is unknown", "hotcell effect reconcile")
		harness.Equal(t, "the receipt's effects", fmt.Sprint(r.Receipt.Effects), fmt.Sprint([]receipt.Item{{ID: e.ID, Name: "write", State: receipt.Unknown, Reason: e.Reason}}))
		// Another run is another family, so this is a new write, and the usual blind retry.
		replies(t, w.Sh(write("write", "", mark), flags("write")...).Stdout)[0].expect(t, "as effect "+e.ID+", has an unknown outcome")

		w.exits(125, "effect reconcile "+e.ID, "--broker FILE")
		w.exits(0, "effect reconcile --broker broker.toml "+strings.ToUpper(e.ID), "confirmed", "the look-up found it")
		again := replies(t, w.Sh(write("write", "", mark), job...).Stdout)[0].expect(t, "")
		harness.Equal(t, "the same call, in the same job", fmt.Sprint(again.Effect, again.Repeated), fmt.Sprint(e.ID, true))
		harness.Equal(t, "the writes", fmt.Sprint(w.Writes(func(provider.Write) bool { return true })),
			fmt.Sprint([]provider.Write{{Key: e.ID, Method: "POST", Tenant: "local", Subject: "ann", Text: mark, Number: 1}}))
		harness.Equal(t, "the requests that wrote", w.Saw("POST"), 1)
		harness.Equal(t, "the log", w.story("effect"), "pending, unknown, confirmed, ")
		w.CheckLog()
	})
}

func TestWhatAnAnswerShows(t *testing.T) {
	w := once(t)
	b := w.serve().create("", "blind")
	for status, state := range map[int]string{
		200: "confirmed", 202: "confirmed", 204: "confirmed", 400: "failed", 401: "failed", 404: "failed", 422: "failed", 429: "failed",
		0: "unknown", 303: "unknown", 307: "unknown", 408: "unknown", 409: "unknown", 499: "unknown", 500: "unknown", 502: "unknown", 503: "unknown", 504: "unknown",
	} {
		w.Decide(answer(status))
		before, script := w.Saw("POST"), write("blind", "", fmt.Sprint(status))
		first, second := b.ask(script), b.ask(script)
		harness.Equal(t, fmt.Sprint("the state after ", status), first.State+" "+second.State, state+" "+state)
		harness.Equal(t, fmt.Sprint("the requests after ", status), w.Saw("POST")-before, map[bool]int{false: 1, true: 2}[state == "failed"])
	}
	w.Close()
	b.ask(write("blind", "", "to nobody")).expect(t, "it did not happen: the provider could not be reached: connection refused")
}

func TestAnAbsenceCountsOnlyOnceItHasSettled(t *testing.T) {
	w := once(t)
	p := w.Provider
	w.declare(p.Write("slow", "TOKEN", "timeout = '2s'\n"+p.Lookup(time.Hour)))
	b, arrive := w.serve().create("", "slow", "write"), make(chan struct{})
	w.Decide(func(_ context.Context, _ provider.Write, commit func()) int { <-arrive; commit(); return 0 })
	late := b.ask(write("slow", "k", "late")).expect(t, "no reply came within 2s")
	b.ask(write("slow", "k", "late")).expect(t, "may yet arrive")
	w.exits(1, "effect reconcile --broker broker.toml "+late.Effect, "unknown")
	close(arrive)
	w.eventually("the write", func() bool { return w.Count("late") > 0 })
	b.ask(write("slow", "k", "late")).expect(t, "")
	harness.Equal(t, "the late writes", w.Saw("POST"), 1)

	w.Decide(answer(0))
	b.ask(write("write", "k", "dropped")).expect(t, "may have happened")
	w.Decide(nil)
	time.Sleep(settle)
	harness.Equal(t, "whether the retry was a repeat", b.ask(write("write", "k", "dropped")).expect(t, "").Repeated, false)
	harness.Equal(t, "the dropped writes", w.Count("dropped"), 1)
}

// race has two hotcells, which share only the state directory, make many writes at the same moment.
func (w *world) race(key string) (all []reply, uses int64) {
	w.declare(w.Read("meet", "TOKEN", ""))
	var met sync.WaitGroup
	met.Add(2)
	w.Watch(func(request string) {
		if strings.HasPrefix(request, "GET") {
			met.Done()
			met.Wait()
		}
	})
	script := read("meet") + ` >/dev/null; for i in $(seq 10); do curl -sS -H "Idempotency-Key: ` + key + `" -d "{\"text\": \"$i\"}" $HOTCELL_BROKER/blind & done; wait`
	var waits []func() harness.Result
	for _, name := range []string{"NAME=a", "NAME=b"} {
		waits = append(waits, w.Start(w.Command(append(append([]string{"run", "-e", name}, flags("meet", "blind")...), "--", "sh", "-c", script)...)))
	}
	all = replies(w.t, waits[0]().Stdout+waits[1]().Stdout)
	for _, g := range list[hotcell.Grant](w, "grant") {
		uses += g.Uses
	}
	return all, uses - 2
}

func TestTwoHotcellsRaceForOneKey(t *testing.T) {
	w := once(t)
	all, uses := w.race("$i")
	for _, r := range all {
		r.expect(t, "")
	}
	harness.Equal(t, "the replies, the requests and the uses", fmt.Sprint(len(all), w.Saw("POST"), uses), "20 10 10")
}

func TestTwoHotcellsRaceWithKeysOfTheirOwn(t *testing.T) {
	w := once(t)
	w.Decide(func(_ context.Context, _ provider.Write, commit func()) int {
		commit()
		time.Sleep(200 * time.Millisecond)
		return 0
	})
	all, uses := w.race("$NAME$i")
	harness.Equal(t, "the refusals", strings.Count(fmt.Sprint(all), "the same write, as effect"), 10)
	harness.Equal(t, "the replies, the requests and the uses", fmt.Sprint(len(all), w.Saw("POST"), uses), "20 10 10")
}

func TestALookupByArgumentsTakesNoOtherWriteForItsOwn(t *testing.T) {
	w := once(t)
	w.declare(w.Provider.Write("vague", "TOKEN", "lookup.url = '"+w.URL+"/tenants/${tenant}/notes/${args.text}'"))
	b := w.serve().create("", "vague")
	w.Decide(provider.CommitAndHangUp)
	b.ask(write("vague", "a", "x")).expect(t, "may have happened")
	b.ask(write("vague", "a", "x")).expect(t, "")
	w.Decide(answer(0))
	b.ask(write("vague", "b", "x")).expect(t, "may have happened")
	b.ask(write("vague", "b", "x")).expect(t, "may have found an earlier write")
}

func TestEachGrantPaysForWhatItSends(t *testing.T) {
	w := once(t)
	both := write("blind", "a", "a") + "; " + write("blind", "b", "b")
	w.Decide(answer(http.StatusTooManyRequests))
	w.Sh(both, flags("blind")...)
	w.Decide(nil)
	r := w.Sh("for i in 1 2 3 4; do "+write("blind", "a", "a")+" & done; wait; "+both, append(flags("blind"), "--grant-uses=blind=1")...)
	for i, part := range []string{"", "", "", "", "", "no uses left"} {
		replies(t, r.Stdout)[i].expect(t, part)
	}
	harness.Equal(t, "the writes", fmt.Sprint(w.Count("a"), w.Count("b")), "1 0")
}

func TestAWriteOutlastsItsCaller(t *testing.T) {
	w, arrived := once(t), make(chan struct{})
	w.Decide(func(_ context.Context, _ provider.Write, commit func()) int {
		commit()
		close(arrived)
		time.Sleep(time.Second)
		return http.StatusCreated
	})
	w.Watch(func(request string) {
		if strings.HasPrefix(request, "GET") {
			<-arrived
		}
	})
	r := w.Sh(write("write", "", "left")+" >/dev/null & "+read("read")+" >/dev/null; kill $! 2>/dev/null; true", flags("write", "read")...).Expect(t, 0, "")
	harness.Equal(t, "stderr", r.Stderr, "")
	only(w, "effect", hotcell.Confirmed)
}

func TestAKilledRunsReceiptHasItsEffect(t *testing.T) {
	w := once(t)
	w.Decide(commitAndSayNothing)
	cmd := w.Command(append(append([]string{"run"}, flags("blind")...), "--", "sh", "-c", write("blind", "k", "x"))...)
	wait := w.Start(cmd)
	w.eventually("the write", func() bool { return w.Count("x") == 1 })
	e := only(w, "effect", hotcell.Pending)
	w.exits(125, "effect resolve "+e.ID+" failed", "is pending")
	harness.Must(t, cmd.Process.Signal(syscall.SIGKILL))
	wait()

	only(w, "effect", hotcell.Unknown)
	w.eventually("its receipt", func() bool {
		w.Sh("true")
		for _, r := range w.Receipts() {
			if r.ID == e.Sandbox {
				return strings.Contains(fmt.Sprint(r.Effects), e.ID+" blind unknown")
			}
		}
		return false
	})
	w.exits(125, "effect reconcile --broker broker.toml "+e.ID, "waits for a person")
	w.exits(125, "effect resolve "+e.ID+" maybe", "confirmed or as failed")
	w.exits(0, "effect resolve --note by-phone "+e.ID+" Failed", "resolved by a person: by-phone")
	w.Decide(nil)
	replies(t, w.Sh(write("blind", "k", "x"), flags("blind")...).Stdout)[0].expect(t, "")
	w.exits(0, "effect show "+e.ID, "confirmed", `{"text":"x"}`, `"number":2`)
}

func TestACopyFromBeforeTheCallRepeatsNothing(t *testing.T) {
	w := once(t)
	s := w.serve()
	source := s.create("", "write")
	script := write("write", "", "keyless") + "; " + write("write", "k", "keyed")
	// Where the memory is saved, it is the same process that goes on to make the calls in each.
	if w.Tier == contract.GVisor {
		source.try("(until [ -e go ]; do sleep 0.05; done; {\n" + script + "; } >part; mv part out) >/dev/null 2>&1 &")
		script = "touch go; until [ -e out ]; do sleep 0.05; done; cat out"
	}
	before, _, err := source.Snapshot(t.Context(), hotcell.SnapshotOptions{})
	harness.Must(t, err)
	forks, _, err := source.Fork(t.Context(), 1, 0)
	harness.Must(t, err)

	w.Decide(func(ctx context.Context, made provider.Write, commit func()) int {
		if made.Text == "keyless" {
			return provider.CommitAndHangUp(ctx, made, commit)
		}
		commit()
		go func() { _ = source.SetTimeout(t.Context(), time.Second) }() // the receipt shows it
		<-ctx.Done()
		return 0
	})
	source.try(script)
	w.eventually("the end", func() bool { _, err := s.Receipt(t.Context(), source.ID); return err == nil })
	ended, _ := s.Receipt(t.Context(), source.ID)
	harness.Contains(t, string(ended.JSON), `"timeout"`, `"collected"`, "is unknown")
	harness.Equal(t, "the effects that are unknown", len(list[hotcell.Effect](w, "effect", "--state=unknown")), 2)

	w.Decide(nil)
	for _, b := range []sandbox{s.create(before, "write"), {forks[0], t}} {
		both := replies(t, b.try(script))
		harness.Equal(t, "the replies", len(both), 2)
		for _, r := range both {
			harness.Equal(t, "whether it was a repeat", r.expect(t, "").Repeated, true)
		}
	}
	harness.Equal(t, "the requests that wrote", w.Saw("POST"), 2)
	s.create("", "write").ask(write("write", "", "keyless")).expect(t, "")
	job, err := s.Create(hotcell.WithRunID(t.Context(), "other work"), hotcell.Options{Template: before, Operations: []string{"write"}, Subject: "ann", FilesOnly: true})
	harness.Must(t, err)
	sandbox{job, t}.ask(write("write", "", "keyless")).expect(t, "")
	harness.Equal(t, "the writes, after those of two other families", w.Count("keyless"), 3)
}

func TestCompensation(t *testing.T) {
	w := once(t)
	s, ctx := w.serve(), t.Context()
	b := s.create("", "write", "blind")
	first, plain := b.ask(write("write", "", "mistake")).Effect, b.ask(write("blind", "", "for good")).Effect
	harness.Must(t, b.Kill(ctx))
	_, err := s.Compensate(ctx, plain)
	harness.Contains(t, fmt.Sprint(err), "declares no compensation")

	w.Decide(answer(http.StatusForbidden))
	failed, err := s.Compensate(ctx, first)
	harness.Must(t, err)
	harness.Equal(t, "the first compensation", failed.State+" "+failed.Compensates, "failed "+first)
	_, err = s.Compensate(ctx, failed.ID)
	harness.Contains(t, fmt.Sprint(err), "only one that is confirmed")

	w.Decide(provider.CommitAndHangUp)
	w.exits(1, "effect compensate --broker broker.toml "+first, "remove", "unknown")
	for range 2 {
		second, err := s.Compensate(ctx, first)
		harness.Must(t, err)
		linked, err := s.Effect(ctx, first)
		harness.Must(t, err)
		harness.Equal(t, "the two", fmt.Sprintln(linked.State, second.State, linked.Compensation == second.ID, second.ID == failed.ID), "confirmed confirmed true true\n")
	}
	harness.Equal(t, "the requests to remove it", w.Saw("DELETE /tenants/acme/notes/1 as ann with Bearer "+token), 2)
	harness.Equal(t, "its removals", w.Count("1"), 1)
}

func TestAnEffectStaysWithItsProvider(t *testing.T) {
	w := once(t)
	w.Decide(provider.CommitAndHangUp)
	id := replies(t, w.Sh(write("write", "k", "x"), flags("write")...).Stdout)[0].Effect
	moved := newWorld(t, w.Caller)
	time.Sleep(settle)
	moved.exits(125, "effect reconcile --broker broker.toml "+id, "now has another provider")
	replies(t, moved.Sh(write("write", "k", "x"), flags("write")...).Stdout)[0].expect(t, "another provider")
	harness.Equal(t, "the other provider's requests", moved.Saw(""), 0)
}
