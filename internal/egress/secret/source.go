package secret

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"time"
)

func fromVariable(name string) (string, error) {
	text, ok := os.LookupEnv(name)
	if !ok {
		return "", errors.New("is not set; export it, or give the secret a file or a command")
	}
	return text, nil
}

// fromFile reads in the background, because opening a pipe that has no writer
// cannot be interrupted.
func fromFile(ctx context.Context, path string) (string, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		file, err := os.Open(path)
		if err == nil {
			stop := context.AfterFunc(ctx, func() { _ = file.Close() })
			data, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
			stop()
			_ = file.Close()
		}
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", unfinished(ctx)
	case err := <-done:
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			return "", fmt.Errorf("cannot be read: %w; check its path, in which ~ and $ are not expanded, and its mode", failure.Err)
		}
		return string(data), err
	}
}

func fromCommand(ctx context.Context, words []string) (string, error) {
	stdout, started, err := run(ctx, words, "", nil)
	switch {
	case err == nil:
		return stdout, nil
	case ctx.Err() != nil:
		return "", unfinished(ctx)
	case !started:
		return "", fmt.Errorf("cannot start: %w; no shell reads it, so give the program and each argument as a word of its own", errors.Unwrap(err))
	default:
		return "", fmt.Errorf("failed: %w; run it yourself to see its messages, which are hidden since they may hold the value", err)
	}
}

// run adds env to a command's environment. One that prints too much is ended, and has not failed.
func run(ctx context.Context, words []string, dir string, env []string) (_ string, started bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stdout := boundedOutput{full: cancel}
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Stdout, command.Dir = &stdout, dir
	command.Env = append(command.Environ(), env...)
	// An agent that the command leaves running may keep the pipe open.
	command.WaitDelay = time.Second

	err := command.Run()
	if errors.Is(err, exec.ErrWaitDelay) || len(stdout.data) > maxBytes {
		err = nil
	}
	return string(stdout.data), command.Process != nil, err
}

func unfinished(ctx context.Context) error {
	return fmt.Errorf("did not finish: %w; make it give the token within %.0f seconds, without input", ctx.Err(), timeout.Seconds())
}

// A boundedOutput keeps one byte more than a secret may have, and then calls full.
type boundedOutput struct {
	data []byte
	full func()
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), maxBytes+1-len(b.data))]...)
	if len(b.data) > maxBytes {
		b.full()
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}
