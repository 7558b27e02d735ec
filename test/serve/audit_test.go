//go:build linux

package serve_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// first returns the first event of a kind and action.
func first(t *testing.T, events []audit.Event, what string) audit.Event {
	t.Helper()
	i := slices.IndexFunc(events, func(e audit.Event) bool { return string(e.Kind)+" "+e.Action == what })
	if i < 0 {
		t.Fatalf("no %s in %s", what, harness.Story(events))
	}
	return events[i]
}

// holders returns the files of a state directory that hold some text.
func holders(t *testing.T, c *harness.Caller, text string) (paths []string) {
	t.Helper()
	harness.Must(t, filepath.WalkDir(c.State, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Name() == "scratch" {
			return fs.SkipDir
		} else if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

func database(t *testing.T, c *harness.Caller, statements string) {
	t.Helper()
	db, err := sql.Open("sqlite3", filepath.Join(c.State, "hotcell.db"))
	harness.Must(t, err)
	_, err = db.ExecContext(t.Context(), statements)
	harness.Must(t, errors.Join(err, db.Close()))
}

func TestTheLogTellsWhatARunDid(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	other, ctx := as(t, s, s.NewKey("other")), hotcell.WithRunID(t.Context(), "job-1")
	b := u.create(hotcell.Options{Metadata: map[string]string{"hotcell.run_id": "job-1"}, Allow: []string{"public.lab.test"}})
	_, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "cat >/dev/null; printf out; printf error >&2; exit 3"}, Env: map[string]string{"TOKEN": "not to be logged"}, Stdin: strings.NewReader("in")})
	harness.Must(t, errors.Join(err, b.Upload(t.Context(), "f", strings.NewReader("sent")), b.MakeDir(t.Context(), "d")))
	content, err := b.Download(t.Context(), "f")
	harness.Must(t, err)
	_, err = io.Copy(io.Discard, content)
	harness.Must(t, errors.Join(err, content.Close()))
	b.expect("curl -s public.lab.test/?private; curl -s other.lab.test >/dev/null; curl -sNk https://public.lab.test/stream | { head -c1 >/dev/null; sleep 0.5; }", 0, "hello")
	if _, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"/nowhere"}}); err == nil {
		t.Error("a program that is not there ran")
	}
	u.call("PUT /sandboxes/"+b.ID+"/network", `{"allowOut": ["10.0.0.1"]}`).expect(t, 403, "10.0.0.1")
	other.call("DELETE /sandboxes/"+b.ID, "").expect(t, 404, "not found")
	harness.Must(t, errors.Join(b.Pause(t.Context()), b.Kill(t.Context())))
	run, err := u.Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "printf made >f"}, Export: []string{"f"}}})
	harness.Must(t, err)
	u.call("GET /hotcell/v1/runs/"+run.ID+"/artifacts/"+sum("made"), "").expect(t, 200, "made")
	_, err = other.Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"true"}}})
	harness.Must(t, err)

	events := c.Events("--run-id", "job-1", "--tenant", "default")
	// A connection may end at any time after its command has.
	harness.Contains(t, harness.Story(events), "network open, ")
	harness.Contains(t, harness.Story(slices.DeleteFunc(slices.Clone(events), func(e audit.Event) bool { return e.Network != nil })),
		"lifecycle requested, lifecycle provisioned, lifecycle running, network granted, command started, exit exited, file upload, file mkdir, file download, command started, ",
		"command started, exit failed, ", "lifecycle paused, lifecycle stopping, lifecycle terminated, ", "lifecycle collected, receipt canceled, ",
		"exit exited, artifact export, lifecycle collected, receipt exited, artifact download, ")
	started, exit := first(t, events, "command started").Command, first(t, events, "exit exited").Exit
	harness.Equal(t, "the command", fmt.Sprint(started.Argv[0], started.Env, started.SHA256), fmt.Sprint("sh", []string{"TOKEN"}, sum("sh\x00-c\x00cat >/dev/null; printf out; printf error >&2; exit 3\x00")))
	harness.Equal(t, "its exit", fmt.Sprint(exit.Number, exit.Code, exit.Stdin, exit.Stdout, exit.Stderr), fmt.Sprintf("1 3 {2 %s} {3 %s} {5 %s}", sum("in"), sum("out"), sum("error")))
	for what, want := range map[string]string{"file upload": "sent", "file download": "sent", "artifact export": "made"} {
		harness.Equal(t, what, fmt.Sprint(first(t, events, what).SHA256, *first(t, events, what).Size), fmt.Sprint(sum(want), 4))
	}
	harness.Equal(t, "what was allowed and denied", first(t, events, "network allowed").Subject+" "+first(t, events, "network denied").Subject, "public.lab.test other.lab.test")
	harness.Contains(t, harness.Story(c.Events("--sandbox", b.ID, "--kind", "refusal", "--tenant", "other")), "refusal request")
	if !slices.ContainsFunc(events, func(e audit.Event) bool { return e.Status == 403 && e.Sandbox == b.ID }) {
		t.Error("the refused rule is not among the run's events")
	}
	harness.Contains(t, string(run.JSON), `"run_id":"job-1"`, first(t, c.Events("--sandbox", run.ID), "receipt exited").SHA256)
	harness.Equal(t, "the files with a variable's value", len(holders(t, c, "not to be logged")), 0)

	// A tenant is served the same, and no other's.
	var served []audit.Event
	for e, err := range u.Audit(t.Context(), hotcell.Filter{RunID: "job-1"}) {
		var whole audit.Event
		harness.Must(t, errors.Join(err, json.Unmarshal(e.JSON, &whole)))
		harness.Equal(t, "its tenant and place", fmt.Sprint(whole.Tenant, whole.Seq), "default0")
		served = append(served, whole)
	}
	harness.Equal(t, "what is served", harness.Story(served), harness.Story(events))
	other.call("GET /hotcell/v1/audit?kind=command&sandbox="+b.ID, "").expect(t, 200, "[]")
	other.call("GET /hotcell/v1/audit?tenant=default", "").expect(t, 400, "unknown")
	c.CheckLog()
}

func TestPartOfAFileIsOneDownload(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	b := u.create(hotcell.Options{})
	b.expect("printf abcdef >f", 0, "")
	for _, span := range []string{"0-", "2-3", "9-"} {
		request(t, "GET", s.URL+"/files?path=f", "", append(b.headers(), "Range", "bytes="+span)...)
	}
	var got []string
	for _, e := range c.Events("--kind", "file") {
		got = append(got, fmt.Sprint(e.Offset, " ", e.SHA256, e.Reason))
	}
	harness.Equal(t, "the downloads", fmt.Sprint(got), fmt.Sprintf("[0 %s 2 %s]", sum("abcdef"), sum("cd")))
}

func TestATenantAheadOfItsPaceAddsNothingByGivingUp(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--config", c.Write("c.toml", "tenant.default.quota.log-rate = 1"))
	b, paused := u.create(hotcell.Options{}), u.create(hotcell.Options{})
	harness.Must(t, paused.Pause(t.Context()))
	impatient := func(try func(context.Context) error) bool {
		// Not a deadline, which the server would be told of, and might keep first.
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(time.Second, cancel).Stop()
		return try(ctx) != nil && ctx.Err() != nil
	}
	// Each such byte takes six in the log.
	long := append([]string{"/nowhere"}, slices.Repeat([]string{strings.Repeat("\x01", 100<<10)}, 5)...)
	for range 11 {
		_, _ = b.Exec(t.Context(), hotcell.Command{Argv: long}) // there is no such program
	}
	var tries sync.WaitGroup
	for what, try := range map[string]func(context.Context) error{
		"a folder":   func(ctx context.Context) error { return b.MakeDir(ctx, "d") },
		"a download": func(ctx context.Context) error { _, err := b.Download(ctx, "f"); return err },
		"a resume":   func(ctx context.Context) error { _, err := u.Connect(ctx, paused.ID, 0); return err },
		"a secret": func(ctx context.Context) error {
			r, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+"/secrets", strings.NewReader(`{"name": "a", "value": "v"}`))
			r.Header.Set("X-API-Key", u.key)
			response, err := http.DefaultTransport.RoundTrip(r)
			if err == nil {
				err = response.Body.Close()
			}
			return err
		},
	} {
		tries.Go(func() { harness.Equal(t, "whether "+what+" waited", impatient(try), true) })
	}
	tries.Wait()
	as(t, s, s.NewKey("other")).create(hotcell.Options{}).expect("true", 0, "")
	s.Stop()
	harness.Equal(t, "the events of files", harness.Story(c.Events("--kind", "file")), "")
}

func TestStrangersAreCountedToTheSandboxsTenant(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	flooded, probed := u.create(hotcell.Options{}), as(t, s, s.NewKey("other")).create(hotcell.Options{})
	for _, b := range append(slices.Repeat([]*sandbox{flooded}, 110), probed) {
		request(t, "GET", s.URL+"/files", "", "E2b-Sandbox-Id", b.ID, "E2b-Sandbox-Port", "49983", "X-Access-Token", "a guess").expect(t, 401, "")
	}
	s.Stop()
	harness.Contains(t, harness.Story(c.Events("--tenant", "default")), "log omitted")
	harness.Equal(t, "the other's", harness.Story(c.Events("--tenant", "other", "--kind", "refusal,log")), "refusal request, ")
}

func TestARunThatCouldNotBeLoggedIsLoggedLater(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	c.Run("true").Expect(t, 0, "")
	spool := filepath.Join(c.State, "audit", "spool-1")
	harness.Must(t, errors.Join(os.Remove(spool), os.Mkdir(spool, 0o700)))
	r := c.Run("--run-id", "unlogged", "--receipt", "r.json", "echo", "ran")
	harness.Contains(t, fmt.Sprint(r.Code, r.Stdout, r.Stderr), "125", "ran", "audit log cannot be written")
	harness.Contains(t, c.Do("receipt", "verify", "r.json").Stdout, "valid: ")
	harness.Must(t, os.Remove(spool))
	c.Run("true").Expect(t, 0, "")
	harness.Equal(t, "its command", fmt.Sprint(first(t, c.Events("--run-id", "unlogged"), "receipt exited").Command.Argv), "[echo ran]")
}

func TestAnyChangeToTheLogIsFound(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	for i := range 3 {
		c.Run("echo", fmt.Sprint("word", i))
	}
	// First in the spool, and then in the database.
	spool := filepath.Join(c.State, "audit", "spool-1")
	text, err := os.ReadFile(spool)
	harness.Must(t, err)
	lines := strings.SplitAfter(string(text), "\n")
	try := func(fault string, change func(*harness.Caller)) {
		changed := harness.New(t)
		harness.Must(t, errors.Join(os.CopyFS(changed.State, os.DirFS(c.State)), os.Chmod(changed.State+"/runs", 0o700), os.Chmod(changed.State+"/receipts", 0o700)))
		change(changed)
		r := changed.Do("audit", "check")
		harness.Equal(t, "the exit code", r.Code, 1)
		harness.Contains(t, r.Stdout, fault)
	}
	for _, changed := range []string{strings.Replace(string(text), "word1", "wordX", 1), strings.Join(lines[1:], ""), lines[1] + lines[0] + strings.Join(lines[2:], "")} {
		try("spool", func(c *harness.Caller) {
			harness.Must(t, os.WriteFile(c.State+"/audit/spool-1", []byte(changed), 0o600))
		})
	}
	anchor := c.CheckLog().Head
	for statement, fault := range map[string]string{
		`UPDATE events SET body = replace(body, 'word1', 'wordX')`:                                        "has been changed",
		`DELETE FROM events WHERE body LIKE '%word1%'`:                                                    "is missing",
		`UPDATE events SET seq = -seq WHERE seq IN (3, 4); UPDATE events SET seq = 7 + seq WHERE seq < 0`: "moved",
	} {
		try(fault, func(c *harness.Caller) { database(t, c, statement) })
	}
	c.CheckLog("--anchor", anchor)
	harness.Contains(t, c.Do("audit", "check", "--anchor", "").Expect(t, 125, "").Stderr, "NUMBER:HASH")
	harness.Contains(t, c.Do("audit", "check", "--keys", "").Expect(t, 125, "").Stderr, "--keys is empty")
	database(t, c, `DELETE FROM events; DELETE FROM log`)
	harness.Contains(t, c.Do("audit", "check", "--anchor", anchor).Stdout, "did not go through the anchor")
}

func TestACommandThatCannotBeRecordedDoesNotStart(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	s, u := serve(t, c)
	b := u.create(hotcell.Options{})
	b.expect("true", 0, "")
	const jam = `CREATE TRIGGER jam BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'jammed'); END`
	ended := u.create(hotcell.Options{})
	// An event still in the queue would find the jam first, and the command would be refused unrecorded.
	eventually(t, "the queue to be written", func() bool {
		return strings.Contains(harness.Story(c.Events("--sandbox", ended.ID)), "lifecycle running")
	})
	database(t, c, jam)
	if _, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"touch", "ran"}}); err == nil || !strings.Contains(err.Error(), "audit log") {
		t.Errorf("got %v", err)
	}
	harness.Must(t, ended.Kill(t.Context()))
	request(t, "GET", s.URL+"/health", "").expect(t, 503, "audit log")
	u.call("POST /v2/sandboxes", "").expect(t, 503, "audit log")
	database(t, c, `DROP TRIGGER jam`)
	eventually(t, "the log to recover", func() bool { return request(t, "GET", s.URL+"/health", "").status == 200 })
	b.expect("ls", 0, "")
	harness.Contains(t, harness.Story(c.Events("--sandbox", b.ID)), "command started, exit failed")
	eventually(t, "the receipt", func() bool { return u.call("GET /hotcell/v1/runs/"+ended.ID+"/receipt", "").status == 200 })

	// An end that a server could not record is recorded by the next.
	database(t, c, jam)
	harness.Must(t, b.Kill(t.Context()))
	s.Stop()
	database(t, c, `DROP TRIGGER jam`)
	runs := as(t, c.Serve(), u.key).call("GET /hotcell/v1/runs", "").body
	harness.Equal(t, "the runs that were canceled", strings.Count(runs, `"outcome":"canceled"`), 2)
	harness.Contains(t, harness.Story(c.Events("--sandbox", b.ID)), "receipt canceled")
}

func TestAnEndThatCannotBeStoredIsStoredLater(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	_, u := serve(t, c)
	b := u.create(hotcell.Options{})
	database(t, c, `CREATE TRIGGER jam BEFORE UPDATE ON runs BEGIN SELECT RAISE(FAIL, 'jammed'); END`)
	harness.Must(t, b.Kill(t.Context()))
	route := "GET /hotcell/v1/runs/" + b.ID + "/receipt"
	u.call(route, "").expect(t, 409, "has not ended")
	database(t, c, `DROP TRIGGER jam`)
	eventually(t, "the receipt", func() bool { return u.call(route, "").status == 200 })
}

func TestHashesInPlaceOfCommands(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	s, u := serve(t, c, "--config", c.Write("c.toml", `audit = { commands = "hash", sync = true }`))
	u.create(hotcell.Options{}).expect(": private words", 0, "")
	u.call("POST /hotcell/v1/runs", `{"command": ["sh", "-c", ": private words"]}`).expect(t, 200, `"command_sha256":"`+sum("sh\x00-c\x00: private words\x00"))
	u.call("POST /hotcell/v1/runs", `{"command": ["private words"]}`).expect(t, 200, "127")
	_, _ = u.create(hotcell.Options{}).Exec(t.Context(), hotcell.Command{Argv: []string{"private words"}}) // there is no such program
	c.Sh(": private words").Expect(t, 0, "")
	harness.Equal(t, "the hashes", strings.Count(c.Do("audit", "list").Stdout, sum("sh\x00-c\x00: private words\x00")), 3)
	harness.Equal(t, "the exit code of a program that was not let in", c.Run("./"+filepath.Base(c.Write("private words", ""))).Code, 127)
	s.Stop()
	restored := harness.New(t)
	harness.Equal(t, "the exit code of a restore", restored.Do("restore", restored.Write("b.tar.gz", c.Do("backup", "-").Stdout)).Code, 0)
	restored.Sh(": private words").Expect(t, 0, "")
	harness.Equal(t, "the restored files with the text", fmt.Sprint(holders(t, restored, "private words")), "[]")
	harness.Equal(t, "the files with the text", fmt.Sprint(holders(t, c, "private words")), "[]")
}

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "\x1b]0;title\a\x1b[2J\u009b2J\u202e\r\nforged\u2028\x7f"
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			c := once(t)
			s, u := serve(t, c, "--config", c.Write("c.toml", "[log]\nlevel = 'debug'\nformat = '"+format+"'"))
			b := u.create(hotcell.Options{})
			_, _ = b.Exec(t.Context(), hotcell.Command{Argv: []string{hostile, hostile}}) // there is no such program
			_, _ = b.Download(t.Context(), "/root/"+hostile)                              // nor such a file
			_, _ = u.Create(t.Context(), hotcell.Options{Template: hostile})              // nor such a template
			_, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"touch", hostile}, Export: []string{"*"}}})
			harness.Must(t, errors.Join(err, b.Upload(t.Context(), hostile, strings.NewReader(""))))
			s.Stop()
			listed := c.Do("audit", "list").Stdout
			harness.Equal(t, "the lines", strings.Count(listed, "\n"), len(c.Events()))
			for _, text := range []string{listed, c.Do("audit", "list", "--json").Stdout, s.Stderr()} {
				if !strings.Contains(text, "forged") || strings.Contains(text, "\nforged") || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
					t.Errorf("got %q", text)
				}
			}
			for line := range strings.Lines(s.Stderr()) {
				harness.Equal(t, line, json.Valid([]byte(line)), format == "json")
			}
		})
	}
}

func TestFollow(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	_, u := serve(t, c)
	c.Run("--run-id", "mine", "echo", "old").Expect(t, 0, "old\n")
	c.Run("--run-id", "mine", "echo", "last").Expect(t, 0, "last\n")
	follow := c.Command("audit", "follow", "--run-id", "mine", "--kind", "command", "--last", "1")
	out, err := follow.StdoutPipe()
	harness.Must(t, errors.Join(err, follow.Start()))
	defer func() { _, _ = follow.Process.Kill(), follow.Wait() }()
	lines := bufio.NewScanner(out)
	for _, next := range []func() string{
		func() string { return "echo last" },
		func() string { c.Run("true"); c.Run("--run-id", "mine", "echo", "local"); return "echo local" },
		func() string {
			_, err := u.create(hotcell.Options{}).Exec(hotcell.WithRunID(context.Background(), "mine"), hotcell.Command{Argv: []string{"echo", "served"}})
			harness.Must(t, err)
			return "echo served"
		},
	} {
		want := next()
		lines.Scan()
		harness.Contains(t, lines.Text(), want)
	}
}

func TestReceiptsVerifyElsewhereAcrossARotation(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	_, u := serve(t, c)
	run := func() string {
		r, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"echo", "<é>"}}})
		harness.Must(t, err)
		again, err := u.Receipt(t.Context(), r.ID)
		harness.Must(t, err)
		harness.Equal(t, "the receipt that is kept", string(again.JSON), string(r.JSON))
		return string(r.JSON)
	}
	before, oldKeys := run(), c.Do("signing-key", "public").Stdout
	id := strings.TrimSpace(c.Do("signing-key", "rotate").Stdout)
	after := run()
	c.Run("--receipt", "local.json", "true").Expect(t, 0, "")
	harness.Contains(t, c.Do("receipt", "verify", "local.json").Stdout, "valid: ", id)
	c.CheckLog()

	auditor := harness.New(t)
	keys := auditor.Write("keys.pem", u.call("GET /hotcell/v1/signing-keys", "").body)
	for _, v := range []struct {
		receipt, keys, want string
		code                int
	}{
		{before, keys, "valid: ", 0}, {after, keys, id, 0}, {after, auditor.Write("old.pem", oldKeys), "not among the trusted keys", 1}, {after, "", "--keys", 1},
		{strings.Replace(after, `"exit_code":0`, `"exit_code":1`, 1), keys, "has been changed", 1},
	} {
		args := []string{"receipt", "verify", auditor.Write("r.json", v.receipt)}
		if v.keys != "" {
			args = append(args, "--keys", v.keys)
		}
		r := auditor.Do(args...)
		harness.Equal(t, "the exit code", r.Code, v.code)
		harness.Contains(t, r.Stdout, v.want)
	}
}

func TestWhatRemainsAfterExpiryVerifies(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--config", c.Write("c.toml", "[retention]\nlog = '2s'\nreceipts = '2s'\nartifacts = '2s'"))
	r, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo $0 >f", "canary"}, Export: []string{"f"}}})
	harness.Must(t, err)
	harness.Contains(t, string(r.JSON), `"retention":"2s"`)
	eventually(t, "all of it to expire", func() bool {
		left := slices.DeleteFunc(holders(t, c, "canary"), func(path string) bool { return strings.Contains(path, "hotcell.db") })
		return len(left)+len(c.Events("--sandbox", r.ID)) == 0 && u.call("GET /hotcell/v1/runs", "").body == "[]\n"
	})
	u.create(hotcell.Options{}).expect("true", 0, "")
	if report := c.CheckLog(); report.Expired == 0 {
		t.Errorf("got %+v", report)
	}
}

func TestPruningWithNoServer(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	c.Run("true").Expect(t, 0, "")
	prune := func(retention string) string {
		return c.Do("audit", "prune", "--config", c.Write("c.toml", "retention = { log = '"+retention+"', receipts = '"+retention+"' }")).Stdout
	}
	harness.Contains(t, prune("1h"), "events: 0, receipts: 0")
	harness.Contains(t, prune("1ms"), "events: 9, receipts: 1")
	harness.Equal(t, "what is left", fmt.Sprint(harness.Story(c.Events()), len(c.Receipts()), c.CheckLog().Expired), "log expired, 0 9")
}
