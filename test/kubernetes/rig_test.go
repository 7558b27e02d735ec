//go:build linux && kubernetes

package kubernetes_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/kubernetes/rig"
)

// listeningPod is a pod of the restricted level that answers "open" on port 8080.
func listeningPod(namespace, name string) string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata: {namespace: %s, name: %s}
spec:
  runtimeClassName: %s
  nodeSelector: {kubernetes.io/hostname: %s}
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: main
      image: %s
      command: [nc, -ll, -p, "8080", -e, echo, open]
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`, namespace, name, rig.RuntimeClass, rig.Node, rig.Busybox)
}

// The pod tier's tests of its refusal prove nothing unless this switch works both ways.
func TestTheRigCutsSandboxesOffUnlessToldNotTo(t *testing.T) {
	c := rig.Use(t)
	r := c.Install(t)
	c.AwaitNode(t)
	c.Apply(t, listeningPod(r.Sandboxes, "first")+"---"+listeningPod(r.Sandboxes, "second"))
	c.Kubectl(t, "wait", "-n", r.Sandboxes, "--for=condition=Ready", "--timeout=3m", "pod/first", "pod/second")
	second := c.Kubectl(t, "get", "-n", r.Sandboxes, "pod/second", "-o", "jsonpath={.status.podIP}")
	targets := []string{rig.HostAddress + " 443", rig.ServiceAddress + " 443", rig.NodeAddress + " 10250", second + " 8080"}
	reached := func() int {
		var script string
		for _, target := range targets {
			script += "nc -w 2 " + target + " -e echo reached >/dev/null 2>&1 && echo reached & "
		}
		return strings.Count(c.Kubectl(t, "exec", "-n", r.Sandboxes, "first", "--", "sh", "-c", script+"wait"), "reached")
	}
	harness.Equal(t, "what a sandbox reaches", reached(), 0)
	c.IgnoreNetworkPolicy(t)
	harness.Equal(t, "what it reaches with the policy ignored", reached(), len(targets))
}

func TestTheRigSchedulesToNodesWithoutAKubelet(t *testing.T) {
	c := rig.Use(t)
	r := c.Install(t)
	c.AddNode(t, r.Namespace, nil)
	c.Apply(t, strings.Replace(listeningPod(r.Sandboxes, "first"), "hostname: "+rig.Node, "hostname: "+r.Namespace, 1))
	c.Kubectl(t, "wait", "-n", r.Sandboxes, "--for=jsonpath={.spec.nodeName}="+r.Namespace, "--timeout=1m", "pod/first")
}
