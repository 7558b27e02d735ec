//go:build linux

package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// gVisor's network stack has iptables and no nftables, and only a program inside can reach it.

// Netstack is [Capture.Script] for a program within gVisor.
func (c *Capture) Netstack() []Socket {
	sockets := []Socket{Bound(unix.SOCK_DGRAM, netip.AddrPortFrom(localhost, resolverPort))}
	if !c.Connections {
		return sockets
	}
	sockets = append(sockets, route(secondAddress()))
	for _, address := range []netip.Addr{localhost, netip.IPv6Loopback()} {
		listener, level := Bound(unix.SOCK_STREAM, netip.AddrPortFrom(address, relayPort)), unix.SOL_IP
		if address.Is6() {
			level = unix.SOL_IPV6
		}
		// It takes a default route only if the destination is spelled out.
		everywhere := attribute(unix.RTA_DST, make([]byte, address.BitLen()/8))
		sockets = append(sockets, listener, route(localRoute(address, everywhere)),
			Socket{Family: listener.Family, Kind: unix.SOCK_RAW, Protocol: unix.IPPROTO_TCP, Level: level, Table: natTable(address, c.Loopback)})
	}
	return sockets
}

// natTable is the ruleset of [redirects] for the family of own, as a struct ipt_replace.
func natTable(own netip.Addr, loopback []netip.AddrPort) []byte {
	const accept = -2 // -NF_ACCEPT - 1
	pass, redirect := extension("", number32(accept)), redirectTarget(own.Is6())
	all, local := netip.PrefixFrom(own, 0).Masked(), netip.PrefixFrom(own, own.BitLen())
	if own.Is4() {
		local = netip.PrefixFrom(own, 8).Masked()
	}
	var output [][]byte
	for _, at := range loopback {
		if at.Addr().Is6() == own.Is6() {
			ports := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16([]byte{0, 0, 0xff, 0xff}, at.Port()), at.Port())
			output = append(output, entry(netip.PrefixFrom(at.Addr(), own.BitLen()), unix.IPPROTO_TCP, extension("tcp", append(ports, 0, 0, 0, 0)), redirect))
		}
	}
	output = append(output, entry(local, 0, nil, pass), entry(all, unix.IPPROTO_TCP, nil, redirect))

	// Each chain ends with its policy.
	var rules []byte
	var hooks, count int
	var starts, ends [unix.NF_INET_NUMHOOKS]int
	for _, hook := range []int{unix.NF_INET_PRE_ROUTING, unix.NF_INET_LOCAL_IN, unix.NF_INET_LOCAL_OUT, unix.NF_INET_POST_ROUTING} {
		if starts[hook] = len(rules); hook == unix.NF_INET_LOCAL_OUT {
			rules, count = append(rules, slices.Concat(output...)...), count+len(output)
		}
		ends[hook], hooks = len(rules), hooks|1<<hook
		rules, count = append(rules, entry(all, 0, nil, pass)...), count+1
	}
	const counters = 4 + 8 // how many are wanted back, and where
	return slices.Concat(padded([]byte("nat"), 32), number32(hooks, count, len(rules)), number32(starts[:]...), number32(ends[:]...), make([]byte, counters), rules)
}

// entry is a struct ipt_entry or ip6t_entry. A protocol of zero is any.
func entry(to netip.Prefix, protocol uint16, match, target []byte) []byte {
	// The addresses and their masks, four names of interfaces, and then the protocol.
	width := to.Addr().BitLen() / 8
	protocolAt := 4*width + 4*unix.IFNAMSIZ
	e, offsetsAt := make([]byte, 112), 88
	if to.Addr().Is6() {
		const hasProtocol = 1 // IP6T_F_PROTO
		if e, offsetsAt = make([]byte, 168), 140; protocol != 0 {
			e[protocolAt+3] = hasProtocol
		}
	}
	copy(e[width:], to.Addr().AsSlice())
	for i := range to.Bits() / 8 {
		e[3*width+i] = 0xff
	}
	binary.NativeEndian.PutUint16(e[protocolAt:], protocol)
	binary.NativeEndian.PutUint16(e[offsetsAt:], uint16(len(e)+len(match)))
	binary.NativeEndian.PutUint16(e[offsetsAt+2:], uint16(len(e)+len(match)+len(target)))
	return slices.Concat(e, match, target)
}

// redirectTarget holds a struct nf_nat_range, or for IPv4 a list of one nf_nat_ipv4_range.
func redirectTarget(ipv6 bool) []byte {
	head, addresses := number32(1, unix.NF_NAT_RANGE_PROTO_SPECIFIED), 2*4
	if ipv6 {
		head, addresses = number32(unix.NF_NAT_RANGE_PROTO_SPECIFIED), 2*16
	}
	return extension("REDIRECT", slices.Concat(head, make([]byte, addresses), port(relayPort), port(relayPort)))
}

// extension is a struct xt_entry_match or xt_entry_target, of revision 0.
func extension(name string, data []byte) []byte {
	const header = 32
	data = padded(data, (len(data)+7)&^7)
	return slices.Concat(binary.NativeEndian.AppendUint16(nil, uint16(header+len(data))), padded([]byte(name), header-2), data)
}

func padded(b []byte, size int) []byte { return append(b, make([]byte, size-len(b))...) }

func number32(values ...int) (b []byte) {
	for _, value := range values {
		b = binary.NativeEndian.AppendUint32(b, uint32(value))
	}
	return b
}
