//go:build linux && release

package release_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const module = "github.com/hotcell-sandbox/hotcell"

// TestGoInstall installs what is committed, by the module's name, which git takes to a local URL.
func TestGoInstall(t *testing.T) {
	for name, cgo := range map[string]string{"static": "0", "dynamic": "1"} {
		t.Run(name, func(t *testing.T) {
			if name == "dynamic" && os.Getenv("HOTCELL_TEST_ALL") == "" {
				t.Skip("missing: HOTCELL_TEST_ALL=1, to compile it all a second time")
			}
			c := harness.NewOrdinary(t)
			home := filepath.Dir(c.Dir)
			output(t, "git", "clone", "--quiet", "--bare", "--no-local", "../..", home+"/hotcell.git")
			output(t, "git", "config", "--file", home+"/.gitconfig", "url.file://"+home+"/hotcell.git.insteadOf", "https://"+module)
			c.Own(home)
			modules, cache := os.Getenv(modulesVariable), os.Getenv(cacheVariable)
			lend(t, modules, c.UID)
			lend(t, cache, c.UID)

			installer := *c
			installer.Program, installer.Patience = harness.Need(t, "go"), 20*time.Minute
			installer.Env = []string{
				"HOME=" + home, "CGO_ENABLED=" + cgo, "GOPRIVATE=" + module,
				"GOMODCACHE=" + modules, "GOCACHE=" + cache, "GOPROXY=file://" + modules + "/cache/download", "GOSUMDB=off",
			}
			installer.Do("install", module+"/cmd/hotcell@"+head(t)).Expect(t, 0, "")

			c.Program = home + "/go/bin/hotcell"
			v := versionOf(t, c)
			harness.Equal(t, "being static", v.Static, name == "static")
			// A tag's module does not say its commit.
			if output(t, "git", "tag", "--points-at", "HEAD") == "" {
				harness.Equal(t, "the commit", v.Commit, head(t)[:12])
			}
			doesTheJob(t, c)
		})
	}
}

// lend gives a user a private view of one of Go's caches, at its own path, on which the keys of
// compiled packages depend. Without them the lab would have no modules, and minutes of compiling.
func lend(t *testing.T, cache string, uid int) {
	t.Helper()
	dir := "/"
	for name := range strings.SplitSeq(cache[1:], "/") {
		dir = filepath.Join(dir, name)
		info, err := os.Stat(dir)
		harness.Must(t, err)
		if closed := info.Mode()&0o005 != 0o005; closed || dir == cache {
			harness.Must(t, overlay(dir))
			harness.Must(t, os.Chmod(dir, 0o755))
		}
	}
	// Each user fetches hotcell for themselves.
	output(t, "sh", "-c", `cd "$0" && rm -rf cache/vcs "$1" "cache/download/$1"`, cache, filepath.Dir(module))
	output(t, "find", cache, "-maxdepth", "3", "(", "-type", "d", "-o", "-name", "lock", "-o", "-name", "trim.txt", ")", "-exec", "chown", strconv.Itoa(uid), "{}", "+")
}
