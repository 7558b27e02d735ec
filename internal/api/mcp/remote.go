package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
)

// A sandbox on a server outlasts a client that was killed by its lease, which is renewed
// often enough to outlast an outage.
const lease, renewal = time.Hour, time.Minute

// patience bounds a request that no call waits for.
const patience = 10 * time.Second

// Remote returns a source of sandboxes on a server, which saves files in the folder out.
func Remote(ctx context.Context, client *hotcell.Client, o hotcell.Options, out string) (Source, error) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	template, err := client.TemplateOn(asking, o.Template, o.Tier)
	if err != nil {
		return Source{}, err
	}
	source := Source{Contract: template.Contract, Internet: template.Internet && !o.NoInternet}
	source.Modules, source.Languages, source.Missing = template.Modules, template.Languages, template.Missing
	source.Contract.Operation = append(source.Contract.Operation, o.Operations...)
	for _, host := range o.Allow {
		source.Contract.Network.Allow = append(source.Contract.Network.Allow, contract.Rule{Host: host})
	}
	saved, err := newFolder(out, source.Contract.Limits.Disk)
	o.Timeout = lease
	source.Open = func(call context.Context) (Sandbox, error) {
		made, err := client.Create(call, o)
		if err != nil {
			return nil, err
		}
		s := &remote{Sandbox: made, client: client, out: saved}
		s.life, s.stop = context.WithCancel(context.WithoutCancel(call))
		go s.renew()
		dir, err := made.Stat(call, "")
		if err != nil {
			return nil, errors.Join(err, s.Close(""))
		}
		s.dir = dir.Path
		return s, nil
	}
	return source, err
}

// A remote is a [Sandbox] on a server.
type remote struct {
	*hotcell.Sandbox
	client *hotcell.Client
	out    *folder
	dir    string
	life   context.Context
	stop   context.CancelFunc
}

func (s *remote) renew() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(renewal):
			ctx, cancel := context.WithTimeout(s.life, patience)
			err := s.SetTimeout(ctx, lease)
			if cancel(); errors.Is(err, hotcell.ErrNotFound) {
				return
			}
		}
	}
}

func (s *remote) Dir() string { return s.dir }

func (s *remote) RunCode(ctx context.Context, language, code string, to *reply) error {
	cell := hotcell.Cell{Code: code, Language: language, Stdout: to, Stderr: to}
	cell.OnResult = func(r hotcell.Result) { to.value(cmp.Or(r.Markdown, r.Text), r.PNG, r.JPEG) }
	done, err := s.Sandbox.RunCode(ctx, cell)
	if done.Error != nil {
		to.raised(done.Error.Name, done.Error.Value, done.Error.Traceback)
	}
	return err
}

func (s *remote) Exec(ctx context.Context, argv []string, output io.Writer) (hotcell.Exit, error) {
	exit, err := s.Sandbox.Exec(ctx, hotcell.Command{Argv: argv, Stdout: output, Stderr: output})
	if refusal, ok := errors.AsType[*hotcell.Error](err); ok && refusal.Status == http.StatusBadRequest {
		err = fmt.Errorf("%w: %w", errNotStarted, err)
	}
	return exit, err
}

func (s *remote) Read(ctx context.Context, path string) (io.ReadCloser, error) {
	return s.Download(ctx, path)
}

func (s *remote) Write(ctx context.Context, path string, content io.Reader) error {
	return s.Upload(ctx, path, content)
}

func (s *remote) List(ctx context.Context, path string, depth int) ([]hotcell.File, error) {
	return s.ListDir(ctx, path, depth)
}

func (s *remote) Save(_ context.Context, name string, content io.Reader) (string, error) {
	return s.out.save(name, content)
}

func (s *remote) Ended(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !errors.Is(s.SetTimeout(ctx, lease), hotcell.ErrNotFound) {
		return ""
	}
	why := ""
	if r, err := s.client.Receipt(ctx, s.ID); err == nil && len(r.Messages) > 0 {
		why = r.Messages[len(r.Messages)-1]
	}
	return cmp.Or(why, unexplained)
}

func (s *remote) Close(string) error {
	s.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), patience)
	defer cancel()
	if err := s.Kill(ctx); err != nil && !errors.Is(err, hotcell.ErrNotFound) {
		return fmt.Errorf("cannot destroy sandbox %s, which ends by itself within %v: %w", s.ID, contract.Duration(lease), err)
	}
	return nil
}
