package fleet

import (
	"errors"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func TestWhereAPodRanks(t *testing.T) {
	for _, c := range []struct {
		least, asked contract.Tier
		weak         bool
	}{
		{"", contract.Pod, false}, {contract.Container, contract.Pod, false}, {contract.GVisor, contract.Pod, true},
		{contract.Pod, contract.Pod, false}, {contract.Pod, contract.MicroVM, true}, {contract.Pod, contract.WASM, true},
	} {
		if weak := (&Policy{MinTier: c.least}).tooWeak(c.asked); weak != c.weak {
			t.Errorf("%+v: got %v", c, weak)
		}
	}
}

func TestANodeMustBeOffered(t *testing.T) {
	offer := &Offer{Images: []string{"busybox"}, Templates: map[string]contract.Contract{"alone": {Image: "busybox", Tier: contract.Pod, Dedicated: true}}}
	asked := contract.Contract{Image: "busybox", Tier: contract.Pod, Dedicated: true}
	if _, err := offer.admit(asked, ""); err == nil || !strings.Contains(err.Error(), "--offer-dedicated") {
		t.Errorf("unoffered: %v", err)
	}
	if c, err := offer.admit(contract.Contract{Image: "alone"}, ""); err != nil || !c.Dedicated {
		t.Errorf("by a template: dedicated is %v, with %v", c.Dedicated, err)
	}
	offer.Dedicated = true
	if c, err := offer.admit(asked, ""); err != nil || !c.Dedicated {
		t.Errorf("offered: dedicated is %v, with %v", c.Dedicated, err)
	}
}

func TestAPodCountsTowardItsTenantAndNotTheHost(t *testing.T) {
	var queue admission.Queue
	queue.SetRules(admission.Rules{
		Host:  admission.Amount{Memory: 1 << 30, Local: true},
		Quota: func(string) admission.Quota { return admission.Quota{Amount: admission.Amount{Memory: 5 << 30}} },
	})
	admit := func(memory contract.Size, remote bool) error {
		_, err := queue.Admit(t.Context(), "tenant", amountOf(&contract.Limits{Memory: memory}, tier.Traits{Remote: remote}))
		return err
	}
	if err := errors.Join(admit(4<<30, true), admit(1<<30, false)); err != nil {
		t.Error(err)
	}
	if err := admit(1<<30, true); !errors.Is(err, admission.ErrFull) {
		t.Errorf("past the quota: %v", err)
	}
}
