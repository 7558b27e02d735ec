//go:build linux

package pod

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/broker/endpoint"
	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// checkPolicies asks for a policy that closes every pod both ways. Policies only ever add to what
// is allowed, so it refuses one with any rule, whichever pods that selects today.
func checkPolicies(namespace string, policies []kube.NetworkPolicy) error {
	closed := false
	for _, p := range policies {
		if len(p.Spec.Ingress)+len(p.Spec.Egress) > 0 {
			return unavailable(fmt.Errorf("the NetworkPolicy %s/%s allows traffic", namespace, p.Metadata.Name), "delete it: a sandbox's only way out is the gateway")
		}
		closed = closed || len(p.Spec.PodSelector) == 0 && slices.Contains(p.Spec.PolicyTypes, "Ingress") && slices.Contains(p.Spec.PolicyTypes, "Egress")
	}
	if !closed {
		return unavailable(fmt.Errorf("no NetworkPolicy closes the namespace %s", namespace), "add one that selects every pod, for Ingress and Egress, with no rules, as the Helm chart does")
	}
	return nil
}

func (w *wall) checkNamespace(ctx context.Context) error {
	policies, err := w.client.NetworkPolicies(ctx)
	if err != nil {
		return explain("read the namespace's network policies", err)
	}
	return checkPolicies(w.namespace, policies)
}

// targets adds to the Service that every pod tries. This address has just answered, and is worth
// trying where Services are not routed. A pod's loopback is its own, and proves nothing.
func (w *wall) targets() []string {
	if endpoint, err := netip.ParseAddrPort(w.client.Endpoint()); err == nil && !endpoint.Addr().IsLoopback() {
		return []string{endpoint.String()}
	}
	return nil
}

func unenforced(reached string) error {
	return unavailable(fmt.Errorf("the cluster does not enforce NetworkPolicy: a new pod connected to %.100s", reached), "install a network plugin that does, such as Calico or Cilium")
}

// gatewayPorts returns those on which the agent is to listen. With no capability it cannot redirect
// a connection, so it sees only those to the loopback addresses that it has given out for names.
func gatewayPorts(p *tier.Plan) ([]uint16, error) {
	if !p.Connections {
		return nil, nil
	}
	byAddress, ports := len(p.Loopback) > 0, []uint16{80, 443}
	for _, target := range p.Targets {
		byAddress, ports = byAddress || target.Range.IsValid(), append(ports, target.Ports...)
	}
	if byAddress {
		return nil, errors.New("a pod reaches hosts only by name, so no rule may lead to an address: allow a name, and pin it with --resolve NAME=ADDR")
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

func gatewayEnv(p *tier.Plan) map[string]string {
	if p.Broker == nil {
		return nil
	}
	address := endpoint.Address().Addr().As4()
	address[0] = agent.LoopbackNet
	return map[string]string{endpoint.Variable: "http://" + netip.AddrFrom4(address).String()}
}
