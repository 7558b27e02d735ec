package document

import (
	"cmp"
	"encoding"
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
