//go:build linux

package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
)

func TestEachCallerHasItsOwnPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pacer
		admitted := func(caller string, tries int, finish bool) (count int) {
			for range tries {
				if done, err := p.admit(caller, maxInFlight); err == nil && finish {
					done()
					count++
				} else if err == nil {
					count++
				}
			}
			return count
		}
		burst, held := admitted("ann", 2*maxBurst, true), admitted("bob", maxBurst, false)
		time.Sleep(time.Second)
		if later := admitted("ann", maxBurst, true); burst != maxBurst || held != maxInFlight || later != maxRate {
			t.Errorf("admitted a burst of %d, %d at once and %d a second", burst, held, later)
		}
	})
}

func TestATenantsBodiesAreBoundedTogether(t *testing.T) {
	var l ledger
	read := func(tenant string, size int) (*keptBody, error) {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
		body := l.charge(tenant, r)
		_, err := io.ReadAll(r.Body)
		return body, err
	}
	const large = smallBody + 1
	first, _ := read("ann", large)
	first.total.Add(maxKept - large - 1)
	second, err := read("ann", large)
	if _, others := read("bob", large); rest.Status(err) != http.StatusTooManyRequests || others != nil {
		t.Errorf("past the bound a tenant got %v, and another %v", err, others)
	}
	small, err := read("ann", smallBody)
	if err != nil {
		t.Errorf("a small body got %v", err)
	}
	for _, body := range []*keptBody{first, second, small} {
		body.release()
	}
	if _, err := read("ann", large); err != nil {
		t.Error(err)
	}
}

func TestNoOtherHostTakesEveryConnection(t *testing.T) {
	l := &countingListener{open: map[netip.Addr]int{}}
	if !l.count(peerOf("[2001:db8::1]:1"), maxConnections/2) || l.count(peerOf("[2001:db8::2]:1"), 1) || !l.count(peerOf("192.0.2.1:1"), 1) {
		t.Errorf("it counted %v", l.open)
	}
}

func FuzzAddress(f *testing.F) {
	f.Add("3000-"+strings.Repeat("a", 26)+".localhost:7070", "", "")
	f.Add("10-0-0-1.example", "id", "49983")
	f.Fuzz(func(t *testing.T, host, id, port string) {
		to, err := addressOf(&http.Request{Host: host, Header: http.Header{"E2b-Sandbox-Id": {id}, "E2b-Sandbox-Port": {port}}})
		if to != nil && (err != nil || to.port == 0 || to.id == "") {
			t.Errorf("got %+v, %v", to, err)
		}
	})
}
