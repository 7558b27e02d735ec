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
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

const (
	inARow           = 30
	liveInterpreters = 500
)

//go:embed bare_fork.py
var bareFork string

// frameCommand times RunFrame, and not the kill.
func (s *server) frameCommand(name, template string, rest time.Duration) command {
	var sandbox *hotcell.Sandbox
	return command{
		name: name,
		do:   func() (err error) { sandbox, err = s.RunFrame(context.Background(), template); return err },
		undo: func() error {
			defer time.Sleep(rest)
			return sandbox.Kill(context.Background())
		},
	}
}

// interpreter times a create and one cell through the Go client, and weighs a crowd.
func (b *suite) interpreter() error {
	const preloaded = bench.Preloaded
	var servers [2]*server
	var err error
	for i, flags := range [][]string{{"--pool", "0"}, nil} {
		if servers[i], err = b.startHotcell(fmt.Sprint("interpreter", i), flags...); err != nil {
			return err
		}
		defer servers[i].Stop()
	}
	s, pooled := servers[0], servers[1]
	fork, stop, err := startBareFork()
	if err != nil {
		return err
	}
	defer stop()
	cold := command{name: "bubblewrap, `python3 -c 'import pandas'`", argv: bwrapLine("python3", "-c", "import pandas")}

	err = compare("Create, to a DataFrame's result", "bubblewrap", b.runs/5, []command{
		cold, fork, s.frameCommand("hotcell, `--pool 0`", preloaded, 0), pooled.frameCommand("hotcell, from the pool", preloaded, 60*time.Millisecond),
		s.frameCommand("hotcell, `--pool 0`, nothing preloaded", "base", 0),
	})
	if err != nil {
		return err
	}
	row := command{name: fmt.Sprintf("hotcell, `--pool 0`: %d times create, cell and kill", inARow), do: func() error {
		for range inARow {
			sandbox, err := s.RunFrame(context.Background(), preloaded)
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
		sandbox, err := s.RunFrame(context.Background(), preloaded)
		if err == nil {
			_, err = sandbox.RunCode(context.Background(), hotcell.Cell{Code: "import gc; gc.collect()"})
		}
		return err
	})
}

// startBareFork returns the least that a fork can cost: no wall, no server and no record.
func startBareFork() (_ command, stop func(), err error) {
	cmd := exec.Command("/usr/bin/python3", "-c", bareFork, bench.FrameCell)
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
