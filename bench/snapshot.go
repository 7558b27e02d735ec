//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

func (b *suite) snapshot() error {
	return errors.Join(b.snapshotOnGVisor(), b.snapshotOfFiles())
}

// snapshotOnGVisor has no pool, so that each row starts a sandbox.
func (b *suite) snapshotOnGVisor() error {
	s, err := b.startHotcell("snapshot", "--tier", "gvisor", "--pool", "0")
	if err != nil {
		return err
	}
	defer s.Stop()
	const rest = 100 * time.Millisecond
	runs := b.atMost(20)
	if err := compare("A create and a DataFrame, on gVisor", "cold", runs, []command{
		s.frameCommand("Cold", "base", rest), s.frameCommand("From the template's snapshot", bench.Preloaded, rest),
	}); err != nil {
		return err
	}

	source, err := s.RunFrame(context.Background(), "base")
	if err != nil {
		return err
	}
	bare, stop, err := b.bareCheckpoint()
	if err != nil {
		return err
	}
	defer stop()
	var copies []*hotcell.Sandbox
	ctx := context.Background()
	fork := func() (err error) { copies, _, err = source.Fork(ctx, 1, 0); return err }
	kill := func() error { defer time.Sleep(rest); return copies[0].Kill(ctx) }
	return compare("A fork of Python with pandas", "runsc", runs, []command{bare, {name: "A fork through the API", do: fork, undo: kill}, {
		name: "The same, and a cell in the copy", undo: kill,
		do: func() error {
			if err := fork(); err != nil {
				return err
			}
			e, err := copies[0].RunCode(ctx, hotcell.Cell{Code: "pd.__name__"})
			if err == nil && e.Text() != "pandas" {
				err = fmt.Errorf("the cell gave %+v", *e)
			}
			return err
		},
	}})
}

// bareCheckpoint returns `runsc checkpoint` and `runsc restore` of a Python that answers each line.
func (b *suite) bareCheckpoint() (_ command, stop func(), _ error) {
	dir := filepath.Join(b.dir, "checkpoint")
	spec := specs.Spec{Version: specs.Version, Root: &specs.Root{Path: "rootfs", Readonly: true}, Process: &specs.Process{
		Args: []string{"/usr/bin/python3", "-uc", bench.FrameCell + ".to_html()\nimport sys\nfor _ in sys.stdin: print(pd.__name__)"}, Cwd: "/",
	}}
	err := os.MkdirAll(dir+"/rootfs", 0o755)
	for _, name := range []string{"/usr", "/etc/alternatives"} {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: name, Source: name, Type: "bind", Options: []string{"ro"}})
	}
	text, _ := json.Marshal(spec) //nolint:errchkjson // Strings always encode.
	err = errors.Join(err, os.Symlink("usr/lib", dir+"/rootfs/lib"), os.Symlink("usr/lib64", dir+"/rootfs/lib64"), os.WriteFile(dir+"/config.json", text, 0o600))
	runsc := func(args ...string) *exec.Cmd {
		return exec.Command("runsc", runtimeLine("runsc", dir, args...)[1:]...)
	}
	// start returns once Python has answered. It ends with its input.
	start := func(args ...string) (end func() error, _ error) {
		cmd := runsc(args...)
		cmd.Stderr = os.Stderr
		stdin, err := cmd.StdinPipe()
		stdout, unpiped := cmd.StdoutPipe()
		if err = errors.Join(err, unpiped, cmd.Start()); err != nil {
			return nil, err
		}
		_, err = io.WriteString(stdin, "\n")
		if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "pandas\n" {
			err = errors.Join(err, fmt.Errorf("python said %q", line))
		}
		return func() error { return errors.Join(stdin.Close(), cmd.Wait()) }, err
	}
	id, image := containerID(), dir+"/image"
	endSource, unstarted := start("run", "--bundle", dir, id)
	var endCopy func() error
	return command{
		name: "`runsc checkpoint --leave-running`, and `runsc restore`",
		do: func() (err error) {
			if err = runsc("checkpoint", "--leave-running", "--image-path", image, id).Run(); err == nil {
				endCopy, err = start("restore", "--image-path", image, "--bundle", dir, id+"-copy")
			}
			return err
		},
		undo: func() error {
			defer time.Sleep(100 * time.Millisecond)
			return errors.Join(endCopy(), runsc("delete", id+"-copy").Run(), os.RemoveAll(image))
		},
	}, func() { _ = endSource() }, errors.Join(err, unstarted)
}

// snapshotOfFiles sets what has changed against what lies beneath it.
func (b *suite) snapshotOfFiles() error {
	small, large := filepath.Join(b.dir, "small"), filepath.Join(b.dir, "large")
	build := exec.Command("sh", "-c", `mkdir -p small/bin && cp "$(command -v busybox)" small/bin && ln -s busybox small/bin/sh && cp -a small large &&
		cp -a /usr/lib/python3 /usr/include large && du -sm large | cut -f1`)
	build.Dir, build.Stderr = b.dir, os.Stderr
	size, err := build.Output()
	if err != nil {
		return err
	}
	s, err := b.startHotcell("files", "--pool", "0", "--template", "small="+small, "--template", "large="+large)
	if err != nil {
		return err
	}
	defer s.Stop()
	ctx := context.Background()
	var rows []command
	for _, row := range []struct {
		template, image string
		changed         int
	}{{"small", "2", 1}, {"large", string(size[:len(size)-1]), 1}, {"large", string(size[:len(size)-1]), 10}, {"large", string(size[:len(size)-1]), 100}} {
		sandbox, err := s.Create(ctx, hotcell.Options{Template: row.template, Timeout: time.Hour})
		if err != nil {
			return err
		}
		write := fmt.Sprintf("for i in $(busybox seq %d); do busybox head -c 104858 /dev/urandom >$i || exit; done", 10*row.changed)
		if exit, err := sandbox.Exec(ctx, hotcell.Command{Argv: []string{"/bin/sh", "-c", write}}); err != nil || exit.Code != 0 {
			return errors.Join(err, fmt.Errorf("the files were not written: %+v", exit))
		}
		var name string
		rows = append(rows, command{
			name: fmt.Sprintf("%d MiB in %d files, over an image of %s MiB", row.changed, 10*row.changed, row.image),
			do:   func() (err error) { name, _, err = sandbox.Snapshot(ctx, hotcell.SnapshotOptions{}); return err },
			undo: func() error { return s.DeleteSnapshot(ctx, name) },
		})
	}
	return compare("A container's snapshot, until it is on disk", "the first", b.atMost(20), rows)
}
