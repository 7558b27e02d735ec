package supervisor

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/patch"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// patchPatience bounds the making of a patch, which no signal interrupts.
const patchPatience = 5 * time.Minute

// A madePatch is what changed in the workspace, in a file that has no name.
type madePatch struct {
	file *os.File
	patch.Summary
	sum string
}

func (p *madePatch) content() io.Reader { return io.NewSectionReader(p.file, 0, p.Bytes) }

// warnings names up to most of the paths that both sides have changed.
func (p *madePatch) warnings(most int) (lines []string) {
	const advice = "changed in the original folder too: check that the patch does not undo that"
	for _, name := range p.Stale[:min(len(p.Stale), most)] {
		lines = append(lines, fmt.Sprintf("%.200q has %s", name, advice))
	}
	if more := p.AllStale - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("%d more of the patch's paths have %s", more, advice))
	}
	return lines
}

// makePatch makes the last patch, which is held until the sandbox has been collected.
func (b *Sandbox) makePatch() (*madePatch, error) {
	made, err := b.compare(context.Background())
	if err == nil {
		b.held = append(b.held, made.file)
	}
	return made, err
}

// compare sets what the agent reports against the folder that the workspace
// started from. The host reads nothing that the workload could write but through
// the channel, and runs no git.
func (b *Sandbox) compare(ctx context.Context) (_ *madePatch, err error) {
	ctx, cancel := context.WithTimeout(ctx, patchPatience)
	defer cancel()
	defer time.AfterFunc(patchPatience, b.agent.Close).Stop()
	changes, unlisted, err := b.listChanges()
	if err != nil {
		return nil, err
	}
	made := new(madePatch)
	if made.file, err = hostfs.Nameless(b.state.Home(), "patch-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = made.file.Close() // it is of no use
		}
	}()

	hash, left := sha256.New(), map[string]bool{}
	for _, name := range b.inputNames() {
		left[name] = true
	}
	for _, skip := range unlisted {
		left[skip.Path] = true
	}
	hidden := func(name string) bool {
		for above := name; above != "." && above != "/"; above = path.Dir(above) {
			if left[above] {
				return true
			}
		}
		return b.plan.Workspace.Hides(name)
	}
	out := bufio.NewWriterSize(io.MultiWriter(made.file, hash), 64<<10)
	facts, since := b.wall.Facts(), time.Time{}
	if b.plan.Session && b.contract.Workspace != "" {
		since = b.receipt.Lifecycle[0].Time
	}
	made.Summary, err = patch.Write(ctx, out, changes, changedFiles{b.agent, facts.Workspace}, patch.Options{
		Base: b.plan.Workspace.Dir, Hidden: hidden, AllTracked: b.contract.Repo != "",
		Since: since, Inode: b.plan.Workspace.Inode, Folders: facts.Copy.Folders,
		// Holes and hard links must not make more of the host's disk than the limit gave.
		MaxBytes: int64(b.contract.Limits.Disk) + facts.Copy.Bytes, TempDir: b.state.Home(),
	})
	if err = errors.Join(err, out.Flush()); err != nil {
		return nil, err
	}
	made.sum, made.Skipped = hex.EncodeToString(hash.Sum(nil)), append(unlisted, made.Skipped...)
	return made, nil
}

// listChanges also returns the paths that the agent could not look at.
func (b *Sandbox) listChanges() (changes []patch.Change, unlisted []patch.Skip, err error) {
	facts := b.wall.Facts()
	survey := &wire.Survey{Dir: facts.Workspace, Inputs: b.inputNames(), MaxEntries: patch.MaxChanges, MaxDepth: patch.MaxDepth}
	kinds := map[wire.Kind]patch.Kind{wire.IsFile: patch.File, wire.IsLink: patch.Link, wire.IsFolder: patch.Folder}
	err = b.agent.Survey(survey, func(c *wire.Change) {
		name := string(c.Path)
		if c.Skipped != "" {
			unlisted = append(unlisted, patch.Skip{Path: name, Reason: "it is nested too deep, or could not be read", Lost: true})
			return
		}
		kind, known := kinds[c.Kind]
		if !known {
			kind = patch.Gone
		}
		stamp, copied := facts.Copy.Stamps[name]
		changes = append(changes, patch.Change{
			Path: name, Kind: kind, Size: c.Size, Executable: c.Executable, Target: string(c.Target),
			Whole: c.Whole, Same: copied && stamp == c.Stamp,
		})
	})
	return changes, unlisted, err
}

// changedFiles is a [patch.Source].
type changedFiles struct {
	agent *guest.Client
	dir   string
}

func (f changedFiles) Read(paths []string, each func(string, io.Reader) error) error {
	return f.agent.Fetch(f.dir, paths, each)
}

// reportPatch records the patch, or says why there is none.
func (b *Sandbox) reportPatch(made *madePatch, err error) {
	if err != nil {
		b.fallShort("cannot make the patch: %v", err)
		return
	}
	b.receipt.Patch = &receipt.Patch{Size: made.Bytes, SHA256: made.sum, Files: made.Files}
	for i, skip := range made.Skipped {
		// What the contract hides, it does not ask to have back.
		report, lost := b.say, skip.Lost && !b.plan.Workspace.Hides(skip.Path)
		if lost {
			report = b.fallShort
		}
		// A loss is always listed while the exit code does not yet show one.
		if i < mostSkips || lost && b.receipt.ExitCode == 0 {
			report("the patch leaves out %.200q: %s", skip.Path, skip.Reason)
		}
	}
	if more := len(made.Skipped) - mostSkips; more > 0 {
		b.say("the patch leaves out more than these")
	}
	for _, line := range made.warnings(mostSkips) {
		b.say("%s", line)
	}
	if made.Bytes >= patch.MaxApply {
		b.fallShort("the patch is too large for git apply: have git ignore the large files, and export them")
	}
	if b.results.Patch == nil && b.results.Tenant == "" && made.Files > 0 && b.receipt.Outcome != receipt.Exited {
		b.say("`hotcell artifact get %s` prints what had changed, as a patch", b.receipt.ID)
	}
}
