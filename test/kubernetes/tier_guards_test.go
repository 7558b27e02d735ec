//go:build linux && kubernetes

package kubernetes_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

// Not parallel, since it opens the network of every sandbox.
func TestPodIsRefusedWhereNetworkPolicyIsIgnored(t *testing.T) {
	u := newPodUser(t)
	u.cluster.IgnoreNetworkPolicy(t)
	harness.Contains(t, u.sh("echo ran").Expect(t, 125, "").Stderr, "does not enforce NetworkPolicy")
	u.expectNoPod()
}

func TestPodIsRefusedUnlessItsNamespaceIsClosed(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	u.cluster.Apply(t, fmt.Sprintf(`{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "dns", "namespace": %q},
		"spec": {"podSelector": {}, "egress": [{"ports": [{"port": 53}]}]}}`, u.namespace))
	harness.Contains(t, u.sh("echo ran").Expect(t, 125, "").Stderr, "/dns allows traffic")
	u.cluster.Kubectl(t, "delete", "networkpolicies", "--all", "--namespace", u.namespace)
	harness.Contains(t, u.sh("echo ran").Expect(t, 125, "").Stderr, "no NetworkPolicy closes")
}

func TestPodIsRefusedIfAWebhookGivesItAToken(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	const patch = `[{"op": "add", "path": "/spec/volumes/-", "value": {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}},
		{"op": "add", "path": "/spec/containers/0/volumeMounts/-", "value": {"name": "token", "mountPath": "/token"}}]`
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "allowed": true, "patchType": "JSONPatch", "patch": %q}}`,
			review.Request.UID, base64.StdEncoding.EncodeToString([]byte(patch)))
	}))
	defer webhook.Close()
	u.cluster.Apply(t, fmt.Sprintf(`{"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": %[1]q},
		"webhooks": [{"name": "token.rig.invalid", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": %[2]q, "caBundle": %[3]q},
		"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": %[1]q}},
		"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]}]}`,
		u.namespace, webhook.URL, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))))
	defer u.cluster.Kubectl(t, "delete", "mutatingwebhookconfiguration", u.namespace)
	harness.Eventually(t, time.Minute, "the API server to call the webhook", func() bool {
		said, _ := u.cluster.Command("kubectl", "run", "trial", "--image=none", "--dry-run=server", "--namespace", u.namespace).CombinedOutput()
		return strings.Contains(string(said), "/spec/volumes") || strings.Contains(string(said), "PodSecurity")
	})
	harness.Contains(t, u.sh("ls /token").Expect(t, 125, "").Stderr, "admission changed the pod's spec.containers[0].volumeMounts")
	u.expectNoPod()
}

func TestPodsAgentCannotBeCoveredThroughALink(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	harness.Must(t, os.Chmod(u.Write("impostor", "#!/bin/sh\necho impostor >&2\n"), 0o755))
	u.sh("/run/hotcell/agent 2>&1; awk '/^Seccomp_filters:/ {print $2}' /proc/self/status",
		"--image="+rig.Linked, "--input=impostor:/var/run/hotcell/agent").Expect(t, 0, "impostor\n2\n")
}

func TestPodIsRefusedAVolumeThatItCouldFill(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	harness.Contains(t, u.sh("touch /data/open/x && echo wrote", "--image="+rig.WithVolume).Expect(t, 125, "").Stderr, `"/data"`, "ignore_image_defined_volumes")
	u.expectNoPod()
}

func TestPodCannotTakeAWholeNode(t *testing.T) {
	t.Parallel()
	u := newPodUser(t)
	u.Env = append(u.Env, "HOTCELL_POD_NODE_SELECTOR=pool=none", "HOTCELL_POD_START_TIMEOUT=5s")
	for flag, said := range map[string]string{"--memory=250g": "memory usage per Container is 16Gi", "--disk=1024g": "ephemeral-storage usage per Container is 20Gi"} {
		harness.Contains(t, u.sh("true", flag, "--best-effort").Expect(t, 125, "").Stderr, said, "ask for less memory or disk")
	}
	harness.Equal(t, "the quota of pods", u.cluster.Kubectl(t, "get", "-n", u.namespace, "resourcequota/sandboxes", "-o=jsonpath={.spec.hard.pods}"), "500")
}

// The nodes have no kubelet, so a pod that is bound to one stays there, even once it is deleted.
func TestDedicatedPodsNeverShareANode(t *testing.T) {
	t.Parallel()
	u, neighbour := newPodUser(t), newPodUser(t)
	for _, user := range []*podUser{u, neighbour} {
		user.Env = append(user.Env, "HOTCELL_POD_NODE_SELECTOR=pool="+u.namespace)
	}
	addNode := func(name string) { u.cluster.AddNode(t, u.namespace+"-"+name, map[string]string{"pool": u.namespace}) }
	start := func(user *podUser, flags ...string) {
		cmd := user.command("true", flags...)
		harness.Must(t, cmd.Start())
		t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	}
	// placed waits until the scheduler has decided on so many of a user's pods, and returns the nodes of those that have one.
	placed := func(user *podUser, decided int) []string {
		harness.Eventually(t, time.Minute, "the scheduler", func() bool { return len(user.pods(`.status.conditions[?(@.type=="PodScheduled")].status`)) == decided })
		return slices.Sorted(slices.Values(user.pods(".spec.nodeName")))
	}
	expect := func(what string, got []string, want ...string) {
		t.Helper()
		harness.Equal(t, what, strings.ReplaceAll(strings.Join(got, " "), u.namespace+"-", ""), strings.Join(want, " "))
	}

	addNode("shared")
	start(neighbour)
	start(neighbour)
	expect("where two ordinary sandboxes are", placed(neighbour, 2), "shared", "shared")
	addNode("a")
	addNode("b")
	for range 4 {
		start(u, "--dedicated")
	}
	placed(u, 4)
	harness.Eventually(t, time.Minute, "the new nodes to be taken", func() bool { return len(u.pods(".spec.nodeName")) >= 2 })
	expect("where four dedicated ones are", placed(u, 4), "a", "b")

	u.cluster.Kubectl(t, "cordon", u.namespace+"-shared")
	start(neighbour)
	expect("where the ordinary ones are, with a third", placed(neighbour, 3), "shared", "shared")

	u.cluster.Kubectl(t, "delete", "pods", "--namespace", u.namespace, "--all", "--wait=false")
	u.Env = append(u.Env, "HOTCELL_POD_START_TIMEOUT=5s")
	harness.Contains(t, u.sh("true", "--dedicated").Expect(t, 125, "").Stderr, "no node takes it", "anti-affinity")
}

func TestOrphanedPodsAreCollected(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	_, stdin, wait := u.hold("true")
	live := u.pods(".metadata.name")[0]

	// One maker dies with its sandbox running, and one before its pod has found a node.
	running, _, _ := u.hold("(trap '' TERM HUP; sleep 600) & true")
	harness.Must(t, running.Process.Signal(syscall.SIGKILL))
	unplaced := u.command("true")
	unplaced.Env = append(unplaced.Env, "HOTCELL_POD_NODE_SELECTOR=pool=none", "HOTCELL_POD_START_TIMEOUT=10s")
	harness.Must(t, unplaced.Start())
	harness.Eventually(t, time.Minute, "the third pod", func() bool { return len(u.pods(".metadata.name")) == 3 })
	_, _, _ = unplaced.Process.Kill(), unplaced.Wait(), running.Wait()

	harness.Eventually(t, 2*time.Minute, "the orphans to go", func() bool {
		time.Sleep(3 * time.Second)
		sweeper := u.command("true")
		sweeper.Env = append(sweeper.Env, "HOTCELL_POD_NODE_SELECTOR=pool=none", "HOTCELL_POD_START_TIMEOUT=1s")
		u.Start(sweeper)().Expect(t, 125, "")
		return slices.Equal(u.pods(".metadata.name"), []string{live})
	})
	harness.Must(t, stdin.Close())
	wait().Expect(t, 0, "")
}

// The node stops the agent, as a workload could where its kernel lets it.
func TestADeadReplicasRunningPodIsCollected(t *testing.T) {
	slowPodTest(t)
	u := newPodUser(t)
	u.Env = append(u.Env, harness.DatabaseEnv(harness.PostgresOwner(t).StartPostgres(rig.HostAddress).URL(t, rig.HostAddress, "orphans"))...)
	server, client := u.servePods(rig.Busybox)
	_, err := client.Create(t.Context(), hotcell.Options{Template: "pod"})
	harness.Must(t, err)
	_, container, _ := strings.Cut(u.pods(".status.containerStatuses[0].containerID")[0], "://")
	u.cluster.OnNode(t, "ctr -n k8s.io tasks kill --signal STOP "+container)
	harness.Must(t, server.Cmd.Process.Kill())
	u.Serve("--pool=0") // it takes the place of the first
	harness.Eventually(t, 2*time.Minute, "the pod to go", func() bool { return len(u.pods(".metadata.name")) == 0 })
}
