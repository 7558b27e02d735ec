package operation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/document"
)

// Version is the format of the file.
const Version = "1"

// Load reads a file of operations: JSON if its name ends in .json, and otherwise TOML.
func Load(path string) (Catalog, error) {
	data, err := document.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the operations: %w", err)
	}
	read := document.TOML
	if strings.EqualFold(filepath.Ext(path), ".json") {
		read = document.JSON
	}
	catalog, err := document.Decode(data, read, func(root *document.Node) (*Catalog, error) { return decode(root, filepath.Dir(path)) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return *catalog, nil
}

// Declares fails unless it has each of some operations.
func (c Catalog) Declares(names []string) error {
	for _, name := range names {
		if c == nil {
			return fmt.Errorf("the operation %s is not declared: pass --broker FILE, with the file that declares it", name)
		} else if c[name] == nil {
			return fmt.Errorf("the operation %s is not declared: choose from %.500s", name, fmt.Sprint(slices.Sorted(maps.Keys(c))))
		}
	}
	return nil
}

// Check is Declares, and also fails if any of them needs a subject and there is none.
func (c Catalog) Check(names []string, subject string) error {
	err := c.Declares(names)
	for i := 0; i < len(names) && err == nil; i++ {
		if c[names[i]].ForSubject && subject == "" {
			err = fmt.Errorf("the operation %s acts on someone's behalf: name the subject, with --subject", names[i])
		}
	}
	return err
}

func decode(root *document.Node, dir string) (*Catalog, error) {
	// A newer format has keys that this one lacks, so its version is the real news.
	if i := slices.IndexFunc(root.Children, func(n *document.Node) bool { return n.Key == "version" }); i >= 0 && root.Children[i].Text != Version {
		return nil, document.ErrorAt(root.Children[i].Offset, "this hotcell reads version %s of the operations: write that, or upgrade hotcell", Version)
	}
	top, catalog, sources := tableOf(root, "", "version", "secret", "operation"), Catalog{}, map[string]contract.Secret{}
	top.each("secret", func(n *document.Node) error {
		source, err := decodeSource(n)
		sources[n.Key] = source.From(dir)
		return err
	})
	unused := maps.Clone(sources)
	top.each("operation", func(n *document.Node) error {
		o, err := decodeOperation(n)
		o.Source, catalog[n.Key] = sources[o.Secret], o
		delete(unused, o.Secret)
		return err
	})
	top.each("operation", func(n *document.Node) error {
		if undo := catalog[n.Key].Undo; undo != nil && (catalog[undo.Operation] == nil || !catalog[undo.Operation].Write) {
			return document.ErrorAt(n.Offset, "operation.%s.compensate names %s, which is no write of this file; declare it", n.Key, document.Quote(undo.Operation))
		}
		return nil
	})
	top.each("secret", func(n *document.Node) error {
		if _, is := unused[n.Key]; is {
			return document.ErrorAt(n.Offset, "no operation uses secret.%s; add secret = %[1]q to one", n.Key)
		}
		return nil
	})
	if top.err == nil && len(catalog) == 0 {
		return nil, errors.New("it declares no operation; begin one with [operation.NAME]")
	}
	return &catalog, top.err
}

// decodeSource has package contract read it, since it is the same as a contract's.
func decodeSource(n *document.Node) (contract.Secret, error) {
	value, err := n.Value()
	if err != nil {
		return contract.Secret{}, err
	}
	source, err := checkSource(n.Key, value)
	if err == nil && source.Headers != nil {
		err = errors.New("an operation says where its secret goes; move headers there, and write ${secret} in one")
	}
	if err != nil {
		return source, document.ErrorAt(n.Offset, "%w", err)
	}
	return source, nil
}

func checkSource(name string, value any) (contract.Secret, error) {
	text, _ := json.Marshal(map[string]any{"secret": map[string]any{name: value}}) // it has been a document
	c, err := contract.ParseJSON(text)
	if err != nil {
		return contract.Secret{}, errors.New(strings.TrimPrefix(err.Error(), "line 1: "))
	}
	return c.Secret[name], nil
}

// A table gives its members in the order that its reader needs. It keeps the first error, and
// after one gives none.
type table struct {
	node    *document.Node
	prefix  string
	members map[string]*document.Node
	err     error
}

func tableOf(n *document.Node, prefix string, keys ...string) *table {
	t := &table{node: n, prefix: prefix, members: map[string]*document.Node{}}
	name := strings.TrimSuffix(prefix, ".")
	if name == "" {
		name = "the file"
	}
	t.err = n.EachMember(name, func(member *document.Node) error {
		if t.members[member.Key] = member; slices.Contains(keys, member.Key) {
			return nil
		}
		return document.ErrorAt(member.Offset, "unknown key %s; the keys there are %s", document.Quote(prefix+member.Key), strings.Join(keys, ", "))
	})
	return t
}

// with reads a member, if there is one.
func (t *table) with(key string, read func(n *document.Node, name string) error) {
	if n := t.members[key]; n != nil && t.err == nil {
		t.err = read(n, t.prefix+key)
	}
}

func (t *table) each(key string, read func(*document.Node) error) {
	t.with(key, func(n *document.Node, name string) error { return n.EachMember(name, read) })
}

// text reads a string, and gives an error of take its place.
func (t *table) text(key string, take func(string) error) {
	t.with(key, func(n *document.Node, name string) error {
		if err := n.Expect(name, document.String); err != nil {
			return err
		}
		return blame(n, name, take(n.Text))
	})
}

func (t *table) value(key string, take func(any) error) {
	t.with(key, func(n *document.Node, name string) error {
		value, err := n.Value()
		if err != nil {
			return err
		}
		return blame(n, name, take(value))
	})
}

// demand notes a fault of the table as a whole, unless ok.
func (t *table) demand(ok bool, fault string) {
	if !ok && t.err == nil {
		t.err = blame(t.node, strings.TrimSuffix(t.prefix, "."), errors.New(fault))
	}
}

func blame(n *document.Node, name string, err error) error {
	if err == nil {
		return nil
	}
	return document.ErrorAt(n.Offset, "%s: %w", name, err)
}
