//go:build linux

package mcp_test

import (
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestAConversationIsItsTenantsAlone(t *testing.T) {
	c := once(t)
	s := c.Serve("--pool", "0")
	expect := func(status int, part, route, body string, headers ...string) string {
		t.Helper()
		method, path, _ := strings.Cut(route, " ")
		got, text, header := request(t, method, s.URL+path, body, append([]string{"X-API-Key", s.Key}, headers...)...)
		if got != status || !strings.Contains(text, part) {
			t.Errorf("%s with %q: got %d %.300s, want %d with %q", route, headers, got, text, status, part)
		}
		return header.Get("Mcp-Session-Id")
	}
	const session = "Mcp-Session-Id"
	id := expect(200, "hotcell", "POST /mcp?template=base", initialize, "Origin", "vscode-file://vscode-app")
	expect(200, "Exit code 3", "POST /mcp", command("echo private >f; exit 3"), session, id, "Hotcell-Run-Id", "job-1")
	events := c.Events("--run-id", "job-1", "--kind", "command")
	if len(events) != 1 || events[0].Key == "" || events[0].Tenant != "default" {
		t.Errorf("the log has %+v", events)
	}

	other, operator, read := s.NewKey("other"), s.NewOperatorKey(), command("cat f")
	for _, route := range []string{"POST /mcp", "GET /mcp", "DELETE /mcp"} {
		expect(401, "X-API-Key", route, read, session, id, "X-API-Key", "")
		expect(404, "no such conversation", route, read, session, id, "X-API-Key", other)
		expect(403, "a tenant's", route, read, session, id, "X-API-Key", operator)
		for _, origin := range []string{"http://page.test", s.URL, "null"} {
			expect(403, "web page", route, read, session, id, "Origin", origin)
		}
	}
	expect(413, "exceeds", "POST /mcp", command(strings.Repeat("x", 16<<20)), session, id)
	expect(400, "malformed", "POST /mcp", "{", session, id)
	for _, space := range []string{"", " \r\n", strings.Repeat(" ", 1000)} {
		expect(400, "batch", "POST /mcp", space+"["+read+"]", session, id)
	}
	expect(413, "exceeds", "POST /mcp", initialize+strings.Repeat(" ", 64<<10))
	expect(200, "private", "POST /mcp", read, session, id)
	expect(405, "initialize", "GET /mcp", "")
	expect(404, "absent", "POST /mcp?template=absent", initialize)
	for _, query := range []string{"internet=no", "offline=true", "memory=8g", "internet=true&internet=false", "internet=", "a;b"} {
		expect(400, "only template", "POST /mcp?"+query, initialize)
	}

	expect(204, "", "DELETE /mcp", "", session, id)
	harness.Equal(t, "the number of sandboxes left", len(sandboxes(t, s)), 0)
	expect(404, "no such conversation", "POST /mcp", read, session, id)
}

func TestATenantsQuotaHolds(t *testing.T) {
	c := once(t)
	s := c.Serve("--pool", "0", "--config", c.Write("hotcell.toml", "admission.wait = '100ms'\n[tenant.default]\nquota.sandboxes = 1\nlimits.open-files = 100\n"))
	first, second := overHTTP(t, s, ""), overHTTP(t, s, "")
	first.sh("ulimit -Hn", "100")
	second.fails("run_command", arguments{"command": "true"}, "cannot make a sandbox", "quota")
	harness.Must(t, first.Close())
	second.sh("true")
}
