package wasm

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

func (s *sandbox) upload(name, content string, metadata map[string]string) (*helper.Entry, error) {
	call, err := s.fileClient().Begin(s.t.Context())
	must(s.t, err)
	defer call.Close()
	return call.Write(name, metadata, strings.NewReader(content))
}

func TestFileOperations(t *testing.T) {
	s, ctx := newSandbox(t, contract.Limits{Disk: 1 << 20}), t.Context()
	client := s.fileClient()
	entry, err := s.upload("/home/user/a/b/file", "content", map[string]string{"key": "value"})
	if err != nil || entry.Size != 7 || entry.Owner != "user" || entry.Metadata["key"] != "value" {
		t.Fatalf("an upload gave %+v, %v", entry, err)
	}
	_, err = client.Move(ctx, "/home/user/a", "/tmp/new/a")
	must(t, err, s.files.Symlink("a/b", "/tmp/new/link"))
	_, content, err := client.Read(ctx, "/tmp/new/link/file", 3)
	must(t, err)
	expectOutput(t, content, "tent")
	entries, err := client.List(ctx, "/tmp/new", 2)
	var listing string
	for _, e := range entries {
		listing += fmt.Sprintln(e.Path, e.Mode.IsDir(), e.Target)
	}
	if want := "/tmp/new/a true \n/tmp/new/a/b true \n/tmp/new/link true a/b\n"; listing != want || err != nil {
		t.Errorf("it lists %q, %v", listing, err)
	}
	must(t, content.Close(), client.Remove(ctx, "/tmp/new"), client.Remove(ctx, "/tmp/new/absent"))

	failure := func(_ any, err error) error { return err }
	_, _, readingFolder := client.Read(ctx, "/tmp", 0)
	for kind, errs := range map[helper.Kind][]error{
		helper.NotFound:  {failure(client.Stat(ctx, "/tmp/new")), failure(client.List(ctx, "/tmp/new", 1)), failure(client.Move(ctx, "/tmp/a", "/tmp/b"))},
		helper.Exists:    {failure(client.MakeDir(ctx, "/tmp"))},
		helper.Forbidden: {failure(client.MakeDir(ctx, "/etc/new")), client.Remove(ctx, "/tmp")},
		helper.NoSpace:   {failure(s.upload("/tmp/large", strings.Repeat("x", 4<<20), nil))},
		helper.Invalid:   {readingFolder, failure(s.upload("/dev/null", "", nil)), failure(client.Watch(ctx, "/tmp", false, false))},
	} {
		for i, err := range errs {
			if got, ok := errors.AsType[*helper.Failure](err); !ok || got.Kind != kind {
				t.Errorf("got %v, want failure %d to be %s", err, i, kind)
			}
		}
	}
}

// inWorkspace returns a sandbox whose workspace has some files, and an input.
func inWorkspace(t *testing.T, names ...string) *sandbox {
	dir, plan := t.TempDir(), newPlan(contract.Limits{})
	for _, name := range append(names, "hidden") {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755), os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644))
	}
	var err error
	plan.Workspace, err = workspace.Inspect(t.Context(), dir, []string{"hidden"})
	must(t, err)
	plan.Inputs = []*input.Input{{Source: filepath.Join(dir, names[0]), Path: "/workspace/lent/input"}}
	return build(t, &Tier{Cache: t.TempDir()}, plan)
}

func TestASurveyListsOnlyWhatChanged(t *testing.T) {
	s := inWorkspace(t, "read", "changed", "removed", "unread/file", "old/deep/file", "remade/file", ".git/index", ".git/config")
	top, err := s.files.Open("/workspace", openFolder)
	must(t, err)
	defer top.Close()
	at := top.At()
	_, err = at.ReadFile("read", 100)
	must(t, err, at.WriteFile("changed", nil), at.Unlink("removed"), at.Rename("old", at, "new"), at.RemoveAll("remade"), at.Mkdir("remade"),
		at.Symlink("read", "link"), at.WriteFile(".git/index", nil), at.WriteFile(".git/config", nil))
	var got []string
	must(t, s.Survey(&wire.Survey{Dir: "/workspace", MaxEntries: 100, MaxDepth: 10}, func(c *wire.Change) {
		got = append(got, fmt.Sprintf("%s:%s%s", c.Path, c.Kind, map[bool]string{true: "*"}[c.Whole]))
	}))
	want := ".:folder old: removed: .git:folder .git/index:file changed:file lent:folder* link:link new:folder* new/deep:folder* new/deep/file:file remade:folder*"
	if strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, " "), want)
	}
	must(t, s.Fetch("/workspace", []string{"new/deep/file"}, func(_ string, content io.Reader) error {
		expectOutput(t, content, "old/deep/file")
		return nil
	}))
	if err := s.Survey(&wire.Survey{Dir: "/workspace", MaxEntries: 3, MaxDepth: 10}, func(*wire.Change) {}); err == nil {
		t.Error("a survey went past its bound")
	}
}

func TestAnExportSkipsWhatMustNotLeave(t *testing.T) {
	s := inWorkspace(t, "file", "a/b/deep", ".git/config", "too-large-to-go")
	must(t, s.files.Symlink("file", "/workspace/link"), s.files.Rename("/workspace/lent", s.files.At, "/workspace/moved"))
	var got []string
	selection := &wire.Selection{Dir: "/workspace", Patterns: []string{"*"}, MaxEntries: 100, MaxDepth: 2, MaxBytes: 10}
	must(t, s.Export(selection, func(stream io.Reader) error {
		for {
			var entry wire.Entry
			if err := wire.Read(stream, &entry, wire.MaxReply); err != nil || entry.End {
				return err
			}
			content, _ := io.ReadAll(io.LimitReader(stream, entry.Size))
			got = append(got, fmt.Sprintf("%s:%s%s", entry.Path, entry.Skipped, content))
		}
	}))
	if want := ".git:repository a/b:too-deep file:file link:link moved/input:lent too-large-to-go:too-large"; strings.Join(got, " ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, " "), want)
	}
}
