package supervisor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Unenforceable refuses a limit whose best enforcer is missing.
type Unenforceable struct {
	Limit contract.Limit
	tier.Enforcer
}

func (e *Unenforceable) Error() string {
	otherwise := "drop the limit"
	if e.Name != "" {
		otherwise = "pass --best-effort to accept " + e.Name
	}
	return fmt.Sprintf("cannot enforce the %s limit: %v: %s, or %s", e.Limit, e.Missing, e.Fix, otherwise)
}

// admitEnforcers fails closed. A limit that the contract names needs its best
// enforcer, unless the contract accepts less. A default one takes the next best.
// Either way a weaker enforcer is announced, and one that is absent is refused.
func (b *Sandbox) admitEnforcers(enforcers map[contract.Limit]tier.Enforcer, named *contract.Limits) error {
	b.receipt.Limits = map[contract.Limit]receipt.Limit{}
	var weaker, causes []string
	for _, name := range contract.AllLimits() {
		limit := receipt.Limit{Value: b.contract.Limits.Text(name)}
		enforcer := enforcers[name]
		switch name {
		case contract.LimitTimeout, contract.LimitMaxOutput:
			enforcer.Name = "the supervisor"
		case contract.LimitNetBytes, contract.LimitNetRequests:
			enforcer.Name = "the gateway"
		}
		switch {
		case b.contract.Limits.Lifted(name):
			enforcer.Name = ""
		case enforcer.Name == "" && enforcer.Missing == nil:
			return fmt.Errorf("the %s tier cannot enforce the %s limit: choose another tier", b.contract.Tier, name)
		case enforcer.Name == "" || enforcer.Missing != nil && named.Named(name) && !b.contract.BestEffort:
			return &Unenforceable{name, enforcer}
		case enforcer.Missing != nil:
			limit.BestEffort = enforcer.Missing.Error()
			if weaker = append(weaker, fmt.Sprintf("%s by %s", name, enforcer.Name)); !slices.Contains(causes, limit.BestEffort) {
				causes = append(causes, limit.BestEffort)
			}
		}
		limit.Enforcer = enforcer.Name
		b.receipt.Limits[name] = limit
	}
	if len(weaker) > 0 {
		b.say("best effort: limiting %s (%s)", strings.Join(weaker, ", "), strings.Join(causes, "; "))
	}
	return nil
}

// admitOpenFiles lowers the default to the host's ceiling, if there is one.
func (b *Sandbox) admitOpenFiles(ceiling contract.Count, named *contract.Limits) error {
	if ceiling <= 0 || b.contract.Limits.OpenFiles <= ceiling {
		return nil
	}
	if named.Named(contract.LimitOpenFiles) {
		return fmt.Errorf("open-files %s is above hotcell's own hard limit of %s: lower it, or raise `ulimit -Hn`", named.OpenFiles, ceiling)
	}
	b.contract.Limits.OpenFiles = ceiling
	return nil
}
