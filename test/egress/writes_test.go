//go:build linux

package egress_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestAWriteWithNoReplyIsUnknownAndIsNotRepeated(t *testing.T) {
	harness.Need(t, "curl")
	c := once(t)
	web := newSite(t, func(_ http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/lost") {
			panic(http.ErrAbortHandler)
		}
	})
	// The first request leaves a connection for the second, which is when a transport would try again.
	r := c.Sh(fmt.Sprintf("curl -s -X POST -H 'Idempotency-Key: k' %s %s; curl -s %s", web.http("/answered"), web.http("/lost-write"), web.http("/lost-read")), "--allow", web.name)
	var seen, logged []string
	for _, request := range web.seen() {
		seen = append(seen, request.URL.Path+" "+request.Header.Get("Idempotency-Key"))
	}
	for _, e := range c.Events("--kind=network") {
		if e.Action == "allowed" {
			logged = append(logged, e.Network.Path+" "+string(e.Network.Effect))
		}
	}
	harness.Equal(t, "the requests", strings.Join(seen, ","), "/answered k,/lost-write k,/lost-read ")
	harness.Equal(t, "the log", strings.Join(logged, ","), "/answered ,/lost-write unknown,/lost-read ")
	harness.Contains(t, r.Stderr, "the outcome of POST "+web.named(80)+"/lost-write is unknown")
}
