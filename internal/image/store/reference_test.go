//go:build linux

package store

import (
	"strings"
	"testing"
)

func FuzzParseName(f *testing.F) {
	for _, text := range []string{"python", "docker.io/library/python:3.13", "localhost:5000/a/b", "host", "a/../b", "app@sha256:" + strings.Repeat("a", 64)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := parseName(text)
		if err != nil {
			return
		}
		if strings.Contains("/"+ref.remote.Context().RepositoryStr()+"/", "/../") {
			t.Errorf("%q leads out of its repository", text)
		}
		// A listing shows the name, and people type it back.
		if again, err := parseName(ref.name); err != nil || again.name != ref.name || again.remote.Name() != ref.remote.Name() {
			t.Errorf("%q is named %q, which reads as %q (%v)", text, ref.name, again.name, err)
		}
	})
}
