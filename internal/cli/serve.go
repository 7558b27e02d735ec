//go:build linux

package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/api"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/config"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	images "github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/telemetry"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
)

// A server is `hotcell serve`.
type server struct {
	path  string
	flags config.Flags
	room  fleet.Room

	// settings are those in force.
	settings atomic.Pointer[config.Server]
	level    slog.LevelVar
	fleet    *fleet.Fleet
}

func serveCommand() *cobra.Command {
	s := new(server)
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve sandboxes to E2B's SDKs and to hotcell's own client",
		Long: `Serve sandboxes to E2B's SDKs and to hotcell's own client. It prints the variables
that they need, and at its first start makes a key. A caller can name nothing of
this host that is not offered. SIGTERM drains it, and SIGINT stops it.`,
		Example: `  hotcell serve
  hotcell serve --internet --template base=python:3.13
  hotcell serve --config hotcell.toml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return s.serve(command.OutOrStdout()) },
	}
	command.Flags().StringVar(&s.path, "config", "", "read settings from the TOML in `FILE`, and again at each SIGHUP; flags win")
	s.flags.Register(command.Flags())
	return command
}

func (s *server) serve(out io.Writer) (err error) {
	// Never touched, so it takes no memory. With its own small heap, a server would collect
	// garbage every few sandboxes.
	defer runtime.KeepAlive(make([]byte, 16<<20))
	signals, reloads := catchSignals(), make(chan os.Signal, 1)
	if s.path != "" {
		reloads = signals.divert(syscall.SIGHUP)
	}
	dir, err := state.Open()
	if err != nil {
		return err
	}
	host, leave := supervisorOf(dir) // the fleet sweeps, before it serves
	var own enclosure
	defer own.leave()
	defer leave(nil)
	if s.room, err = fleet.Measure(ownCgroup(), host); err != nil {
		return err
	}
	poolWasmMemory(host, s.room.Memory)
	settings, err := config.Load(s.path, &s.flags, s.room)
	if err != nil {
		return err
	}
	s.settings.Store(settings)
	logger := s.logger(settings)
	spans, err := telemetry.NewExporter(settings.Traces, version())
	if err != nil {
		return err
	} else if spans != nil {
		spans.Failed = func(err error) { logger.Warn("cannot export spans", "error", err) }
		defer spans.Flush(supervisor.Grace)
	}
	// First, since whatever holds a dead server's claim holds its port too.
	waiting := sync.OnceFunc(func() { logger.Info("waiting for the last server to let go of the state directory") })
	claim, err := dir.Serve(func() bool { waiting(); return len(signals) == 0 })
	if err != nil {
		return err
	}
	defer claim.Close()
	if err := own.enter(dir); err != nil {
		logger.Warn("sandboxes will yield the processors to all else on this host", "error", err)
	}
	listener, err := net.Listen("tcp", settings.Listen.String())
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	defer listener.Close()
	if settings.Bucket.Name != "" {
		if dir.Bucket, err = openBucket(settings.Bucket, logger); err != nil {
			return err
		}
	}
	host.Fallback, host.Strict, host.Progress = nil, !settings.Fleet.Offer.BestEffort, func(line string) { logger.Info(line) }
	host.Images = sync.OnceValues(func() (*images.Store, error) { return openImages(dir, logImages(logger)) })
	records, err := openStore(context.Background(), dir, settings.Cluster.Database)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	replica, peers, err := joinCluster(dir, records, settings, logger, signals)
	if err != nil {
		return err
	} else if s.fleet, err = fleet.Open(context.Background(), host, records, replica, &settings.Fleet, logger, spans); err != nil {
		return err
	}
	s.fleet.Note(audit.Event{Action: "started", Subject: version(), SHA256: settings.SHA256})
	defer func() { err = errors.Join(err, s.fleet.Finish()) }()
	if err := s.announce(out, listener); err != nil {
		s.fleet.Close(context.Background())
		return err
	}
	return s.run(api.NewServer(s.fleet, listener, peers, s.tls()), signals, reloads)
}

func (s *server) logger(settings *config.Server) *slog.Logger {
	if s.level.Set(settings.LogLevel); settings.LogJSON {
		return slog.New(slog.NewJSONHandler(printable.JSON(os.Stderr), &slog.HandlerOptions{Level: &s.level}))
	}
	return slog.New(printable.Lines{To: os.Stderr, Level: &s.level})
}

// logImages reports the cache's notices, and the start of each stage of its work.
func logImages(logger *slog.Logger) func(images.Event) {
	return func(e images.Event) {
		if e.Stage == images.Notice {
			logger.Warn(e.Message)
		} else if e.Done == 0 && e.Stage != images.Finished {
			logger.Info(string(e.Stage)+" an image", "image", e.Image)
		}
	}
}

// tls is nil for a server that does not speak it. Each connection gets the newest certificate.
func (s *server) tls() *tls.Config {
	if s.settings.Load().Certificate == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.settings.Load().Certificate, nil },
	}
}

// reload takes all of the new settings, or none.
func (s *server) reload() {
	next, err := config.Reload(s.path, &s.flags, s.room, s.settings.Load())
	if s.fleet.Rejected.Store(err != nil); err != nil {
		s.fleet.Note(audit.Event{Action: "config-rejected", Reason: err.Error()})
		s.fleet.Logger.Error("the old config stays in force: " + err.Error())
		return
	}
	s.settings.Store(next)
	s.level.Set(next.LogLevel)
	s.fleet.Configure(&next.Fleet)
	s.fleet.Note(audit.Event{Action: "config-reloaded", SHA256: next.SHA256})
	s.warnOfStrangers()
	s.fleet.Logger.Info("the config has been reloaded")
}

// run serves until a signal comes. After SIGTERM, sandboxes have until the end of the
// drain, or the next signal, to finish.
func (s *server) run(front *api.Server, signals interrupts, reloads <-chan os.Signal) (err error) {
	failed := make(chan error, 1)
	go func() { failed <- front.Serve() }()
	var drain time.Duration
	for serving := true; serving; {
		select {
		case <-reloads:
			s.reload()
		case <-s.fleet.CutOff():
			serving, err = false, errors.New("the replica lost its lease, and has ended its sandboxes: start it again")
		case err = <-failed:
			serving = false
		case signal := <-signals:
			if serving = false; signal == syscall.SIGTERM {
				drain = time.Duration(s.settings.Load().Drain)
			}
		}
	}
	if left := len(slices.DeleteFunc(s.fleet.All(), func(b *fleet.Sandbox) bool { return b.Session() == nil })); left > 0 && drain > 0 {
		s.fleet.Logger.Info("draining: another signal ends the sandboxes at once", "sandboxes", left, "wait", drain.String())
	}
	ctx, stop := signals.next()
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, drain)
	defer cancel()
	s.fleet.Close(ctx)
	ctx, cancel = context.WithTimeout(context.Background(), supervisor.Grace)
	defer cancel()
	front.Close(ctx)
	return err
}

// poolWasmMemory keeps a quarter of the host's memory from the sandboxes whose memory is the server's own.
func poolWasmMemory(host *supervisor.Supervisor, memory int64) {
	for _, walls := range host.Tiers {
		if t, is := walls.(*wasm.Tier); is {
			t.Pool = budget.NewMemory(memory / 4 * 3)
		}
	}
}
