//go:build linux

package broker_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	web       = "https://public.lab.test"
	useSecret = `curl -sS -H "Authorization: $TOKEN" ` + web
)

func digest(value string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(value))) }

func TestAnOperationNeedsNoNetworkAndGivesNone(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		t.Parallel()
		w := newWorld(t, c)
		script := strings.Join([]string{
			"curl -sS $HOTCELL_BROKER/", read("read"), read("write"), call("read", "", `{"note": "../n"}`), call("read", "", `{"note": "a", "note": "b"}`),
			"curl -sS $HOTCELL_BROKER/read", "head -c 300000 /dev/zero | curl -sS --data-binary @- $HOTCELL_BROKER/read",
			"! curl -s " + w.URL + "/direct && ! curl -sk " + web + " && ! curl -s http://203.0.113.10 && ! curl -s http://198.19.0.1:81 && ! env | grep -i token",
		}, "\n")
		r := w.Sh(script, flags("read")...)
		all := replies(t, r.Stdout)
		harness.Equal(t, "the exit code and the replies", fmt.Sprint(r.Code, len(all)), "0 7")
		harness.Contains(t, string(all[0].Result), `[{"name":"read","write":false,"arguments":{"additionalProperties":false`)
		harness.Contains(t, string(all[1].expect(t, "").Result), `"echo":"Bearer `+strings.Repeat("*", len(token))+`"`, `"tenant":"local"`)
		for i, part := range []string{"no grant of the operation", "goes in a path", "appears twice", "POST $HOTCELL_BROKER/NAME", "over 256 KiB"} {
			all[i+2].expect(t, part)
		}
		harness.Equal(t, "the provider's requests", w.Saw(""), 1)
		g := r.Receipt.Grants[0]
		harness.Equal(t, "the grant", fmt.Sprintln(g.Name, g.State, g.Subject, g.Audience, g.Uses, g.MaxUses, len(g.ContractSHA256)), "read closed ann "+w.URL+" 1 1000 64\n")
		harness.Equal(t, "the log", w.story("grant"), "issued, used, "+strings.Repeat("denied, ", 4))

		w.Sh(`test -z "$HOTCELL_BROKER" && ! curl -s -m 5 http://198.19.0.1/`, "--broker=broker.toml").Expect(t, 0, "")
	})
}

func TestJavaScriptOnWASM(t *testing.T) {
	w := once(t)
	w.InstallQuickJS()
	w.Tier = contract.WASM
	code := `for (const r of [hotcell.call(), hotcell.call("write", {text: "é"}, "k"), hotcell.call("write", {text: "è"}, "k"), hotcell.call("read"), hotcell.call("write", {text: "a"}, null), hotcell.call("write", {text: "b"}, null)]) console.log(JSON.stringify(r))`
	all := replies(t, w.Run(append(flags("write"), "--", "qjs", "-e", code)...).Stdout)
	for i, part := range []string{"", "", "other arguments", "no grant", "", ""} {
		all[i].expect(t, part)
	}
	harness.Equal(t, "the writes", w.Count("é"), 1)
	replies(t, w.Run("--", "qjs", "-e", code).Stdout)[1].expect(t, "has no operations")

	w.Decide(commitAndSayNothing)
	r := w.Run(append(flags("write"), "--timeout=5s", "--", "qjs", "-e", `hotcell.call("write", {text: "stuck"})`)...).Expect(t, 124, "")
	harness.Contains(t, fmt.Sprint(r.Receipt.Effects), " write unknown ")
}

func TestWhatARunRefuses(t *testing.T) {
	w := once(t)
	w.Caller.Write("typo.toml", "[operation.a]\nurl = 'https://a.test'\ntimeot = 5\n")
	for line, part := range map[string]string{
		"--operation read": "pass --broker FILE",
		"--broker broker.toml --operation reed --subject a":        "[blind read remove write]",
		"--broker broker.toml --operation read":                    "name the subject",
		"--broker typo.toml":                                       `typo.toml: line 3: unknown key "operation.a.timeot"; the keys there are`,
		"--broker broker.toml --operation read --grant-uses red=1": "bounds nothing",
	} {
		w.exits(125, "run "+line+" true", part)
	}
	w.Env = append(w.Env, "TOKEN=")
	w.exits(125, "run "+strings.Join(flags("read"), " ")+" true", "secret TOKEN")
	harness.Equal(t, "the grants that are active", len(list[hotcell.Grant](w, "grant", "--state=active")), 0)
}

func TestAContractOnlyLowersAGrant(t *testing.T) {
	w := once(t)
	w.declare(w.Read("twice", "TOKEN", "uses = 2"))
	script := strings.Join([]string{read("twice"), read("twice"), read("twice"), write("write", "", "a"), write("write", "", "a"), write("write", "", "b"), read("read")}, "\n")
	r := w.Sh(script, append(flags("twice", "write", "read"), "--grant-uses=twice=none", "--grant-uses=write=1", "--grant-lifetime=read=1ms")...)
	all := replies(t, r.Stdout)
	for i, part := range []string{"", "", "no uses left, of 2", "", "", "no uses left, of 1", "has expired"} {
		all[i].expect(t, part)
	}
	harness.Equal(t, "the provider's requests", w.Saw(""), 3)
	harness.Equal(t, "the state of the first", r.Receipt.Grants[0].State, receipt.Expired)
	harness.Equal(t, "the records of its expiry", strings.Count(w.story("grant"), "expired"), 1)
}

func TestASecretHasAGrant(t *testing.T) {
	w := once(t)
	const flag = "--secret=TOKEN@public.lab.test"
	r := w.Sh(strings.Repeat(useSecret+"/digest; ", 2)+"curl -s "+web, flag, "--grant-uses=TOKEN=1")
	harness.Contains(t, r.Stdout, digest(token), "no uses left, of 1\nhello")
	harness.Equal(t, "the grant's audience", r.Receipt.Grants[0].Audience, "public.lab.test")
	harness.Contains(t, w.Sh(useSecret+"/digest", flag, "--grant-lifetime=TOKEN=1ms").Stdout, "has expired")

	cmd := w.Command("run", flag, "--", "sh", "-c", "echo $TOKEN; "+useSecret+"/stream -N; echo cut; "+useSecret+"/digest")
	out, in := io.Pipe()
	cmd.Stdout = in
	wait, lines := w.Start(cmd), bufio.NewReader(out)
	placeholder, _ := lines.ReadString('\n')
	_, _ = lines.ReadString('\n') // the stream has begun
	rest := make(chan string)
	go func() { all, _ := io.ReadAll(lines); rest <- string(all) }()

	placeholder = strings.TrimSpace(placeholder)
	harness.Contains(t, w.Sh("TOKEN="+placeholder+"; "+useSecret+"/digest", flag).Stdout, digest(placeholder))
	w.exits(0, "grant revoke "+list[hotcell.Grant](w, "grant", "--state=active")[0].ID, "revoked")
	r = wait()
	harness.Must(t, in.Close())
	harness.Contains(t, <-rest, "cut\n", "the grant of TOKEN has been revoked")
	harness.Contains(t, r.Stderr, "broken off at the end of the grant")
}
