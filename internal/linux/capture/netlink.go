//go:build linux

package capture

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// The requests are sent by a child that runs no Go code, so they are encoded here
// and not by a netlink library, which would want to send them itself.

const loopbackIndex = 1

// routes makes every address local, as `ip route add local default dev lo` does, so
// that a connection to any gets as far as the redirect.
func routes(loopbacks []netip.Addr) []byte {
	requests := secondAddress()
	for _, address := range loopbacks {
		requests = append(requests, localRoute(address, nil)...)
	}
	return requests
}

// secondAddress is there since with none but 127.0.0.1, getaddrinfo may decide that there is no IPv4.
func secondAddress() []byte {
	return message(unix.RTM_NEWADDR, unix.NLM_F_CREATE,
		binary.NativeEndian.AppendUint32([]byte{unix.AF_INET, 8, 0, unix.RT_SCOPE_HOST}, loopbackIndex),
		attribute(unix.IFA_LOCAL, []byte{127, 0, 0, 2}))
}

func localRoute(loopback netip.Addr, destination []byte) []byte {
	family, _ := socketAddress(netip.AddrPortFrom(loopback, 0))
	return message(unix.RTM_NEWROUTE, unix.NLM_F_CREATE,
		[]byte{byte(family), 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0},
		attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)), destination)
}

// redirects is this ruleset, with the first rule once for each of loopback:
//
//	table inet hotcell { chain out {
//		type nat hook output priority 0
//		ip daddr ADDRESS tcp dport PORT redirect to :1
//		ip daddr 127.0.0.0/8 accept
//		ip6 daddr ::1 accept
//		meta l4proto tcp redirect to :1
//	} }
func redirects(loopback []netip.AddrPort) []byte {
	const table, chain, accept = "hotcell", "out", 1
	change := func(kind uint16, attributes ...[]byte) []byte {
		return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE|unix.NLM_F_APPEND, []byte{unix.NFPROTO_INET, 0, 0, 0}, attributes...)
	}
	rule := func(expressions ...[]byte) []byte {
		return change(unix.NFT_MSG_NEWRULE, text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain), nest(unix.NFTA_RULE_EXPRESSIONS, expressions...))
	}
	isTCP := metaIs(unix.NFT_META_L4PROTO, unix.IPPROTO_TCP)
	redirect := slices.Concat(
		load(unix.NFT_REG_1, attribute(unix.NFTA_DATA_VALUE, port(relayPort))),
		expression("redir", number(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1)))
	pass := load(unix.NFT_REG_VERDICT, nest(unix.NFTA_DATA_VERDICT, number(unix.NFTA_VERDICT_CODE, accept)))

	batch := []byte{0, 0, 0, unix.NFNL_SUBSYS_NFTABLES}
	requests := slices.Concat(message(unix.NFNL_MSG_BATCH_BEGIN, 0, batch),
		change(unix.NFT_MSG_NEWTABLE, text(unix.NFTA_TABLE_NAME, table)),
		change(unix.NFT_MSG_NEWCHAIN, text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, chain), text(unix.NFTA_CHAIN_TYPE, "nat"),
			nest(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, 0))))
	for _, at := range loopback {
		const portOffset = 2
		requests = append(requests, rule(goesTo(at.Addr().Is6(), at.Addr().AsSlice()), isTCP, packetHas(unix.NFT_PAYLOAD_TRANSPORT_HEADER, portOffset, port(at.Port())), redirect)...)
	}
	return slices.Concat(requests, rule(goesTo(false, []byte{127}), pass), rule(goesTo(true, netip.IPv6Loopback().AsSlice()), pass),
		rule(isTCP, redirect), message(unix.NFNL_MSG_BATCH_END, 0, batch))
}

// goesTo matches a destination address that starts with prefix.
func goesTo(ipv6 bool, prefix []byte) []byte {
	family, offset := byte(unix.NFPROTO_IPV4), uint32(16)
	if ipv6 {
		family, offset = unix.NFPROTO_IPV6, 24
	}
	return slices.Concat(metaIs(unix.NFT_META_NFPROTO, family), packetHas(unix.NFT_PAYLOAD_NETWORK_HEADER, offset, prefix))
}

func metaIs(key uint32, value byte) []byte {
	return slices.Concat(expression("meta", number(unix.NFTA_META_DREG, unix.NFT_REG_1), number(unix.NFTA_META_KEY, key)), equals([]byte{value}))
}

func packetHas(header, offset uint32, value []byte) []byte {
	return slices.Concat(expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, header),
		number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, uint32(len(value)))), equals(value))
}

func equals(value []byte) []byte {
	return expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, unix.NFT_CMP_EQ),
		nest(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, value)))
}

func load(register uint32, data []byte) []byte {
	return expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, register), nest(unix.NFTA_IMMEDIATE_DATA, data))
}

func expression(name string, attributes ...[]byte) []byte {
	return nest(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nest(unix.NFTA_EXPR_DATA, attributes...))
}

func message(kind, flags uint16, header []byte, attributes ...[]byte) []byte {
	body := append(slices.Clone(header), slices.Concat(attributes...)...)
	m := binary.NativeEndian.AppendUint32(nil, uint32(unix.SizeofNlMsghdr+len(body)))
	m = binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(m, kind), flags|unix.NLM_F_REQUEST)
	return slices.Concat(m, make([]byte, 8), body) // no sequence number, and no port
}

func attribute(kind uint16, value []byte) []byte {
	header := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofNlAttr+len(value))), kind)
	return slices.Concat(header, value, make([]byte, -len(value)&3))
}

func nest(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(attributes...))
}

func text(kind uint16, value string) []byte { return attribute(kind, append([]byte(value), 0)) }

func number(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

func port(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
