package contract

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

const presetPrefix = "preset:"

var presets = []string{"pip", "npm", "go", "apt", "github", "internet"}

// Target parses the rule's host and ports. The ports are sorted, without repeats.
func (r Rule) Target() (Target, error) {
	text := strings.TrimSpace(r.Host)
	if err := checkNotURL(text); err != nil {
		return Target{}, err
	}
	host, port, hasPort := splitPort(text)
	target, err := parseHost(host)
	if err != nil {
		return Target{}, err
	}
	switch {
	case hasPort && r.Ports != nil:
		return Target{}, fmt.Errorf("%s has a port, and the rule has ports too; keep one of the two", quote(text))
	case hasPort:
		number, err := parsePort(port)
		if err != nil {
			return Target{}, err
		}
		target.Ports = []uint16{number}
	case r.Ports != nil:
		if err := checkList("ports", r.Ports, maxPorts, "the default ones", checkPort); err != nil {
			return Target{}, err
		}
		target.Ports = slices.Compact(slices.Sorted(slices.Values(r.Ports)))
	case target.Preset != "": // It knows its own ports.
	case r.Secret != "":
		target.Ports = []uint16{443}
	default:
		target.Ports = []uint16{80, 443}
	}
	return target, nil
}

// checkNotURL comes first, so that no later error repeats a URL's credentials.
func checkNotURL(text string) error {
	if strings.Contains(text, "@") {
		return errors.New("the host has an @; write the host alone, and pass credentials as a secret")
	}
	host, _, hasPath := strings.Cut(text, "/")
	_, rest, hasScheme := strings.Cut(text, "://")
	if hasScheme {
		host = rest
	} else if _, err := netip.ParseAddr(strings.TrimPrefix(host, "[")); err == nil || !hasPath {
		return nil
	}
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	return fmt.Errorf("the host is a URL or has a path; write it alone, as %s, and put any path in the rule's paths", quote(host))
}

// splitPort takes a final :PORT off. The colons of an IPv6 address and of a
// preset's prefix are not that.
func splitPort(text string) (host, port string, found bool) {
	start := 0
	switch {
	case hasPresetPrefix(text):
		start = len(presetPrefix)
	case strings.ContainsAny(text, "]/"):
		start = strings.LastIndexAny(text, "]/")
	case strings.Count(text, ":") > 1:
		return text, "", false
	}
	rest, port, found := strings.Cut(text[start:], ":")
	return text[:start+len(rest)], port, found
}

func hasPresetPrefix(text string) bool {
	return len(text) >= len(presetPrefix) && strings.EqualFold(text[:len(presetPrefix)], presetPrefix)
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%s is not a port; write one number from 1 to 65535", quote(text))
	}
	return uint16(port), nil
}

func checkPort(port uint16) error {
	_, err := parsePort(strconv.Itoa(int(port)))
	return err
}

func parseHost(host string) (Target, error) {
	switch {
	case host == "":
		return Target{}, errors.New("there is no host; write a name, *.name, an address, a range or preset:NAME")
	case hasPresetPrefix(host):
		return parsePreset(strings.ToLower(host[len(presetPrefix):]))
	case strings.Contains(host, "*"):
		return parseWildcard(host)
	}
	if _, err := netip.ParseAddr(host); err == nil || strings.ContainsAny(host, "[:/") {
		addresses, err := parseRange(host)
		return Target{Range: addresses}, err
	}
	name, err := NormalizeName(host)
	if name == "localhost" {
		return Target{Range: netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 32)}, nil
	}
	return Target{Name: name}, err
}

func parsePreset(name string) (Target, error) {
	if slices.Contains(presets, name) {
		return Target{Preset: name}, nil
	}
	typed := name[:min(len(name), document.MaxQuoted)]
	nearest := slices.MinFunc(presets, func(a, b string) int {
		return levenshtein.ComputeDistance(typed, a) - levenshtein.ComputeDistance(typed, b)
	})
	return Target{}, fmt.Errorf("unknown preset %s; the nearest is %q, and the choice is %s", quote(name), nearest, oneOf(presets))
}

func parseWildcard(host string) (Target, error) {
	if host == "*" {
		return Target{}, errors.New("* is not a host; write preset:internet for every public address")
	}
	parent, ok := strings.CutPrefix(host, "*.")
	if !ok || strings.Contains(parent, "*") {
		return Target{}, fmt.Errorf("%s has a misplaced *; it can only be the whole first label, as in *.example.com", quote(host))
	}
	name, err := NormalizeName(parent)
	if err != nil {
		return Target{}, err
	}
	if !strings.Contains(name, ".") {
		return Target{}, fmt.Errorf("%s covers a whole top-level domain; name a domain, as in *.example.%s, or write preset:internet", quote(host), name)
	}
	return Target{Name: name, Wildcard: true}, nil
}
