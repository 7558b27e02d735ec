package document

import (
	"cmp"
	"encoding"
	"strconv"
	"strings"
)

// Expect refuses a value of another kind. The error calls the value name.
func (n *Node) Expect(name string, want Kind) error {
	if n.Kind == want {
		return nil
	}
	fix := ""
	switch {
	case n.Kind == Null:
		fix = "; give it a value or leave it out"
	case want == List:
		fix = `; write it as ["first", "second"]`
	case want == String && n.Kind != List && n.Kind != Table:
		fix = "; put it in quotes"
	case n.Kind == String && want != Table:
		fix = "; write it without quotes"
	}
	return ErrorAt(n.Offset, "%s must be %s, not %s%s", name, want, n.Kind, fix)
}

// EachMember decodes a table, in which no key may be repeated.
func (n *Node) EachMember(name string, decodeMember func(*Node) error) error {
	if err := n.Expect(name, Table); err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, member := range n.Children {
		if seen[member.Key] {
			return ErrorAt(member.Offset, "key %s appears twice in %s; keep one", Quote(member.Key), name)
		}
		seen[member.Key] = true
		if err := decodeMember(member); err != nil {
			return err
		}
	}
	return nil
}

// Unmarshal decodes a string.
func (n *Node) Unmarshal(name string, into encoding.TextUnmarshaler) error {
	if err := n.Expect(name, String); err != nil {
		return err
	}
	if err := into.UnmarshalText([]byte(n.Text)); err != nil {
		return ErrorAt(n.Offset, "%s: %w", name, err)
	}
	return nil
}

// Boolean decodes true or false.
func (n *Node) Boolean() (bool, error) { return n.Text == "true", n.Expect(n.Key, Bool) }

// Strings decodes a list of strings.
func (n *Node) Strings() ([]string, error) {
	var list []string
	err := n.Expect(n.Key, List)
	for _, item := range n.Children {
		if err = cmp.Or(err, item.Expect("each item of "+n.Key, String)); err != nil {
			break
		}
		list = append(list, item.Text)
	}
	return list, err
}

// ExpectQuantity refuses all but a number, or a string such as "30s".
func (n *Node) ExpectQuantity(name string) error {
	if n.Kind == Number || n.Kind == String {
		return nil
	}
	return n.Expect(name, String+" or "+Number)
}

// Quantity decodes one.
func (n *Node) Quantity(name string, into encoding.TextUnmarshaler) error {
	if err := n.ExpectQuantity(name); err != nil {
		return err
	}
	return (&Node{Kind: String, Offset: n.Offset, Text: n.Text}).Unmarshal(name, into)
}

// Value returns any value as package json would, but with a whole number as an int64, so that
// no digit of it is lost.
func (n *Node) Value() (any, error) {
	switch n.Kind {
	case Number:
		return n.number()
	case Bool:
		return n.Boolean()
	case Null:
		return nil, nil
	case List:
		list := make([]any, len(n.Children))
		for i, item := range n.Children {
			var err error
			if list[i], err = item.Value(); err != nil {
				return nil, err
			}
		}
		return list, nil
	case Table:
		table := make(map[string]any, len(n.Children))
		return table, n.EachMember("a table", func(member *Node) (err error) {
			table[member.Key], err = member.Value()
			return err
		})
	case Date:
		return nil, n.Expect(Quote(n.Text), String)
	default:
		return n.Text, nil
	}
}

func (n *Node) number() (any, error) {
	whole, err := strconv.ParseInt(n.Text, 10, 64)
	if err == nil {
		return whole, nil
	}
	if strings.ContainsAny(n.Text, ".eE") {
		if number, err := strconv.ParseFloat(n.Text, 64); err == nil {
			return number, nil
		}
	}
	return nil, ErrorAt(n.Offset, "the number %s does not fit in 64 bits; put it in quotes", Quote(n.Text))
}
