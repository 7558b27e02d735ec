package config

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/spelling"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

func checkGlob(glob string) error {
	if _, err := path.Match(glob, ""); err != nil || glob == "" {
		return fmt.Errorf("%q is not a glob: write one such as 'python:*'", glob)
	}
	return nil
}

func offerImage(s *Server, glob string) error {
	s.Fleet.Offer.Images = append(s.Fleet.Offer.Images, glob)
	return checkGlob(glob)
}

// withholdTiers keeps callers off a cluster's nodes, and strangers out of the server's own
// process, unless that is its default.
func (s *Server) withholdTiers() {
	for name, traits := range s.Fleet.Room.Tiers {
		if (traits.Remote || traits.InProcess && s.Exposed()) && name != s.Fleet.Tier {
			s.Fleet.Offer.Withheld = append(s.Fleet.Offer.Withheld, name)
		}
	}
}

func offerTier(s *Server, text string) error {
	var offered contract.Tier
	err := offered.UnmarshalText([]byte(text))
	s.Fleet.Offer.Withheld = slices.DeleteFunc(s.Fleet.Offer.Withheld, func(name contract.Tier) bool { return name == offered })
	return err
}

func offerPath(s *Server, name string) (err error) {
	if repo, parseErr := contract.ParseRepo(name); parseErr == nil && repo.IsURL() {
		name = repo.Location
	} else if name == "" {
		return errors.New("it is empty: name a file, a folder or a repository")
	} else if name, err = filepath.Abs(s.path(name)); err == nil {
		_, err = os.Stat(name)
	}
	s.Fleet.Offer.Paths = append(s.Fleet.Offer.Paths, name)
	return err
}

func offerHost(s *Server, host string) error {
	target, err := contract.Rule{Host: host}.Target()
	switch {
	case err != nil:
		return err
	case len(target.Ports) == 1:
		return errors.New("an offer is for every port: drop the port, or put a rule with one in a template")
	case target.Preset != "":
		s.Fleet.Offer.Presets = append(s.Fleet.Offer.Presets, target.Preset)
	case target.Range.IsValid():
		s.Fleet.Offer.Private = append(s.Fleet.Offer.Private, target.Range)
	default:
		return errors.New("callers may allow any public name already; for a private one, pass --resolve NAME=ADDR")
	}
	return nil
}

func offerSecret(s *Server, text string) error {
	rule, err := spelling.Secret(text)
	if err == nil && os.Getenv(rule.Secret) == "" {
		err = fmt.Errorf("%s is not set: export it", rule.Secret)
	}
	s.Fleet.Offer.Secrets = append(s.Fleet.Offer.Secrets, rule)
	return err
}

func declareOperations(s *Server, file string) (err error) {
	s.Fleet.Offer.Operations, err = operation.Load(s.path(file))
	return err
}

func offerOperation(s *Server, glob string) error {
	s.Fleet.Offer.Callable = append(s.Fleet.Offer.Callable, glob)
	for name := range s.Fleet.Offer.Operations {
		if matches, _ := path.Match(glob, name); matches {
			return nil
		}
	}
	return fmt.Errorf("%.100q matches no operation: declare one in the file of --broker", glob)
}

func offerName(s *Server, text string) (err error) {
	name, address, err := spelling.Pin(text)
	s.Fleet.Offer.Resolve[name] = address
	return err
}

func offerTemplate(s *Server, text string) (err error) {
	name, source, _ := strings.Cut(text, "=")
	if name == "" || source == "" {
		return errors.New("write NAME=IMAGE or NAME=FILE, such as base=python:3.13 or base=agent.toml")
	} else if _, taken := s.Fleet.Offer.Templates[name]; taken {
		return fmt.Errorf("%s is mapped twice: keep one", name)
	}
	c := &contract.Contract{Image: source}
	if kind := strings.ToLower(filepath.Ext(source)); kind == ".toml" || kind == ".json" {
		if c, err = contract.Load(s.path(source)); err != nil {
			return err
		}
	} else if contract.IsImagePath(source) && s.dir != "" {
		if c.Image, err = filepath.Abs(s.path(source)); err != nil {
			return err
		}
	}
	if len(c.Command) > 0 || c.TTY {
		return fmt.Errorf("%s: the caller chooses a sandbox's commands: drop command and tty", source)
	}
	if err := supervisor.CheckTemplate(*c); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	if err := s.Fleet.Offer.Operations.Declares(c.Operation); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	if c.Image == "" && !slices.Contains(s.Fleet.Offer.Images, contract.HostImage) {
		return fmt.Errorf("%s names no image, and off loopback the host's is not the default: name one, or pass --offer-image host", source)
	}
	s.Fleet.Offer.Templates[name] = *c
	return nil
}
