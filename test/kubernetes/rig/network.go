//go:build linux

package rig

import (
	"os/exec"
	"strings"
	"testing"
)

// The files in node/ repeat these.
const (
	// HostAddress is where pods reach what the tests serve, and the API server on port 443.
	HostAddress = "10.200.0.1"
	// ServiceAddress is that of the Service "kubernetes". No kube-proxy runs, so no other Service is routed.
	ServiceAddress = "10.96.0.1"
	// NodeAddress is the VM's.
	NodeAddress = "10.200.0.2"

	podRange     = "10.244.0.0/16"
	sandboxRange = "10.244.1.0/24"
	tap          = "node"
)

func makeNetwork() error {
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(strings.Join([]string{
		// In a lab every address is local, but the node's must lead to it.
		"route delete local default dev lo table local",
		"address add " + ServiceAddress + "/32 dev lo",
		"tuntap add " + tap + " mode tap",
		"address add " + HostAddress + "/24 dev " + tap,
		"link set " + tap + " up",
		"route add " + podRange + " via " + NodeAddress,
	}, "\n") + "\n")
	_, err := output(ip)
	return err
}

// isolate gives a command that adds or deletes the rules that drop all packets to and from
// sandboxes. They stand in for a network plugin that enforces deny-all, and read no policy.
func isolate(verb string) string {
	return "for side in from to; do busybox ip rule " + verb + " $side " + sandboxRange + " type blackhole; done"
}

// IgnoreNetworkPolicy connects the pods of every [Release.Sandboxes] to the network until the
// test ends, as in a cluster that ignores NetworkPolicy. The test must not be parallel.
func (c *Cluster) IgnoreNetworkPolicy(t testing.TB) {
	t.Helper()
	c.OnNode(t, isolate("del"))
	t.Cleanup(func() { c.OnNode(t, isolate("add")) })
}
