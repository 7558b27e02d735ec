//go:build linux

package rig

import (
	"errors"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// RuntimeClass works on the node. Its handler is runc under another name.
const RuntimeClass = "second"

func (c *Cluster) startControlPlane() error {
	// Not etcd's usual port, which a test might want.
	const etcd = "http://127.0.0.1:23790"
	certificate, key := c.path("certificate.pem"), c.path("key.pem")
	err := errors.Join(
		c.spawn("etcd", exec.Command("etcd", "--data-dir="+c.path("etcd"), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd)),
		c.spawn("kube-apiserver", exec.Command("kube-apiserver",
			"--etcd-servers="+etcd, "--advertise-address="+HostAddress, "--secure-port=443",
			"--service-cluster-ip-range="+ServiceAddress+"/16",
			"--tls-cert-file="+certificate, "--tls-private-key-file="+key, "--token-auth-file="+c.path("tokens.csv"),
			"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
			// Only the node lifecycle controller would lift this plugin's taint.
			"--disable-admission-plugins=TaintNodesByCondition",
			"--service-account-issuer=https://kubernetes.default.svc",
			"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
			"--kubelet-client-certificate="+certificate, "--kubelet-client-key="+key,
			"--kubelet-certificate-authority="+certificate, "--kubelet-preferred-address-types=InternalIP")))
	if err != nil {
		return err
	}
	err = c.await("kube-apiserver", func() error {
		conn, err := net.Dial("tcp", HostAddress+":443")
		if err != nil {
			return err
		}
		conn.Close()
		return c.try("get", "--raw=/readyz")
	})
	if err != nil {
		return err
	}
	alone := []string{"--kubeconfig=" + c.Kubeconfig(), "--leader-elect=false", "--secure-port=0"}
	return errors.Join(
		c.spawn("kube-scheduler", exec.Command("kube-scheduler", alone...)),
		// That controller would evict the pods of nodes that have no kubelet, or a starved one.
		c.spawn("kube-controller-manager", exec.Command("kube-controller-manager",
			append(alone, "--controllers=*,-node-lifecycle-controller", "--root-ca-file="+certificate,
				"--kube-api-qps=200", "--horizontal-pod-autoscaler-sync-period=1s")...)),
		c.apply(`{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: `+RuntimeClass+`}, handler: second}`))
}

// Kubeconfig returns the path of the administrator's.
func (c *Cluster) Kubeconfig() string { return c.path("admin.kubeconfig") }

// Command returns kubectl or helm, ready to run as the administrator.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+c.Kubeconfig(), "KUBECACHEDIR="+c.path("cache"))
	return cmd
}

// Kubectl runs kubectl as the administrator and returns its stdout, trimmed. A failure ends the test.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	stdout, err := output(c.Command("kubectl", args...))
	harness.Must(t, err)
	return stdout
}

// Apply applies a manifest as the administrator. A failure ends the test.
func (c *Cluster) Apply(t testing.TB, manifest string) {
	t.Helper()
	harness.Must(t, c.apply(manifest))
}

func (c *Cluster) apply(manifest string) error {
	cmd := c.Command("kubectl", "apply", "--server-side", "--filename=-")
	// Without the marker, kubectl takes YAML that begins with a brace for JSON.
	cmd.Stdin = strings.NewReader("---\n" + manifest)
	_, err := output(cmd)
	return err
}

func (c *Cluster) try(args ...string) error {
	_, err := output(c.Command("kubectl", args...))
	return err
}
