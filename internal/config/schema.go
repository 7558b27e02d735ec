package config

import (
	"encoding/json"
	"strings"
)

type object = map[string]any

// Schema returns the JSON Schema, draft 2020-12, of the file. It serves editors, and [Load]
// has the last word.
func Schema() any {
	root := schemaOf(settings())
	root["$schema"], root["title"] = "https://json-schema.org/draft/2020-12/schema", "The config of hotcell serve"
	root["properties"].(object)["version"] = object{"const": json.Number(Version)}
	root["properties"].(object)["tenant"] = object{
		"description": "policies, by a tenant's name or by the start of names and a star", "type": "object",
		"propertyNames": object{"pattern": `^([a-z0-9][a-z0-9_-]*\*?|\*)$`}, "additionalProperties": schemaOf(policySettings()),
	}
	return root
}

func schemaOf(rows []setting) object {
	table := func() object { return object{"type": "object", "additionalProperties": false, "properties": object{}} }
	root, text := table(), object{"type": "string"}
	for _, row := range rows {
		own := map[shape]object{
			word: {"type": "string"}, quantity: {"type": []string{"string", "number"}}, boolean: {"type": "boolean"},
			list: {"type": "array", "items": text}, pairs: {"type": "object", "additionalProperties": text},
		}[row.shape]
		if own["description"] = strings.ReplaceAll(row.usage, "`", ""); row.initial != "" {
			own["default"] = row.initial
		}
		members, name := root["properties"].(object), row.name
		if outer, inner, nested := strings.Cut(name, "."); nested {
			if members[outer] == nil {
				members[outer] = table()
			}
			members, name = members[outer].(object)["properties"].(object), inner
		}
		members[name] = own
	}
	return root
}
