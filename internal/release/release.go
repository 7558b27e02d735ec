// Package release says which hotcell this is.
package release

import (
	"cmp"
	"runtime/debug"
	"strings"
	"sync"
)

// ShortCommit is how many digits of a commit Go puts in a pseudo-version.
const ShortCommit = 12

// The linker sets these in a release, so that they agree with its packages. See .goreleaser.yaml.
var version, commit string

var once sync.Once

// fillIn takes what the linker did not set from what the go command recorded.
func fillIn() {
	if info, ok := debug.ReadBuildInfo(); ok {
		version, commit = cmp.Or(version, info.Main.Version), cmp.Or(commit, commitOf(info))
	}
}

// Version returns a tag or a pseudo-version, or "(devel)" if the build saw no repository.
func Version() string {
	once.Do(fillIn)
	return cmp.Or(version, "(devel)")
}

// Commit is empty if it is not known, as after `go install` of a tag.
func Commit() string {
	once.Do(fillIn)
	return commit
}

func commitOf(info *debug.BuildInfo) string {
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	// A module that was fetched has no such setting, but a pseudo-version ends in a time and a commit.
	if parts := strings.Split(info.Main.Version, "-"); len(parts) >= 3 && len(parts[len(parts)-1]) == ShortCommit {
		return parts[len(parts)-1]
	}
	return ""
}
