//go:build linux

package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/pflag"

	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

func read(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

const example = "../../deploy/hotcell.toml"

func load(t *testing.T, text string, args ...string) *Server {
	t.Helper()
	var flags Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	err := set.Parse(args)
	s, invalid := parse([]byte(text), "/etc/hotcell", &flags, fleet.Room{}, nil)
	if err != nil || invalid != nil {
		t.Fatal(err, invalid)
	}
	return s
}

func TestTheExampleMatchesTheSchemaHoweverItIsSaved(t *testing.T) {
	text := read(t, example)
	summary := func(s *Server) string {
		return fmt.Sprint(s.Fleet.Room, s.Fleet.Retention, s.Fleet.Offer, *s.Fleet.Policies.Of("free-1"))
	}
	if got, want := summary(load(t, "\uFEFF"+strings.ReplaceAll(text, "\n", " \r\n\r\n"))), summary(load(t, text)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	asJSON := func(value any) any {
		encoded, _ := json.Marshal(value) // the next step would tell
		decoded, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
		if err != nil {
			t.Fatal(err)
		}
		return decoded
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("config.json", asJSON(Schema())); err != nil {
		t.Fatal(err)
	}
	for text, valid := range map[string]bool{text: true, "tenant.a.quota.memroy = 1": false, "internet = 'yes'": false} {
		var tree map[string]any
		if err := toml.Unmarshal([]byte(text), &tree); err != nil {
			t.Fatal(err)
		} else if err := compiler.MustCompile("config.json").Validate(asJSON(tree)); (err == nil) != valid {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

func TestEachSettingHasAValidDefaultAndIsInTheManual(t *testing.T) {
	manual := read(t, "../../docs/serve.md") + read(t, "../../docs/config.md")
	for _, row := range append(settings(), policySettings()...) {
		if row.initial != "" {
			if err := row.set(new(Server), row.initial); err != nil {
				t.Errorf("%s: %v", row.name, err)
			}
		}
		if !strings.HasPrefix(row.name, "limits.") && !regexp.MustCompile("`(--)?"+row.name+"[` ]").MatchString(manual) {
			t.Errorf("the manual lacks %s", row.name)
		}
	}
}

func TestFlagsWinAndPathsStartAtTheFile(t *testing.T) {
	s := load(t, "pool = 3\ninternet = true\noffer-image = ['a']\n[template]\nx = 'one'\ny = './image.tar'", "--pool=0", "--internet=false", "--offer-image=b", "--template=x=two")
	offer := s.Fleet.Offer
	if got := fmt.Sprintln(s.Fleet.Pool, offer.Internet, offer.Images, offer.Templates["x"].Image, offer.Templates["y"].Image); got != "0 false [host a b] two /etc/hotcell/image.tar\n" {
		t.Errorf("got %s", got)
	}
}

func TestTheClosestPatternWinsKeyByKey(t *testing.T) {
	policies := load(t, `
[tenant.free-vip]
quota.sandboxes = "none"
images = ["b"]
[tenant."free-*"]
quota.sandboxes = 2
network = []
[tenant."*"]
quota = { sandboxes = 9, cpus = 1.5 }
images = ["a"]
`).Fleet.Policies
	for tenant, want := range map[string]string{"other": "9 1500 [a] true", "free-1": "2 1500 [a] false", "free-vip": "0 1500 [b] false", "free-vip2": "2 1500 [a] false"} {
		if p := policies.Of(tenant); fmt.Sprint(p.Quota.Sandboxes, p.Quota.MilliCPUs, p.Images, p.Network == nil) != want {
			t.Errorf("%s has %+v, want %s", tenant, p, want)
		}
	}
}

var mistakes = map[string]string{
	"lisen = ':1'":                          "nearest known key is listen",
	"Pool = 1":                              "nearest known key is pool",
	"max_sandboxes = 1":                     "nearest known key is max-sandboxes",
	"[audit]\ninternet = true":              "nearest known key is internet",
	"[tenants.a]":                           "nearest known key is tenant",
	"[tenant.a]\nmemory = '1g'":             `tenant."a".quota.memory`,
	"[tenant.quota]":                        "names no tenant",
	"[tenant]\nmin-tier = 'container'":      "stands for no tenant",
	"[tenant.Acme]":                         "lower case",
	"[tenant.'a*b']":                        "names no tenant",
	"[tenant.a.quota]\nsandboxes = 0":       "quota.sandboxes",
	"[tenant.a.quota]\nmemory = 512":        "512m means mebibytes",
	"[tenant.a.quota]\ncreate-rate = nan":   "not a number",
	"[tenant.a.limits]\ntimeout = 'soon'":   "not a duration",
	"[tenant.a]\nnetwork = ['a.test:443']":  "every port",
	"[tenant.a]\nimages = 'python:*'":       "must be a list",
	"[tenant.a]\nimages = [\n'a',\n'[']":    "not a glob",
	"pool = 1\npool = 2":                    "not valid TOML",
	"pool = -1":                             "from 0 to",
	"internet = 'true'":                     "without quotes",
	"listen = '7070'":                       "HOST:PORT",
	"tls-cert = 'c.pem'":                    "go together",
	"version = 2":                           "upgrade hotcell",
	"[resolve]\ndb.test = '10.0.0.1'":       "in quotes",
	"[template]\nbase = 'missing.toml'":     "/etc/hotcell/missing.toml",
	"[admission]\nwait = 'none'":            "0 for no wait",
	"[retention]\nlog = '0d'":               "above zero",
	"[audit]\ncommands = 'hashed'":          "text or hash",
	"[traces]\nendpoint = 'localhost:4318'": "not a URL",
	"pool = \xff":                           "UTF-8",
}

func TestEachMistakeNamesItsLine(t *testing.T) {
	for text, why := range mistakes {
		_, err := parse([]byte("# first\r\n\r\n"+text), "/etc/hotcell", nil, fleet.Room{}, nil)
		if line := fmt.Sprint("line ", 3+strings.Count(text, "\n"), ": "); err == nil || !strings.HasPrefix(err.Error(), line) || !strings.Contains(err.Error(), why) {
			t.Errorf("%q gave %v, want %s…%s", text, err, line, why)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(read(f, example))
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "listen") || strings.Contains(text, "tls-") || strings.Contains(text, `\`) {
			return // it would look up any name, or read any file
		}
		if s, err := parse([]byte(text), t.TempDir(), nil, fleet.Room{}, nil); err == nil && s.Fleet.Policies.Of("anyone") == nil {
			t.Error("a tenant has no policy")
		}
	})
}
