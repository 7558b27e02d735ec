package hosts_test

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/verify"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// sh runs a script as root, which must succeed, and returns its stdout.
func sh(t *testing.T, script string) string {
	t.Helper()
	r := host{}.exec(t, "bash", "-ec", script)
	if r.Code != 0 {
		t.Fatalf("%s: exit %d\n%.4000s%.4000s", script, r.Code, r.Stdout, r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

func unitHas(t *testing.T, property string) string {
	t.Helper()
	return sh(t, "systemctl show --value hotcell -p "+property)
}

func isServing() bool {
	reply, err := http.Get("http://127.0.0.1:7070/health")
	return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
}

func awaitServer(t *testing.T) {
	t.Helper()
	harness.Eventually(t, 2*time.Minute, "the server", func() bool { time.Sleep(time.Second); return isServing() })
}

// TestThePackage takes the .deb through its life. Each step starts where the last one ended.
func TestThePackage(t *testing.T) {
	inVM(t)
	packages := os.Getenv("HOTCELL_TEST_PACKAGES")
	if packages == "" {
		t.Skip("the part `package` of test/vm/suite runs this, in a guest of its own")
	}
	t.Chdir(packages)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(sh(t, "journalctl -u hotcell -n 60 -o cat"))
		}
	})
	sh(t, "dpkg -i first.deb; install runsc /usr/local/bin/")
	harness.Equal(t, "the unit after installing", unitHas(t, "ActiveState")+" "+unitHas(t, "UnitFileState"), "inactive disabled")
	harness.Equal(t, "the profiles for an AppArmor that cannot parse ours", sh(t, "find /etc/apparmor.d -name hotcell"), "")
	harness.Equal(t, "systemd's complaints", sh(t, "systemd-analyze verify --man=no hotcell.service 2>&1"), "")
	t.Log(sh(t, "systemd-analyze security --threshold=50 hotcell.service | tail -n 1; exit ${PIPESTATUS[0]}"))

	sh(t, "systemctl enable --now hotcell")
	awaitServer(t)
	const asServer = "cd /; runuser -u hotcell -- hotcell "
	harness.Equal(t, "the keys after the first start", sh(t, asServer+"key list --json"), "[]")
	t.Setenv("E2B_API_KEY", sh(t, asServer+"key create --tenant default"))
	inSandbox := func(t *testing.T, flags, command string) string {
		t.Helper()
		return sh(t, "id=$(hotcell sandbox create "+flags+"); trap 'hotcell sandbox kill $id' EXIT; hotcell sandbox exec "+command)
	}
	const answer = `$id -- expr 6 '*' 7`

	t.Run("sandboxes", func(t *testing.T) {
		harness.Equal(t, "the server's user", sh(t, "ps -o user= "+unitHas(t, "MainPID")), "hotcell")
		for _, tier := range []string{"container", "process", "gvisor"} {
			harness.Equal(t, "the answer on "+tier, inSandbox(t, "--tier "+tier, answer), "42")
		}
		harness.Equal(t, "a sandbox's umask", inSandbox(t, "", "$id -- sh -c umask"), "0022")
		harness.Contains(t, inSandbox(t, "", `$id -- python3 -c 'import os, pty; print(os.ttyname(pty.openpty()[1]))'`), "/dev/pts/")
		harness.Contains(t, sh(t, "cat /var/lib/hotcell/.local/state/hotcell/receipts/*.json"), `"cgroup v2"`)
	})
	t.Run("reload", func(t *testing.T) {
		sh(t, "echo 'pol = 1' >>/etc/hotcell/hotcell.toml; if systemctl reload hotcell; then exit 1; fi")
		sh(t, "sed -i 's/^pol =/pool =/' /etc/hotcell/hotcell.toml; systemctl reload hotcell")
		harness.Eventually(t, time.Minute, "the reload", func() bool { return strings.Contains(sh(t, "journalctl -u hotcell"), "has been reloaded") })
	})
	t.Run("crash", func(t *testing.T) {
		sh(t, "hotcell sandbox create; kill -KILL "+unitHas(t, "MainPID"))
		awaitServer(t)
		harness.Equal(t, "the answer", inSandbox(t, "", answer), "42")
	})
	t.Run("upgrade", func(t *testing.T) {
		before := unitHas(t, "MainPID")
		sh(t, "dpkg -i next.deb; grep -x 'pool = 1' /etc/hotcell/hotcell.toml")
		awaitServer(t)
		harness.Equal(t, "the old server running", unitHas(t, "MainPID") == before, false)
		harness.Equal(t, "the unit", unitHas(t, "UnitFileState"), "enabled")
		harness.Equal(t, "the answer, with the old key", inSandbox(t, "", answer), "42")
	})
	t.Run("stop", func(t *testing.T) {
		// The command ends only once the drain has begun.
		harness.Equal(t, "what a command says in a drain", inSandbox(t, "", `$id -- sh -c 'echo begun; read -r word; echo $word' >/run/said < <(
			until [ -s /run/said ]; do sleep 1; done
			systemctl stop --no-block hotcell
			until journalctl -u hotcell -n 1 | grep -q draining; do sleep 1; done
			echo served); tail -n 1 /run/said`), "served")
		sh(t, "systemctl stop hotcell")
		harness.Equal(t, "the unit's result", unitHas(t, "Result"), "success")
		vanishes(t, "pgrep -au hotcell; find /sys/fs/cgroup -name hotcell.service")
	})
	t.Run("verify", func(t *testing.T) {
		for _, tier := range []string{"container", "process", "wasm"} {
			t.Run(tier, func(t *testing.T) { verifyUnderTheUnit(t, tier) })
		}
	})
	t.Run("subordinate ids", func(t *testing.T) {
		sh(t, `usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 hotcell
			install -D -m 644 -t /etc/systemd/system/hotcell.service.d /usr/share/hotcell/subordinate-ids.conf
			systemctl daemon-reload; systemctl restart hotcell`)
		awaitServer(t)
		harness.Equal(t, "a file's owner", inSandbox(t, "", "--user root $id -- sh -c 'touch /tmp/f; chown 7 /tmp/f; stat -c %u /tmp/f'"), "7")
		t.Log(sh(t, "systemd-analyze security hotcell.service | tail -n 1"))
	})

	journal := sh(t, "journalctl --all")
	harness.Contains(t, journal, "there is no key yet")
	harness.Equal(t, "a key being in the journal", strings.Contains(journal, "e2b_"), false)

	harness.Contains(t, sh(t, "dpkg --purge hotcell"), "/var/lib/hotcell is kept")
	harness.Equal(t, "the server being up", isServing(), false)
	vanishes(t, "pgrep -au hotcell; find /etc/hotcell* /usr/bin/hotcell /usr/share/hotcell /etc/systemd/system/*/hotcell.service 2>/dev/null")
	sh(t, "test -s /var/lib/hotcell/.local/state/hotcell/hotcell.db")
}

// verifyUnderTheUnit runs `hotcell verify` in the server's place, with all of its unit's settings.
// It shares the cgroup with its own runs, so it checks the weaker enforcers of limits.
func verifyUnderTheUnit(t *testing.T, tier string) {
	const dropIn = "/run/systemd/system/hotcell.service.d/verify.conf"
	defer sh(t, "rm "+dropIn+"; systemctl daemon-reload")
	sh(t, "install -D -m 644 /dev/stdin "+dropIn+` <<END
[Service]
Type=oneshot
Restart=no
ExecStart=
ExecStart=-/usr/bin/hotcell verify --json --tier `+tier+`
StandardOutput=truncate:/run/verify.json
StandardError=journal
END
systemctl daemon-reload; systemctl start hotcell`)
	report := decode[verify.Report](t, sh(t, "cat /run/verify.json"))
	for _, check := range report.Checks {
		if check.Status == verify.Broken {
			t.Errorf("%+v", check)
		} else if check.Status != verify.Held {
			t.Logf("%s: %s", check.Status, check.Name)
		}
	}
	if held := report.Count(verify.Held); held == 0 {
		t.Errorf("nothing held: %+v", report.Tiers)
	} else {
		t.Logf("%d of %d checks held", held, len(report.Checks))
	}
}
