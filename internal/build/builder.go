//go:build linux

package build

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// DefaultMaxBytes bounds one step's layer, unless a [Builder] says otherwise.
const DefaultMaxBytes = 20 << 30

// keyVersion is raised when a step comes to mean something else.
const keyVersion = 1

// Info is the level of every line that a build logs.
const Info = "info"

// A Builder runs recipes, any number at once.
type Builder struct {
	// Images holds the cache and the results. It needs [store.Options.Owners].
	Images *store.Store
	// Scope is mixed into the keys of the cache.
	Scope string
	// Open returns a session that has begun on an image of Images, and from which a layer
	// can be taken. The empty user is the image's. The builder ends it.
	Open func(ctx context.Context, image string, user contract.User) (*supervisor.Session, error)
	// Files opens a COPY's tar, which may be compressed, and hostile. It is called up to twice.
	Files func(hash string) (io.ReadCloser, error)
	// Log gets a line as each step begins, with CACHED before it if it is, and then those that
	// the step writes. Step 0 is the base. The lines may hold control characters.
	Log func(step int, level, line string)
	// MaxBytes bounds what one step adds.
	MaxBytes int64
}

// A job is one run of a recipe.
type job struct {
	*Builder
	recipe *Recipe
	// image is the result so far, and number that of the step in hand.
	image  *store.Image
	number int
	force  bool
}

// Run returns the image that a recipe makes of a base, which may be of another store. The
// caller closes both. The failure of a step is a [*StepError].
func (b *Builder) Run(ctx context.Context, base *store.Image, r *Recipe) (*store.Image, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	j, step := &job{Builder: b, recipe: r, force: r.Force}, Step{Type: "FROM", Args: []string{base.Name}}
	err := j.begin(ctx, base, &step)
	for err == nil && j.number < len(r.Steps) {
		step = r.Steps[j.number]
		j.number, j.force = j.number+1, j.force || step.Force
		err = j.take(ctx, &step)
	}
	if err == nil {
		return j.image, nil
	}
	if j.image != nil {
		_ = j.image.Close() // it was only locked
	}
	return nil, &StepError{j.number, step, cmp.Or(context.Cause(ctx), err)}
}

// begin adopts the base, and gives it what the recipe assumes.
func (j *job) begin(ctx context.Context, base *store.Image, from *Step) (err error) {
	if j.image, err = j.Images.Adopt(ctx, base); err != nil {
		return err
	}
	var first []Step
	if !j.recipe.Dockerfile {
		first = append(first, Step{Type: account, Args: []string{string(contract.Unprivileged)}})
	}
	if j.recipe.User != "" {
		first = append(first, Step{Type: User, Args: []string{j.recipe.User}})
	}
	cached := len(first) > 0
	for _, step := range first {
		if err := j.advance(ctx, &step, func(hit bool) { cached = cached && hit }); err != nil {
			return err
		}
	}
	j.announce(from, cached)
	return nil
}

func (j *job) take(ctx context.Context, step *Step) error {
	return j.advance(ctx, step, func(hit bool) { j.announce(step, hit) })
}

func (j *job) announce(step *Step, cached bool) {
	line := fmt.Sprintf("[%d/%d] %s", j.number, len(j.recipe.Steps), step)
	if cached {
		line = "CACHED " + line
	}
	j.Log(j.number, Info, line)
}

// advance replaces the image with what a step makes of it.
func (j *job) advance(ctx context.Context, step *Step, lookedUp func(hit bool)) error {
	next, err := j.derive(ctx, step, lookedUp)
	if err != nil {
		return err
	}
	_ = j.image.Close() // it was only locked
	j.image = next
	return nil
}

func (j *job) derive(ctx context.Context, step *Step, lookedUp func(hit bool)) (_ *store.Image, err error) {
	files := new(listing)
	if step.Type == Copy {
		if files, err = j.list(ctx, step); err != nil {
			return nil, err
		}
	}
	// A client's hash has no part in it: only what was read here is believed.
	described, err := json.Marshal([]any{keyVersion, j.Scope, j.recipe.Dockerfile, j.image.Digest, step.Type, step.Args, step.Env, files.digest})
	if err != nil {
		return nil, err
	}
	key := oci.Hex(oci.Digest(described))
	if !j.force {
		if cached, err := j.Images.Step(key); err != nil {
			return nil, err
		} else if cached != nil {
			lookedUp(true)
			return cached, nil
		}
	}
	lookedUp(false)

	change := &store.Change{Env: j.image.Env, User: j.image.User, WorkDir: j.image.WorkDir, MaxBytes: j.maxBytes()}
	switch step.Type {
	case Run:
		return j.run(ctx, step, key, change)
	case Copy:
		err = j.copy(ctx, step, files, change)
	case Env:
		err = j.setEnv(ctx, step.Args, change)
	case WorkDir:
		err = j.setWorkDir(ctx, step.Args[0], change)
	case User:
		if change.User = step.Args[0]; !j.recipe.Dockerfile {
			err = j.addAccount(ctx, change.User, change)
		}
	case account:
		err = j.addAccount(ctx, step.Args[0], change)
	}
	if err != nil {
		return nil, err
	}
	return j.Images.Derive(ctx, j.image, key, *change)
}

func (b *Builder) maxBytes() int64 { return cmp.Or(b.MaxBytes, DefaultMaxBytes) }
