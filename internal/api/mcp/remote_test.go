package mcp

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell"
)

// A lessor is a server that counts the renewals of a sandbox, and fails every other.
type lessor struct{ renewals atomic.Int64 }

func (l *lessor) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/timeout") && l.renewals.Add(1)%2 == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"sandboxID": "a"}`))}, nil
}

func TestAnIdleSandboxOnAServerIsRenewedUntilItIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := new(lessor)
		client, err := hotcell.New(hotcell.Config{URL: "http://server.test", Key: "e2b_0", Transport: server})
		if err != nil {
			t.Fatal(err)
		}
		s := &remote{client: client}
		if s.Sandbox, err = client.Create(t.Context(), hotcell.Options{}); err != nil {
			t.Fatal(err)
		}
		s.life, s.stop = context.WithCancel(t.Context())
		go s.renew()
		time.Sleep(2*lease + time.Second)
		err = s.Close("")
		time.Sleep(lease)
		if got := server.renewals.Load(); err != nil || got != int64(2*lease/renewal) {
			t.Errorf("it was renewed %d times, and closed with %v", got, err)
		}
	})
}
