//go:build linux

package rig

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A Release is the chart, installed under the name "hotcell" for one test.
type Release struct {
	// Namespace holds the replicas, and Sandboxes the pods of the pod tier.
	Namespace, Sandboxes string

	cluster *Cluster
}

// Chart returns the chart's folder.
func Chart() string { return Source("deploy/helm/hotcell") }

// NewRelease makes a namespace that lasts until the test ends, and installs nothing yet.
func (c *Cluster) NewRelease(t testing.TB) *Release {
	t.Helper()
	id := strings.ToLower(rand.Text()[:8])
	// node/by-namespace knows the second prefix.
	r := &Release{Namespace: "hotcell-" + id, Sandboxes: "sandboxes-" + id, cluster: c}
	c.Kubectl(t, "create", "namespace", r.Namespace)
	t.Cleanup(func() {
		c.Kubectl(t, "delete", "namespace", "--ignore-not-found", "--wait=false", r.Namespace, r.Sandboxes)
	})
	return r
}

// Install installs the chart with the pod tier on, and with values as helm's --set takes them.
// Its replicas fit no node, so that the test's own hotcell can act in their place, with [Release.Env].
func (c *Cluster) Install(t testing.TB, values ...string) *Release {
	t.Helper()
	r := c.NewRelease(t)
	r.Helm(t, "install", append([]string{"podTier.enabled=true"}, values...)...)
	// No pod is admitted until a controller has made the one, and counted for the other.
	harness.Must(t, c.await("kube-controller-manager", func() error {
		return errors.Join(c.try("get", "--namespace", r.Sandboxes, "serviceaccount/default"),
			c.try("wait", "--namespace", r.Sandboxes, "--for=jsonpath={.status.used.pods}", "resourcequota/sandboxes"))
	}))
	return r
}

// Helm is [Release.TryHelm] that ends the test at a failure, or at a warning.
func (r *Release) Helm(t testing.TB, verb string, values ...string) string {
	t.Helper()
	stdout, stderr, err := r.TryHelm(verb, values...)
	if err != nil || stderr != "" {
		t.Fatalf("helm %s with %q: %v: %s", verb, values, err, stderr)
	}
	return stdout
}

// TryHelm runs helm's install, upgrade or template with the required values, and then the given ones.
func (r *Release) TryHelm(verb string, values ...string) (stdout, stderr string, err error) {
	args := []string{verb, "hotcell", Chart(), "--namespace", r.Namespace}
	for _, value := range append([]string{
		"image.repository=" + agentRepository, "image.tag=none", "existingSecret=hotcell", "bucket=s3://hotcell",
		"podTier.namespace=" + r.Sandboxes, "nodeSelector.rig=nowhere",
	}, values...) {
		args = append(args, "--set", value)
	}
	var out, complaints strings.Builder
	helm := r.cluster.Command("helm", args...)
	helm.Stdout, helm.Stderr = &out, &complaints
	err = helm.Run()
	return out.String(), complaints.String(), err
}

// Kubeconfig returns a file that anyone may read, with nothing but a token of the chart's ServiceAccount.
func (r *Release) Kubeconfig(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "hotcell-kubeconfig-")
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "kubeconfig")
	harness.Must(t, r.cluster.writeKubeconfig(path, r.cluster.Kubectl(t, "create", "token", "--namespace", r.Namespace, "hotcell")))
	harness.Must(t, os.Chmod(dir, 0o755))
	harness.Must(t, os.Chmod(path, 0o644))
	return path
}

// Env waits for the node, and returns the variables that give hotcell the pod tier with a replica's rights.
func (r *Release) Env(t testing.TB) []string {
	t.Helper()
	return []string{
		"KUBECONFIG=" + r.Kubeconfig(t),
		"HOTCELL_POD_NAMESPACE=" + r.Sandboxes,
		"HOTCELL_POD_AGENT_IMAGE=" + r.cluster.AgentImage(t),
		// Away from the nodes that [Cluster.AddNode] makes for other tests.
		"HOTCELL_POD_NODE_SELECTOR=kubernetes.io/hostname=" + Node,
	}
}
