package contract

import (
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

func readSample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func TestBothFormatsReadEveryKey(t *testing.T) {
	want := &Contract{
		Version: 1, Tier: GVisor, Image: "host",
		Workspace: "src",
		Exclude:   []string{".env", "/build"},
		Retention: Duration(30 * day), User: Root, TTY: true, Dedicated: true, BestEffort: true,
		Command: []string{"sh", "-c", "echo café\npython3 summarise.py"},
		Tool:    []string{"uv"},
		Input:   []Input{{"summarise.py", ""}, {"data/sales.csv", "/data/in.csv"}},
		Export:  []string{"summary.json", "plots/*.png"},
		Env:     map[string]string{"MODE": "fast", "mode": "slow"},
		Network: Network{
			Allow: []Rule{
				{Host: "preset:pip"},
				{"api.example.test", []uint16{443, 8443}, []string{"GET", "post"}, []string{"/repos/**"}, "TOKEN"},
			},
			Resolve: map[string]netip.Addr{"api.example.test": netip.MustParseAddr("10.0.0.7")},
		},
		Secret: map[string]Secret{"TOKEN": {File: "token.txt", Headers: []string{"X-Key"}}},
		Limits: Limits{
			Memory: 1536 << 20, CPUs: 0.5, CPUTime: Duration(1500 * time.Millisecond), Timeout: Duration(30 * time.Second),
			Pids: 64, OpenFiles: 256, Disk: 1 << 20, Inodes: 1000, IO: 10 << 20, MaxOutput: None,
			NetBytes: 1 << 30, NetRequests: 500,
		},
	}
	for name, parseFile := range map[string]func([]byte) (*Contract, error){"full.toml": ParseTOML, "full.json": ParseJSON} {
		clean := readSample(t, name)
		for variant, text := range map[string]string{
			"clean": clean, "BOM": "\uFEFF" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"),
			"blank lines": "\n \n" + clean + "\n\t\n",
		} {
			got, err := parseFile([]byte(text))
			if diff := cmp.Diff(want, got, equateAddresses); err != nil || diff != "" {
				t.Errorf("%s, %s: %v\n%s", name, variant, err, diff)
			}
		}
	}
}

func TestTOMLSpellingsOfATable(t *testing.T) {
	for _, text := range []string{
		"[limits]\npids = 8\ntimeout = 2", "limits.pids = 8\nlimits.timeout = 2", "limits = {pids = 8, 'timeout' = '2s'}",
	} {
		got, err := ParseTOML([]byte(text))
		if err != nil || got.Limits != (Limits{Pids: 8, Timeout: Duration(2 * time.Second)}) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

var refusedTOML = map[string]string{
	"\nmemory = '1g'":                        `line 2: unknown key "memory"; did you mean "limits.memory"?`,
	"[limits]\n\nmax_output = 1":             `line 3: unknown key "limits.max_output"; did you mean "limits.max-output"?`,
	"[limits]\ntimout = 1":                   `did you mean "limits.timeout"?`,
	"[limits]\nMemory = '1g'":                `did you mean "limits.memory"?`,
	"[limits]\nexport = ['a']":               `did you mean "export", at the top of the file`,
	"[limit]\nmemory = '1g'":                 `line 1: unknown key "limit"; did you mean "limits"?`,
	"'limits.memory' = '1g'":                 `put "memory" inside a limits table`,
	"[[elephants]]\nhost = 'a'":              `line 1: unknown key "elephants"; the nearest known key is`,
	"workspace = ''":                         "workspace is empty",
	"repo = ''":                              "repo is empty",
	"excludes = []":                          `did you mean "exclude"?`,
	"retention = 'none'":                     "line 1: retention cannot be",
	"retention = 0":                          "line 1: retention cannot be",
	"patch = 'a'":                            "pass --patch",
	"out = 'a'":                              "pass --out",
	"receipt = 'a'":                          "pass --receipt",
	"[limits]\nnet_bytes = 1":                `did you mean "limits.net-bytes"?`,
	"tty = true\ntty = false":                "line 2: not valid TOML",
	"[limits]\npids = 1\n[limits]":           "line 3: not valid TOML",
	"env = {A = 'a',\nA = 'b'}":              "not valid TOML",
	"tty = true\n}":                          "line 2: not valid TOML",
	"[limits]\nmemory = 512m":                "line 2: not valid TOML",
	"[limits]\ntimeout = 0":                  "line 2: limits.timeout",
	"[limits]\ntimeout = -1":                 "above zero",
	"[limits]\ncpus = nan":                   "not a number of cpus",
	"[limits]\nmemory = inf":                 "not a size",
	"[limits]\nmemory = 'none'":              "cannot be none",
	"[limits]\ntimeout = 00:00:30":           "not a date or a time",
	"[limits.memory]\nmax = 1":               "limits.memory must be a string or a number",
	"[[limits]]\npids = 1":                   "limits must be a table of keys, not a list",
	"command = 'ls -l'":                      "command must be a list, not a string",
	"command = [\n'sleep',\n1]":              "line 3: each item of command must be a string, not a number; put it in quotes",
	"input = [\n'a',\n'data:/b:ro']":         "line 3: input",
	"[[input]]\nsource = 'a'":                "each item of input must be a string",
	"[env]\nPORT = 80":                       `line 2: env variable "PORT" must be a string`,
	"tty = 'yes'":                            "tty must be true or false",
	"tier = ''":                              "unknown tier",
	"image = ''":                             "image is empty",
	"version = 0":                            "no contract version",
	"future = 1\nversion = 2":                "line 2: the contract is version 2, and this program reads up to 1; upgrade hotcell",
	"\xff\xfet\x00":                          "UTF-16",
	"\x00t\x00t":                             "UTF-16",
	"\nimage = 'caf\xe9'":                    "line 2: byte 0xe9 is not UTF-8",
	"a = [[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]": "nested more than 16",
}

var refusedJSON = map[string]string{
	"{\n\"memory\": \"1g\"}":                  `line 2: unknown key "memory"; did you mean "limits.memory"?`,
	"{\"limits\": {\n\n\"maxOutput\":\n1}}":   `line 3: unknown key "limits.maxOutput"; did you mean "limits.max-output"?`,
	"{\"tty\": true,\n\"tty\": false}":        `line 2: key "tty" appears twice`,
	"{\"tty\": true,\n\"\\u0074ty\": false}":  `line 2: key "tty" appears twice`,
	"{\"tty\": true,\n\"TTY\": false}":        `line 2: unknown key "TTY"`,
	`{"limits": {"pids": 1}, "limits": {}}`:   "appears twice",
	`{"limits": {"pids": 1, "pids": 2}}`:      "appears twice in limits",
	`{"env": {"A": "a", "A": "b"}}`:           "appears twice in env",
	"{\n\"limits\": null}":                    "line 2: limits must be a table of keys, not null",
	`{"limits": {"timeout": null}}`:           "not null",
	`{"export": [null]}`:                      "not null",
	`{"env": {"A": null}}`:                    "not null",
	`null`:                                    "not null",
	`[]`:                                      "the contract must be a table of keys, not a list",
	"{}\n{}":                                  "line 2: there is more after the end",
	"{}\n\n}":                                 "line 3: there is more after the end",
	"":                                        "ends too soon",
	"{\n\"tty\": true\n":                      "line 2: the JSON ends too soon",
	"{\"tty\": true,\n\"user\": \"root\",\n}": "line 3: not valid JSON",
	"{\"tty\": true,\n// note\n\"user\": \"root\"}": "line 2: not valid JSON",
	"{1: 2}":                      "not valid JSON",
	"{\"tty\": }":                 "not valid JSON",
	"{\"tool\": [}}":              "not valid JSON",
	`{"future": 1, "version": 2}`: "upgrade hotcell",
	"{\x00}\x00":                  "UTF-16",
}

func TestRefusedDocuments(t *testing.T) {
	for text, want := range refusedTOML {
		_, err := ParseTOML([]byte(text))
		checkError(t, text, err, want)
	}
	for text, want := range refusedJSON {
		_, err := ParseJSON([]byte(text))
		checkError(t, text, err, want)
	}
}

func TestHugeDocumentsAreRefusedBriefly(t *testing.T) {
	const nearlyAll = document.MaxBytes - 100
	var manyKeys strings.Builder
	for i := 0; manyKeys.Len() < nearlyAll; i++ {
		manyKeys.WriteString("k" + strconv.Itoa(i) + "=1\n")
	}
	longKey := strings.Repeat("k", nearlyAll/2)
	for _, test := range []struct {
		parse      func([]byte) (*Contract, error)
		text, want string
	}{
		{ParseTOML, strings.Repeat("\n", document.MaxBytes+1), "larger than 1MiB"},
		{ParseTOML, "a = " + strings.Repeat("[", nearlyAll), "nested"},
		{ParseTOML, strings.Repeat("a.", nearlyAll/2) + "a = 1", "more than 8192 keys"},
		{ParseTOML, manyKeys.String(), "more than 8192 keys"},
		{ParseTOML, longKey + " = 1", "unknown key"},
		{ParseTOML, longKey + " = 1\n" + longKey + " = 1", "not valid TOML"},
		{ParseJSON, strings.Repeat("[", nearlyAll), "nested"},
	} {
		_, err := test.parse([]byte(test.text))
		checkError(t, test.text, err, test.want)
		if err != nil && len(err.Error()) > 400 {
			t.Errorf("%s: the error is %d bytes long", quote(test.text), len(err.Error()))
		}
	}
}
