//go:build linux

package image_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestEnv(t *testing.T) {
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *caller) {
		ref := c.busybox(v1.Config{Env: []string{"PATH=/opt/app:/bin", "A=one=1", "B=image", "LANG=fr_FR"}},
			file("opt/app/show", "#!/bin/sh\necho $PATH $A $B $LANG ${OUTSIDE-unset}\n").mode(0o755))
		c.Env = append(c.Env, "OUTSIDE=leaked")
		c.Run("--image", ref, "show").Expect(t, 0, "/opt/app:/bin one=1 image fr_FR unset\n")
		c.Run("--image", ref, "-e", "B=flag", "-e", "PATH=/opt/app", "show").Expect(t, 0, "/opt/app one=1 flag fr_FR unset\n")
	})
}

func TestWorkDir(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		c.Write("in", "given\n")
		for _, test := range oneIn(5, []struct{ workDir, want string }{
			{"/current", "/srv/app"}, {"/srv/app", "/srv/app"}, {"/not/there", "/not/there"}, {"", "/workspace"}, {"/", "/workspace"},
		}) {
			ref := c.busybox(v1.Config{WorkingDir: test.workDir}, folder("srv/app").owner(1000, 1000), link("current", "/srv/app"))
			harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
			r := c.in(ref, "pwd -P; cat in sub/in >result", "-i", "in", "-i", "in:sub/in", "-o", "result").Expect(t, 0, test.want+"\n")
			harness.Equal(t, "the export from "+test.want, read(t, c.Dir, "out/result"), "given\ngiven\n")
			harness.Equal(t, "the input's path in the receipt", r.Receipt.Inputs[0].Path, "in")
		}
	})
}

func TestWorkspaceWinsOverWorkDir(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		c.Write("in", "given\n")
		project := filepath.Join(c.Dir, "project")
		harness.Need(t, "git")
		host(t, "sh", "-ec", `export GIT_CONFIG_GLOBAL=/dev/null; git init "$0"; cd "$0"; echo mine >a; git add a
			git -c user.name=Ada -c user.email=ada@example.com commit -m a`, project)
		c.Own(project)
		ref := c.busybox(v1.Config{WorkingDir: "/srv/app"}, file("srv/app/a", "the image's\n"), file("workspace/covered", ""))
		for _, flag := range oneIn(2, []string{"--workspace", "--repo"}) {
			c.in(ref, "pwd; cat a in /srv/app/a; test ! -e covered", flag, project, "-i", "in").
				Expect(t, 0, lines("/workspace", "mine", "given", "the image's"))
		}
	})
}

var accounts = []entry{
	file("etc/passwd", lines("root:x:0:0::/root:/bin/sh", "db:x:999:999::/var/lib/db:/bin/sh", "app:x:1234:2345::/home/app:/bin/sh")),
	file("etc/group", lines("root:x:0:", "audio:x:29:app", "staff:x:50:db,app", "db:x:999:", "app:x:2345:")),
	folder("var/lib/db").owner(999, 999).mode(0o700),
}

func TestUser(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		for _, test := range oneIn(6, []struct{ user, flag, want, groups string }{
			{"app", "", "app 1234 /home/app 2345", " 29 50"},
			{"", "", "user 1000 /home/user 1000", ""},
			{"1234", "", "app 1234 /home/app 2345", " 29 50"},
			{"1234:50", "", "app 1234 /home/app 50", ""},
			{"app:audio", "", "app 1234 /home/app 29", ""},
			{"4321:4322", "", "user 4321 /home/user 4322", ""},
			{"db", "", "db 999 /var/lib/db 999", " 50"},
			{"root", "", "root 0 /root 0", ""},
			{"app", "--user=root", "root 0 /root 0", ""},
			{"app", "--user=user", "app 1234 /home/app 2345", " 29 50"},
			{"root", "--user=user", "user 1000 /home/user 1000", ""},
			{"0:0", "--user=user", "user 1000 /home/user 1000", ""},
		}) {
			r := c.in(c.busybox(v1.Config{User: test.user}, accounts...), "touch ~/a a; echo $(id -un) $(id -u) $HOME $(id -G)", strings.Fields(test.flag)...)
			if want := test.want + c.byIDs(test.groups, "") + "\n"; r.Stdout != want {
				t.Errorf("USER %q %s: got %q, want %q\nstderr: %s", test.user, test.flag, r.Stdout, want, r.Stderr)
			}
		}
	})
}

func TestUnknownUser(t *testing.T) {
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *caller) {
		unknown := c.busybox(v1.Config{User: "ghost"}, accounts...)
		refused(t, c.in(unknown, "echo ran"), `USER "ghost"`, "--user root")
		c.in(unknown, "id -u", "--user", "root").Expect(t, 0, "0\n")
	})
}

// The agent's id is usually 999, which is also that of several databases' images.
func TestUserWithTheAgentsUsualID(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	each(t, func(t *testing.T, c *caller) {
		const script = `grep ^Uid: /proc/1/status | { read -r _ uid _; echo $uid; }; kill -KILL 1 || true; ! cat /proc/1/environ`
		c.in(c.busybox(v1.Config{User: "999"}, accounts...), script).Expect(t, 0, c.byIDs("998\n", "999\n"))
	})
}

func TestEveryUserCanUseWhatIsLent(t *testing.T) {
	each(t, func(t *testing.T, c *caller) {
		c.Write("private", "given\n")
		c.Write("project/sub/a", "old\n")
		const script = "cat /private; echo new >>sub/a; cat sub/a >b; mkdir sub/c; id -u"
		for _, user := range oneIn(3, []string{"1234", "999", "0"}) {
			harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
			c.in(c.busybox(v1.Config{User: user}, accounts...), script, "-w", "project", "-i", "private:/private", "-o", "b").Expect(t, 0, lines("given", user))
			harness.Equal(t, user+"'s export", read(t, c.Dir, "out/b"), "old\nnew\n")
			harness.Equal(t, "the host's file after "+user, read(t, c.Dir, "project/sub/a"), "old\n")
		}
	})
}
