package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/hotcell-sandbox/hotcell/contract"
)

const (
	maxBytes = 16 << 10
	// A shorter value turns up in replies by chance, and masking it would spoil them.
	minBytes = 4
	// timeout leaves a person time to unlock a password manager.
	timeout = time.Minute
)

// A LoadError names the secret's source, which is its operator's affair.
type LoadError struct {
	Name string
	error
}

func (e *LoadError) Unwrap() error { return e.error }

// Load reads the secret called name from its source, which by default is the
// host's variable of that name. No error holds any of the value. One that is
// leased has no value until its [Issue].
func Load(ctx context.Context, name string, source contract.Secret) (Value, error) {
	if source.Issue != nil {
		return Value{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var origin, text string
	var err error
	switch {
	case len(source.Command) > 0:
		// The arguments are left out, since they may be credentials themselves.
		origin = fmt.Sprintf("the command %q", source.Command[0])
		text, err = fromCommand(ctx, source.Command)
	case source.File != "":
		origin = fmt.Sprintf("the file %q", source.File)
		text, err = fromFile(ctx, source.File)
	default:
		variable := cmp.Or(source.Env, name)
		origin = "the host's variable " + variable
		text, err = fromVariable(variable)
	}
	if err == nil {
		text, err = clean(text)
	}
	if err != nil {
		return Value{}, &LoadError{name, fmt.Errorf("secret %s: %s %w", name, origin, err)}
	}
	return Value{func() string { return text }}, nil
}

// clean trims what editors and shells add, and refuses what a header cannot hold.
// Its errors, like those of the sources, continue a sentence about the source.
func clean(text string) (string, error) {
	if len(text) > maxBytes {
		return "", fmt.Errorf("gives more than %d KiB; make it give the token alone", maxBytes>>10)
	}
	text = strings.TrimFunc(text, func(r rune) bool { return r == '\uFEFF' || unicode.IsSpace(r) })
	switch {
	case text == "":
		return "", errors.New("gives an empty value; make it give the token")
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"):
		return "", errors.New("gives UTF-16; save the token as UTF-8")
	case strings.ContainsAny(text, "\r\n"):
		return "", errors.New("gives more than one line; make it give the token alone")
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("gives a control character, which a header cannot hold; remove it")
	case len(text) < minBytes:
		return "", fmt.Errorf("gives fewer than %d bytes, too few to mask in replies; check that the token is whole", minBytes)
	}
	return text, nil
}
