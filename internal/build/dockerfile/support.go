//go:build linux

package dockerfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
)

// flagsOf returns the flags that an instruction may have, and whether it has any effect here.
func flagsOf(instruction string) (flags []string, used bool) {
	switch instruction {
	case "FROM":
		return []string{"--platform="}, true
	case "COPY", "ADD":
		// --link is about how Docker caches.
		return []string{"--chown=", "--chmod=", "--link", "--link="}, true
	case "RUN", "ENV", "ARG", "WORKDIR", "USER", "SHELL":
		return nil, true
	}
	return nil, false
}

// whyUnused returns why an instruction is passed over, if it is.
func whyUnused(instruction string) string {
	switch instruction {
	case "CMD", "ENTRYPOINT":
		return "a sandbox runs the command that it is given"
	case "EXPOSE", "VOLUME", "HEALTHCHECK", "STOPSIGNAL", "LABEL", "MAINTAINER":
		return "a sandbox has no use for it"
	}
	return ""
}

func fixFor(flag string) string {
	switch flag {
	case "--from":
		return "use one stage, and put the files in the context"
	case "--mount":
		return "drop it: COPY what the command needs, and pass a token with --secret"
	case "--network":
		return "drop it: a step has the network that --allow gives"
	case "--exclude":
		return "list the files in .dockerignore"
	case "--chown", "--chmod", "--platform":
		return "on COPY write --chown=USER or --chmod=MODE, and on FROM --platform=linux/ARCH"
	}
	return "drop it"
}

func checkSupported(node *parser.Node) error {
	flags, used := flagsOf(node.Value)
	switch {
	case whyUnused(node.Value) != "":
		return nil
	case node.Value == "ONBUILD":
		return errors.New("ONBUILD is not supported: put its instruction in the Dockerfile that builds on this image")
	case !used:
		return fmt.Errorf("%.40q is not an instruction: check its spelling, and for a \\ at the end of the line above", node.Value)
	case node.Next == nil:
		return fmt.Errorf("%s has no argument", node.Value)
	case node.Value != "RUN" && len(node.Heredocs) > 0:
		return fmt.Errorf("a here-document in %s is not supported: write RUN cat <<EOF >FILE", node.Value)
	}
	for _, given := range node.Flags {
		name, _, valued := strings.Cut(given, "=")
		if !slices.Contains(flags, given) && (!valued || !slices.Contains(flags, name+"=")) {
			return fmt.Errorf("%s %.40s is not supported: %s", node.Value, name, fixFor(name))
		}
	}
	return nil
}
