//go:build linux

package serve_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestCellsAreInTheLog(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	_, u := serve(t, c)
	b := u.create(hotcell.Options{})
	const code = "import os\nprint('out'); os.write(2, b'\\xff')\nraise KeyError(os.environ['TOKEN'])"
	_, err := b.RunCode(hotcell.WithRunID(t.Context(), "job"), hotcell.Cell{Code: code, Env: map[string]string{"TOKEN": "a private value"}})
	harness.Must(t, err)
	events := c.Events("--run-id", "job")
	harness.Equal(t, "the story", harness.Story(events), "cell started, exit exited, ")
	cell, exit := events[0].Command, events[1].Exit
	harness.Equal(t, "the cell", fmt.Sprintln(events[0].User, cell.Number, cell.Language, cell.Env, cell.SHA256, cell.Code), fmt.Sprintln("user 1 python [TOKEN]", sum(code), code))
	harness.Equal(t, "its end", fmt.Sprintln(events[1].Reason, exit.Number, exit.Code, exit.Stdout.SHA256, exit.Stderr.SHA256), fmt.Sprintln("KeyError 1 1", sum("out\n"), sum("\xff")))
	harness.Contains(t, c.Do("audit", "list", "--kind", "cell").Stdout, `cell started #1 language=python "import os\nprint('out');`)
	harness.Equal(t, "the files with a variable's value", len(holders(t, c, "a private value")), 0)

	ctx := hotcell.WithRunID(t.Context(), "contexts")
	made, err := b.CreateContext(ctx, "bash", "")
	harness.Must(t, err)
	harness.Must(t, b.RestartContext(ctx, made.ID))
	all, err := b.Contexts(ctx)
	harness.Must(t, err)
	harness.Must(t, b.DeleteContext(ctx, all[1].ID)) // JavaScript's default, which has no kernel
	eventually(t, "the context's events", func() bool {
		return harness.Story(c.Events("--run-id", "contexts")) == "context created, context restarted, context removed, "
	})

	// One that cannot be recorded does not run.
	database(t, c, "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END")
	if _, err := b.RunCode(t.Context(), hotcell.Cell{Code: "ran = True"}); err == nil || err.Error() != "the audit log cannot be written" {
		t.Errorf("with no log: %v", err)
	}
	database(t, c, "DROP TRIGGER full")
	eventually(t, "the log", func() bool { return u.call("GET /health", "").status == 200 })
	b.value("'ran' in dir()", "False")
	c.CheckLog()
}

func TestHashesInPlaceOfCells(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--config", c.Write("c.toml", `audit.commands = "hash"`))
	b := u.create(hotcell.Options{})
	const code = "raise ValueError('private words')"
	b.fails(hotcell.Cell{Code: code}, "ValueError")
	harness.Must(t, b.Kill(t.Context()))
	harness.Contains(t, c.Do("audit", "list").Stdout, "language=python command=sha256:"+sum(code))
	harness.Equal(t, "the files with the code", fmt.Sprint(holders(t, c, "private words")), "[]")
}

// picture shows a value whose forms as PNG and SVG are the given text.
func picture(text string) string {
	return fmt.Sprintf("class P:\n  def _repr_png_(self): return b%q\n  def _repr_svg_(self): return '<svg/>'\n  def __repr__(self): return 'P'\nP()", text)
}

func (b *sandbox) downloadData() {
	b.owner.t.Helper()
	content, err := b.Download(b.owner.t.Context(), "/workspace/data")
	harness.Must(b.owner.t, err)
	defer content.Close()
	_, err = io.Copy(io.Discard, content)
	harness.Must(b.owner.t, err)
}

// kept returns the kind, path and content of each of the sandbox's artifacts.
func (b *sandbox) kept() (all string) {
	u := b.owner
	u.t.Helper()
	left, err := u.Artifacts(u.t.Context(), b.ID)
	harness.Must(u.t, err)
	for _, a := range left {
		all += fmt.Sprintf("%s %s %s, ", a.Kind, a.Path, u.call("GET /hotcell/v1/runs/"+b.ID+"/artifacts/"+a.SHA256, "").body)
	}
	return all
}

func TestPlotsAndDownloadsAreKept(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--template", "base="+c.Write("base.toml", `export = ["*.out"]`))
	b := u.create(hotcell.Options{})
	b.expect("printf old >data; printf end >last.out", 0, "")
	b.downloadData()
	harness.Equal(t, "what is kept before any cell", b.kept(), "")

	harness.Equal(t, "the picture", string(b.value(picture("pixels"), "P").Results[0].PNG), "pixels")
	b.downloadData()
	b.value("open('data', 'w').write('newer')", "5")
	b.downloadData()
	b.downloadData()
	request(t, "GET", s.URL+"/files?path=/usr/bin/python3", "", append(b.headers(), "Range", "bytes=1-3")...).expect(t, 206, "ELF")
	const running = "result cells/2/1.png pixels, result cells/2/1.svg <svg/>, file /workspace/data newer, "
	harness.Equal(t, "what is kept", b.kept(), running)
	as(t, s, s.NewKey("other")).call("GET /hotcell/v1/runs/"+b.ID+"/artifacts/"+sum("pixels"), "").expect(t, 404, "")

	harness.Must(t, b.Kill(t.Context()))
	harness.Equal(t, "what is kept at the end", b.kept(), running+"export last.out end, ")
	r, err := u.Receipt(t.Context(), b.ID)
	harness.Must(t, err)
	var whole receipt.Receipt
	harness.Must(t, json.Unmarshal(r.JSON, &whole))
	harness.Equal(t, "the receipt's last", whole.Artifacts[2], receipt.File{Path: "/workspace/data", Size: 5, SHA256: sum("newer")})
	harness.Contains(t, c.Do("receipt", "verify", c.Write("r.json", string(r.JSON))).Stdout, "valid: ")
	harness.Contains(t, harness.Story(c.Events("--kind", "artifact")), "artifact result, artifact result, artifact file, artifact file, artifact download, ")
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--best-effort", "--config", c.Write("c.toml", "tenant.'*'.quota.storage = '2MiB'\nretention.artifacts = '1h'"), "--template", "small="+c.Write("small.toml", "limits.disk = '1m'"))
	large := func(fill string) string {
		return strings.Replace(picture(fill), `"`+fill+`"`, `"`+fill+`" * 700000`, 1)
	}
	for _, bound := range []struct{ template, message string }{{"small", "as large as its disk"}, {"base", "quota of storage"}} {
		b := u.create(hotcell.Options{Template: bound.template})
		// The caller has each all the same.
		for _, fill := range []string{"a", "b"} {
			harness.Equal(t, "the picture's size", len(b.value(large(fill), "P").Results[0].PNG), 700000)
		}
		harness.Must(t, b.Kill(t.Context()))
		harness.Equal(t, "the pictures kept", strings.Count(b.kept(), ".png"), 1)
		r, err := u.Receipt(t.Context(), b.ID)
		harness.Must(t, err)
		harness.Contains(t, strings.Join(r.Messages, "\n"), `lacks 1 of the results and downloads, such as "cells/2/1.png"`, bound.message)
		harness.Contains(t, string(r.JSON), `"retention":"1h"`)
	}
}
