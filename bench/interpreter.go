//go:build linux

package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell"
)

const (
	frameCell = "import pandas as pd\npd.DataFrame({'a': [1, 2, 3], 'b': [1.5, 2.5, 3.5]})"
	frameText = "   a    b\n0  1  1.5\n1  2  2.5\n2  3  3.5"

	inARow           = 30
	liveInterpreters = 500
)

//go:embed bare_fork.py
var bareFork string

// runFrame makes a sandbox, and returns it once a cell there has given a DataFrame.
func (s *server) runFrame(template string) (*hotcell.Sandbox, error) {
	sandbox, err := s.Create(context.Background(), hotcell.Options{Template: template, Timeout: time.Hour})
	if err != nil {
		return nil, err
	}
	e, err := sandbox.RunCode(context.Background(), hotcell.Cell{Code: frameCell})
	if err == nil && (e.Text() != frameText || e.Results[0].HTML == "" || e.Results[0].Data == nil) {
		err = fmt.Errorf("the cell gave %+v", *e)
	}
	return sandbox, err
}

// frameCommand times runFrame, and not the kill.
func (s *server) frameCommand(name, template string, rest time.Duration) command {
	var sandbox *hotcell.Sandbox
	return command{
		name: name,
		do:   func() (err error) { sandbox, err = s.runFrame(template); return err },
		undo: func() error {
			defer time.Sleep(rest)
			return sandbox.Kill(context.Background())
		},
	}
}

// interpreter times a create and one cell through the Go client, and weighs a crowd.
func (b *bench) interpreter() error {
	const preloaded = "code-interpreter-v1"
	var servers [2]*server
	var err error
	for i, flags := range [][]string{{"--pool", "0"}, nil} {
		if servers[i], err = b.startHotcell(fmt.Sprint("interpreter", i), flags...); err != nil {
			return err
		}
		defer servers[i].stop()
	}
	s, pooled := servers[0], servers[1]
	fork, stop, err := startBareFork()
	if err != nil {
		return err
	}
	defer stop()
	cold := bwrapTrue()
	// Debian's numpy finds its BLAS by these.
	cold.argv = slices.Concat(cold.argv[:len(cold.argv)-1], strings.Fields("--ro-bind /etc/alternatives /etc/alternatives /usr/bin/python3 -c"), []string{"import pandas"})
	cold.name = "bubblewrap, `python3 -c 'import pandas'`"

	err = compare("Create, to a DataFrame's result", "bubblewrap", b.runs/5, []command{
		cold, fork, s.frameCommand("hotcell, `--pool 0`", preloaded, 0), pooled.frameCommand("hotcell, from the pool", preloaded, 60*time.Millisecond),
		s.frameCommand("hotcell, `--pool 0`, nothing preloaded", "base", 0),
	})
	if err != nil {
		return err
	}
	row := command{name: fmt.Sprintf("hotcell, `--pool 0`: %d times create, cell and kill", inARow), do: func() error {
		for range inARow {
			sandbox, err := s.runFrame(preloaded)
			if err != nil {
				return err
			} else if err := sandbox.Kill(context.Background()); err != nil {
				return err
			}
		}
		return nil
	}}
	if err := compare("In a row", "bubblewrap", b.runs/15, []command{cold, row}); err != nil {
		return err
	}
	return crowd(fmt.Sprintf("%d live interpreters", liveInterpreters), liveInterpreters, func() error {
		sandbox, err := s.runFrame(preloaded)
		if err == nil {
			_, err = sandbox.RunCode(context.Background(), hotcell.Cell{Code: "import gc; gc.collect()"})
		}
		return err
	})
}

// startBareFork returns the least that a fork can cost: no wall, no server and no record.
func startBareFork() (_ command, stop func(), err error) {
	cmd := exec.Command("/usr/bin/python3", "-c", bareFork, frameCell)
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		return command{}, nil, err
	}
	lines := bufio.NewReader(stdout)
	do := func() error {
		if _, err := io.WriteString(stdin, "\n"); err != nil {
			return err
		}
		_, err := lines.ReadString('\n')
		return err
	}
	return command{name: "A bare fork, with no wall", do: do}, func() { _, _ = stdin.Close(), cmd.Wait() }, nil
}
