package supervisor

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// plan looks up on the host, and fetches, all that the contract lets in.
func (s *Supervisor) plan(ctx context.Context, b *Sandbox, walls tier.Tier) (err error) {
	c, id := &b.contract, b.receipt.ID
	p := &tier.Plan{Context: ctx, ID: id, Folder: filepath.Join(s.State.Scratch(), id), Limits: c.Limits, Dedicated: c.Dedicated, Replica: s.Replica}
	b.plan, b.receipt.Image = p, receipt.Image{Name: c.Image}
	// What is quickest to refuse comes first.
	if err := checkTraits(c, b.traits); err != nil {
		return err
	}
	for _, declared := range c.Input {
		in, err := input.Inspect(declared)
		if err != nil {
			return err
		}
		p.Inputs = append(p.Inputs, in)
	}
	if err := s.planWorkspace(ctx, b); err != nil {
		return err
	}
	switch {
	case b.traits.Modules:
		p.Image, b.receipt.Image.Name = &image.Layout{Account: walls.Account(id, c.User), Dir: contract.Workspace}, receipt.NoImage
	case b.traits.Remote && (b.results.Building || b.results.Images != nil):
		return fmt.Errorf("the %s tier's nodes pull from a registry, so it cannot build a template or run one that was built here: push an image, and name that", c.Tier)
	case b.traits.Remote:
		c.User = cmp.Or(c.User, contract.Unprivileged)
		p.Image = image.Remote(c.Image, walls.Account(id, c.User))
	case c.Image == contract.HostImage:
		p.Image, err = hostLayout(c, walls.Account(id, c.User))
	default:
		p.Image, err = s.imageLayout(ctx, b, walls)
	}
	if err != nil {
		return err
	}
	if p.Workspace != nil {
		p.Image.Dir = contract.Workspace
	}
	for i, in := range p.Inputs {
		if err := place(p, in, path.IsAbs(c.Input[i].Dest)); err != nil {
			return fmt.Errorf("input %q: %w", c.Input[i], err)
		}
	}
	return nil
}

// planSession adds what only a session may have.
func (b *Sandbox) planSession() (err error) {
	p := b.plan
	if p.Volumes = slices.Clone(b.results.Volumes); len(p.Volumes) > 0 && !b.traits.Volumes {
		return fmt.Errorf("the %s tier cannot mount volumes: use the container or gvisor tier", b.contract.Tier)
	}
	for i, v := range p.Volumes {
		if p.Volumes[i].Path, err = p.Image.Place(v.Path); err != nil {
			return fmt.Errorf("the volume %s: %w", v.Name, err)
		}
	}
	if p.Cache = b.results.Cache; p.Session && b.traits.SavesMemory {
		p.Image.Identify(p.ID)
	}
	if b.results.Restore != nil {
		return b.planRestore(b.results.Restore)
	}
	return nil
}

// place settles where an input lies inside.
func place(p *tier.Plan, in *input.Input, absolute bool) (err error) {
	name, inWorkspace := strings.CutPrefix(in.Path, contract.Workspace+"/")
	if inWorkspace && p.Workspace != nil {
		return p.Workspace.MakeRoom(name)
	}
	if !absolute {
		in.Path = path.Join(p.Image.Dir, name)
	}
	in.Path, err = p.Image.Place(in.Path)
	return err
}

func hostLayout(c *contract.Contract, account image.Account) (*image.Layout, error) {
	layout, err := image.Host(account)
	for i := 0; i < len(c.Tool) && err == nil; i++ {
		err = layout.AddTool(c.Tool[i])
	}
	return layout, err
}

func (s *Supervisor) planWorkspace(ctx context.Context, b *Sandbox) (err error) {
	c := &b.contract
	if c.Workspace != "" {
		if b.plan.Workspace, err = workspace.Inspect(ctx, c.Workspace, c.ExcludePatterns()); err != nil {
			return err
		}
		// It holds what other runs were given and made.
		b.plan.Workspace.HideHostPath(s.State.Home())
		b.receipt.Workspace = &receipt.Workspace{Source: b.plan.Workspace.Dir}
		return nil
	}
	if c.Repo == "" {
		return nil
	}
	return s.planRepo(ctx, b)
}

// warnOfSecrets speaks of the files in a workspace that look as if they hold some.
func (b *Sandbox) warnOfSecrets() {
	if b.contract.Workspace == "" {
		return
	}
	if found := b.plan.Workspace.EnvFiles(); len(found) > 0 {
		b.say("the sandbox can read %.200s in the workspace: if that holds secrets, pass %.400s", strings.Join(found, ", "), excluding(found))
	}
}

// excluding returns the flags that would hide the files.
func excluding(files []string) string {
	var flags []string
	for _, file := range files {
		if path.Base(file) == ".env" {
			flags = append(flags, "--exclude .env")
		} else {
			flags = append(flags, fmt.Sprintf("--exclude %q", "/"+file))
		}
	}
	slices.Sort(flags)
	return strings.Join(slices.Compact(flags), " ")
}
