//go:build linux

package broker_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// leased declares the secret LEASED. Its provider notes what it does in the file done, and cannot
// revoke while there is a file down. more goes in each lease, and first before its issue.
func leased(more, first string) string {
	return fmt.Sprintf(`[secret.LEASED]
issue = ["sh", "-c", '''%s
n=$(($(cat done 2>/dev/null | grep -c issued) + 1)); echo "issued $n to $HOTCELL_TENANT $HOTCELL_SUBJECT" >>done
echo '{"value": "'"$TOKEN"'-lease-'$n'", "id": "handle-'$n'"%s}' ''']
revoke = ["sh", "-c", 'if [ -e down ]; then echo "no route for $HOTCELL_LEASE_ID"; exit 3; fi; echo "revoked $HOTCELL_LEASE_ID" >>done']
`, first, more)
}

func (w *world) remove(name string) { harness.Must(w.t, os.RemoveAll(filepath.Join(w.Dir, name))) }

func (w *world) done() string {
	text, _ := os.ReadFile(filepath.Join(w.Dir, "done")) // it may have done nothing
	return string(text)
}

// expectUnstored fails the test if the state directory has a text anywhere.
func (w *world) expectUnstored(texts ...string) {
	harness.Must(w.t, filepath.WalkDir(w.State, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		for _, text := range texts {
			if strings.Contains(string(content), text) {
				w.t.Errorf("%s has %q", path, text)
			}
		}
		return err
	}))
}

func TestALeaseLastsAsLongAsItsGrant(t *testing.T) {
	w := once(t)
	w.declare(leased("", "") + w.Read("lent", "LEASED", ""))
	w.Sh("true", flags("lent")...).Expect(t, 0, "")
	harness.Equal(t, "what an unused grant has had done", w.done(), "")

	r := w.Sh(read("lent")+"; "+read("lent"), flags("lent")...)
	harness.Contains(t, string(replies(t, r.Stdout)[1].expect(t, "").Result), `"Bearer `+strings.Repeat("*", len(token+"-lease-1"))+`"`)
	harness.Equal(t, "the requests with it", w.Saw("Bearer "+token+"-lease-1"), 2)
	harness.Equal(t, "what was done", w.done()+r.Stderr, "issued 1 to local ann\nrevoked handle-1\n")
	harness.Equal(t, "the receipt's", r.Receipt.Leases[0].ID, only(w, "lease", "revoked").ID)
	story := w.story("lease")
	harness.Equal(t, "the log", strings.ReplaceAll(story, "used, ", "")+fmt.Sprint(strings.Count(story, "used")), "requested, issued, revoking, revoked, 2")
	w.expectUnstored(token, "handle-1")
}

func TestTheGatewayTakesALeaseAndRenewsIt(t *testing.T) {
	w := once(t)
	// It repeats, to a stream that is already open, the credential of each later request.
	heard := make(chan string, 2)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/tail" {
			heard <- r.Header.Get("Authorization")
			return
		}
		fmt.Fprintln(out, "open")
		_ = http.NewResponseController(out).Flush()
		for range 2 {
			value := <-heard
			fmt.Fprintln(out, value, digest(value))
		}
	}))
	certificate, err := authority.Issue(time.Hour, "tail.test")
	harness.Must(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()
	host := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "tail.test", 1)

	w.Caller.Write("job.toml", leased(`, "ttl": '$((n * n * n * n * n))'`, "")+"[[network.allow]]\nsecret = 'LEASED'\nhost = '"+host+"'")
	use := `curl -sS -H "Authorization: $LEASED" https://` + host
	r := w.Sh("curl -sSN https://"+host+"/tail >tail & until [ -s tail ]; do sleep 0.05; done; "+use+"; sleep 1.1; "+use+"; wait; cat tail", "-f", "job.toml", "--resolve=tail.test=127.0.0.1")
	stars := strings.Repeat("*", len(token+"-lease-1"))
	r.Expect(t, 0, fmt.Sprintf("open\n%s %s\n%[1]s %[3]s\n", stars, digest(token+"-lease-1"), digest(token+"-lease-2")))
	harness.Equal(t, "their states, and stderr", fmt.Sprint(r.Receipt.Leases[0].State, " ", r.Receipt.Leases[1].State, r.Stderr), "expired revoked")
	harness.Contains(t, w.story("lease"), "expired", "revoked")
}

func TestAFailedRevocationStaysVisibleAndIsRetried(t *testing.T) {
	w := once(t)
	w.declare(leased("", "") + w.Read("lent", "LEASED", ""))
	w.Caller.Write("down", "")
	r := w.Sh(read("lent"), flags("lent")...)
	l := only(w, "lease", "unrevoked")
	harness.Contains(t, r.Stderr, "the lease "+l.ID+" of LEASED is unrevoked (exit status 3: no route for ********)")
	w.exits(1, "lease retry "+l.ID, "unrevoked")
	w.remove("down")
	// By a run that knows nothing of that source, from another folder.
	other := *w.Caller
	other.Dir = t.TempDir()
	w.eventually("the retry", func() bool {
		other.Sh("true", "--secret=TOKEN@public.lab.test")
		return len(list[hotcell.Lease](w, "lease", "--state=revoked")) > 0
	})
	harness.Contains(t, w.done(), "revoked handle-1")
	only(w, "lease", "revoked")
	harness.Contains(t, w.story("lease"), "revoking, unrevoked, revoking, unrevoked, ", "revoking, revoked, ")
}

func TestAnIssueThatGoesWrong(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ more, first, part, state, done string }{
		"fails":         {"", "echo $TOKEN; exit 2", "exit status 2", "failed", ""},
		"is killed":     {"", "kill -9 $$", "may have been made", "unknown", ""},
		"gives no JSON": {"", "echo $TOKEN; exit", "printed no lease", "unknown", ""},
		"fails late":    {"", "trap 'exit 2' EXIT", "and then failed", "revoked", "issued 1 to local ann\nrevoked handle-1\n"},
		"gives no ttl":  {`, "ttl": "soon"`, "", "ttl", "revoked", "issued 1 to local ann\nrevoked handle-1\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := once(t)
			w.declare(leased(c.more, c.first) + w.Provider.Write("lent", "LEASED", ""))
			r := w.Sh(write("lent", "", "x"), flags("lent")...)
			replies(t, r.Stdout)[0].expect(t, c.part)
			l := only(w, "lease", c.state)
			harness.Equal(t, "what was done", w.done(), c.done)
			harness.Equal(t, "the uses and the effects", fmt.Sprint(r.Receipt.Grants[0].Uses, len(list[hotcell.Effect](w, "effect"))), "0 0")
			w.exits(map[bool]int{false: 125, true: 0}[c.state == "unknown"], "lease resolve "+l.ID)
			w.expectUnstored(token)
		})
	}
}

func TestAnErasureWaitsForARevocation(t *testing.T) {
	w := once(t)
	w.declare(leased("", "") + w.Provider.Write("lent", "LEASED", ""))
	s := w.serve()
	s.create("", "lent").ask(write("lent", "", "a-private-note")).expect(t, "")
	w.Caller.Write("down", "")
	operator := s.NewOperatorKey()
	_, text := s.request("DELETE /hotcell/v1/tenants/acme", "", operator)
	harness.Contains(t, text, "is yet to be revoked")
	_, text = s.request("GET /metrics", "", operator)
	harness.Contains(t, text, "hotcell_unrevoked_leases 1\n", "hotcell_unknown_effects 0\n")

	w.remove("down")
	w.eventually("the erasure", func() bool {
		status, _ := s.request("DELETE /hotcell/v1/tenants/acme", "", operator)
		return status == http.StatusNoContent
	})
	harness.Contains(t, w.done(), "revoked handle-1")
	for _, kind := range []string{"grant", "lease", "effect"} {
		harness.Equal(t, "what is left of kind "+kind, len(list[hotcell.Record](w, kind)), 0)
	}
	_, err := s.Effects(t.Context(), hotcell.RecordFilter{})
	refusal, _ := errors.AsType[*hotcell.Error](err)
	harness.Equal(t, "whether its key is gone", refusal != nil, true)
}
