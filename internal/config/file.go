package config

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

// Version is the format of the file.
const Version = "1"

// flatten checks the keys and the kinds of values, and returns each value as a flag would have it.
func flatten(root *document.Node) ([]value, error) {
	r := reader{rows: settings()}
	// A newer format has keys that this one lacks, so its version is the real news.
	if i := slices.IndexFunc(root.Children, func(n *document.Node) bool { return n.Key == "version" }); i >= 0 && root.Children[i].Text != Version {
		return nil, document.ErrorAt(root.Children[i].Offset, "this hotcell reads version %s of the config: write that, or upgrade hotcell", Version)
	}
	err := root.EachMember("the config", func(n *document.Node) error {
		switch n.Key {
		case "version":
			return nil
		case "tenant":
			return n.EachMember(n.Key, r.policy)
		default:
			return r.member(n, "")
		}
	})
	return r.values, err
}

type reader struct {
	rows []setting
	// tenant and base, which begins each key in a message, are set within a policy.
	tenant, base string
	values       []value
}

func (r *reader) policy(table *document.Node) error {
	own := reader{rows: policySettings(), tenant: table.Key, base: "tenant." + document.Quote(table.Key) + "."}
	if table.Kind != document.Table {
		return document.ErrorAt(table.Offset, `%s stands for no tenant: put it under [tenant.NAME], or [tenant."*"] for all`, document.Quote(table.Key))
	} else if err := checkPattern(table.Key); err != nil {
		return document.ErrorAt(table.Offset, "tenant %s: %w", document.Quote(table.Key), err)
	} else if table.Key == "quota" || table.Key == "limits" {
		return document.ErrorAt(table.Offset, `[tenant.%s] names no tenant: write [tenant.NAME.%[1]s], or [tenant."*".%[1]s] for all`, table.Key)
	}
	err := table.EachMember(table.Key, func(n *document.Node) error { return own.member(n, "") })
	r.values = append(r.values, own.values...)
	return err
}

func (r *reader) member(n *document.Node, prefix string) error {
	name := prefix + n.Key
	if i := slices.IndexFunc(r.rows, func(row setting) bool { return row.name == name }); i >= 0 && !strings.Contains(n.Key, ".") {
		return r.read(n, &r.rows[i])
	} else if !slices.ContainsFunc(r.rows, func(row setting) bool { return strings.HasPrefix(row.name, name+".") }) {
		return r.unknown(n, name)
	}
	return n.EachMember(r.base+name, func(member *document.Node) error { return r.member(member, name+".") })
}

func (r *reader) read(n *document.Node, row *setting) (err error) {
	key := r.base + row.name
	add := func(at *document.Node, text string) {
		r.values = append(r.values, value{setting: row, text: text, tenant: r.tenant, key: key, offset: at.Offset, first: at.Kind == document.List})
	}
	switch row.shape {
	case list:
		_, err = n.Strings()
		for _, item := range slices.Concat([]*document.Node{n}, n.Children) {
			add(item, item.Text)
		}
		return err
	case pairs:
		return n.EachMember(key, func(member *document.Node) error {
			if member.Kind == document.Table {
				return document.ErrorAt(member.Offset, `%s: put a name that has a dot in quotes, as in "a.b" = "value"`, key)
			}
			add(member, member.Key+"="+member.Text)
			return member.Expect(key+"."+document.Quote(member.Key), document.String)
		})
	case boolean:
		err = n.Expect(key, document.Bool)
	case word, quantity:
		if row.shape == word || n.Kind != document.Number {
			err = n.Expect(key, document.String)
		}
	}
	add(n, strings.TrimSpace(n.Text))
	return err
}

// unknown names the nearest key of any table, since a right key under the wrong header is
// as common as a misspelling.
func (r *reader) unknown(n *document.Node, name string) error {
	plain := func(key string) string {
		return strings.ReplaceAll(strings.ToLower(key[:min(len(key), document.MaxQuoted)]), "_", "-")
	}
	nearest, least := "tenant", math.MaxInt
	try := func(base string, rows []setting) {
		for _, row := range rows {
			table, last, _ := strings.Cut(row.name, ".")
			whole := levenshtein.ComputeDistance(plain(name), row.name)
			part := min(levenshtein.ComputeDistance(plain(n.Key), cmp.Or(last, table)), levenshtein.ComputeDistance(plain(n.Key), table))
			if distance := min(2*whole, 2*part+1); distance < least {
				nearest, least = base+row.name, distance
			}
		}
	}
	try(r.base, r.rows)
	try("", append(settings(), setting{name: "tenant"}))
	try(`tenant."*".`, policySettings())
	return document.ErrorAt(n.Offset, "unknown key %s; the nearest known key is %s, and `hotcell config schema` lists them all", r.base+document.Quote(name), nearest)
}
