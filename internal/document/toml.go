package document

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxTOMLKeys is checked before go-toml looks for repeated keys, which takes
// time that grows with the square of their number.
const maxTOMLKeys = 8192

// TOML reads a document. It makes two passes: the syntax tree tells where each value is, and the
// library's decoder applies TOML's rules, such as those on repeated keys.
func TOML(data []byte) (*Node, error) {
	reader := tomlReader{tables: map[tomlKey]*Node{}}
	root, err := reader.read(data)
	if err != nil {
		return nil, err
	}
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		message := "not valid TOML: " + printable(strings.TrimPrefix(err.Error(), "toml: "))
		if placed, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := placed.Position()
			return nil, fmt.Errorf("line %d: %s", line, message)
		}
		return nil, errors.New(message)
	}
	return root, nil
}

type tomlKey struct {
	parent *Node
	name   string
}

type tomlReader struct {
	tables map[tomlKey]*Node // Headers and dotted keys come back to a table.
	keys   int
}

// read stops quietly at a syntax error, which the second pass reports.
func (r *tomlReader) read(data []byte) (*Node, error) {
	var parser unstable.Parser
	parser.Reset(data)
	root := &Node{Kind: Table}
	section := root
	for parser.NextExpression() {
		var err error
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			err = r.assign(section, expression, 0)
		} else if section, err = r.descend(root, expression); err == nil && expression.Kind == unstable.ArrayTable {
			element := &Node{Kind: Table, Offset: keyOffset(expression)}
			section.Kind, section.Children = List, append(section.Children, element)
			section = element
		}
		if err != nil {
			return nil, err
		}
	}
	return root, nil
}

func keyOffset(expression *unstable.Node) int {
	parts := expression.Key()
	parts.Next()
	return int(parts.Node().Raw.Offset)
}

// descend returns the node that an expression's dotted key names.
func (r *tomlReader) descend(table *Node, expression *unstable.Node) (*Node, error) {
	for parts := expression.Key(); parts.Next(); {
		if table.Kind == List && len(table.Children) > 0 {
			// A header that goes through an array of tables means its last one.
			table = table.Children[len(table.Children)-1]
		}
		key := tomlKey{table, string(parts.Node().Data)}
		offset := int(parts.Node().Raw.Offset)
		if r.keys++; r.keys > maxTOMLKeys {
			return nil, ErrorAt(offset, "there are more than %d keys; keep large data in a file of its own", maxTOMLKeys)
		}
		if r.tables[key] == nil {
			r.tables[key] = &Node{Kind: Table, Key: key.name, Offset: offset}
			table.Children = append(table.Children, r.tables[key])
		}
		table = r.tables[key]
	}
	return table, nil
}

func (r *tomlReader) assign(table *Node, keyValue *unstable.Node, depth int) error {
	member, err := r.descend(table, keyValue)
	if err != nil {
		return err
	}
	return r.fill(member, keyValue.Value(), depth+1)
}

func (r *tomlReader) fill(n *Node, value *unstable.Node, depth int) error {
	if depth > maxDepth {
		return errTooDeep(n.Offset)
	}
	switch value.Kind {
	case unstable.String:
		n.Kind, n.Text = String, string(value.Data)
	case unstable.Bool:
		n.Kind, n.Text = Bool, string(value.Data)
	case unstable.Integer, unstable.Float:
		n.Kind, n.Text = Number, tomlDecimal(string(value.Data))
	case unstable.InlineTable:
		n.Kind = Table
		for members := value.Children(); members.Next(); {
			if err := r.assign(n, members.Node(), depth); err != nil {
				return err
			}
		}
	case unstable.Array:
		n.Kind = List
		for items := value.Children(); items.Next(); {
			item := &Node{Offset: max(n.Offset, int(items.Node().Raw.Offset))}
			n.Children = append(n.Children, item)
			if err := r.fill(item, items.Node(), depth+1); err != nil {
				return err
			}
		}
	default:
		n.Kind = Date
	}
	return nil
}

// tomlDecimal rewrites a number such as 1_024 or 0x400 in plain decimal.
func tomlDecimal(literal string) string {
	if n, err := strconv.ParseInt(literal, 0, 64); err == nil {
		return strconv.FormatInt(n, 10)
	}
	return strings.ReplaceAll(literal, "_", "")
}
