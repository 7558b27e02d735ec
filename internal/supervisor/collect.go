package supervisor

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Collect takes the patch and the exports out, destroys the sandbox and keeps the
// receipt, whether or not the command ran or succeeded. Canceling ctx gives up on the
// exports, hashes and output that are still on their way, and on nothing else.
// A second call returns the same receipt.
func (b *Sandbox) Collect(ctx context.Context) *receipt.Receipt {
	if b.claim == nil {
		return &b.receipt
	}
	b.leave()
	defer b.letGo()
	var made *madePatch
	var patchErr error
	patching := b.entered(receipt.Running) && !b.cut && b.plan.Workspace != nil
	if patching && b.lost != nil {
		patchErr = errors.New("the changes were lost with the agent")
	} else if patching {
		if made, patchErr = b.makePatch(); errors.Is(patchErr, guest.ErrLost) {
			b.lost = patchErr
		}
	}
	defer context.AfterFunc(ctx, func() { b.agent.Close(); b.stopHashing() })()
	var exports export.Result
	var exportErr error
	exporting := b.entered(receipt.Running) && !b.cut && b.lost == nil && len(b.contract.Export) > 0
	if exporting {
		<-b.hashed // an export may replace an input
		exports, exportErr = b.receiveExports()
	}
	if errors.Is(exportErr, guest.ErrLost) && ctx.Err() != nil {
		exportErr = errors.New("interrupted before all was exported")
	} else if errors.Is(exportErr, guest.ErrLost) {
		b.lost, exportErr, exports.Matched = exportErr, nil, nil
	}
	undestroyed := b.wall.Destroy()
	b.agent.Close()
	b.gateway.Revoke()
	b.closeAuthority()
	b.meters.network = b.gateway.Close()
	b.meters.sampleHost(b.wall)
	b.awaitOutput(ctx)
	<-b.hashed
	b.stopHashing()

	b.conclude()
	exitCode := b.receipt.ExitCode
	if b.receipt.Inputs = append(b.receipt.Inputs, b.inputs...); b.unhashed != nil {
		b.say("%v", b.unhashed)
	}
	if exporting {
		b.reportExports(&exports, exportErr)
	}
	if patching {
		b.reportPatch(made, patchErr)
	}
	b.handOver(ctx, made)
	b.recordResults(exitCode)
	b.release(undestroyed)
	return &b.receipt
}

func (b *Sandbox) receiveExports() (result export.Result, err error) {
	selection := &wire.Selection{
		Dir: b.wall.Facts().Workspace, Patterns: b.contract.ExportPatterns(), Inputs: b.inputNames(),
		MaxEntries: export.MaxEntries, MaxDepth: export.MaxDepth, MaxBytes: int64(b.contract.Limits.Disk),
	}
	err = b.agent.Export(selection, func(entries io.Reader) (err error) {
		result, err = b.out.Receive(entries, selection)
		return err
	})
	return result, err
}

// Hurry tells Collect of a signal that came during Run, even if too late to decide
// the outcome. A reader that has stalled is then given up on.
func (b *Sandbox) Hurry(signal Interrupted) { b.hurriedBy = signal }

func (b *Sandbox) isHurried() bool { return b.hurriedBy != 0 || b.receipt.Outcome == receipt.Canceled }

// awaitOutput waits for the caller's readers, as any command would. After a
// cancel, one that has stalled is given up on.
func (b *Sandbox) awaitOutput(ctx context.Context) {
	if b.output == nil {
		return
	}
	var impatient <-chan time.Time
	if b.isHurried() {
		impatient = time.After(Grace)
	}
	signal := 0
	select {
	case <-b.output.done:
	case <-impatient:
		signal = int(b.hurriedBy)
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		signal = interruption(ctx)
	}
	if signal != 0 && (b.receipt.Outcome == receipt.Exited || b.receipt.Outcome == receipt.Signaled) {
		b.receipt.Outcome, b.receipt.ExitCode = receipt.Canceled, receipt.ExitSignal+signal
	}
}

// conclude settles the outcome, now that every meter has its last value.
func (b *Sandbox) conclude() {
	r, output := &b.receipt, b.output.tally()
	// A limit may have been passed in the last moment before the command ended.
	if r.Outcome == receipt.Exited || r.Outcome == receipt.Signaled || r.Outcome == "" {
		switch {
		case b.meters.host.OutOfMemory:
			r.Outcome, r.ExitCode = receipt.Memory, receipt.ExitKilled
		case b.meters.host.OutOfDisk:
			r.Outcome, r.ExitCode = receipt.Disk, receipt.ExitKilled
		case output.over:
			r.Outcome, r.ExitCode = receipt.Output, receipt.ExitKilled
		}
	}
	// Where the workload is within a runtime, the host's kernel can kill only the whole of that.
	if errors.Is(b.lost, guest.ErrLost) && b.meters.host.KilledWhole {
		b.say("the whole sandbox was killed for want of memory, and its files are lost")
		r.Outcome, r.ExitCode = receipt.Memory, receipt.ExitKilled
	} else if b.lost != nil {
		b.say("%s", b.withLastWords(b.lost))
		r.Outcome, r.ExitCode = receipt.Failed, receipt.ExitFailure
	}
	b.end(receipt.Canceled, receipt.ExitSignal+int(syscall.SIGTERM)) // it never ran
	r.Network = b.meters.network.Network
	b.reportNetwork()
	b.reportAuthority()
	b.reportLimits(&output)
	if output.err != nil {
		b.fallShort("cannot pass on the command's output: %v", output.err)
	}
}

// release keeps the receipt and ends the sandbox's part of the log. Only then does it drop
// the run's record, by which a later run would finish whatever is left undone.
func (b *Sandbox) release(undestroyed error) {
	if undestroyed == nil {
		b.enter(receipt.Terminated)
		b.enter(receipt.Collected)
	} else {
		b.fallShort("cannot destroy the sandbox, so a later run will try: %v", undestroyed)
	}
	unkept := b.state.Keep(&b.receipt)
	if unkept != nil {
		b.amend("cannot keep the receipt: %v", unkept)
	}
	unlogged := b.recordReceipt()
	if unlogged != nil {
		b.amend("%v", unlogged)
	}
	release := b.claim.Release
	if errors.Join(undestroyed, unkept, unlogged) != nil {
		release = b.claim.Abandon
	}
	_, b.claim = release(), nil // a record that stays is swept
}

// amend is fallShort for a receipt that has been signed, and so must be signed again.
func (b *Sandbox) amend(format string, args ...any) {
	b.fallShort(format, args...)
	_ = b.state.Keep(&b.receipt) // the caller has the signed one all the same
}
