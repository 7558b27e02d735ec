//go:build linux

package workspace_test

import (
	"encoding/json"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestRepoHoldsNothingAfterItsRevision(t *testing.T) {
	harness.SameOnEveryKernel(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		project(t, c)
		base := strings.TrimSpace(onHost(t, c, `cd project; git rev-parse HEAD
			echo ANSWER >src/main.txt; git commit -qam ANSWER; git tag ANSWER; git gc -q; echo ANSWER >uncommitted`))
		unchanged(t, c.Dir+"/project")
		const search = "git status --porcelain; git cat-file --batch-all-objects --batch | grep -ac ANSWER; grep -r ANSWER . | wc -l; git log --all --format=%s"
		for _, revision := range []string{base, "main~1"} {
			r := c.Sh(search, "--repo", "project@"+revision).Expect(t, 0, "0\n0\nfirst\n")
			harness.Equal(t, "stderr", r.Stderr, "")
			harness.Equal(t, "the receipt's commit", r.Receipt.Workspace.Commit, base)
		}
		c.Sh("cat src/main.txt; ls", "--repo", "project").Expect(t, 0, "ANSWER\ndocs\nsrc\n")
		refused(t, c.Sh("echo ran", "--repo", "project@absent"), "absent")
	})
}

func TestRepoCredentialsStayOnTheHost(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	project(t, c)
	backend := &cgi.Handler{
		Path: harness.Need(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + c.Dir, "GIT_HTTP_EXPORT_ALL=1"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "PASSWORD" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	url := func(password string) string {
		return strings.Replace(server.URL, "://", "://name:"+password+"@", 1) + "/project/.git@main"
	}
	r := c.Sh("cat src/main.txt; git remote; env | grep -c PASS[W]ORD; grep -r PASS[W]ORD . /proc/mounts /proc/1/cmdline | wc -l", "--repo", url("PASSWORD"))
	r.Expect(t, 0, "one\n0\n0\n")
	kept, err := json.Marshal(r.Receipt)
	harness.Must(t, err)
	harness.Equal(t, "whether the password shows", strings.Contains(r.Stderr+string(kept), "PASSWORD"), false)
	onHost(t, c, "! grep -r PASSWORD "+c.State)

	r = c.Sh("echo ran", "--repo", url("WRONG"))
	refused(t, r, "log")
	harness.Equal(t, "whether the password shows", strings.Contains(r.Stderr, "WRONG"), false)
}
