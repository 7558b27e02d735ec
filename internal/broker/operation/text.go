package operation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// What a placeholder can begin with.
const (
	arguments = "args"
	tenant    = "tenant"
	subject   = "subject"
	effect    = "effect"
	secret    = "secret"
	result    = "result"
)

// A text has placeholders, such as ${args.order}. Its even parts are literal, and its odd
// ones are their paths.
type text []string

// A scope is what may stand in the texts of one place.
type scope struct {
	roots []string
	// arguments lists those that the schema names, or is nil if it lets others in.
	arguments []string
	// used collects the roots that have come up.
	used map[string]bool
}

func (s scope) with(roots ...string) scope {
	s.roots = slices.Concat(s.roots, roots)
	return s
}

func (s scope) parse(written string) (t text, _ error) {
	for {
		literal, rest, more := strings.Cut(written, "${")
		if t = append(t, literal); !more {
			return t, nil
		}
		path, rest, closed := strings.Cut(rest, "}")
		steps := strings.Split(path, ".")
		switch root := steps[0]; {
		case !closed:
			return nil, fmt.Errorf("${%.40s has no closing brace", path)
		case root == secret && !slices.Contains(s.roots, root):
			return nil, errors.New(`${secret} stands only in a header, of an operation that has secret = "NAME"`)
		case !slices.Contains(s.roots, root) || slices.Contains(steps, "") || len(steps) > 1 && root != arguments && root != result:
			return nil, fmt.Errorf("${%.40s} cannot stand here; choose from %s", path, strings.Join(s.roots, ", "))
		case root == arguments && len(steps) > 1 && s.arguments != nil && !slices.Contains(s.arguments, steps[1]):
			return nil, fmt.Errorf("${%.40s} is not among the properties in arguments; add it there, or choose from %q", path, s.arguments)
		}
		s.used[steps[0]] = true
		t, written = append(t, path), rest
	}
}

// alone returns the path of a text that is one placeholder and no more.
func (t text) alone() (path string, is bool) {
	if len(t) == 3 && t[0] == "" && t[2] == "" {
		return t[1], true
	}
	return "", false
}

// render puts each value in its place, as quote spells it.
func (t text) render(values map[string]any, quote func(string) (string, error)) (string, error) {
	parts := slices.Clone(t)
	for i := 1; i < len(parts); i += 2 {
		value, _ := follow(values, t[i])
		plain, isText := value.(string)
		switch value.(type) {
		case nil:
			return "", errMissing(t[i])
		case []any, map[string]any:
			return "", fmt.Errorf("%s must be a string, a number, true or false", t[i])
		}
		if !isText {
			encoded, _ := json.Marshal(value) // it has been JSON
			plain = string(encoded)
		}
		var err error
		if parts[i], err = quote(plain); err != nil {
			return "", fmt.Errorf("%s %w", t[i], err)
		}
	}
	return strings.Join(parts, ""), nil
}

// How far a path has led.
const (
	arrived = iota
	// pastTheEnd: a step is an index that a list is too short for.
	pastTheEnd
	astray
)

// follow walks a path of keys and indexes, with dots between.
func follow(value any, path string) (_ any, where int) {
	for step := range strings.SplitSeq(path, ".") {
		table, _ := value.(map[string]any)
		list, isList := value.([]any)
		index, notIndex := strconv.ParseUint(step, 10, 31)
		member, has := table[step]
		switch {
		case has:
			value = member
		case isList && notIndex == nil && int(index) < len(list):
			value = list[index]
		case isList && notIndex == nil:
			return nil, pastTheEnd
		default:
			return nil, astray
		}
	}
	return value, arrived
}

// A hole is where a whole value goes in a body.
type hole string

// parseBody finds the holes of a JSON value. Within a longer string a value could be taken for
// part of a query, or of anything else that the provider goes on to parse.
func (s scope) parseBody(value any) (_ any, err error) {
	switch value := value.(type) {
	case string:
		t, err := s.parse(value)
		if path, alone := t.alone(); alone {
			return hole(path), nil
		} else if len(t) > 1 {
			err = fmt.Errorf("%.60q has more than a placeholder; give the value a key of its own", value)
		}
		return value, err
	case []any:
		for i := 0; i < len(value) && err == nil; i++ {
			value[i], err = s.parseBody(value[i])
		}
	case map[string]any:
		for key := range value {
			if value[key], err = s.parseBody(value[key]); err != nil {
				break
			}
		}
	}
	return value, err
}

func errMissing(path string) error { return fmt.Errorf("%s is missing", path) }

// fill returns a body with its values, and the path of one that is missing or null, if any is. A key
// that has none is left out. An item is null, or those after it would move.
func fill(body any, values map[string]any) (_ any, missing string) {
	switch body := body.(type) {
	case hole:
		if value, _ := follow(values, string(body)); value != nil {
			return value, ""
		}
		return nil, string(body)
	case []any:
		list := make([]any, len(body))
		for i, item := range body {
			value, lacks := fill(item, values)
			list[i], missing = value, cmp.Or(missing, lacks)
		}
		return list, missing
	case map[string]any:
		table := map[string]any{}
		for key, member := range body {
			value, lacks := fill(member, values)
			table[key], missing = value, cmp.Or(missing, lacks)
			if path, isHole := member.(hole); isHole {
				if _, where := follow(values, string(path)); where != arrived {
					delete(table, key)
				}
			}
		}
		return table, missing
	default:
		return body, ""
	}
}
