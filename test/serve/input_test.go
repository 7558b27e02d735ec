//go:build linux

package serve_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestBadRequestsAreExplained(t *testing.T) {
	s, u := serve(t, once(t))
	b := u.create(hotcell.Options{})
	const create = "POST /v2/sandboxes"
	for _, c := range []struct {
		route, body string
		status      int
		part        string
	}{
		{create, "\uFEFF{\r\n\"timeout\": 5.0\r\n}\r\n", 201, "sandboxID"},
		{create, `{"templateID": "base:default", "unknown": 1, "mcp": null, "network": null}`, 201, `"templateID":"base"`},
		{create, "{", 400, "JSON"},
		{create, "[]", 400, "JSON object"},
		{create, strings.Repeat("[", 100_000), 400, "depth"},
		{create, `"` + strings.Repeat("a", 2<<20), 413, "2 MiB"},
		{create, `{"timeout": -1}`, 400, "timeout"},
		{create, `{"envVars": {"A=B": "c"}}`, 400, "has an ="},
		{create, `{"metadata": {"a": "` + strings.Repeat("a", 70_000) + `"}}`, 400, "64 KiB"},
		{create, `{"metadata": {"hotcell.teir": "gvisor"}}`, 400, "hotcell.tier"},
		{create, `{"metadata": {"hotcell.tier": "microvm"}}`, 422, "name an image"},
		{create, `{"metadata": {"hotcell.tier": "process"}, "network": {"allowOut": ["public.lab.test"]}}`, 422, "no network of its own"},
		{create, `{"templateID": "/etc"}`, 404, "no template"},
		{create, `{"templateID": "private.lab.test/image"}`, 404, "no template"},
		{create, `{"network": {"deny_out": ["0.0.0.0/0"]}}`, 400, "deny_out"},
		{create, `{"network": {"denyOut": ["public.lab.test"]}}`, 400, "cannot deny the name"},
		{create, `{"network": {"allowOut": ["https://public.lab.test/x"]}}`, 400, "URL"},
		{create, `{"network": {"egressProxy": {"address": "a:1"}}}`, 400, "egressProxy"},
		{create, `{"network": {"maskRequestHost": "a\r\nb"}}`, 400, "maskRequestHost"},
		{create, `{"network": {"rules": {"a.test": [{"transform": {"headers": {"A": "b\r\nC: d"}}}]}}}`, 400, "one line"},
		{create, `{"volumeMounts": [{}]}`, 400, "cannot be mounted"},
		{"POST /sandboxes/" + b.ID + "/timeout", "{}", 400, "no timeout"},
		{"POST /sandboxes/" + b.ID + "/pause", `{"memory": "no"}`, 400, "memory"},
		{"PUT /sandboxes/" + b.ID + "/network", `{"allowPublicTraffic": false}`, 400, "cannot be changed"},
		{"POST /sandboxes/" + b.ID + "/fork", `{"count": 101}`, 400, "1 to 100 copies"},
		{"GET /sandboxes/" + b.ID + "/metrics?start=soon", "", 400, "start"},
		{"GET /v2/sandboxes?limit=101", "", 400, "limit"},
		{"GET /v2/sandboxes?state=asleep", "", 400, "state"},
		{"GET /v2/sandboxes?nextToken=x", "", 400, "nextToken"},
		{"GET /v2/sandboxes?metadata=%25zz", "", 400, "metadata"},
		{"POST /secrets", `{"name": "sec_x", "value": "v"}`, 400, "sec_"},
		{"POST /hotcell/v1/runs", `{"command": ["true"], "limits": {"memroy": "1g"}}`, 400, "memory"},
		{"GET /hotcell/v1/runs/..%2F..%2Fhotcell.db/receipt", "", 404, "no run"},
		{"PATCH /sandboxes", "", 404, "no route"},
	} {
		if got := u.call(c.route, c.body).expect(t, c.status, c.part); c.status >= 400 {
			got.expect(t, c.status, fmt.Sprintf(`{"code":%d,"message":`, c.status))
		}
	}
	request(t, "GET", s.URL+"/health", "", "E2b-Sandbox-Id", b.ID).expect(t, 400, "both")
	request(t, "GET", s.URL+"/health", "", "X-Long", strings.Repeat("a", 80<<10)).expect(t, 431, "")

	b.expect("mkfifo pipe", 0, "")
	for path, part := range map[string]string{"pipe": "not a regular file", "/dev/zero": "not a regular file", "/tmp": "is a directory", "a%00b": "invalid"} {
		request(t, "GET", s.URL+"/files?path="+path, "", b.headers()...).expect(t, 400, part)
	}
	request(t, "GET", s.URL+"/files?path=/proc/1/environ&username=root", "", b.headers()...).expect(t, 403, "permission denied")
	request(t, "POST", s.URL+"/files?path=f", "x", append(b.headers(), "Content-Encoding", "gzip")...).expect(t, 400, "gzip")
	request(t, "POST", s.URL+"/filesystem.Filesystem/Remove", "{}", b.headers()...).expect(t, 400, "no path")
	request(t, "POST", s.URL+"/process.Process/SendInput", `"`+strings.Repeat("a", 8<<20), b.headers()...).expect(t, 429, "resource_exhausted")
	request(t, "POST", s.URL, "unread", "Host", b.Host(8000)).expect(t, 502, "not open")
	if said := s.Stderr(); strings.Contains(said, "panic") {
		t.Error(said)
	}
}

func TestAnUploadThatIsCutShortFails(t *testing.T) {
	s, u := serve(t, once(t))
	b := u.create(hotcell.Options{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	harness.Must(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /files?path=f HTTP/1.1\r\nHost: %s\r\nX-Access-Token: %s\r\nContent-Length: 100\r\n\r\na part", b.Host(49983), b.headers()[5])
	harness.Must(t, err)
	// While it stalls, others are served.
	b.expect("until [ -s f ]; do sleep 0.01; done; cat f", 0, "a part")
	harness.Must(t, conn.(*net.TCPConn).CloseWrite())
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	harness.Must(t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	reply{status: response.StatusCode, body: string(text)}.expect(t, 400, "cut short")
}

func TestBadFlagsAreExplained(t *testing.T) {
	c := once(t)
	for part, flags := range map[string][]string{
		"NAME=IMAGE":            {"--template", "base"},
		"line 2":                {"--template", "base=" + c.Write("typo.toml", "[limits]\r\nmemroy = 1\r\n")},
		"drop command":          {"--template", "base=" + c.Write("command.toml", "command = ['true']")},
		"pass both":             {"--tls-cert", "cert.pem"},
		"--resolve NAME":        {"--offer-host", "db.internal"},
		"no such file":          {"--offer-path", "/absent"},
		"is not set":            {"--offer-secret", "HOTCELL_ABSENT@a.test"},
		"HOTCELL_POD_NAMESPACE": {"--tier", "pod", "--template", "base=busybox"}, "--template base=IMAGE": {"--tier", "microvm"},
		"another address": {"--listen", "127.0.0.1:8080"},
		"from 0 to":       {"--pool", "-1"},
	} {
		harness.Contains(t, c.Start(c.Command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...))().Expect(t, 125, "").Stderr, part)
	}
}
