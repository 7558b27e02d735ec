package supervisor

import (
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func TestWhatOnlyARemoteTierTakesOrRefuses(t *testing.T) {
	remote := tier.Traits{Remote: true, ImageOnly: true}
	for _, c := range []struct {
		asked   contract.Contract
		on      tier.Traits
		refused string
	}{
		{contract.Contract{Image: "busybox", Dedicated: true}, remote, ""},
		{contract.Contract{Dedicated: true}, tier.Traits{}, "drop dedicated"},
		{contract.Contract{Dedicated: true}, tier.Traits{Modules: true}, "drop dedicated"},
		{contract.Contract{Image: "./image.tar"}, remote, "push the image"},
	} {
		if err := checkTraits(&c.asked, c.on); (err == nil) != (c.refused == "") || err != nil && !strings.Contains(err.Error(), c.refused) {
			t.Errorf("%+v on %+v: got %v, want %q", c.asked, c.on, err, c.refused)
		}
	}
}

func TestWithNoDigestOnlyAPinnedImageIsRestored(t *testing.T) {
	for image, refused := range map[string]bool{"python:3": true, "python@sha256:00": false} {
		if err := checkDigest(snapshot.Base{Image: image}, snapshot.Base{Image: image}); (err != nil) != refused {
			t.Errorf("%s: got %v", image, err)
		}
	}
}
