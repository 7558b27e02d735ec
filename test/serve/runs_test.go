//go:build linux

package serve_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/native"
	"github.com/hotcell-sandbox/hotcell/internal/api/operator"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestAOneShotRun(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		var stdout, stderr bytes.Buffer
		r, err := u.Run(t.Context(), hotcell.Run{
			Contract: contract.Contract{Command: []string{"./job"}, Workspace: "project", Input: []contract.Input{{Source: "data"}}, Export: []string{"*.txt"}},
			Files: fstest.MapFS{
				"project/job": {Data: []byte("#!/bin/sh\ncat - data | tee out.txt; echo oops >&2; exit 3"), Mode: 0o755},
				"data":        {Data: []byte("\xff")},
			},
			Stdin: strings.NewReader("in"), Stdout: &stdout, Stderr: &stderr,
		})
		if harness.Must(t, err); r.ExitCode != 3 || r.Outcome != "exited" || stdout.String() != "in\xff" || stderr.String() != "oops\n" {
			t.Errorf("got %q, %q and %s", &stdout, &stderr, r.JSON)
		}
		if bytes.Contains(r.JSON, []byte("uploads")) {
			t.Errorf("the receipt shows where uploads are kept: %s", r.JSON)
		}
		left, err := u.Artifacts(t.Context(), r.ID)
		if harness.Must(t, err); len(left) != 2 || left[0].Kind != "patch" || left[1].Path != "out.txt" {
			t.Fatalf("it left %+v", left)
		}
		content, err := u.OpenArtifact(t.Context(), r.ID, left[1].SHA256)
		harness.Must(t, err)
		defer content.Close()
		if text, err := io.ReadAll(content); err != nil || string(text) != "in\xff" {
			t.Errorf("the export is %q, %v", text, err)
		}
		eventually(t, "its folders to go", func() bool {
			uploads, _ := filepath.Glob(c.State + "/uploads/*")
			scratch, _ := filepath.Glob(c.State + "/scratch/*")
			return len(uploads)+len(scratch) == 0
		})

		// A caller who leaves takes the command along.
		ctx, cancel := context.WithCancel(t.Context())
		_, _ = u.Run(ctx, hotcell.Run{
			Contract: contract.Contract{Command: []string{"sh", "-c", "echo begun; sleep 600"}},
			Stdout:   writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil }),
		})
		eventually(t, "the run to end", func() bool { return strings.Contains(u.call("GET /hotcell/v1/runs?limit=1", "").body, `"canceled"`) })
	})
}

func TestACallerNamesOnlyWhatIsOffered(t *testing.T) {
	c := once(t)
	offered, private := c.Write("offered", "offered\n"), c.Write("private", "private\n")
	c.Env = []string{"OFFERED=an-offered-secret", "PRIVATE=a-private-secret"}
	_, u := serve(t, c, "--offer-path", offered, "--offer-host", "10.1.0.0/16", "--offer-secret", "OFFERED@public.lab.test",
		"--resolve", "pinned.lab.test=192.168.0.1", "--offer-image", "*/*")
	run := func(script, rest string) reply {
		return u.call("POST /hotcell/v1/runs", fmt.Sprintf(`{"command": ["sh", "-c", %q], %s}`, script, rest))
	}
	allow := func(rule string) string { return `"network": {"allow": [{"host": ` + rule + `}]}` }
	for _, rest := range []string{
		fmt.Sprintf(`"input": [%q]`, private), fmt.Sprintf(`"input": ["%s/../private"]`, offered), `"input": ["private"]`,
		fmt.Sprintf(`"workspace": %q`, c.Dir), `"workspace": "."`, `"repo": "."`, `"repo": "https://private.lab.test/repo"`, `"tool": ["sh"]`,
		`"image": "./image.tar"`, `"image": "/srv"`, `"image": "private.lab.test/image"`, `"image": "localhost/image"`, `"image": "python"`,
		allow(`"10.2.0.1"`), allow(`"10.0.0.0/8"`), allow(`"localhost:8080"`), allow(`"169.254.169.254"`), allow(`"::ffff:10.2.0.1"`), allow(`"203.0.113.254"`),
		allow(`"preset:pip"`), allow(`"public.lab.test", "secret": "PRIVATE"`), allow(`"other.lab.test", "secret": "OFFERED"`),
		allow(`"public.lab.test:8080", "secret": "OFFERED"`), `"network": {"resolve": {"a.lab.test": "10.2.0.1"}}`,
		allow(`"public.lab.test", "secret": "OFFERED"`) + fmt.Sprintf(`, "secret": {"OFFERED": {"file": %q}}`, private),
	} {
		if got := run("true", rest); got.status != 403 {
			t.Errorf("%s gave %v", rest, got)
		}
	}
	run("cat offered", fmt.Sprintf(`"input": [%q]`, offered)).expect(t, 200, `{"stdout":"offered\n"}`)
	run("curl -s 10.1.2.3", allow(`"10.1.2.0/24"`)).expect(t, 200, `{"stdout":"hello"}`)
	run("curl -s pinned.lab.test", allow(`"pinned.lab.test"`)).expect(t, 200, `{"stdout":"hello"}`)
	run(`curl -s -H "Authorization: $OFFERED" https://public.lab.test/echo`, allow(`"public.lab.test", "secret": "OFFERED"`)).expect(t, 200, `{"stdout":"*****************"}`)
	for _, wide := range []string{`"0.0.0.0/0"`, `"preset:internet"`} {
		run("for host in 10.2.0.1 169.254.169.254 pinned.lab.test 203.0.113.10; do curl -so /dev/null -w '%{http_code} ' $host; done | tr -d ' '", allow(wide)).
			expect(t, 200, `{"stdout":"403403403200"}`)
	}
}

func TestAGrantCannotWidenATemplate(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--internet", "--template", "base="+c.Write("base.toml", `
[network]
resolve = {"inner.lab.test" = "10.7.7.7"}
allow = [{host = "inner.lab.test", paths = ["/open"], ports = [80, 443], secret = "KEY"}]
[secret.KEY]
command = ["echo", "the-operators-own"]`))
	b := u.create(hotcell.Options{Allow: []string{"inner.lab.test", "*.lab.test", "0.0.0.0/0"}})
	b.expect("for url in inner.lab.test/open inner.lab.test/shut inner.lab.test:8080 10.7.7.7 public.lab.test; do curl -so /dev/null -w '%{http_code} ' $url; done", 0, "200 403 403 403 200 ")
	harness.Must(t, b.Kill(t.Context()))
	if r := u.call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").expect(t, 200, "inner.lab.test"); strings.Contains(r.body, "the-operators-own") {
		t.Errorf("the receipt shows a secret's source: %s", r.body)
	}
}

func TestTheOpenAPIFileDescribesTheServer(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, brokerFlags(t, c)...)
	text := u.call("GET /hotcell/v1/openapi.json", "").body
	var file struct{ Paths map[string]map[string]any }
	harness.Must(t, json.Unmarshal([]byte(text), &file))
	var described, served []string
	for path, methods := range file.Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	for _, route := range slices.Concat(native.Routes(nil), operator.Routes(nil)) {
		served = append(served, strings.ReplaceAll(route.Pattern, "...}", "}"))
	}
	if slices.Sort(described); !slices.Equal(described, slices.Sorted(slices.Values(served))) {
		t.Errorf("it describes %q, and the server has %q", described, served)
	}

	compiler := jsonschema.NewCompiler()
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	harness.Must(t, err)
	harness.Must(t, compiler.AddResource("openapi.json", document))
	matches := func(name, text string) {
		t.Helper()
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		harness.Must(t, err)
		if list, isList := value.([]any); isList {
			value = list[0]
		}
		harness.Must(t, compiler.MustCompile("openapi.json#/components/schemas/"+name).Validate(value))
	}
	events := u.call("POST /hotcell/v1/runs", `{"command": ["sh", "-c", "echo a; printf '\\377' >&2; touch f"], "export": ["f"]}`).expect(t, 200, "stderr_base64")
	for line := range strings.Lines(events.body) {
		matches("Event", line)
	}
	runs := u.call("GET /hotcell/v1/runs", "").body
	id := reply{body: strings.Trim(runs, "[]\n")}.field(t, "id")
	matches("Run", runs)
	matches("Receipt", u.call("GET /hotcell/v1/runs/"+id+"/receipt", "").body)
	matches("Artifact", u.call("GET /hotcell/v1/runs/"+id+"/artifacts", "").body)
	matches("Error", u.call("GET /hotcell/v1/runs/absent/receipt", "").body)
	u.makeRecords()
	for _, name := range []string{"Grant", "Lease", "Effect"} {
		matches(name, u.call("GET /hotcell/v1/"+strings.ToLower(name)+"s", "").body)
	}
}

func TestTheSandboxCommand(t *testing.T) {
	c := once(t)
	s := c.Serve()
	c.Env = []string{"E2B_API_URL=" + s.URL, "E2B_API_KEY=" + s.Key}
	sandbox := func(args ...string) harness.Result {
		return c.Start(c.Command(append([]string{"sandbox"}, args...)...))()
	}
	id := strings.TrimSpace(sandbox("create", "-e", "WORD=hi", "--timeout", "1h").Stdout)
	harness.Contains(t, sandbox("list").Stdout, id+"  base      running")
	harness.Contains(t, sandbox("list", "--json").Stdout, `"sandboxID": "`+id)
	sandbox("exec", id, "--", "sh", "-c", "echo $WORD; exit 3").Expect(t, 3, "hi\n")
	sandbox("exec", "-t", id, "stty", "size").Expect(t, 0, "24 80\r\n")

	harness.Must(t, os.Chmod(c.Write("project/bin/job", "#!/bin/sh\nmkdir -p .git empty; echo made >out; ln -s /etc link"), 0o700))
	sandbox("cp", "project", id+":").Expect(t, 0, "")
	sandbox("exec", "--dir", "project", id, "bin/job").Expect(t, 0, "")
	r := sandbox("cp", id+":project", "back").Expect(t, 0, "")
	harness.Contains(t, r.Stderr, "left out /home/user/project/.git", "left out /home/user/project/link")
	found, _ := filepath.Glob(c.Dir + "/back/*")
	if text, _ := os.ReadFile(c.Dir + "/back/out"); string(text) != "made\n" || len(found) != 3 {
		t.Errorf("%q came back, with %q", found, text)
	}
	// A link that is there already is not written through.
	harness.Must(t, os.MkdirAll(c.Dir+"/trap/project/elsewhere", 0o700))
	harness.Must(t, os.Symlink("elsewhere", c.Dir+"/trap/project/bin"))
	harness.Contains(t, sandbox("cp", id+":project", "trap").Expect(t, 125, "").Stderr, "cannot make the folder")

	sandbox("kill", id).Expect(t, 0, "")
	harness.Contains(t, sandbox("exec", id, "true").Expect(t, 125, "").Stderr, "was not found")
}
