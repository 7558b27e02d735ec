package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
)

func offering(ranges ...string) (r Reach) {
	for _, text := range ranges {
		r.Private = append(r.Private, netip.MustParsePrefix(text))
	}
	return r
}

func TestReach(t *testing.T) {
	for _, c := range []struct {
		offer, asked string
		offered      bool
	}{
		{"10.1.0.0/16", "10.1.2.3", true}, {"10.1.0.0/16", "10.1.2.0/24", true}, {"10.1.0.0/16", "10.0.0.0/8", false},
		{"10.1.0.0/16", "::ffff:10.2.0.1", false}, {"10.1.0.0/16", "8.0.0.0/6", true}, {"10.1.0.0/16", "fd00::1", false},
		{"0.0.0.0/0", "10.1.2.3", false}, {"0.0.0.0/0", "10.0.0.0/8", false},
		{"169.254.0.0/16", "169.254.169.254", false}, {"169.254.169.254/32", "169.254.169.254", true},
	} {
		if err := offering(c.offer).Check(Grant{Allow: []string{c.asked}}); errors.Is(err, ErrNotOffered) == c.offered || c.offered && err != nil {
			t.Errorf("%s under an offer of %s gave %v", c.asked, c.offer, err)
		}
	}
}

func TestAGrantIsHeldToItsReachAtEachDial(t *testing.T) {
	g := spentGateway(t)
	g.policy.reach = offering("10.0.0.0/8")
	check(t, g.Grant(Grant{Allow: []string{"10.0.0.0/8", "a.test", "198.51.100.1"}, Internet: true, Deny: []string{"198.51.100.0/24"}}))
	p := g.inForce()
	for to, denial := range map[string]string{
		"10.1.2.3:22": "", ownPrivate + ":22": "host's own", "192.168.0.1:80": "private", "192.0.2.1:1": "", "198.51.100.1:1": "", "198.51.100.2:1": "no rule",
	} {
		_, err := p.match(at(to))
		wantDenial(t, to, err, denial)
	}
	denied := netip.MustParseAddr("198.51.100.2")
	wantDenial(t, "an allowed name", p.vet(at("a.test:1"), denied), "")
	wantDenial(t, "any other name", p.vet(at("b.test:1"), denied), "denied")
	p.reach = Reach{}
	wantDenial(t, "a range out of reach", p.vet(at("a.test:1"), netip.MustParseAddr("10.1.2.3")), "private")
}

func TestGrantedHeaders(t *testing.T) {
	g := spentGateway(t)
	secrets := map[string]string{"one": "1111\n", "lines": "a\nb", "large": strings.Repeat("x", maxFilled)}
	check(t, g.Grant(Grant{
		Secret: func(_ context.Context, name string) (string, error) { return secrets[name], nil },
		Headers: map[string]map[string]string{
			"*.A.test": {"x": "wide"}, "*.b.a.test": {"y": "narrow"}, "c.b.a.test": {"x": "<${e2b.secrets.one}>"},
			"missing.test": {"x": "${e2b.secrets.none}"}, "lines.test": {"x": "${e2b.secrets.lines}"}, "large.test": {"x": "${e2b.secrets.large}${e2b.secrets.one}"},
		},
	}))
	for name, want := range map[string]string{
		"a.test": "map[]", "b.a.test": "map[X:[wide]]", "d.b.a.test": "map[Y:[narrow]]", "c.b.a.test": "map[X:[<1111>]]",
		"missing.test": "is missing", "lines.test": "not one line", "large.test": "16 KiB",
	} {
		header, _, err := g.inForce().fill(t.Context(), at(name+":443"))
		if got := fmt.Sprint(header, err); !strings.Contains(got, want) {
			t.Errorf("%s got %s, want %s", name, got, want)
		}
	}
	if g.HasRules() {
		t.Error("headers allowed something")
	}
	for _, name := range []string{"Host", "transfer-encoding", "X-Forwarded-Host", "Proxy-Authorization", "a b"} {
		if g.Grant(Grant{Headers: map[string]map[string]string{"a.test": {name: "v"}}}) == nil {
			t.Errorf("%s may be set", name)
		}
	}
}

func FuzzGrant(f *testing.F) {
	f.Add("10.0.0.0/7", "0.0.0.0/0", "a ${e2b.secrets.b} c")
	f.Add("*.a.test", "::/0", "${e2b.secrets.")
	f.Fuzz(func(t *testing.T, allow, deny, value string) {
		g := spentGateway(t)
		err := g.Grant(Grant{
			Allow: []string{allow}, Internet: true, Deny: []string{deny}, Headers: map[string]map[string]string{"a.test": {"x": value}},
			Secret: func(context.Context, string) (string, error) { return "secret", nil },
		})
		for _, to := range []string{"10.0.0.1:80", "127.0.0.1:80", "169.254.169.254:80", "[fd00::1]:80", ownPublic + ":80"} {
			if _, denied := g.inForce().match(at(to)); denied == nil {
				t.Errorf("%q opened %s (%v)", allow, to, err)
			}
		}
		if header, _, _ := g.inForce().fill(t.Context(), at("a.test:443")); strings.ContainsAny(header.Get("x"), "\r\n") {
			t.Errorf("%q gave a second line", value)
		}
	})
}
