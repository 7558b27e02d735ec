// Package endpoint says where a workload finds the broker, which is all that a tier knows of it.
package endpoint

import "net/netip"

// Variable holds URL inside a sandbox that has operations. The address is in a range that is
// never routed (RFC 2544), past the gateway's stand-ins, and the same after a restore.
const (
	Variable = "HOTCELL_BROKER"
	URL      = "http://198.19.0.1"
)

// Address returns that of [URL].
func Address() netip.AddrPort { return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 19, 0, 1}), 80) }
