package egress

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Stand-in addresses count up from here, in a range that is never routed (RFC 2544).
const (
	firstStandIn = 198<<24 | 18<<16 | 1
	maxNames     = 50_000
)

// names gives each name that the guest asks for an address of its own, for good.
type names struct {
	mu    sync.Mutex
	index map[string]int
	all   []string
}

// standIn fails once there are too many names. fresh is set the first time.
func (n *names) standIn(name string) (address [4]byte, fresh, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	i, known := n.index[name]
	if !known && len(n.all) == maxNames {
		return address, false, false
	} else if !known {
		if n.index == nil {
			n.index = map[string]int{}
		}
		i, n.all = len(n.all), append(n.all, name)
		n.index[name] = i
	}
	binary.BigEndian.PutUint32(address[:], uint32(firstStandIn+i))
	return address, !known, true
}

// destination turns where the guest connected to into what it asked for.
func (n *names) destination(to netip.AddrPort) destination {
	n.mu.Lock()
	defer n.mu.Unlock()
	address := to.Addr().Unmap().WithZone("")
	if address.Is4() {
		if i := binary.BigEndian.Uint32(address.AsSlice()) - firstStandIn; i < uint32(len(n.all)) {
			return destination{name: n.all[i], port: to.Port()}
		}
	}
	return destination{address: address, port: to.Port()}
}

// Answer implements [guest.Gateway]. No query ever leaves the gateway.
//
// Where there are rules, even a name that none allows gets a stand-in. The
// connection that follows can then be told why it is denied, and shows the port.
func (g *Gateway) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response || !g.begin() {
		return nil
	}
	defer g.busy.Done()
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	if question, err := parser.Question(); err != nil || header.OpCode != 0 {
		reply.RCode = dnsmessage.RCodeFormatError
	} else {
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = g.lookUp(question)
	}
	packed, _ := reply.Pack() // a question that cannot be repeated gets no answer
	return packed
}

func (g *Gateway) lookUp(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name, err := contract.NormalizeName(question.Name.String())
	if err != nil || strings.HasSuffix(name, ".arpa") {
		return nil, dnsmessage.RCodeNameError
	}
	d := destination{name: name}
	address, fresh, ok := g.names.standIn(name)
	if !ok || !g.pace.Allow() {
		g.log.add(g.log.start(d, receipt.DNS), &denial{reason: "too many names, or too many at once"})
		return nil, dnsmessage.RCodeRefused
	}
	if fresh && !slices.ContainsFunc(g.inForce().rules, func(r *rule) bool { return r.names(d) }) {
		g.log.add(g.log.start(d, receipt.DNS), &denial{reason: "no rule allows it", fix: d.allowFlag()})
	}
	switch {
	case !g.HasRules():
		return nil, dnsmessage.RCodeNameError
	case question.Type != dnsmessage.TypeA || question.Class != dnsmessage.ClassINET:
		// The name exists, with no such record. The gateway itself dials IPv6.
		return nil, dnsmessage.RCodeSuccess
	default:
		const ttl = 3600
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: ttl}
		return []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address}}}, dnsmessage.RCodeSuccess
	}
}
