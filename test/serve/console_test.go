//go:build linux

package serve_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/console"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// These are of who may see and do what. test/sdk has the console in a browser.

// A reader is signed in to the console.
type reader struct {
	t           *testing.T
	url, cookie string
}

func postKey(t *testing.T, s *harness.Server, key, to string, headers ...string) reply {
	t.Helper()
	return request(t, "POST", s.URL+"/console/sign-in", url.Values{"key": {key}, "to": {to}}.Encode(),
		append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

func signIn(t *testing.T, s *harness.Server, key string) reader {
	t.Helper()
	cookie, _, _ := strings.Cut(postKey(t, s, key, "").expect(t, http.StatusSeeOther, "").header.Get("Set-Cookie"), ";")
	return reader{t, s.URL, cookie}
}

func (r reader) call(route string, headers ...string) reply {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	return request(r.t, method, r.url+path, "", append(headers, "Cookie", r.cookie)...)
}

func (r reader) keyID() string {
	return regexp.MustCompile(`key_\w+`).FindString(r.call("GET /console/access").body)
}

const asksForKey = `name="key"`

// The routes are the console's own list, so a new one is tried without being added here.
func TestEveryRouteKeepsTenantsApartInTheConsole(t *testing.T) {
	c := once(t)
	c.Write("project/notes", "")
	s, owner := serve(t, c, append(brokerFlags(t, c), "--template", "project="+c.Write("project.toml", `workspace = "project"`))...)
	run, err := owner.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo private >f"}, Export: []string{"f"}}})
	harness.Must(t, err)
	left, err := owner.Artifacts(t.Context(), run.ID)
	harness.Must(t, err)
	records, live := owner.makeRecords(), owner.create(hotcell.Options{Template: "project"})
	live.run("echo private >notes")
	own, other, operator := signIn(t, s, s.Key), signIn(t, s, s.NewKey("other")), signIn(t, s, s.NewOperatorKey())
	spare := signIn(t, s, s.NewKey("default")).keyID()

	var changes []string
	for _, route := range console.Routes(nil) {
		if !strings.Contains(route.Pattern, "{tenant}") {
			continue
		}
		id := run.ID
		if strings.HasSuffix(route.Pattern, "/patch") || strings.HasSuffix(route.Pattern, "/kill") {
			id = live.ID
		}
		of := func(tenant string) string {
			return strings.NewReplacer("{tenant}", tenant, "{id}", id, "{sha256}", left[0].SHA256, "{grant}", records["grants"], "{key}", spare).Replace(route.Pattern) + "?path=f&sandbox=" + run.ID
		}
		isChange := strings.HasPrefix(route.Pattern, "POST")
		for _, cookie := range []string{"", "hotcell-console=" + s.Key, own.cookie[:len(own.cookie)-8] + "AAAAAAA=", own.cookie + "; " + other.cookie} {
			reader{t, s.URL, cookie}.call(of("default"), "X-API-Key", s.Key).expect(t, map[bool]int{false: 200, true: 401}[isChange], asksForKey)
		}
		other.call(of("default")).expect(t, 403, "shows only the tenant other")
		other.call(of("local")).expect(t, 403, "shows only the tenant other")
		operator.call(of("nobody")).expect(t, 404, "no tenant")
		// Nor under its own name, with the owner's ids.
		if got := other.call(of("other")); strings.Count(route.Pattern, "{") > 1 {
			got.expect(t, 404, "")
		} else if strings.Contains(got.expect(t, 200, "").body, "private") || strings.Contains(got.body, live.ID) || strings.Contains(got.body, records["grants"]) {
			t.Errorf("%s shows another tenant's: %s", route.Pattern, got.body)
		}
		if isChange {
			for _, from := range [][]string{{"Sec-Fetch-Site", "same-site"}, {"Origin", "http://8000-" + live.ID + ".localhost"}} {
				operator.call(of("default"), from...).expect(t, 403, "another site")
			}
		}
		if isChange && !strings.HasSuffix(route.Pattern, "/patch") {
			changes = append(changes, of("default"))
		} else {
			own.call(of("default")).expect(t, 200, "")
			operator.call(of("default")).expect(t, 200, "")
		}
	}
	operator.call("GET /console/audit?q=PRIVATE").expect(t, 200, run.ID)
	if got := other.call("GET /console/audit?q=private").expect(t, 200, "No event matches"); strings.Contains(got.body, run.ID) {
		t.Error("a tenant has the operator's log")
	}

	// All of that has changed nothing.
	live.expect("cat notes", 0, "private\n")
	owner.call("GET /hotcell/v1/grants?state=active", "").expect(t, 200, records["grants"])
	for _, path := range []string{"/console/tenants/default/keys/" + spare, "/console/keys/" + spare, "/console/keys/" + operator.keyID()} {
		own.call("POST "+path+"/revoke").expect(t, 404, "that you may revoke")
	}
	if strings.Contains(other.call("GET /console/access").expect(t, 200, "this session").body, records["grants"]) {
		t.Error("a tenant has the operator's list of grants")
	}
	for _, route := range changes {
		operator.call(route).expect(t, http.StatusSeeOther, "")
	}
	owner.call("GET /hotcell/v1/runs/"+live.ID+"/receipt", "").expect(t, 200, `"outcome":"canceled"`)
	owner.call("GET /hotcell/v1/runs", "").expect(t, 200, ", in the console")
	owner.call("GET /hotcell/v1/grants?state=revoked", "").expect(t, 200, records["grants"])
	harness.Equal(t, "the key that was revoked", c.Events("--kind", "account", "--last", "1")[0].Subject, spare)
}

func TestAConsoleSession(t *testing.T) {
	c := once(t)
	s, _ := serve(t, c, "--pool", "0")
	postKey(t, s, "e2b_"+strings.Repeat("0", 40), "").expect(t, 401, "unknown")
	postKey(t, s, strings.Repeat("0", 20<<10), "").expect(t, 400, "16 KiB")
	postKey(t, s, s.Key, "", "Sec-Fetch-Site", "cross-site").expect(t, 403, "another site")
	for to, want := range map[string]string{
		"/console/tenants/default/audit?q=a+b": "", "//elsewhere.test/": "/console", "https://elsewhere.test/console": "/console", "/console/../health": "/console",
	} {
		harness.Equal(t, "where "+to+" leads", postKey(t, s, "export E2B_API_KEY="+s.Key+"\r\n", to).header.Get("Location"), cmp.Or(want, to))
	}
	harness.Contains(t, postKey(t, s, s.Key, "").header.Get("Set-Cookie"), "; Path=/console; HttpOnly; SameSite=Lax")
	harness.Contains(t, postKey(t, s, s.Key, "", "X-Forwarded-Proto", "https").header.Get("Set-Cookie"), "__Host-hotcell-console=", "; Path=/; HttpOnly; Secure")

	r := signIn(t, s, s.Key)
	_, token, _ := strings.Cut(r.cookie, "=")
	request(t, "GET", s.URL+"/sandboxes", "", "Cookie", r.cookie, "X-API-Key", token).expect(t, 401, "")
	r.call("GET /console/tenants/default", "X-Forwarded-Proto", "https").expect(t, 200, asksForKey)
	harness.Contains(t, r.call("GET /console/nothing").expect(t, 404, "<h1>Not Found").header.Get("Content-Security-Policy"), "default-src 'none'; style-src 'self'; img-src 'self';")
	r.call("GET /console/tenants/default/audit?since=lately").expect(t, 400, "is not a time")
	r.call("GET /console/tenants/default/audit?q="+strings.Repeat("x", 501)).expect(t, 400, "over 500 bytes")
	r.call("GET /console/tenants/default/audit?kind=account").expect(t, 200, "signed-in")

	// It outlasts the server, and not its key.
	s.Stop()
	r.url = c.Serve("--pool", "0").URL
	r.call("POST /console/tenants/default/keys/"+r.keyID()+"/revoke").expect(t, http.StatusSeeOther, "")
	r.call("GET /console/tenants/default").expect(t, 200, asksForKey)
}

func TestTheConsolesListingsGoOn(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--pool", "0")
	first := u.create(hotcell.Options{})
	for range 51 {
		u.create(hotcell.Options{Tier: contract.WASM})
	}
	for i := range 260 {
		first.run(fmt.Sprint(": step-", i))
	}
	r, onward := signIn(t, s, s.Key), regexp.MustCompile(`href="([^"]*after=[^"]*)"`)
	for page, last := range map[string]string{"": first.ID, "/runs": first.ID, "/runs/" + first.ID: "step-259", "/audit?kind=command": "step-159<"} {
		got := r.call("GET /console/tenants/default"+page).expect(t, 200, "after=")
		if strings.Contains(got.body, last) {
			t.Errorf("%s has %s on its first page", page, last)
		}
		r.call("GET "+strings.ReplaceAll(onward.FindStringSubmatch(got.body)[1], "&amp;", "&")).expect(t, 200, last)
	}
}

func TestTheConsoleOnAHostInTrouble(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	s, u := serve(t, c, "--pool", "0")
	own, operator := signIn(t, s, s.Key), signIn(t, s, s.NewOperatorKey())
	const runs = "GET /console/tenants/default/runs/"

	paused, held := u.create(hotcell.Options{}), u.create(hotcell.Options{})
	u.call("POST /sandboxes/"+paused.ID+"/pause", `{"memory": false}`).expect(t, 204, "")
	harness.Contains(t, own.call(runs+paused.ID).body, `</h1><span class="badge warn">paused`, "/kill")

	run, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo same | tee a.bat >b.txt"}, Export: []string{"*"}}})
	harness.Must(t, err)
	second := regexp.MustCompile(`href="([^"]*path=b.txt)"`).FindStringSubmatch(own.call(runs+run.ID).expect(t, 200, ">valid<").body)[1]
	harness.Equal(t, "the name of the second file", own.call("GET "+second).expect(t, 200, "same").header.Get("Content-Disposition"), "attachment; filename=b.txt")
	edit := func(path, from, to string) {
		text, err := os.ReadFile(filepath.Join(c.State, path))
		harness.Must(t, errors.Join(err, os.WriteFile(filepath.Join(c.State, path), []byte(strings.Replace(string(text), from, to, 1)), 0o600)))
	}
	edit("receipts/"+run.ID+".json", `"exit_code": 0`, `"exit_code": 1`)
	edit("artifacts/v1/tenants/default/runs/"+run.ID+".json", "{", "")
	harness.Contains(t, own.call(runs+run.ID).body, "tee a.bat", "not valid", "Its log says why")

	harness.Must(t, os.WriteFile(filepath.Join(c.State, "verified.json"), []byte(`{"version": 1, "tiers": [{"name": "container", "unusable": "the way out"}],
		"checks": [{"promise": "network", "tier": "container", "name": "a check", "status": "broken", "detail": "the way out"}]}`), 0o600))
	harness.Equal(t, "what a tenant is told", strings.Count(own.call("GET /console/verify").expect(t, 200, ">broken<").body, "the way out"), 0)
	harness.Equal(t, "what the operator is told", strings.Count(operator.call("GET /console/verify").body, "the way out"), 2)
	edit("verified.json", "{", "")
	harness.Equal(t, "a tenant is told the path", strings.Contains(own.call("GET /console/verify").expect(t, 500, "Its log").body, c.State), false)
	operator.call("GET /console/verify").expect(t, 500, c.State)

	harness.Equal(t, "the exit code", c.Do("contain", "--reason", "a test").Code, 0)
	own.call("POST /console/tenants/default/runs/"+held.ID+"/kill").expect(t, 409, "evidence")
	harness.Contains(t, signIn(t, s, s.Key).call("GET /console/tenants/default/runs").body, "Nothing new is admitted", held.ID)
}

func TestTheConsoleShowsALocalMCPSession(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	s, _ := serve(t, c, "--pool", "0")
	c.Write("project/notes", "")
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: c.Command("mcp", "-w", "project")}, nil)
	harness.Must(t, err)
	_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "run_command", Arguments: map[string]any{"command": "echo by an agent >notes"}})
	harness.Must(t, errors.Join(err, session.Close()))

	operator, list := signIn(t, s, s.NewOperatorKey()), ""
	eventually(t, "the session's end", func() bool {
		list = operator.call("GET /console/tenants/local/runs").body
		return strings.Contains(list, "mcp-") && !strings.Contains(list, ">running<")
	})
	page := operator.call("GET "+regexp.MustCompile(`/console/tenants/local/runs/[^"]+`).FindString(list)).expect(t, 200, ">valid<").body
	harness.Contains(t, page, "echo by an agent &gt;notes", "<ins>+by an agent")
	operator.call("GET "+regexp.MustCompile(`/console/[^"]+/artifacts/[^"]+`).FindString(page)).expect(t, 200, "+by an agent")
}

func TestAPortOnTheConsolesOrigin(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	b, r := u.create(hotcell.Options{}), signIn(t, s, s.Key)
	b.listen()
	got := request(t, "GET", s.URL+"/console", "", "E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", "8000", "Cookie", "a=1; "+r.cookie+"; __Host-"+r.cookie+"; b=2")
	got.expect(t, 200, "Cookie: a=1; b=2\r\n")
	harness.Equal(t, "its policy", got.header.Get("Content-Security-Policy"), "sandbox")

	// Under a name of its own, it is an ordinary site, and no part of that is the console.
	got = r.call("GET /console", "Host", "8000-"+b.ID+".localhost").expect(t, 200, "GET /console HTTP/1.1")
	harness.Equal(t, "its policy", got.header.Get("Content-Security-Policy"), "")
}
