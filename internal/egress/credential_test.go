package egress

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
)

const token = "s3cret/+value"

func testCredential(t *testing.T, headers ...string) *credential {
	t.Setenv("TOKEN", token)
	c, err := newCredential(t.Context(), "TOKEN", contract.Secret{Headers: headers})
	check(t, err)
	return c
}

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestInjectReplacesOnlyItsPlaceholder(t *testing.T) {
	c, other := testCredential(t), testCredential(t).placeholder
	for sent, want := range map[string]string{
		c.placeholder:                           token,
		"Bearer " + c.placeholder:               "Bearer " + token,
		"Basic " + c.placeholder:                "Basic " + token,
		"Basic " + encode("me:"+c.placeholder):  "Basic " + encode("me:"+token),
		"basic " + encode(c.placeholder+":"):    "basic " + encode(token+":"),
		c.placeholder + c.placeholder:           token + c.placeholder,
		"Bearer " + other:                       "Bearer " + other,
		"Basic " + encode("me:mine"):            "Basic " + encode("me:mine"),
		"Bearer " + encode("me:"+c.placeholder): "Bearer " + encode("me:"+c.placeholder),
	} {
		header := http.Header{"Authorization": {sent}}
		if found := c.inject(header, c.value); header.Get("Authorization") != want || found != (sent != want) {
			t.Errorf("%q became %q (found: %t), want %q", sent, header.Get("Authorization"), found, want)
		}
	}
}

func TestInjectChoosesHeaders(t *testing.T) {
	for _, c := range []struct{ named, in, out string }{
		{"", "Authorization X-Api-Key Apikey Private-Token X-Auth-Key Ocp-Apim-Subscription-Key", "User-Agent Cookie Referer Token-Hint Idempotency-Key X-Amz-Meta-Token"},
		{"x-custom", "X-Custom", "Authorization X-Custom-2"},
	} {
		secret := testCredential(t, strings.Fields(c.named)...)
		for want, names := range map[string]string{token: c.in, secret.placeholder: c.out} {
			for name := range strings.FieldsSeq(names) {
				header := http.Header{name: {"first", secret.placeholder}}
				if found := secret.inject(header, secret.value); header[name][1] != want || found != (want == token) {
					t.Errorf("with %q named, %s became %q (found: %t)", c.named, name, header[name], found)
				}
			}
		}
	}
}

func TestSandboxGetsOnlyAPlaceholder(t *testing.T) {
	t.Setenv("TOKEN", token)
	g := spentGateway(t, contract.Rule{Host: "a.test", Secret: "TOKEN"}, contract.Rule{Host: "b.test"})
	if got := g.Env()["TOKEN"]; got != g.policy.secrets["TOKEN"].placeholder || strings.Contains(got, token) {
		t.Errorf("the variable is %q", got)
	}
	if !g.policy.masks(at("a.test:443")) || !g.policy.masks(at("a.test:80")) || g.policy.masks(at("b.test:443")) {
		t.Error("want replies masked on every port of the secret's host, and of no other")
	}
}
