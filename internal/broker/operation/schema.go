package operation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const draft, defs = "https://json-schema.org/draft/2020-12/schema", "#/$defs/"

// setSchema takes the JSON Schema of the arguments, and returns their names if there can be no others.
func (o *Operation) setSchema(written map[string]any) (names []string, err error) {
	// What the operator has not named stays out, unless the schema says otherwise.
	whole := map[string]any{"type": "object"}
	if _, said := written["unevaluatedProperties"]; !said {
		whole["additionalProperties"] = false
	}
	maps.Copy(whole, written)
	var schema jsonschema.Schema
	if o.Schema, err = json.Marshal(whole); err == nil {
		err = json.Unmarshal(o.Schema, &schema)
	}
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return nil, fmt.Errorf(`a %s is where JSON Schema has none; write a property as { type = "string" }, and required as a list of names beside properties`, wrong.Value)
	}
	if err == nil {
		err = checkKeywords(&schema, &schema, nil)
	}
	if err == nil {
		o.schema, err = schema.Resolve(nil)
	}
	if err == nil && schema.Type != "object" {
		err = errors.New(`its type must be "object"; make the value one of its properties`)
	}
	if whole["additionalProperties"] == false && schema.PatternProperties == nil {
		names = slices.AppendSeq([]string{}, maps.Keys(schema.Properties))
		slices.Sort(names)
		if i := slices.IndexFunc(schema.Required, func(name string) bool { return !slices.Contains(names, name) }); i >= 0 && err == nil {
			err = fmt.Errorf("%.40q is required, and is not among its properties; add it there", schema.Required[i])
		}
	}
	return names, err
}

// checkKeywords refuses what a validator passes over, since a typo must never drop a restriction.
// Nor may a schema hold itself, which a few bytes of arguments can make take minutes. through has the
// references that have led to s.
func checkKeywords(root, s *jsonschema.Schema, through []string) error {
	switch {
	case s == nil:
		return errors.New("a schema in it is null, or is not in $defs")
	case s.Ref != "" && !strings.HasPrefix(s.Ref, defs) || slices.Contains(through, s.Ref) || s.DynamicRef != "" || s.ID != "" && s != root:
		return errors.New("a reference must be a $ref to " + defs + "NAME that does not lead back to itself; write the schema out")
	case s.DependencySchemas != nil || s.DependencyStrings != nil || s.ItemsArray != nil || s.AdditionalItems != nil || s.Schema != "" && s.Schema != draft:
		return errors.New("it is not of draft 2020-12; drop $schema, and use dependentRequired, dependentSchemas and prefixItems")
	case s.Ref != "":
		if err := checkKeywords(root, root.Defs[strings.TrimPrefix(s.Ref, defs)], append(through, s.Ref)); err != nil {
			return err
		}
	}
	for keyword := range s.Extra {
		return fmt.Errorf("%.40q is no keyword of JSON Schema; mend it, or move it under properties", keyword)
	}
	if s.Format != "" || s.ContentSchema != nil {
		return errors.New("format and contentSchema are not checked; use pattern")
	}
	for _, name := range append(s.Types, s.Type) {
		if !slices.Contains([]string{"", "object", "array", "string", "integer", "number", "boolean", "null"}, name) {
			return fmt.Errorf("%.40q is no type of JSON Schema; use object, array, string, integer, number, boolean or null", name)
		}
	}
	var within []*jsonschema.Schema
	for _, member := range reflect.ValueOf(*s).Fields() {
		switch member := member.Interface().(type) {
		case *jsonschema.Schema:
			if member != nil {
				within = append(within, member)
			}
		case []*jsonschema.Schema:
			within = append(within, member...)
		case map[string]*jsonschema.Schema:
			within = slices.AppendSeq(within, maps.Values(member))
		}
	}
	for _, inner := range within {
		if err := checkKeywords(root, inner, through); err != nil {
			return err
		}
	}
	return nil
}
