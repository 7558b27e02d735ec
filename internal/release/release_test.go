package release

import (
	"runtime/debug"
	"testing"
)

func TestTheCommitOfAFetchedModule(t *testing.T) {
	for version, want := range map[string]string{
		"v0.0.0-20270101074300-65041f4abcde":        "65041f4abcde",
		"v1.2.4-0.20270101074300-65041f4abcde":      "65041f4abcde",
		"v1.2.3-rc.1.0.20270101074300-65041f4abcde": "65041f4abcde",
		"v1.2.3":              "",
		"v1.2.3-experimental": "",
		"(devel)":             "",
	} {
		if got := commitOf(&debug.BuildInfo{Main: debug.Module{Version: version}}); got != want {
			t.Errorf("the commit of %s is %q, want %q", version, got, want)
		}
	}
}
