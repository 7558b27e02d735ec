//go:build linux

package build

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/hotcell-sandbox/hotcell/internal/image/oci"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
)

// DefaultPath is what PATH is taken to be in an image that sets none.
const DefaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// WithVariable returns a copy of a list of NAME=VALUE, in which one is set.
func WithVariable(env []string, name, value string) []string {
	others := slices.DeleteFunc(slices.Clone(env), func(old string) bool { return strings.HasPrefix(old, name+"=") })
	return append(others, name+"="+value)
}

// setEnv expands values on the host, from the image's variables before the step. So none
// that a sandbox is given for itself can get into the image.
func (j *job) setEnv(ctx context.Context, args []string, change *store.Change) error {
	v, err := j.view(ctx)
	if err != nil {
		return err
	}
	defaults := []string{DefaultPath}
	if who, err := v.find(j.image.User); err == nil {
		defaults = append(defaults, "HOME="+who.Home)
	}
	known := &variables{EnvGetter: shell.EnvsFromSlice(append(defaults, j.image.Env...))}
	for pair := range slices.Chunk(args, 2) {
		name, value := pair[0], pair[1]
		if !j.recipe.Dockerfile {
			if value, err = known.expand(value); err != nil {
				return fmt.Errorf("the value of %.100s: %w", name, err)
			}
		}
		change.Env = WithVariable(change.Env, name, value)
	}
	return nil
}

// variables bounds what hostile values can expand to.
type variables struct {
	shell.EnvGetter
	given int
}

func (v *variables) Get(name string) (string, bool) {
	value, ok := v.EnvGetter.Get(name)
	if v.given += len(value); v.given > 2*oci.MaxEnv {
		return "", ok
	}
	return value, ok
}

// expand replaces variables. Quotes, backslashes and $(...) stand for themselves, as at E2B.
func (v *variables) expand(value string) (string, error) {
	const mostBraces, nameBytes = 256, "_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	braced := strings.Split(value, "${")[1:]
	if len(braced) > mostBraces {
		return "", fmt.Errorf("it has more than %d of ${...}", mostBraces)
	}
	// The forms with patterns take time and memory by the square of their length.
	for _, rest := range braced {
		if after := strings.TrimLeft(rest, nameBytes); after == rest || !slices.ContainsFunc([]string{"}", "-", "+", "?", ":-", ":+", ":?"},
			func(form string) bool { return strings.HasPrefix(after, form) }) {
			return "", errors.New("it has a ${...} that cannot be expanded: write ${NAME}, ${NAME:-DEFAULT} or ${NAME:+OTHER}")
		}
	}
	lexer := shell.NewLex(0)
	lexer.SkipProcessQuotes = true
	value, _, err := lexer.ProcessWord(value, v)
	if err != nil {
		return "", fmt.Errorf("%.300w", err)
	} else if v.given > 2*oci.MaxEnv {
		return "", fmt.Errorf("it expands to more than the %d bytes that an image's variables may have", oci.MaxEnv)
	}
	return value, nil
}
