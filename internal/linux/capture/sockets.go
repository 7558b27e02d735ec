//go:build linux

package capture

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// A Socket is one to open, and what to do with it. The first that is bound is the resolver's, and
// the others that are bound are listeners.
type Socket struct {
	Family, Kind, Protocol int
	Bind                   []byte `json:",omitempty"`
	// Send is a netlink request, which is answered only to object.
	Send []byte `json:",omitempty"`
	// Table replaces one of iptables, by the socket option of this Level.
	Table []byte `json:",omitempty"`
	Level int    `json:",omitempty"`
}

// Guest is [Capture.Script] for a program within a virtual machine, whose Linux has IPv6.
func (c *Capture) Guest() []Socket {
	sockets := []Socket{Bound(unix.SOCK_DGRAM, netip.AddrPortFrom(localhost, resolverPort))}
	if !c.Connections {
		return sockets
	}
	loopbacks := []netip.Addr{localhost, netip.IPv6Loopback()}
	for _, address := range loopbacks {
		sockets = append(sockets, Bound(unix.SOCK_STREAM, netip.AddrPortFrom(address, relayPort)))
	}
	return append(sockets, route(routes(loopbacks)), Socket{Family: unix.AF_NETLINK, Kind: unix.SOCK_RAW, Protocol: unix.NETLINK_NETFILTER, Send: redirects(c.Loopback)})
}

// Bound returns a socket of a kind, at an address.
func Bound(kind int, at netip.AddrPort) Socket {
	family, address := socketAddress(at)
	return Socket{Family: family, Kind: kind, Bind: address}
}

func route(request []byte) Socket {
	return Socket{Family: unix.AF_NETLINK, Kind: unix.SOCK_RAW, Protocol: unix.NETLINK_ROUTE, Send: request}
}
