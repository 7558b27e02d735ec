//go:build linux && kubernetes

package kubernetes_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// The chart's own pods, on the real kubelet, with a real database and bucket.
func TestChartsReplicasRunSandboxes(t *testing.T) {
	c := rig.Use(t)
	if os.Getenv("HOTCELL_TEST_ALL") == "" {
		t.Skip("missing: HOTCELL_TEST_ALL=1, since this takes minutes")
	} else if !netlab.Inside() {
		t.Skip("missing: a rig that is not a kept one, for SeaweedFS")
	}
	harness.Need(t, "weed")
	bucket, err := harness.StartBucket(rig.HostAddress + ":8333")
	harness.Must(t, err)
	defer bucket.Stop()
	database := harness.PostgresOwner(t).StartPostgres(rig.HostAddress)

	for _, test := range []struct {
		profile string
		tier    contract.Tier
		values  []string
	}{
		{"privileged", contract.Container, nil},
		{"userNamespace", contract.Container, nil},
		{"restricted", contract.Process, nil},
		{"restricted", contract.Pod, []string{"podTier.enabled=true", "config=pool = 0\ntenant.acme.limits.disk = '200m'\ntemplate.base = '" + rig.Busybox + "'"}},
	} {
		name := strings.ToLower(test.profile) + "_" + string(test.tier)
		t.Run(name, func(t *testing.T) {
			image := c.AgentImage(t)
			if test.profile == "userNamespace" && c.Kubectl(t, "get", "node", rig.Node, "-o=jsonpath={.status.runtimeHandlers[0].features.userNamespaces}") != "true" {
				t.Skip("missing: HOTCELL_TEST_CONTAINERD=2, for pods with a user namespace")
			}
			r := c.NewRelease(t)
			secret := []string{"create", "secret", "generic", "-n", r.Namespace, "hotcell"}
			for _, variable := range append(harness.DatabaseEnv(database.URL(t, rig.HostAddress, name)), bucket.Env(name)...) {
				secret = append(secret, "--from-literal="+variable)
			}
			c.Kubectl(t, secret...)
			_, tag, _ := strings.Cut(image, ":")
			r.Helm(t, "install", append(test.values, "profile="+test.profile, "tier="+string(test.tier), "image.tag="+tag, "bucket="+bucket.URL(name), "replicas=2",
				"nodeSelector=null", "resources.requests.cpu=100m", "resources.requests.memory=256Mi")...)
			t.Cleanup(func() {
				if t.Failed() {
					logs, _ := c.Command("kubectl", "logs", "-n", r.Namespace, "--prefix", "-l=app.kubernetes.io/name=hotcell").CombinedOutput()
					t.Logf("%s\n%s", c.Kubectl(t, "events", "-n", r.Namespace), logs)
				}
			})
			c.Kubectl(t, "wait", "-n", r.Namespace, "--for=jsonpath={.status.readyReplicas}=2", "--timeout=5m", "statefulset/hotcell")
			useReplicas(t, r, test.tier)
			// In less than the grace period, so not by SIGKILL.
			c.Kubectl(t, "delete", "-n", r.Namespace, "statefulset/hotcell", "--cascade=foreground", "--timeout=4m")
		})
	}
}

// lookAround names those of a replica's belongings that it can read.
const lookAround = `exec 2>/dev/null
	[ -z "$(ls /var/lib/hotcell/state)" ] || echo state
	[ -z "$(cat /etc/hotcell/hotcell.toml)" ] || echo config
	! grep -q HOTCELL_CLUSTER_KEY /proc/[0-9]*/environ || echo key`

// useReplicas creates a sandbox on one replica, and runs a command in it by way of the other.
func useReplicas(t *testing.T, r *rig.Release, tier contract.Tier) {
	c := rig.Use(t)
	key := c.Kubectl(t, "exec", "-n", r.Namespace, "hotcell-0", "--", "hotcell", "key", "create", "--tenant", "acme")
	// As the Service has them, though the rig does not route its address.
	addresses := strings.Fields(chartField(t, r, "endpointslices", "{..addresses[0]}"))
	if len(addresses) != 2 {
		t.Fatalf("the Service leads to %q", addresses)
	}
	var clients []*hotcell.Client
	for _, address := range addresses {
		client, err := hotcell.New(hotcell.Config{URL: "http://" + address + ":7070", Key: key})
		harness.Must(t, err)
		clients = append(clients, client)
	}
	created := whenAvailable(t, func() (*hotcell.Sandbox, error) { return clients[0].Create(t.Context(), hotcell.Options{}) })
	sandbox := whenAvailable(t, func() (*hotcell.Sandbox, error) { return clients[1].Find(t.Context(), created.ID) })
	var output strings.Builder
	_, err := sandbox.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "echo ran >file; cat file; " + lookAround}, Stdout: &output})
	harness.Must(t, err)
	harness.Equal(t, "the sandbox's output", output.String(), "ran\n")
	harness.Equal(t, "what the replica itself finds", c.Kubectl(t, "exec", "-n", r.Namespace, "hotcell-0", "--", "sh", "-c", lookAround), "state\nconfig\nkey")
	harness.Must(t, sandbox.Kill(t.Context()))
	receipt := whenAvailable(t, func() (*hotcell.Receipt, error) { return clients[1].Receipt(t.Context(), created.ID) })
	var recorded struct{ Tier contract.Tier }
	harness.Must(t, json.Unmarshal(receipt.JSON, &recorded))
	harness.Equal(t, "the receipt's tier", recorded.Tier, tier)
}

// whenAvailable tries again after a 503. Under emulation a replica can take longer to shake hands than its peer waits.
func whenAvailable[T any](t *testing.T, call func() (T, error)) (result T) {
	t.Helper()
	var err error
	harness.Eventually(t, 2*time.Minute, "an answer other than 503", func() bool {
		result, err = call()
		refusal, refused := errors.AsType[*hotcell.Error](err)
		return !refused || refusal.Status != http.StatusServiceUnavailable
	})
	harness.Must(t, err)
	return result
}
