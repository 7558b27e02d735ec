//go:build linux && microvm

package microvm_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/evidence"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// create makes a sandbox that outlasts any test.
func create(t *testing.T, s *harness.Server, key string) (*hotcell.Client, *hotcell.Sandbox) {
	t.Helper()
	client, err := hotcell.New(hotcell.Config{URL: s.URL, Key: key})
	harness.Must(t, err)
	b, err := client.Create(t.Context(), hotcell.Options{Timeout: 10 * time.Minute})
	harness.Must(t, err)
	return client, b
}

func TestAServer(t *testing.T) {
	c := isolated(t)
	s := c.Serve("--template", "base="+c.Write("base.toml", "image = 'tools'\n[limits]\nmemory = '128m'\ndisk = '64m'\n"), "--pool", "1")
	execute := func(b *hotcell.Sandbox, script string) (hotcell.Exit, string) {
		t.Helper()
		var out strings.Builder
		exit, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", script}, Stdout: &out})
		harness.Must(t, err)
		return exit, out.String()
	}

	// Each tenant has a snapshot, from which its pool is filled.
	client, b := create(t, s, s.Key)
	harness.Eventually(t, patience, "the pool to fill", func() bool { return len(processesOf(c)) == 2 })
	harness.Equal(t, "the snapshots of the server's trial and of one tenant", len(snapshots(c)), 2)
	create(t, s, s.NewKey("other"))
	harness.Equal(t, "the snapshots with another tenant", len(snapshots(c)), 3)

	// Running out of memory costs one process.
	exit, _ := execute(b, `echo kept >file; exec perl -e '$x = "a" x shift' 300000000`)
	harness.Contains(t, exit.Limit, "the memory limit of 128MiB")

	// A pause keeps the files, and the clock goes on.
	harness.Must(t, b.Pause(t.Context()))
	b, err := client.Connect(t.Context(), b.ID, 10*time.Minute)
	harness.Must(t, err)
	_, out := execute(b, "cat file; sync")
	harness.Equal(t, "the file after a pause", out, "kept\n")

	cell, err := b.RunCode(t.Context(), hotcell.Cell{Language: "bash", Code: "echo $((6 * 7))"})
	harness.Must(t, err)
	harness.Contains(t, fmt.Sprintf("%+v", cell), "42")

	// Containment keeps the guest's disk as it is.
	var done struct {
		Evidence string
		Held     []evidence.Summary
	}
	harness.Must(t, json.Unmarshal([]byte(c.Do("contain", "--reason", "a test", "--json").Stdout), &done))
	found := false
	for _, held := range done.Held {
		archive, err := os.Open(filepath.Join(done.Evidence, held.Receipt, "files.tar"))
		harness.Must(t, err)
		defer archive.Close()
		files := tar.NewReader(archive)
		header, err := files.Next()
		harness.Must(t, err)
		harness.Equal(t, "the evidence", header.Name, "scratch.ext4")
		content, err := io.ReadAll(files)
		harness.Must(t, err)
		found = found || held.Sandbox == b.ID && bytes.Contains(content, []byte("kept\n"))
	}
	harness.Equal(t, "whether the evidence has what was written", found, true)
	s.Stop()
	expectNothingLeft(t, c)
}
