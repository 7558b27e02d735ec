//go:build linux

package egress_test

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// secret is reversed here, because sandboxes can read a copy of this binary.
var secret = reversed("f47c0b19e3a85d62-eulav-laer")

func reversed(text string) (result string) {
	for _, r := range text {
		result = string(r) + result
	}
	return result
}

// secretFor returns the flag that binds $TOKEN to a host.
func secretFor(c *harness.Caller, h host) string {
	c.Env = append(c.Env, "TOKEN="+secret)
	return "--secret=TOKEN@" + h.name
}

func (s *sandbox) bearer() []string { return []string{"Authorization", "Bearer " + s.Env["TOKEN"]} }

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// unspoiled checks that no request so far brought the secret.
func (s *site) unspoiled(t *testing.T) {
	t.Helper()
	for _, r := range s.seen() {
		lacks(t, r.Method+" "+r.Host+r.URL.Path, fmt.Sprint(r.RequestURI, r.Header), secret)
	}
}

const boundRule = "[[network.allow]]\nhost = %q\nsecret = 'TOKEN'\n"

func TestSecretSources(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		web := newSite(t, nil)
		c.Env = []string{"ELSEWHERE=" + secret, "TOKEN=not this one"}
		file := c.Write("token", secret+"\n")
		for _, source := range []string{"env = 'ELSEWHERE'", "file = 'token'", fmt.Sprintf("command = ['cat', %q]", file)} {
			s := open(t, c, contractFile(c, boundRule+"[secret.TOKEN]\n%s", web.name, source))
			s.get(web.https("/"), s.bearer()...).allowed(t)
			harness.Equal(t, "the header with "+source, web.last(t).Header.Get("Authorization"), "Bearer "+secret)
			lacks(t, "the environment", fmt.Sprint(s.Env), secret)
		}
		for _, source := range []string{"env = 'UNSET'", "file = 'absent'", "command = ['false']"} {
			r := c.Sh("echo ran", contractFile(c, boundRule+"[secret.TOKEN]\n%s", web.name, source))
			harness.Contains(t, r.Expect(t, 125, "").Stderr, "TOKEN")
		}
	})
}

func TestSecretGoesOnlyIntoCredentials(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		web := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.FormValue("field"), secret) {
				w.WriteHeader(http.StatusTeapot)
			}
		})
		s := open(t, c, secretFor(c, web.host))
		placeholder := s.Env["TOKEN"]
		if placeholder == "" || strings.Contains(placeholder, secret) {
			t.Fatalf("the placeholder is %q", placeholder)
		}

		s.get(web.https("/")).allowed(t)
		s.get(web.https("/"+placeholder+"?field="+placeholder), "User-Agent", placeholder, "X-Note", placeholder).allowed(t)
		harness.Equal(t, "an ordinary header", web.last(t).Header.Get("X-Note"), placeholder)
		send(s.client(1), request(t, "POST", web.https("/"), strings.NewReader("field="+placeholder),
			"Content-Type", "application/x-www-form-urlencoded")).allowed(t)
		s.do("TRACE", web.https("/"), s.bearer()...)
		web.unspoiled(t)

		for _, header := range []struct{ name, sent, want string }{
			{"Authorization", "Bearer " + placeholder, "Bearer " + secret},
			{"Authorization", basic("user", placeholder), basic("user", secret)},
			{"Authorization", basic(placeholder, ""), basic(secret, "")},
			{"Authorization", "Bearer my-own", "Bearer my-own"},
			{"X-Api-Key", placeholder, secret},
			{"Private-Token", placeholder, secret},
		} {
			for _, major := range []int{1, 2} {
				send(s.client(major), request(t, "GET", web.https("/"), nil, header.name, header.sent)).allowed(t)
				harness.Equal(t, header.name, web.last(t).Header.Get(header.name), header.want)
			}
		}
	})
}

func TestSecretInANamedHeader(t *testing.T) {
	c := once(t)
	web := newSite(t, nil)
	c.Env = []string{"TOKEN=" + secret}
	s := open(t, c, contractFile(c, boundRule+"[secret.TOKEN]\nheaders = ['x-shibboleth']", web.name))
	s.get(web.https("/"), "X-Note", s.Env["TOKEN"], "X-Api-Key", s.Env["TOKEN"]).allowed(t)
	web.unspoiled(t)
	s.get(web.https("/"), "X-Shibboleth", "v1 "+s.Env["TOKEN"]).allowed(t)
	harness.Equal(t, "the named header", web.last(t).Header.Get("X-Shibboleth"), "v1 "+secret)
}

func TestSecretKeepsToItsRule(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		web, other := newSite(t, nil), newSite(t, nil)
		web.serveTLS(t, web.numbered(8443))
		c.Env = []string{"TOKEN=" + secret, "SECOND=another-value-entirely"}
		s := open(t, c, contractFile(c, `
			[[network.allow]]
			host = %[1]q
			ports = [80, 443, 8443]
			[[network.allow]]
			host = %[1]q
			methods = ["GET"]
			paths = ["/api/**"]
			secret = "TOKEN"
			[[network.allow]]
			host = %[2]q
			secret = "SECOND"`, web.name, other.name))
		s.get(other.https("/api/a"), s.bearer()...).allowed(t)
		s.get(web.https("/elsewhere"), s.bearer()...).allowed(t)
		s.get(web.http("/api/a"), s.bearer()...).allowed(t)
		s.get("https://"+web.named(8443)+"/api/a", s.bearer()...).allowed(t)
		s.do("POST", web.https("/api/a"), s.bearer()...).allowed(t)
		s.get(web.https("/api/../elsewhere"), s.bearer()...)
		s.get(web.https("/api/%2e%2e/elsewhere"), s.bearer()...)
		web.unspoiled(t)
		other.unspoiled(t)

		s.get(web.https("/api/a"), s.bearer()...).allowed(t)
		harness.Equal(t, "the header", web.last(t).Header.Get("Authorization"), "Bearer "+secret)
	})
}

func TestSecretNeverTravelsInTheClear(t *testing.T) {
	c := once(t)
	web := newSite(t, nil)
	web.serve(t, listen(t, web.numbered(8080)))
	web.serveTLS(t, web.numbered(8443))
	flag := secretFor(c, web.host)
	s := open(t, c, flag, flag+":8080", flag+":8443")
	s.get(web.http("/"), s.bearer()...).forbidden(t)
	s.get("http://"+web.named(8080), s.bearer()...)
	s.get("https://"+web.named(8080), s.bearer()...).failed(t)
	web.unspoiled(t)
	s.get("https://"+web.named(8443), s.bearer()...).allowed(t)
	harness.Equal(t, "the header", web.last(t).Header.Get("Authorization"), "Bearer "+secret)
}

func TestSecretIsNowhereToBeFound(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		web := newSite(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "you sent ", r.Header) })
		r := c.Run(secretFor(c, web.host), "--receipt", "receipt.json", "--", "sh", "-c", python+` -c '
import os, sys, urllib.request
request = urllib.request.Request(sys.argv[1], headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
open("/tmp/echo", "wb").write(urllib.request.urlopen(request).read())' "$0"
			exec 2>/dev/null
			cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/status /proc/self/mountinfo
			find / \( -path /usr -o -path /proc -o -path /sys \) -prune -o -type f -size +0 -exec cat {} +`, web.https("/?private-query"))
		harness.Equal(t, "the header", web.last(t).Header.Get("Authorization"), "Bearer "+secret)
		harness.Equal(t, "the outcome", r.Receipt.Outcome, "exited")
		harness.Contains(t, r.Stdout, "TOKEN=", "you sent", "BEGIN CERTIFICATE")
		lacks(t, "the sandbox", r.Stdout, secret)
		lacks(t, "the sandbox", r.Stdout, "PRIVATE KEY-----")
		lacks(t, "stderr", r.Notice+r.Stderr, secret)
		lacks(t, "the record", fmt.Sprint(r.Receipt.Network), "private-query")

		var files int
		harness.Must(t, filepath.WalkDir(filepath.Dir(c.State), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			files++
			data, err := os.ReadFile(path)
			lacks(t, path, string(data), secret)
			// That one signs receipts. The gateway's must be nowhere.
			if path != filepath.Join(c.State, "signing", "current.key") {
				lacks(t, path, string(data), "PRIVATE KEY-----")
			}
			return err
		}))
		if files < 2 {
			t.Errorf("searched %d files, want both receipts", files)
		}
	})
}
