package contract

import (
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

const (
	limitsPrefix  = "limits."
	networkPrefix = "network."
	rulePrefix    = "network.allow."
	secretPrefix  = "secret."
	grantPrefix   = "grant."
)

var (
	networkKeys = []string{"allow", "resolve"}
	ruleKeys    = []string{"host", "ports", "methods", "paths", "secret"}
	sourceKeys  = []string{"env", "file", "command", "issue", "revoke", "headers"}
	grantKeys   = []string{"lifetime", "uses"}

	// Where results land is the caller's choice, so that no contract writes to the host.
	flagsOnly = []string{"out", "patch", "receipt"}
)

// A knownKey is a key, and the prefix of the table that it belongs in.
type knownKey struct{ prefix, name string }

// unknownKey names the known key that is nearest to n's. The prefix is that of
// the table which n is in.
func unknownKey(n *document.Node, prefix string) error {
	if slices.Contains(flagsOnly, n.Key) {
		return document.ErrorAt(n.Offset, "unknown key %s; a contract does not say where results go, so pass --%s", quote(prefix+n.Key), n.Key)
	}
	known, distance := nearestKey(n.Key, prefix)
	problem, nearest := "unknown key "+quote(prefix+n.Key), known.prefix+known.name
	switch {
	case distance > max(1, len(n.Key)/3):
		return document.ErrorAt(n.Offset, "%s; the nearest known key is %q, and hotcell schema lists them all", problem, nearest)
	case prefix != "" && known.prefix == "":
		// In TOML, every key below a header belongs to that table.
		return document.ErrorAt(n.Offset, "%s; did you mean %q, at the top of the file before any table?", problem, nearest)
	case prefix+n.Key == nearest:
		return document.ErrorAt(n.Offset, "%s; put %q inside a %s table", problem, known.name, strings.TrimSuffix(known.prefix, "."))
	}
	return document.ErrorAt(n.Offset, "%s; did you mean %q?", problem, nearest)
}

// nearestKey searches every table, since a right key in the wrong table is as
// common as a misspelling. On a tie, the table with the given prefix wins.
func nearestKey(key, prefix string) (nearest knownKey, distance int) {
	key = strings.ReplaceAll(strings.ToLower(key[:min(len(key), document.MaxQuoted)]), "_", "-")
	distance = math.MaxInt
	for _, known := range knownKeys(prefix) {
		d := levenshtein.ComputeDistance(strings.TrimPrefix(key, known.prefix), known.name)
		if d < distance || (d == distance && known.prefix == prefix && nearest.prefix != prefix) {
			nearest, distance = known, d
		}
	}
	return nearest, distance
}

func knownKeys(prefix string) (known []knownKey) {
	add := func(prefix string, names ...string) {
		for _, name := range names {
			known = append(known, knownKey{prefix, name})
		}
	}
	add("", topKeys...)
	for _, limit := range AllLimits() {
		add(limitsPrefix, string(limit))
	}
	add(networkPrefix, networkKeys...)
	add(rulePrefix, ruleKeys...)
	named := func(table string) string {
		if strings.HasPrefix(prefix, table) {
			return prefix
		}
		return table + "NAME."
	}
	add(named(secretPrefix), sourceKeys...)
	add(named(grantPrefix), grantKeys...)
	return known
}
