//go:build linux

package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/internal/api/console"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

// firstTenant has the key that the first start makes.
const firstTenant = "default"

// announce says what this host can do, and how to reach the server.
func (s *server) announce(out io.Writer, listener net.Listener) error {
	ctx, f, settings := context.Background(), s.fleet, s.settings.Load()
	if err := s.tryHost(ctx, &settings.Fleet); err != nil {
		return err
	}
	if settings.Exposed() && settings.Certificate == nil {
		f.Logger.Warn("keys and tokens cross the network in the clear: pass --tls-cert and --tls-key, unless a proxy in front speaks TLS")
	}
	if len(settings.Fleet.Offer.TemplateNames()) == 0 {
		f.Logger.Warn("off loopback there is no template base: pass --template base=IMAGE, or --offer-image host")
	}

	var lines strings.Builder
	keys, err := f.Store.Keys(ctx)
	switch {
	case err != nil:
	case f.Replica.Link != nil: // its output goes to a log, which is no place for a key
		f.Logger.Info("`hotcell key create --tenant NAME` makes a key for all replicas")
	case len(keys) == 0 && isJournal(out):
		f.Logger.Info("there is no key yet: as this user, `hotcell key create --tenant " + firstTenant + "` makes one")
	case len(keys) == 0:
		var secret string
		_, secret, err = f.Store.CreateKey(ctx, firstTenant)
		fmt.Fprintf(&lines, "export E2B_API_KEY=%s\n", secret)
	default:
		f.Logger.Info("E2B_API_KEY is shown only once: `hotcell key create --tenant " + firstTenant + "` makes another")
	}
	if err != nil {
		return err
	}
	if slices.Contains(s.warnOfStrangers(), firstTenant) {
		f.Warm(firstTenant, fleet.Base)
	}
	url := urlOf(listener, settings.Certificate)
	f.Logger.Info("the console is at " + url + console.Root)
	_, err = fmt.Fprintf(out, "%sexport E2B_API_URL=%s\nexport E2B_VOLUME_API_URL=%[2]s\nexport E2B_SANDBOX_URL=%[2]s\n", &lines, url)
	return err
}

// isJournal reports whether systemd has connected out to its journal, which keeps what it is
// sent and shows it to others. The variable alone does not tell, since children inherit it.
func isJournal(out io.Writer) bool {
	var stat syscall.Stat_t
	file, is := out.(*os.File)
	return is && syscall.Fstat(int(file.Fd()), &stat) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// tryHost builds a sandbox. A host that is contained builds none, and is served all the same, for its log.
func (s *server) tryHost(ctx context.Context, config *fleet.Config) error {
	limits, weaker, err := s.fleet.Try(ctx)
	if errors.Is(err, state.ErrContained) {
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot build a sandbox: %w", err)
	}
	if len(weaker) > 0 && !config.Offer.BestEffort {
		return fmt.Errorf("off loopback, a weaker control must be accepted with --best-effort (`hotcell doctor` has the fixes):\n%s", strings.Join(weaker, "\n"))
	}
	for _, line := range weaker {
		s.fleet.Logger.Warn(line)
	}
	room := &config.Room
	fit, bound := room.Fit(config.Tier)
	s.fleet.Logger.Info(fmt.Sprintf("%d sandboxes fit (bound by %s), of which %d can use all their %s of memory at once",
		fit, bound, min(int64(fit), room.Memory/int64(limits.Memory)), limits.Memory))
	return nil
}

// warnOfStrangers speaks of each policy for a tenant that is not there, whose name may be
// misspelled. It returns those that are.
func (s *server) warnOfStrangers() (known []string) {
	tenants, err := s.fleet.Store.Tenants(context.Background())
	for _, tenant := range tenants {
		known = append(known, tenant.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.fleet.Config().Policies)) {
		if err == nil && !strings.HasSuffix(name, "*") && !slices.Contains(known, name) {
			s.fleet.Logger.Warn("the config has a policy for a tenant that does not exist yet", "tenant", name)
		}
	}
	return known
}

// urlOf returns the server's, by a name that its certificate has, if it has one.
func urlOf(listener net.Listener, secure *tls.Certificate) string {
	address := listener.Addr().(*net.TCPAddr)
	scheme, host := "http", address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	if secure != nil {
		leaf := secure.Leaf
		for _, name := range leaf.DNSNames {
			if !strings.HasPrefix(name, "*") && leaf.VerifyHostname(host) != nil {
				host = name
			}
		}
		scheme = "https"
	}
	return scheme + "://" + net.JoinHostPort(host, fmt.Sprint(address.Port))
}
