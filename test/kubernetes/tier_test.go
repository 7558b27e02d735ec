//go:build linux && kubernetes

package kubernetes_test

import (
	"bufio"
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

// A podUser has a release of their own, and only the rights that it gives a replica.
type podUser struct {
	*harness.Caller
	cluster   *rig.Cluster
	namespace string
	t         *testing.T
}

func newPodUser(t *testing.T) *podUser {
	t.Helper()
	cluster := rig.Use(t)
	release, caller := cluster.Install(t), harness.New(t)
	caller.Env, caller.Tier, caller.Patience = release.Env(t), contract.Pod, 5*time.Minute
	return &podUser{caller, cluster, release.Sandboxes, t}
}

// slowPodTest is for those that CI's default budget has no room for.
func slowPodTest(t *testing.T) {
	t.Helper()
	if os.Getenv("HOTCELL_TEST_ALL") == "" {
		t.Skip("missing: HOTCELL_TEST_ALL=1")
	}
	t.Parallel()
}

func (u *podUser) command(script string, flags ...string) *exec.Cmd {
	return u.Command(append(append([]string{"run", "--image", rig.Busybox, "--memory=256m"}, flags...), "--", "sh", "-c", script)...)
}

func (u *podUser) sh(script string, flags ...string) harness.Result {
	u.t.Helper()
	return u.Start(u.command(script, flags...))()
}

// hold starts a sandbox, and returns once it runs. It lasts until its stdin is closed.
func (u *podUser) hold(script string, flags ...string) (cmd *exec.Cmd, stdin io.Closer, wait func() harness.Result) {
	u.t.Helper()
	cmd = u.command(script+"; echo; cat", flags...)
	stdin, err := cmd.StdinPipe()
	harness.Must(u.t, err)
	stdout, err := cmd.StdoutPipe()
	harness.Must(u.t, err)
	wait = u.Start(cmd)
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		u.t.Fatal(wait().Stderr)
	}
	return cmd, stdin, wait
}

// pods returns a field of each.
func (u *podUser) pods(field string) []string {
	u.t.Helper()
	return strings.Fields(u.cluster.Kubectl(u.t, "get", "pods", "--namespace", u.namespace, "--output=jsonpath={.items[*]"+field+"}"))
}

func (u *podUser) expectNoPod() {
	u.t.Helper()
	if left := u.pods(".metadata.name"); len(left) > 0 {
		u.t.Errorf("pods are left: %v", left)
	}
}

func (u *podUser) read(name string) string {
	u.t.Helper()
	content, err := os.ReadFile(filepath.Join(u.Dir, name))
	harness.Must(u.t, err)
	return string(content)
}

func TestPodRunsAContract(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	u.Write("project/kept.txt", "kept\n")
	u.Write("project/src/changed.txt", "old\n")
	u.Write("data/deep/rows.csv", "1,2\n")
	u.Write("note.txt", "note\n")
	cmd := u.command(`
		cat - in/data/deep/rows.csv /opt/note.txt kept.txt
		whoami; pwd; echo $PATH; env | grep -c KUBERNETES
		awk '/^(CapEff|CapBnd|NoNewPrivs|Seccomp_filters):/ {print $2}' /proc/self/status
		for path in /var/run/secrets /run/secrets; do test -e $path && echo has $path; done
		for path in /x /opt/note.txt in/data/x /run/hotcell/x /run/hotcell/lent/3; do (: >$path) 2>&1 | grep -qi 'read-only' || echo wrote $path; done
		for path in ~/x /tmp/x /dev/shm/x in/x; do : >$path && rm $path; done
		cat /proc/1/environ 2>/dev/null; kill -9 1
		echo new >src/changed.txt; echo made >result.txt; chmod 0 result.txt; exit 3`,
		"-w", "project", "-i", "data:in/data", "-i", "note.txt:/opt/note.txt", "-o", "result.txt", "--patch", "changes.patch", "--cpus=1")
	cmd.Stdin = strings.NewReader("stdin\n")
	r := u.Start(cmd)().Expect(t, 3, "stdin\n1,2\nnote\nkept\nuser\n/workspace\n/usr/local/bin:/usr/bin:/bin\n0\n0000000000000000\n0000000000000000\n1\n2\n")
	u.expectNoPod()

	harness.Contains(t, r.Stderr, "shares its node's kernel")
	harness.Equal(t, "the export", u.read("out/result.txt"), "made\n")
	harness.Contains(t, u.read("changes.patch"), "-old\n+new\n", "+made\n")
	harness.Equal(t, "the files in the patch", r.Receipt.Patch.Files, 2)
	harness.Equal(t, "the workspace's own file", u.read("project/src/changed.txt"), "old\n")
	harness.Contains(t, u.cluster.OnNode(t, "ctr -n k8s.io content ls -q"), r.Receipt.Image.Digest)
	harness.Equal(t, "whether the image is pinned", r.Receipt.Image.Pinned, true)
}

func TestPodLimits(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	u.Env = append(u.Env, "HOTCELL_POD_RUNTIME_CLASS=second")
	// Each attempt has a bound of its own.
	r := u.sh(`
		ulimit -Hn; cat /sys/fs/cgroup/cpu.max
		dd if=/dev/zero of=/tmp/a bs=1M count=6 2>/dev/null; dd if=/dev/zero of=b bs=1M count=6 2>&1 | grep -o 'No space'
		sh -c 'for i in $(seq 40); do sleep 60 & done' 2>&1 >/dev/null | head -1 | grep -o "can't fork"; killall sleep
		sleep 1; dd if=/dev/zero of=/dev/null bs=300M count=1`,
		"--memory=64m", "--disk=8m", "--open-files=99", "--cpus=1.5", "--pids=20", "--best-effort")
	r.Expect(t, 137, "99\n150000 100000\nNo space\ncan't fork\n")
	harness.Equal(t, "the outcome", r.Receipt.Outcome, receipt.Memory)
	harness.Contains(t, strings.Join(r.Receipt.Assumptions, "\n"), "RuntimeClass second")
	u.expectNoPod()
}

func TestPodMeteredLimits(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	for outcome, r := range map[receipt.Outcome]harness.Result{
		receipt.CPUTime: u.sh("while :; do :; done", "--cpu-time=1s", "--timeout=1m", "--best-effort"),
		receipt.Disk:    u.sh("for i in $(seq 200); do : >$i; done; sleep 60", "--inodes=100", "--best-effort"),
		receipt.Timeout: u.sh("trap '' TERM; sleep 60", "--timeout=1s"),
	} {
		harness.Equal(t, "the outcome, after "+r.Stderr, r.Receipt.Outcome, outcome)
	}
}

func TestPodStreamIsWholeAndUnreadableOnTheNode(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	canary := rand.Text()
	text := strings.Repeat(canary+"\n", 150_000)
	cmd := u.command("cat")
	cmd.Stdin = strings.NewReader(text)
	if r := u.Start(cmd)(); r.Stdout != text {
		t.Errorf("%d of %d bytes came back: %s", len(r.Stdout), len(text), r.Stderr)
	}

	_, stdin, wait := u.hold("echo -n " + canary)
	logged := u.cluster.OnNode(t, "cat /var/log/pods/"+u.namespace+"_"+u.pods(".metadata.name")[0]+"_*/sandbox/*.log")
	if logged == "" || strings.Contains(logged, canary) {
		t.Errorf("the node's log should have the output, and only encrypted: %.300q", logged)
	}
	harness.Must(t, stdin.Close())
	wait().Expect(t, 0, "")
}

func TestPodThatCannotStartSaysWhy(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	harness.Contains(t, u.sh("true", "--image=rig.invalid/missing:1").Expect(t, 125, "").Stderr, "did not start", "rig.invalid/missing:1")
	u.expectNoPod()
}

func TestPodDoctor(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	harness.Contains(t, u.Do("doctor").Stdout, "pod: usable (", "kubernetes node "+rig.Node, "the agent's meter (best effort)")
	u.expectNoPod()
}

func TestPodTierUsesItsOwnServiceAccount(t *testing.T) {
	slowPodTest(t)
	cluster := rig.Use(t)
	release, image := cluster.Install(t), cluster.AgentImage(t)
	kubectl := func(args ...string) string {
		return cluster.Kubectl(t, append([]string{"--namespace", release.Namespace}, args...)...)
	}
	kubectl("run", "caller", "--image="+image, "--restart=Never", `--overrides={"spec": {"serviceAccountName": "hotcell", "automountServiceAccountToken": true}}`,
		"--env=HOTCELL_HOME=/tmp/state", "--env=HOTCELL_POD_NAMESPACE="+release.Sandboxes, "--env=HOTCELL_POD_AGENT_IMAGE="+image,
		"--env=HOTCELL_POD_NODE_SELECTOR=kubernetes.io/hostname="+rig.Node, "--", "run", "--tier=pod", "--image="+rig.Busybox, "--memory=64m", "--", "expr", "6", "*", "7001")
	harness.Eventually(t, 5*time.Minute, "the caller's end", func() bool {
		time.Sleep(2 * time.Second)
		return kubectl("get", "pod/caller", "--output=jsonpath={.status.containerStatuses[0].state.terminated}") != ""
	})
	harness.Contains(t, kubectl("logs", "caller"), "42006")
}
