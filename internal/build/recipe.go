//go:build linux

// Package build makes an image from another by a list of steps. Each step's result is an
// image too, and those are the cache. Only RUN executes anything, and it does so in a
// sandbox: the other steps write a layer, which the store unpacks as it would a registry's.
// docs/builds.md says what each step means.
package build

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
)

// The types of step.
const (
	Copy    = "COPY"
	Env     = "ENV"
	Run     = "RUN"
	User    = "USER"
	WorkDir = "WORKDIR"
)

// Bounds on a recipe.
const (
	MaxSteps = 128
	// maxStepBytes leaves a command room within the kernel's 128 KiB for one argument.
	maxStepBytes = 96 << 10
	maxArgs      = 2048
	maxPath      = 3000
	maxUser      = 128
)

// A Step is one as E2B's SDKs send it. Its arguments are:
//
//	COPY     source, destination, and perhaps an owner and an octal mode
//	ENV      names and values in turn
//	RUN      a command, and perhaps a user
//	USER     a name or id, and perhaps ":" and a group
//	WORKDIR  a path
type Step struct {
	Type string   `json:"type"`
	Args []string `json:"args"`
	// Force runs it, and all after it, whatever is cached.
	Force bool `json:"force"`
	// FilesHash is what [Builder.Files] knows a COPY's archive by.
	FilesHash string `json:"filesHash,omitempty"`

	// Line and Text are its place and its spelling in a Dockerfile.
	Line int    `json:"-"`
	Text string `json:"-"`
	// Env holds NAME=VALUE for a RUN alone.
	Env []string `json:"-"`
}

// String returns the start of the step, on one line.
func (s Step) String() string {
	const most = 200
	text := strings.Join(strings.Fields(cmp.Or(s.Text, s.Type+" "+strings.Join(s.Args, " "))), " ")
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*s...", most, text)
	}
	return text
}

// arg returns an argument that may have been left out.
func (s *Step) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

// A Recipe is what is done to a base.
type Recipe struct {
	Steps []Step
	Force bool
	// User, if set, replaces the base's before step 1.
	User string
	// Dockerfile gives the steps Docker's meaning where E2B's differs. The arguments of
	// a RUN are then the whole command line, and those of an ENV are not expanded.
	Dockerfile bool
}

// A StepError is the failure of one step. Number 0 is the base.
type StepError struct {
	Number int
	Step   Step
	Err    error
}

func (e *StepError) Error() string {
	if e.Step.Line > 0 {
		return fmt.Sprintf("step %d, on line %d (%s): %v", e.Number, e.Step.Line, e.Step, e.Err)
	}
	return fmt.Sprintf("step %d (%s): %v", e.Number, e.Step, e.Err)
}

func (e *StepError) Unwrap() error { return e.Err }

// Check makes sure that the recipe is well formed. The fault of a step is a [*StepError].
func (r *Recipe) Check() error {
	if len(r.Steps) > MaxSteps {
		return fmt.Errorf("it has %d steps, and a build may have %d: join some", len(r.Steps), MaxSteps)
	}
	if err := cmp.Or(checkText(r.User), checkOwner(r.User)); err != nil {
		return err
	}
	for i, step := range r.Steps {
		if err := cmp.Or(checkText(slices.Concat(step.Args, step.Env)...), r.checkStep(&step)); err != nil {
			return &StepError{i + 1, step, err}
		}
	}
	return nil
}

func (r *Recipe) checkStep(s *Step) error {
	count := func(least, most int, what string) error {
		if len(s.Args) < least || len(s.Args) > most || s.Args[0] == "" {
			return fmt.Errorf("%s takes %s", s.Type, what)
		}
		return nil
	}
	switch s.Type {
	case Copy:
		return cmp.Or(count(2, 4, "a source, a destination, and perhaps an owner and a mode"), checkCopy(s))
	case Env:
		return cmp.Or(count(2, maxArgs, "names and values in turn"), checkEnv(s.Args))
	case Run:
		if r.Dockerfile {
			return count(1, maxArgs, "a command")
		}
		return cmp.Or(count(1, 2, "a command, and perhaps a user"), checkOwner(s.arg(1)))
	case User:
		return cmp.Or(count(1, 1, "one name"), checkOwner(s.arg(0)))
	case WorkDir:
		return cmp.Or(count(1, 1, "one path"), checkPath(s.arg(0)))
	}
	return fmt.Errorf("there is no step of type %.40q: use COPY, ENV, RUN, USER or WORKDIR", s.Type)
}

func checkText(args ...string) error {
	switch text := strings.Join(args, " "); {
	case len(text) > maxStepBytes:
		return fmt.Errorf("it is longer than %d bytes: move some into a file, and copy that", maxStepBytes)
	case strings.Contains(text, "\x00") || !utf8.ValidString(text):
		return errors.New("it has a NUL byte, or is not UTF-8: save it as UTF-8")
	}
	return nil
}

func checkCopy(s *Step) error {
	if source := path.Clean(s.arg(0)); path.IsAbs(source) || leaves(source) {
		return fmt.Errorf("the source %.200q lies outside the context: move it in", s.arg(0))
	}
	if _, err := parseMode(s.arg(3)); err != nil {
		return err
	}
	if oci.CheckDigest("sha256:"+s.FilesHash) != nil {
		return errors.New("its filesHash is not 64 hexadecimal digits")
	}
	return cmp.Or(checkPath(s.arg(0)), checkPath(s.arg(1)), checkOwner(s.arg(2)))
}

// leaves reports whether a clean, relative path leads out of where it starts.
func leaves(name string) bool { return name == ".." || strings.HasPrefix(name, "../") }

// parseMode returns -1 for none.
func parseMode(text string) (int64, error) {
	if text == "" {
		return -1, nil
	}
	mode, err := strconv.ParseUint(text, 8, 12)
	if err != nil {
		return 0, fmt.Errorf("the mode %.40q is not octal: write one such as 0755", text)
	}
	return int64(mode), nil
}

func checkEnv(args []string) error {
	if len(args)%2 != 0 {
		return errors.New("its last name has no value")
	}
	for pair := range slices.Chunk(args, 2) {
		if pair[0] == "" || strings.Contains(pair[0], "=") {
			return fmt.Errorf("%.100q cannot be the name of a variable", pair[0])
		}
	}
	return nil
}

func checkPath(name string) error {
	if name == "" || len(name) > maxPath {
		return fmt.Errorf("a path must have from 1 to %d bytes", maxPath)
	}
	return nil
}

// checkOwner lets the empty one pass. A name may come to be written in /etc/passwd.
func checkOwner(owner string) error {
	name, group, _ := strings.Cut(owner, ":")
	unfit := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`:/,#"'`, r) }
	if owner != "" && (len(owner) > maxUser || strings.Trim(name, ".") == "" || strings.ContainsFunc(name+group, unfit)) {
		return fmt.Errorf("%.130q is not a user: write NAME, ID or NAME:GROUP", owner)
	}
	return nil
}
