package operation

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/hotcell-sandbox/hotcell/internal/document"
	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

func parse(text string) (Catalog, error) {
	c, err := document.Decode([]byte(text), document.TOML, func(root *document.Node) (*Catalog, error) { return decode(root, "/folder") })
	if err != nil {
		return nil, err
	}
	return *c, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const whole = `
[secret.KEY]
file = "key"

[operation.put]
method = "put"
url = "HTTPS://API.test:8443/t/${tenant}/things/${args.id}.json?q=${args.query}&fixed=a%20b&flag"
headers = { x-key = "k ${secret}", X-For = "${subject}" }
body = { note = "${args.note}", tags = ["always", "${args.query}"], by = "${subject}", query = "{ a }" }
secret = "KEY"
arguments.properties = { id = {}, query = {}, note = {} }
lookup.url = "https://api.test:8443/writes/${effect}"
compensate = { operation = "form", arguments = { a = "${result.made.0}", b = "${args.id}" } }

[operation.form]
method = "POST"
url = "https://api.test"
form = "a=${args.a}&b=${args.b}"
arguments.properties = { a = {}, b = {} }
`

func build(o *Operation, arguments string) (*http.Request, string, error) {
	args, err := o.Check([]byte(arguments))
	if err != nil {
		return nil, "", err
	}
	r := must(o.Request(context.Background(), Call{Arguments: args, Tenant: "acme", Subject: "ann", Effect: "e-1", Secret: func() string { return "s3cret" }}))
	return r, string(must(io.ReadAll(r.Body))), nil
}

func TestRequests(t *testing.T) {
	c := must(parse(whole))
	for _, test := range [][3]string{
		{"put", `{"id": 9007199254740993}`, `PUT https://api.test:8443/t/acme/things/9007199254740993.json?fixed=a%20b&flag {"by":"ann","query":"{ a }","tags":["always",null]}`},
		{"put", `{"id": "a:b @é+", "query": "x&y=z #", "note": {"n": [1.50, null]}}`,
			`PUT https://api.test:8443/t/acme/things/a%3Ab%20%40%C3%A9%2B.json?q=x%26y%3Dz%20%23&fixed=a%20b&flag {"by":"ann","note":{"n":[1.5,null]},"query":"{ a }","tags":["always","x\u0026y=z #"]}`},
		{"put", `{"id": "${secret}", "note": "${secret}"}`, `PUT https://api.test:8443/t/acme/things/%24%7Bsecret%7D.json?fixed=a%20b&flag {"by":"ann","note":"${secret}","query":"{ a }","tags":["always",null]}`},
		{"form", "\uFEFF{\r\n\"b\": \"1&a=2\"}", `POST https://api.test/ b=1%26a%3D2`},
	} {
		if r, body, err := build(c[test[0]], test[1]); err != nil || fmt.Sprint(r.Method, " ", r.URL, " ", body) != test[2] {
			t.Errorf("%s gave %v with %s: %v", test[1], r, body, err)
		}
	}
	r, _, _ := build(c["put"], `{"id": 1}`)
	if got := fmt.Sprint(r.Header["X-Key"], r.Header["X-For"], r.Header[KeyHeader], r.Header["Authorization"], c["put"].Source.File); got != "[k s3cret] [ann] [e-1] []/folder/key" {
		t.Errorf("the headers and the source are %s", got)
	}
	undo, err := c["put"].Undo.Arguments(Call{Arguments: map[string]any{"id": 7}}, json.RawMessage(`{"made": ["m"]}`))
	if string(undo) != `{"a":"m","b":7}` {
		t.Errorf("the compensation has %s: %v", undo, err)
	}
}

func TestNothingIsLeftOutOfALookupOrACompensation(t *testing.T) {
	const head = "[operation.a]\nmethod = 'POST'\nurl = 'https://a.test/'\narguments = {properties.ref.'$ref' = '#/$defs/r', '$defs'.r = {}}\n"
	for _, lookup := range []string{"{url = 'https://a.test/?ref=${args.ref}'}", "{url = 'https://a.test/', method = 'POST', body.filter.ref = '${args.ref}'}"} {
		o := must(parse(head + "lookup = " + lookup))["a"]
		for arguments, want := range map[string]string{`{"ref": 1}`: "<nil>", `{}`: "args.ref is missing", `{"ref": null}`: "args.ref is missing"} {
			if _, err := o.Check([]byte(arguments)); fmt.Sprint(err) != want {
				t.Errorf("%s with %s gave %v", lookup, arguments, err)
			}
		}
	}
	if undo, err := must(parse(whole))["put"].Undo.Arguments(Call{Arguments: map[string]any{"id": 7}}, nil); fmt.Sprint(err) != "result.made.0 is missing" {
		t.Errorf("with no result, the compensation has %s: %v", undo, err)
	}
}

func TestRefusedArguments(t *testing.T) {
	o := must(parse(whole))["put"]
	for arguments, part := range map[string]string{
		``: "args.id is missing", `[]`: "JSON object", `{"id": 1} 2`: "more after", `{"id": 1, "tenant": "b"}`: "do not match the schema",
		`{"id": 1, "id": 2}`: "twice", `{"id": 1, "note": {"a": 1, "a": 2}}`: "twice", `{"id": 9223372036854775808}`: "64 bits", `{"id": 1e999}`: "64 bits",
		`{"id": 1e20}`: "cannot keep", `{"id": 1, "note": "` + strings.Repeat("<", 50_000) + `"}`: "once they are escaped", `{"id": 1, "note": [` + strings.Repeat("1,", mostValues) + `1]}`: "10000 values",
		`{"id": [1]}`: "must be a string", `{"id": ""}`: "in a path", `{"id": ". ."}`: "in a path", `{"id": "a/b"}`: "in a path", `{"id": "a\\b"}`: "in a path",
		`{"id": "%2e"}`: "in a path", `{"id": "a;b"}`: "in a path", `{"id": "a?b"}`: "in a path", `{"id": "a#b"}`: "in a path", `{"id": "a\n"}`: "in a path",
		"{\"id\": \"\xff\"}": "UTF-8", `{"id": "` + strings.Repeat("a", maxURL) + `"}`: "8 KiB", strings.Repeat(" ", MaxArguments+1): "256 KiB",
		`{"id": 1, "note": ` + strings.Repeat("[", 1000): "nested",
	} {
		if _, err := o.Check([]byte(arguments)); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%.60q gave %v, want %q", arguments, err, part)
		}
	}
}

// checkShape is as a careless server reads a request: it decodes the path twice, and cleans it.
func checkShape(t interface{ Fatalf(string, ...any) }, o *Operation, id, query string) {
	r, body, err := build(o, string(must(json.Marshal(map[string]string{"id": id, "query": query, "note": query}))))
	if err != nil || !utf8.ValidString(id+query) {
		return
	}
	sent := must(url.Parse(r.URL.String()))
	var read struct{ Note, By string }
	if decoded, err := url.PathUnescape(sent.Path); err != nil || path.Clean(decoded) != "/t/acme/things/"+id+".json" || strings.Count(decoded, "/") != 4 || sent.Host != "api.test:8443" {
		t.Fatalf("the id %q gave %s", id, sent)
	} else if !reflect.DeepEqual(sent.Query(), url.Values{"q": {query}, "fixed": {"a b"}, "flag": {""}}) || len(r.Header) != 6 {
		t.Fatalf("the query %q gave %s with %v", query, sent, r.Header)
	} else if json.Unmarshal([]byte(body), &read) != nil || read.Note != query || read.By != "ann" {
		t.Fatalf("the note %q gave %s", query, body)
	}
}

func TestAnArgumentStaysAValue(t *testing.T) {
	o := must(parse(whole))["put"]
	hostile := rapid.OneOf(rapid.String(), rapid.StringMatching(`([./%@:&=+ "\\\r\n#?;]|2[eEfF]|\$\{secret\}|a){0,6}`), rapid.StringMatching(`[.@:&=+ "a]{1,6}`))
	rapid.Check(t, func(t *rapid.T) { checkShape(t, o, hostile.Draw(t, "id"), hostile.Draw(t, "query")) })
}

func FuzzCheck(f *testing.F) {
	o := must(parse(whole))["put"]
	f.Add("a", `{"id": "b", "note": [1e3]}`)
	f.Fuzz(func(t *testing.T, id, text string) {
		checkShape(t, o, id, text)
		// What is stored is read again for a look-up.
		if args, err := o.Check([]byte(text)); err == nil {
			if _, err := Parse(must(json.Marshal(args))); err != nil {
				t.Fatalf("%q cannot be read again: %v", text, err)
			}
		}
	})
}

func TestRefusedDeclarations(t *testing.T) {
	const a, get, post = "[operation.a]\n", "url = 'https://a.test/'\n", "url = 'https://a.test/'\nmethod = 'POST'\n"
	for text, part := range map[string]string{
		"":                                      "declares no operation",
		"version = 2\nnew = 1":                  "line 1: this hotcell reads version 1",
		"[operations.a]":                        "the keys there are version, secret, operation",
		"[operation.A]":                         "lower-case",
		a:                                       "line 1: operation.a: it has no url",
		a + "URL = 'https://a.test'":            `line 2: unknown key "operation.a.URL"`,
		a + "url = 'a.test/x'":                  "must begin with https://",
		a + "url = 'https://u:p@a.test'":        "no password",
		a + "url = 'https://${tenant}.test'":    "its host has a placeholder",
		a + "url = 'https://a.test/{id}'":       "write a placeholder as ${args.NAME}",
		a + "url = 'https://a.test/a b'":        "percent-encode",
		a + "url = 'https://a.test/%${tenant}'": "percent-encode",
		a + "url = 'https://a.test/?${tenant}=1'":                          "only a value can",
		a + "url = 'https://a.test/${args.id}'":                            "not among the properties",
		a + "url = 'https://a.test/${secret}'\nsecret = 'S'":               "only in a header",
		a + "url = 'https://a.test/$subject'":                              "has no braces",
		a + get + "arguments.required = ['a']":                             "not among its properties",
		a + get + "arguments.properties.a = 'string'":                      "write a property as",
		a + post + "body = '{}'":                                           "sent in quotes",
		a + post + "lookup.url = 'https://a.test/all'":                     "which write it asks about",
		a + post + "lookup.url = '/${effect}'":                             "must begin with https://",
		a + "url = 'https://a.test/${result}'":                             "cannot stand here",
		a + "url = 'https://a.test/${effect}'":                             "cannot stand here",
		a + "url = 'http://a.test'\nsecret = 'S'":                          "only over https",
		a + get + "secret = 'ghp_1 2'":                                     "never the value",
		a + get + "headers.X = '${args.a}'\narguments.properties.a = {}":   "cannot stand here",
		a + get + "headers.Host = 'b.test'":                                "one that the broker sets",
		a + get + "headers = {a = '1', A = '2'}":                           "given once",
		a + get + "secret = 'S'\nheaders.Authorization = 'x'":              "no header has its secret",
		a + get + "body = {}":                                              "takes no body",
		a + get + "timeout = 'none'":                                       "at most 10m",
		a + get + "lookup.url = 'https://a.test'":                          "only a write",
		a + get + "arguments.properties.n = {maximun = 5}":                 `"maximun" is no keyword`,
		a + get + "arguments.properties.n = {Maximum = 5}":                 `"Maximum" is no keyword`,
		a + get + "arguments.anyOf = [{not = {format = 'uuid'}}]":          "use pattern",
		a + get + "arguments.properties.n = {type = 'int'}":                "no type of JSON Schema",
		a + get + "arguments.properties.n.'$ref' = 'https://b.test/s'":     "line 3: operation.a.arguments",
		a + get + "arguments.'$ref' = '#'":                                 "lead back to itself",
		a + get + "arguments.'$defs'.a.items.'$ref' = '#/$defs/a'":         "lead back to itself",
		a + get + "arguments.dependencies.a = ['b']":                       "draft 2020-12",
		a + get + "[secret.S]\nenv = 'T'":                                  "line 3: no operation uses secret.S",
		a + get + "secret = 'S'\n[secret.S]\nissue = ['x']":                "line 4: secret.S: issue and revoke go together",
		a + post + "body.q = 'id: ${args.a}'\narguments.properties.a = {}": "a key of its own",
		a + post + "lookup.url = 'https://b.test/'":                        "must begin with https://a.test",
		a + post + "compensate.operation = 'b'":                            "no write of this file",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("%q gave %v, want %q", text, err, part)
		}
	}
}

func TestAFileAsItIsSaved(t *testing.T) {
	for name, text := range map[string]string{
		"a.toml": "\uFEFF\r\n[operation.a]\r\n\r\nurl = 'https://a.test/x'\r\n",
		"a.JSON": `{"version": 1, "operation": {"a": {"url": "https://a.test/x"}}}`,
	} {
		file := filepath.Join(t.TempDir(), name)
		must(0, os.WriteFile(file, []byte(text), 0o600))
		if r, _, err := build(must(Load(file))["a"], ""); err != nil || r.URL.String() != "https://a.test/x" {
			t.Errorf("%s gave %v: %v", name, r, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(whole)
	f.Fuzz(func(t *testing.T, text string) {
		c, _ := parse(text)
		for _, o := range c {
			if r, _, err := build(o, `{"id": "a:b"}`); err == nil && !strings.HasPrefix(r.URL.String(), must(url.Parse(o.Audience())).String()+"/") {
				t.Fatalf("%s is not of %s", r.URL, o.Audience())
			}
		}
	})
}

func TestWhatALookupShows(t *testing.T) {
	for _, c := range []struct {
		found        string
		status       int
		result, want string
	}{
		{"", 200, `{"a":1}`, `{"a":1}`}, {"", 204, "", "?"}, {"", 202, `{"a":1}`, "?"}, {"", 404, "", "no"}, {"", 200, "[]", "?"}, {"", 403, "", "?"}, {"", 302, "", "?"}, {"", 500, "", "?"},
		{"data.0", 200, `{"data":[{"a":1}]}`, `{"a":1}`}, {"data.0", 200, `{"data":[]}`, "no"}, {"data", 200, `{"data":[]}`, "no"}, {"data.0.id", 200, `{"data":[]}`, "no"}, {"n", 200, `{"n":0}`, "no"},
		{"data.0", 404, "", "?"}, {"data.0", 200, `{"error":1}`, "?"}, {"dta", 200, `{"data":1}`, "?"}, {"data.0", 200, `"<html>"`, "?"}, {"data.0", 200, "", "?"},
	} {
		happened, result, err := (&Lookup{found: c.found}).Read(c.status, json.RawMessage(c.result))
		got := string(result)
		if err != nil {
			got = "?"
		} else if !happened {
			got = "no"
		}
		if got != c.want {
			t.Errorf("%+v gave %s: %v", c, got, err)
		}
	}
}
