//go:build linux

package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/api"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// firstTenant has the key that the first start makes.
const firstTenant = "default"

func serveCommand() *cobra.Command {
	var o serveFlags
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve sandboxes to E2B's SDKs and to hotcell's own client",
		Long: `Serve sandboxes to E2B's SDKs and to hotcell's own client. It prints the variables
that they need, and at its first start makes a key. A caller can name nothing of
this host that a flag does not offer. SIGTERM drains it, and SIGINT stops it.`,
		Example: `  hotcell serve
  hotcell serve --internet --template base=python:3.13
  hotcell serve --listen :7070 --tls-cert cert.pem --tls-key key.pem --template base=agent.toml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return o.serve(command.OutOrStdout()) },
	}
	o.register(command.Flags())
	return command
}

func (o *serveFlags) serve(out io.Writer) (err error) {
	signals := catchSignals()
	secure, err := o.tls()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	defer listener.Close()
	config, err := o.config(api.Exposed(listener))
	if err != nil {
		return err
	}
	// The fleet sweeps, before it serves.
	s, closeHost, err := openSupervisorWith(func(*state.Dir) error { return nil })
	if err != nil {
		return err
	}
	defer closeHost()
	s.Fallback, s.Images, s.Strict = nil, sync.OnceValues(s.Images), !config.Offer.BestEffort
	claim, err := s.State.Serve()
	if err != nil {
		return err
	}
	defer claim.Close()
	records, err := store.Open(context.Background(), s.State.Home())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	f, err := fleet.Open(context.Background(), s, records, config)
	if err != nil {
		return err
	}
	if err := o.announce(f, out, listener, secure); err != nil {
		return errors.Join(err, f.Close(context.Background()))
	}
	f.Warm(firstTenant, fleet.Base)
	return o.run(f, api.NewServer(f, listener, secure), signals)
}

// announce says what this host can do, and how to reach the server.
func (o *serveFlags) announce(f *fleet.Fleet, out io.Writer, listener net.Listener, secure *tls.Config) error {
	ctx := context.Background()
	limits, weaker, err := f.Try(ctx)
	if err != nil {
		return fmt.Errorf("cannot build a sandbox: %w", err)
	}
	if len(weaker) > 0 && !f.Offer.BestEffort {
		return fmt.Errorf("off loopback, a weaker control must be accepted with --best-effort (`hotcell doctor` has the fixes):\n%s", strings.Join(weaker, "\n"))
	}
	for _, line := range weaker {
		f.Say(line)
	}
	f.Say(fmt.Sprintf("%d sandboxes fit (bound by %s), of which %d can use all their %s of memory at once",
		f.Most, o.room.Bound, min(int64(f.Most), o.room.Memory/int64(limits.Memory)), limits.Memory))
	if api.Exposed(listener) && secure == nil {
		f.Say("keys and tokens cross the network in the clear: pass --tls-cert and --tls-key, unless a proxy in front speaks TLS")
	}
	if len(f.Offer.TemplateNames()) == 0 {
		f.Say("off loopback there is no template base: pass --template base=IMAGE, or --offer-image host")
	}

	var lines strings.Builder
	keys, err := f.Store.Keys(ctx)
	if err == nil && len(keys) == 0 {
		var secret string
		_, secret, err = f.Store.CreateKey(ctx, firstTenant)
		fmt.Fprintf(&lines, "export E2B_API_KEY=%s\n", secret)
	} else {
		f.Say("E2B_API_KEY is shown only once: `hotcell key create --tenant " + firstTenant + "` makes another")
	}
	if err != nil {
		return err
	}
	url := o.url(listener, secure)
	_, err = fmt.Fprintf(out, "%sexport E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%s\n", &lines, url, url)
	return err
}

// url is the server's, by a name that its certificate has, if it has one.
func (o *serveFlags) url(listener net.Listener, secure *tls.Config) string {
	address := listener.Addr().(*net.TCPAddr)
	scheme, host := "http", address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if secure != nil {
		leaf := secure.Certificates[0].Leaf
		for _, name := range leaf.DNSNames {
			if !strings.HasPrefix(name, "*") && leaf.VerifyHostname(host) != nil {
				host = name
			}
		}
		scheme = "https"
	}
	return scheme + "://" + net.JoinHostPort(host, fmt.Sprint(address.Port))
}

// run serves until a signal comes. After SIGTERM, sandboxes have until the end of the
// drain, or the next signal, to finish.
func (o *serveFlags) run(f *fleet.Fleet, server *api.Server, signals interrupts) error {
	failed := make(chan error, 1)
	go func() { failed <- server.Serve() }()
	var drain time.Duration
	var err error
	select {
	case err = <-failed:
	case signal := <-signals:
		if signal == syscall.SIGTERM {
			drain = o.drain
		}
	}
	if left := len(f.All()); left > 0 && drain > 0 {
		say(os.Stderr, fmt.Sprintf("draining: waiting up to %v for sandboxes to end (%d now); another signal ends them", drain, left))
	}
	ctx, stop := signals.next()
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, drain)
	defer cancel()
	err = errors.Join(err, f.Close(ctx))
	ctx, cancel = context.WithTimeout(context.Background(), supervisor.Grace)
	defer cancel()
	server.Close(ctx)
	return err
}
