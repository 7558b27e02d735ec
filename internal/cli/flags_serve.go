//go:build linux

package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

type serveFlags struct {
	listen, certificate, key, tier string
	internet, bestEffort           bool
	pool, most                     int
	drain                          time.Duration

	templates, resolve            []string
	images, paths, hosts, secrets []string

	room fleet.Capacity
}

func (o *serveFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7070", "listen on `HOST:PORT`")
	flags.StringVar(&o.certificate, "tls-cert", "", "speak TLS, with the PEM certificate in `FILE`")
	flags.StringVar(&o.key, "tls-key", "", "the certificate's key is in `FILE`")
	flags.BoolVar(&o.internet, "internet", false, "open public addresses to each sandbox whose caller does not decline")
	flags.StringArrayVar(&o.templates, "template", nil, "map a template: `NAME=IMAGE`, or NAME=FILE for a contract in .toml or .json")
	flags.StringVar(&o.tier, "tier", string(contract.Container), "the `TIER` of a sandbox that names none")
	flags.IntVar(&o.pool, "pool", 16, "keep up to `N` unused sandboxes for each tenant and template; 0 is none")
	flags.IntVar(&o.most, "max-sandboxes", 0, "refuse more than `N` sandboxes at once (default as many as fit)")
	flags.DurationVar(&o.drain, "drain", 30*time.Second, "after SIGTERM, wait this long for sandboxes to end")
	flags.BoolVar(&o.bestEffort, "best-effort", false, "accept a weaker enforcer for a limit whose best one is missing")
	flags.StringArrayVar(&o.resolve, "resolve", nil, "pin a name, which callers may then allow, to an address that may be private: `NAME=ADDR`")
	flags.StringArrayVar(&o.images, "offer-image", nil, "let callers name the images that match `GLOB`, or host")
	flags.StringArrayVar(&o.paths, "offer-path", nil, "let one-shot runs name `PATH` as an input, workspace or repository")
	flags.StringArrayVar(&o.hosts, "offer-host", nil, "let callers allow a private address or range, or preset:NAME: `HOST`")
	flags.StringArrayVar(&o.secrets, "offer-secret", nil, "let one-shot runs use your $VAR in requests to HOST: `VAR@HOST[:PORT]`")
}

func (o *serveFlags) tls() (*tls.Config, error) {
	if o.certificate == "" && o.key == "" {
		return nil, nil
	} else if o.certificate == "" || o.key == "" {
		return nil, errors.New("--tls-cert and --tls-key go together: pass both")
	}
	pair, err := tls.LoadX509KeyPair(o.certificate, o.key)
	if err != nil {
		return nil, fmt.Errorf("cannot use --tls-cert and --tls-key: %w: name a certificate and its key, both in PEM", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// config reads the flags, for a server that others can connect to if it is exposed.
func (o *serveFlags) config(exposed bool) (c fleet.Config, err error) {
	if o.pool < 0 || o.most < 0 || o.drain < 0 {
		return c, errors.New("--pool, --max-sandboxes and --drain cannot be negative")
	}
	if o.room, err = fleet.Measure(); err != nil {
		return c, err
	} else if o.most > 0 {
		o.room.Sandboxes, o.room.Bound = o.most, "--max-sandboxes"
	}
	c = fleet.Config{
		Tier: contract.Tier(strings.ToLower(o.tier)), BestEffort: o.bestEffort, Pool: o.pool, Most: o.room.Sandboxes,
		Offer: fleet.Offer{Templates: map[string]contract.Contract{}, Internet: o.internet, BestEffort: o.bestEffort || !exposed},
		Say:   func(line string) { say(os.Stderr, line) },
	}
	if !exposed {
		c.Offer.Images = []string{contract.HostImage}
	}
	for _, flag := range [...]struct {
		name   string
		values []string
		apply  func(*fleet.Offer, string) error
	}{
		{"offer-image", o.images, offerImage}, {"offer-path", o.paths, offerPath}, {"offer-host", o.hosts, offerHost},
		{"offer-secret", o.secrets, offerSecret}, {"resolve", o.resolve, offerName}, {"template", o.templates, offerTemplate},
	} {
		for _, text := range flag.values {
			if err := flag.apply(&c.Offer, text); err != nil {
				return c, fmt.Errorf("--%s: %w", flag.name, err)
			}
		}
	}
	return c, nil
}

func offerImage(o *fleet.Offer, glob string) error {
	if _, err := path.Match(glob, ""); err != nil || glob == "" {
		return fmt.Errorf("%q is not a glob: write one such as 'python:*'", glob)
	}
	o.Images = append(o.Images, glob)
	return nil
}

func offerPath(o *fleet.Offer, name string) (err error) {
	if repo, parseErr := contract.ParseRepo(name); parseErr == nil && repo.IsURL() {
		name = repo.Location
	} else if name, err = filepath.Abs(name); err == nil {
		_, err = os.Stat(name)
	}
	o.Paths = append(o.Paths, name)
	return err
}

func offerHost(o *fleet.Offer, host string) error {
	target, err := contract.Rule{Host: host}.Target()
	switch {
	case err != nil:
		return err
	case len(target.Ports) == 1:
		return errors.New("an offer is for every port: drop the port, or put a rule with one in a template")
	case target.Preset != "":
		o.Presets = append(o.Presets, target.Preset)
	case target.Range.IsValid():
		o.Private = append(o.Private, target.Range)
	default:
		return errors.New("callers may allow any public name already; for a private one, pass --resolve NAME=ADDR")
	}
	return nil
}

func offerSecret(o *fleet.Offer, text string) error {
	b, err := parseBinding(text)
	if err == nil && os.Getenv(b.rule.Secret) == "" {
		err = fmt.Errorf("%s is not set: export it", b.rule.Secret)
	}
	o.Secrets = append(o.Secrets, b.rule)
	return err
}

func offerName(o *fleet.Offer, text string) error {
	if o.Resolve == nil {
		o.Resolve = map[string]netip.Addr{}
	}
	return pinName(&contract.Contract{Network: contract.Network{Resolve: o.Resolve}}, text)
}

func offerTemplate(o *fleet.Offer, text string) (err error) {
	name, source, _ := strings.Cut(text, "=")
	if name == "" || source == "" {
		return errors.New("write NAME=IMAGE or NAME=FILE, such as base=python:3.13 or base=agent.toml")
	} else if _, taken := o.Templates[name]; taken {
		return fmt.Errorf("%s is mapped twice: keep one", name)
	}
	c := &contract.Contract{Image: source}
	if kind := strings.ToLower(filepath.Ext(source)); kind == ".toml" || kind == ".json" {
		if c, err = contract.Load(source); err != nil {
			return err
		}
	}
	if len(c.Command) > 0 || c.TTY {
		return fmt.Errorf("%s: the caller chooses a sandbox's commands: drop command and tty", source)
	}
	if err := supervisor.CheckTemplate(*c); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	if c.Image == "" && !slices.Contains(o.Images, contract.HostImage) {
		return fmt.Errorf("%s names no image, and off loopback the host's is not the default: name one, or pass --offer-image host", source)
	}
	o.Templates[name] = *c
	return nil
}
