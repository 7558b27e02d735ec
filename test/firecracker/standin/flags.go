//go:build linux

package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var errUsage = errors.New("arguments parsing error")

type flagKind int

const (
	bare     flagKind = iota + 1
	single            // takes a value
	required          // takes a value, and must be given
	repeated          // takes a value each time
	absent            // real, but not implemented
)

type flags map[string][]string

// parseFlags knows only "--name value", as the real parser does, and also returns what follows "--".
func parseFlags(args []string, known map[string]flagKind) (got flags, rest []string, err error) {
	if i := slices.Index(args, "--"); i >= 0 {
		args, rest = args[:i], args[i+1:]
	}
	if slices.Contains(args, "--version") {
		return flags{"version": {""}}, nil, nil
	}
	got = flags{}
	for ; len(args) > 0; args = args[1:] {
		name, dashed := strings.CutPrefix(args[0], "--")
		switch kind := known[name]; {
		case !dashed || kind == 0:
			return nil, nil, fmt.Errorf("%w: unexpected argument %q", errUsage, args[0])
		case kind == absent:
			return nil, nil, unsupported(args[0])
		case kind != repeated && got[name] != nil:
			return nil, nil, fmt.Errorf("%w: --%s is given twice", errUsage, name)
		case kind == bare:
			got[name] = []string{""}
		case len(args) == 1 || strings.HasPrefix(args[1], "--"):
			return nil, nil, fmt.Errorf("%w: --%s needs a value", errUsage, name)
		default:
			args = args[1:]
			got[name] = append(got[name], args[0])
		}
	}
	for name, kind := range known {
		if kind == required && got[name] == nil {
			return nil, nil, fmt.Errorf("%w: --%s is required", errUsage, name)
		}
	}
	return got, rest, nil
}

func (f flags) value(name, fallback string) string {
	if f[name] == nil {
		return fallback
	}
	return f[name][0]
}

func checkInstanceID(id string) error {
	if !regexp.MustCompile(`^[\pL\pN-]+$`).MatchString(id) || len(id) > 64 {
		return fmt.Errorf("invalid instance ID %q: want 1 to 64 letters, digits and hyphens", id)
	}
	return nil
}
