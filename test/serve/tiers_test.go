//go:build linux

package serve_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// The receipt is the witness of each choice, so the command need not be there.
func TestTheTierIsChosenPerCall(t *testing.T) {
	for _, chosen := range []contract.Tier{contract.WASM, contract.GVisor} {
		t.Run(string(chosen), func(t *testing.T) {
			c := once(t)
			if chosen == contract.GVisor {
				harness.Need(t, "runsc")
			}
			// The pool has a container ready, which no other choice may be given.
			s, u := serve(t, c, "--best-effort", "--tier", "container")
			c.Env = append(c.Env, "E2B_API_URL="+s.URL, "E2B_API_KEY="+s.Key)
			ended := func(id string) contract.Tier {
				harness.Must(t, u.Kill(t.Context(), id))
				r, err := u.Receipt(t.Context(), id)
				harness.Must(t, err)
				return tierOf(t, r)
			}
			harness.Equal(t, "the default", ended(u.create(hotcell.Options{}).ID), contract.Container)
			harness.Equal(t, "the client's", ended(u.create(hotcell.Options{Tier: chosen}).ID), chosen)
			made := u.call("POST /v2/sandboxes", fmt.Sprintf(`{"metadata": {"hotcell.tier": %q}}`, chosen)).expect(t, 201, "")
			harness.Equal(t, "the metadata's", ended(made.field(t, "sandboxID")), chosen)
			harness.Equal(t, "the flag's", ended(strings.TrimSpace(c.Do("sandbox", "create", "--tier", string(chosen)).Stdout)), chosen)
			r, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Tier: chosen, Command: []string{"true"}}})
			harness.Must(t, err)
			harness.Equal(t, "the contract's", tierOf(t, r), chosen)
			harness.Equal(t, "the default again", ended(u.create(hotcell.Options{}).ID), contract.Container)
		})
	}
}

func TestWasmMeetsNoMinimum(t *testing.T) {
	c := once(t)
	s, free := serve(t, c, "--tier", "wasm", "--best-effort", "--pool", "0", "--template", "js="+c.Write("js.toml", "tier = 'wasm'"),
		"--config", c.Write("c.toml", "tenant.weak.min-tier = 'process'\ntenant.strong.min-tier = 'gvisor'"))
	free.call("POST /v2/sandboxes", onWasm).expect(t, 201, "")
	for name, least := range map[string]string{"weak": "process", "strong": "gvisor"} {
		u := as(t, s, s.NewKey(name))
		u.call("POST /v2/sandboxes", onWasm).expect(t, 403, "min-tier")
		u.call("POST /v2/sandboxes", `{"templateID": "js"}`).expect(t, 403, "min-tier")
		u.call("POST /hotcell/v1/runs", `{"tier": "wasm", "command": ["a.wasm"]}`).expect(t, 403, "min-tier")
		u.call("GET /hotcell/v1/templates/base", "").expect(t, 200, `"tier":"`+least+`"`)
	}
}

func tierOf(t *testing.T, r *hotcell.Receipt) contract.Tier {
	t.Helper()
	var fields struct{ Tier contract.Tier }
	harness.Must(t, json.Unmarshal(r.JSON, &fields))
	return fields.Tier
}
