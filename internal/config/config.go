// Package config reads a server's settings, from one TOML file and from flags, which win.
// One table describes them all, and gives the flags and the schema too.
package config

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/internal/document"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

// Server is all that the operator has set, with the defaults.
type Server struct {
	Listen *net.TCPAddr
	// Certificate is nil for a server that does not speak TLS.
	Certificate *tls.Certificate
	Drain       contract.Duration
	Cluster     Cluster
	LogJSON     bool
	LogLevel    slog.Level
	// Bucket has no name for a server that keeps all on its own disk.
	Bucket bucket.Location
	// Traces is the base URL of a receiver of spans.
	Traces string
	Fleet  fleet.Config
	// SHA256 is the hash of the file, if there is one.
	SHA256 string

	// dir is where a relative path starts, for the value being set.
	dir              string
	certificate, key string
}

// Exposed reports whether others than this host can connect.
func (s *Server) Exposed() bool { return !s.Listen.IP.IsLoopback() }

func (s *Server) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.dir, name)
}

// A value is one that has been given, in the form that a flag has.
type value struct {
	*setting
	text string
	// tenant is the name or pattern, for a key of a policy.
	tenant string
	// key and offset are its place in the file. A flag has none.
	key    string
	offset int
	// first marks the start of a list, which has no text.
	first bool
}

func (v *value) blame(err error) error {
	if v.key == "" {
		return flagError{fmt.Errorf("--%s: %w", v.name, err)}
	}
	return document.ErrorAt(v.offset, "%s: %w", v.key, err)
}

type flagError struct{ error }

// Load reads the file at a path, unless that is empty, and then the flags, which may be nil.
// room is what the host has.
func Load(path string, flags *Flags, room fleet.Room) (*Server, error) {
	return Reload(path, flags, room, nil)
}

// Reload is [Load], but also refuses what a server that is running with some settings cannot take.
func Reload(path string, flags *Flags, room fleet.Room, running *Server) (*Server, error) {
	var text []byte
	if path != "" {
		var err error
		if text, err = document.ReadFile(path); err != nil {
			return nil, fmt.Errorf("cannot read the config: %w", err)
		}
	}
	s, err := parse(text, filepath.Dir(path), flags, room, running)
	if _, ofFlag := errors.AsType[flagError](err); err != nil && !ofFlag {
		return nil, fmt.Errorf("%s: %w", path, err)
	} else if err == nil && path != "" {
		s.SHA256 = fmt.Sprintf("%x", sha256.Sum256(text))
	}
	return s, err
}

func parse(text []byte, dir string, flags *Flags, room fleet.Room, running *Server) (*Server, error) {
	return document.Decode(text, document.TOML, func(root *document.Node) (*Server, error) {
		values, err := flatten(root)
		if err != nil {
			return nil, err
		}
		s, err := build(append(values, flags.values()...), dir, room)
		if err == nil && running != nil {
			err = running.checkChange(s, values)
		}
		return s, err
	})
}

// build applies values in the order of the table, in which each comes after all that it rests on.
func build(values []value, dir string, room fleet.Room) (*Server, error) {
	s := &Server{Fleet: fleet.Config{Room: room, Offer: fleet.Offer{Templates: map[string]contract.Contract{}, Resolve: map[string]netip.Addr{}}}}
	s.Fleet.HashCommands = strings.EqualFold(strings.TrimSpace(os.Getenv(state.CommandsVariable)), "hash")
	var last *value
	for _, row := range settings() {
		if row.initial != "" {
			_ = row.set(s, row.initial) // a test tries each
		}
		for i, v := range values {
			if v.name != row.name || v.tenant != "" || v.first {
				continue
			}
			s := s
			if overruled(values, i) && v.shape == pairs {
				continue
			} else if overruled(values, i) {
				s = new(*s) // only to check it
			}
			if s.dir = ""; v.key != "" {
				s.dir = dir
			}
			if err := row.set(s, v.text); err != nil {
				return nil, v.blame(err)
			} else if v.name == "tls-cert" || v.name == "tls-key" {
				last = &v
			}
		}
		if row.name == "listen" && !s.Exposed() {
			s.Fleet.Offer.Images, s.Fleet.Offer.BestEffort = []string{contract.HostImage}, true
		} else if row.name == "tier" {
			s.withholdTiers()
		}
	}
	if last != nil {
		if err := s.loadCertificate(); err != nil {
			return nil, last.blame(err)
		}
	}
	if text := os.Getenv(bucket.Variable); text != "" && s.Bucket.Name == "" {
		if err := setBucket(s, text); err != nil {
			return nil, flagError{fmt.Errorf("$%s: %w", bucket.Variable, err)}
		}
	}
	if err := s.checkCluster(values); err != nil {
		return nil, err
	}
	var err error
	s.Fleet.Policies, err = buildPolicies(values)
	return s, err
}

// overruled reports whether a flag stands in place of a value of the file.
func overruled(values []value, i int) bool {
	v := &values[i]
	return v.key != "" && v.shape != list && slices.ContainsFunc(values[i:], func(flag value) bool {
		return flag.key == "" && flag.name == v.name && (v.shape != pairs || nameOf(flag.text) == nameOf(v.text))
	})
}

func (s *Server) loadCertificate() error {
	if s.certificate == "" || s.key == "" {
		return errors.New("tls-cert and tls-key go together: pass both")
	}
	pair, err := tls.LoadX509KeyPair(s.certificate, s.key)
	if s.Certificate = &pair; err != nil {
		return fmt.Errorf("%w: name a certificate and its key, both in PEM", err)
	}
	return nil
}

// checkChange refuses new settings, from the values of a file, that only a start can put in force.
func (s *Server) checkChange(next *Server, values []value) error {
	for _, fixed := range [...]struct {
		key, what string
		same      bool
	}{
		{"listen", "it", s.Listen.String() == next.Listen.String()},
		{"tls-cert", "whether there is one", (s.Certificate == nil) == (next.Certificate == nil)},
		{"best-effort", "it", s.Fleet.BestEffort == next.Fleet.BestEffort}, {"tier", "it", s.Fleet.Tier == next.Fleet.Tier},
		{"bucket", "it", s.Bucket == next.Bucket},
		{"database", "it", s.Cluster.Database == next.Cluster.Database}, {"peer-listen", "it", s.Cluster.Listen == next.Cluster.Listen},
		{"replica", "it", s.Cluster.Name == next.Cluster.Name}, {"cluster.lease", "it", s.Cluster.Lease == next.Cluster.Lease},
		{"log.format", "it", s.LogJSON == next.LogJSON}, {"traces.endpoint", "it", s.Traces == next.Traces},
	} {
		if fixed.same {
			continue
		}
		err := fmt.Errorf("%s changes only at a start: put it back, or restart the server", fixed.what)
		if i := slices.IndexFunc(values, func(v value) bool { return v.name == fixed.key }); i >= 0 {
			return values[i].blame(err)
		}
		return fmt.Errorf("%s is gone, and %w", fixed.key, err)
	}
	return nil
}
