//go:build linux

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/build"
	"github.com/hotcell-sandbox/hotcell/internal/build/dockerfile"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

type buildOptions struct {
	// runOptions has what holds for each RUN.
	runOptions
	dockerfile string
	names      []string
	args       []string
	noCache    bool
}

func imageBuildCommand() *cobra.Command {
	var o buildOptions
	command := &cobra.Command{
		Use:   "build [flags] -t NAME CONTEXT",
		Short: "Build an image from a Dockerfile, with each RUN in a sandbox",
		Long: `Build an image from a Dockerfile, with no Docker, and print its digest. Each RUN has a
sandbox of its own, with the limits that you give and no network but what you allow.`,
		Example: `  hotcell image build -t app:1 .
  hotcell image build -t app:1 -f ci/Dockerfile --allow preset:apt --build-arg VERSION=2 .`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || len(o.names) == 0 {
				return errors.New("a build takes a name and one folder, as in `hotcell image build -t app:1 .`")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return o.build(args[0]) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&o.names, "tag", "t", nil, "keep the image under `NAME`")
	flags.StringVarP(&o.dockerfile, "file", "f", "", "read the Dockerfile from `FILE`, or - for stdin (default CONTEXT/Dockerfile)")
	flags.StringArrayVar(&o.args, "build-arg", nil, "give an ARG a value: `K=V`")
	flags.BoolVar(&o.noCache, "no-cache", false, "run every step again")
	var ofRun pflag.FlagSet
	o.register(&ofRun)
	for _, name := range []string{"tier", "allow", "resolve", "secret"} {
		flags.AddFlag(ofRun.Lookup(name))
	}
	for _, limit := range contract.AllLimits() {
		flags.AddFlag(ofRun.Lookup(string(limit)))
	}
	flags.AddFlag(ofRun.Lookup("best-effort"))
	// A RUN's sandbox is a session, whose defaults are others.
	for name, value := range map[string]string{"tier": "container", "cpus": "2", "timeout": "none", "pids": "4096", "disk": "10GiB", "max-output": "64MiB"} {
		flag := flags.Lookup(name)
		usage, _, _ := strings.Cut(flag.Usage, " (default ")
		flag.Usage = usage + " (default " + value + ")"
	}
	return command
}

func (o *buildOptions) build(dir string) error {
	for _, name := range o.names {
		if err := store.CheckName(name); err != nil {
			return fmt.Errorf("--tag: %w", err)
		}
	}
	c, err := o.contract(nil)
	if err != nil {
		return err
	}
	caller, err := o.caller()
	if err != nil {
		return err
	}
	file, err := o.parse(dir)
	if err != nil {
		return err
	}
	ctx, stop := catchSignals().next()
	defer stop()
	s, closeHost, err := openSupervisor()
	if err != nil {
		return err
	}
	defer closeHost()
	defer context.AfterFunc(ctx, s.Abandon)()
	c.Image = file.Base
	if _, err := s.Traits(*c); err != nil {
		return err
	}
	files, err := dockerfile.OpenContext(dir, o.dockerfile, s.State.Home())
	if err != nil {
		return err
	}
	defer files.Close()
	return o.carryOut(audit.WithCaller(ctx, caller), &stepSandboxes{Supervisor: s, contract: *c}, file, files)
}

func (o *buildOptions) parse(dir string) (_ *dockerfile.File, err error) {
	var given contract.Contract
	for _, arg := range o.args {
		if err := setVariable(&given, arg); err != nil {
			return nil, fmt.Errorf("--build-arg: %w", err)
		}
	}
	text := os.Stdin
	if o.dockerfile = cmp.Or(o.dockerfile, filepath.Join(dir, "Dockerfile")); o.dockerfile == "-" {
		o.dockerfile = "stdin"
	} else if text, err = os.Open(o.dockerfile); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: name the Dockerfile with -f", o.dockerfile)
	} else if err != nil {
		return nil, err
	} else {
		defer text.Close()
	}
	file, err := dockerfile.Parse(text, given.Env)
	return file, o.inFile(err)
}

func (o *buildOptions) inFile(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", o.dockerfile, err)
	}
	return nil
}

func (o *buildOptions) carryOut(ctx context.Context, sandboxes *stepSandboxes, file *dockerfile.File, files *dockerfile.Context) error {
	show := onStderr()
	images, err := openImages(sandboxes.State, func(e store.Event) {
		if !store.IsStep(e.Image) {
			show(e)
		}
	})
	if err != nil {
		return err
	}
	base, err := images.Get(ctx, file.Base)
	if err != nil {
		return o.inFile(fmt.Errorf("line %d: %w", file.Line, err))
	}
	defer base.Close()
	plan, err := file.Plan(base.Env, files)
	if err != nil {
		return o.inFile(err)
	}
	for _, notice := range plan.Notices {
		say(os.Stderr, o.dockerfile+": "+notice)
	}
	plan.Force = o.noCache
	// With fewer ids, the same command leaves other owners.
	builder := build.Builder{Images: images, Scope: image.Owners().Name(), Open: sandboxes.open, Files: plan.Files, Log: buildLog()}
	image, err := builder.Run(ctx, base, &plan.Recipe)
	if err != nil {
		return o.inFile(err)
	}
	defer image.Close()
	for _, name := range o.names {
		if name, err = images.Tag(ctx, image, name); err != nil {
			return err
		}
		say(os.Stderr, "built "+name)
	}
	_, err = fmt.Println(image.Digest)
	return err
}

// buildLog says the first line of each step, and indents the rest, which are not hotcell's words.
func buildLog() func(step int, level, line string) {
	last := -1
	return func(step int, _, line string) {
		if step != last {
			say(os.Stderr, line)
		} else {
			fmt.Fprintln(os.Stderr, "  "+printable.Text(line))
		}
		last = step
	}
}

// stepSandboxes opens those of a build, one at a time.
type stepSandboxes struct {
	*supervisor.Supervisor
	contract contract.Contract
	// notices were said of an earlier one.
	notices []string
}

func (s *stepSandboxes) open(ctx context.Context, image string, user contract.User) (*supervisor.Session, error) {
	c := s.contract
	c.Image, c.User = image, user
	session, err := s.Open(ctx, &c, "build-"+strings.ToLower(rand.Text()), supervisor.Results{Building: true})
	if err != nil {
		return nil, err
	}
	if err := session.Authorize(ctx, supervisor.Mandate{Caller: audit.CallerOf(ctx), Line: session.ID()}); err != nil {
		return nil, errors.Join(err, session.Discard())
	}
	s.tell(session.Notices())
	s.notices = append(slices.Clone(session.Notices()), build.Ended)
	_ = session.Begin(audit.CallerOf(ctx), nil, func(r *receipt.Receipt, _ string) { s.tell(r.Messages) }) // it has restored nothing
	return session, nil
}

func (s *stepSandboxes) tell(messages []string) {
	for _, message := range messages {
		if !slices.Contains(s.notices, message) {
			say(os.Stderr, message)
		}
	}
}
