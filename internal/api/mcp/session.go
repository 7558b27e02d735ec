package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A session is a [Sandbox] in this process.
type session struct {
	*supervisor.Session
	user contract.User
	save func(ctx context.Context, name string, content io.Reader) (string, error)
	// why is asked once the session has been collected.
	why func(context.Context) string
}

func newSession(s *supervisor.Session) *session {
	user, _ := s.Account("") // the default is always there
	return &session{Session: s, user: user}
}

func (s *session) Dir() string { return s.Path(s.user, "") }

func (s *session) RunCode(ctx context.Context, language, code string, to *reply) error {
	return s.Interpreter().Run(ctx, interpreter.Cell{Code: code, Language: language}, func(e interpreter.Event) (err error) {
		switch e.Kind {
		case interpreter.Stdout, interpreter.Stderr:
			_, err = io.WriteString(to, e.Text)
		case interpreter.Shown:
			to.value(cmp.Or(e.Result.Markdown, e.Result.Text), e.Result.PNG, e.Result.JPEG)
		case interpreter.Failed:
			to.raised(e.Error.Name, e.Error.Value, e.Error.Traceback)
		}
		return err
	})
}

func (s *session) Exec(ctx context.Context, argv []string, output io.Writer) (hotcell.Exit, error) {
	p, listener, err := s.Start(ctx, supervisor.Command{Argv: argv, User: s.user})
	if _, bad := errors.AsType[*supervisor.BadCommand](err); bad {
		return hotcell.Exit{}, fmt.Errorf("%w: %w", errNotStarted, err)
	} else if err != nil {
		return hotcell.Exit{}, err
	}
	defer listener.Close()
	for {
		select {
		case <-ctx.Done():
			_ = p.Signal(int(syscall.SIGKILL)) // it may have ended
			return hotcell.Exit{}, ctx.Err()
		case e, more := <-listener.Events():
			if !more {
				return hotcell.Exit{}, listener.Err()
			} else if e.End != nil {
				return hotcell.Exit{Code: e.End.ExitCode(), Limit: e.End.Why}, nil
			}
			_, _ = output.Write(e.Data) // a reply never fails
		}
	}
}

func (s *session) Read(ctx context.Context, path string) (io.ReadCloser, error) {
	_, content, err := s.Files(s.user).Read(ctx, s.Path(s.user, path), 0)
	if err != nil {
		return nil, err
	}
	return content, nil
}

func (s *session) Write(ctx context.Context, path string, content io.Reader) error {
	upload, err := s.Files(s.user).Begin(ctx)
	if err != nil {
		return err
	}
	defer upload.Close()
	_, err = upload.Write(s.Path(s.user, path), nil, content)
	return err
}

func (s *session) List(ctx context.Context, path string, depth int) (files []hotcell.File, _ error) {
	entries, err := s.Files(s.user).List(ctx, s.Path(s.user, path), depth)
	for _, e := range entries {
		if e.Target != "" {
			e.Mode = fs.ModeSymlink
		}
		files = append(files, hotcell.File{Path: e.Path, Size: e.Size, Mode: e.Mode})
	}
	return files, err
}

func (s *session) Save(ctx context.Context, name string, content io.Reader) (string, error) {
	return s.save(ctx, name, content)
}

func (s *session) Ended(ctx context.Context) string {
	if !errors.Is(s.State(), supervisor.ErrGone) {
		return ""
	}
	s.End(receipt.Canceled, "") // it only waits for the end that has begun
	return cmp.Or(s.why(ctx), unexplained)
}

func (s *session) Close(reason string) error {
	s.End(receipt.Canceled, reason)
	return nil
}
