//go:build linux

package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// Node is the name of the one node with a kubelet, and its label kubernetes.io/hostname.
const Node = "vm"

func (c *Cluster) bootNode() error {
	kubelet, err := exec.LookPath("kubelet")
	if err != nil {
		return err
	}
	payload := c.path("payload")
	for _, args := range [][]string{
		{Source("test/kubernetes/rig/node"), payload},
		{os.Getenv(programsVariable) + "/.", payload},
		{kubelet, filepath.Join(payload, "bin")},
		{c.path("certificate.pem"), c.path("key.pem"), payload},
		{c.path("node.kubeconfig"), filepath.Join(payload, "kubeconfig")},
	} {
		if _, err := output(exec.Command("cp", append([]string{"-RL"}, args...)...)); err != nil {
			return err
		}
	}
	vm := exec.Command(Source("test/vm/run"), payload, "boot")
	vm.Env = append(vm.Environ(), "TMPDIR="+c.dir, "HOTCELL_VM_TAP="+tap, "HOTCELL_VM_MEMORY=6G", "HOTCELL_VM_TIMEOUT=24h")
	return c.spawn("node", vm)
}

// AwaitNode returns once the node can run pods of [Busybox] and of [Cluster.AgentImage].
func (c *Cluster) AwaitNode(t testing.TB) {
	t.Helper()
	c.nodeOnce.Do(func() { c.nodeErr = c.furnishNode() })
	harness.Must(t, c.nodeErr)
}

func (c *Cluster) furnishNode() error {
	err := c.await("node", func() error {
		conn, err := dialNode()
		if err == nil {
			conn.Close()
		}
		return err
	})
	if err != nil {
		return err
	}
	// A kept rig has the rules already, unless a test was killed without them.
	if _, err := shell("[[ $(busybox ip rule) == *blackhole* ]] || "+isolate("add"), nil); err != nil {
		return err
	}
	if err := c.importImages(); err != nil {
		return err
	}
	return c.await("node", func() error { return c.try("wait", "--for=condition=Ready", "--timeout=10s", "node/"+Node) })
}

// OnNode runs one line of bash as root in the VM, and returns its output, trimmed. A failure ends the test.
func (c *Cluster) OnNode(t testing.TB, line string) string {
	t.Helper()
	c.AwaitNode(t)
	out, err := shell(line, nil)
	harness.Must(t, err)
	return out
}

// dialNode connects to node/obey.
func dialNode() (net.Conn, error) { return net.DialTimeout("tcp", NodeAddress+":514", 5*time.Second) }

func shell(line string, stdin []byte) (string, error) {
	conn, err := dialNode()
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	_, sendErr := io.Copy(conn, io.MultiReader(strings.NewReader(line+"\n"), bytes.NewReader(stdin)))
	sendErr = errors.Join(sendErr, conn.(*net.TCPConn).CloseWrite())
	reply, err := io.ReadAll(conn)
	out, succeeded := strings.CutSuffix(string(reply), "\nexit 0")
	if !succeeded {
		return "", errors.Join(fmt.Errorf("on the node, %s: %s", line, out), sendErr, err)
	}
	return strings.TrimSpace(out), nil
}

// AddNode registers a roomy node with no kubelet until the test ends. Pods are scheduled
// to it, and never start.
func (c *Cluster) AddNode(t testing.TB, name string, labels map[string]string) {
	t.Helper()
	all := map[string]string{"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
	maps.Copy(all, labels)
	encoded, err := json.Marshal(all)
	harness.Must(t, err)
	// Unlike apply, create keeps a Node's status.
	create := c.Command("kubectl", "create", "--filename=-")
	create.Stdin = strings.NewReader(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q, "labels": %s}, "status": {
		"capacity": {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "110"},
		"conditions": [{"type": "Ready", "status": "True"}]}}`, name, encoded))
	_, err = output(create)
	harness.Must(t, err)
	t.Cleanup(func() {
		c.Kubectl(t, "delete", "node", name)
		// No kubelet will confirm that they have stopped.
		c.Kubectl(t, "delete", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+name, "--force", "--wait=false")
	})
}
