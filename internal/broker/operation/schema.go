package operation

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
)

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
	if err == nil {
		err = checkKeywords(&schema)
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
	}
	return names, err
}

// checkKeywords refuses what a validator passes over, since a typo must never drop a restriction.
func checkKeywords(s *jsonschema.Schema) error {
	if s == nil {
		return errors.New("a schema in it is null")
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
		if err := checkKeywords(inner); err != nil {
			return err
		}
	}
	return nil
}
