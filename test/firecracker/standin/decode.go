//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// decode is as strict as Firecracker's parser, where encoding/json is not: names match exactly and appear once,
// and only a pointer may be null. A field's tags can say that it is required, and what it must be one of.
func decode(raw json.RawMessage, v reflect.Value) error {
	switch {
	case string(raw) == "null":
		if v.Kind() != reflect.Pointer {
			return errors.New("invalid type: null")
		}
		return nil
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(raw, v.Elem())
	case v.Kind() == reflect.Struct:
		return decodeObject(raw, v)
	}
	return json.Unmarshal(raw, v.Addr().Interface())
}

func decodeObject(raw json.RawMessage, v reflect.Value) error {
	dec := json.NewDecoder(bytes.NewReader(raw))
	if open, _ := dec.Token(); open != json.Delim('{') || !json.Valid(raw) {
		return errors.New("expected one object")
	}
	left := map[json.Token]reflect.StructField{}
	for field := range v.Type().Fields() {
		left[field.Tag.Get("json")] = field
	}
	for dec.More() {
		name, _ := dec.Token()
		field, ok := left[name]
		if !ok {
			return fmt.Errorf("unknown or duplicate field `%s`", name)
		}
		delete(left, name)
		var value json.RawMessage
		into := v.FieldByIndex(field.Index)
		if err := errors.Join(dec.Decode(&value), decode(value, into)); err != nil {
			return fmt.Errorf("field `%s`: %w", name, err)
		}
		allowed, got := strings.Fields(field.Tag.Get("oneof")), reflect.Indirect(into)
		if len(allowed) > 0 && got.IsValid() && !slices.Contains(allowed, got.String()) {
			return fmt.Errorf("unknown variant `%s`, expected one of %v", got, allowed)
		}
	}
	for name, field := range left {
		if field.Tag.Get("is") == "required" {
			return fmt.Errorf("missing field `%s`", name)
		}
	}
	return nil
}
