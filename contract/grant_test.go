package contract

import (
	"fmt"
	"strings"
	"testing"
)

func TestGrants(t *testing.T) {
	const rule = "\n[[network.allow]]\nhost = 'a.test'\nsecret = 'key'\n"
	for text, want := range map[string]string{
		"operation = ['a']\nsubject = 'é 1'\ngrant.a = {uses = 2, lifetime = 90}\ngrant.key.uses = 'none'" + rule: "[a] é 1 map[a:{1m30s 2} key:{0 none}]",

		"operation = ['A']":          "lower-case",
		"operation = ['a', 'a']":     "listed twice",
		"operation = ['key']" + rule: "both an operation and a secret",
		"subject = ''":               "line 1: subject is empty",
		"subject = 'a '":             "no space around it",
		"subject = \"a\\nb\"":        "printable",
		"grant.a.uses = 1":           "bounds nothing",
		"grant.''.uses = 1\nnetwork.allow = [{host = 'a.test'}]": "bounds nothing",
		"[grant]\nuses = 1":                                              "line 2: grant.uses is of no secret or operation",
		"operation = ['a']\ngrant.a.use = 1":                             `did you mean "grant.a.uses"`,
		"operation = ['a']\ngrant.a.uses = 0":                            "line 2: grant.a.uses",
		"secret.key.revoke = ['x']" + rule:                               "issue and revoke go together",
		"secret.key = {env = 'A', issue = ['x'], revoke = ['y']}" + rule: "more than one source",
	} {
		c, err := ParseTOML([]byte(text))
		if err == nil {
			c.Command = []string{"true"}
			err = c.Validate()
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(c.Operation, " ", c.Subject, " ", c.Grant)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}
