//go:build linux

package mcp_test

import (
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/verify/provider"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestAResetRenewsNoGrant(t *testing.T) {
	harness.Need(t, "curl")
	c := once(t)
	p, err := provider.Start("a-token")
	harness.Must(t, err)
	defer p.Close()
	c.Env = append(c.Env, "TOKEN=a-token")
	c.Write("broker.toml", p.Read("read", "TOKEN", "uses = 1"))
	c.Write("t.toml", "operation = ['read']")
	s := c.Serve("--broker=broker.toml", "--template=base=t.toml", "--pool=0")
	for _, m := range []*client{local(t, c, "--broker=broker.toml", "--operation=read", "--subject=ann"), overHTTP(t, s, "&subject=ann")} {
		const call = `curl -s -d '{"note": 1}' $HOTCELL_BROKER/read`
		harness.Contains(t, m.InitializeResult().Instructions, "Code can call the operations read")
		m.sh(call, `"ok":true`)
		m.ok("reset", nil)
		m.sh(call, "no uses left, of 1")
	}
	harness.Equal(t, "the requests", p.Saw("as ann"), 2)
}
