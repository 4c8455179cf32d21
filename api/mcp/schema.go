package mcp

import (
	"reflect"
	"slices"
	"strings"

	"slowlane/farm"
)

// shape trims a tool's schema, every byte of which an agent reads in every
// conversation. Members are named by their path, such as steps.action.
type shape struct {
	// docs are the only descriptions; the doc tags are for OpenAPI and errors.
	docs map[string]string
	// hidden members are accepted, but not listed.
	hidden []string
	// only gives, for some objects, the only members that are listed. The arguments themselves are the object "".
	only map[string]string
	// plain members are listed without their values, which another tool lists.
	plain    []string
	required []string
}

// schemaFor describes In with the JSON Schema that every client takes: no type
// arrays, $ref or oneOf, no object without properties, and no array without items.
func schemaFor[In any](s shape) map[string]any {
	return s.describe(farm.Field{Type: reflect.TypeFor[In]()}, "")
}

func (s shape) describe(f farm.Field, path string) map[string]any {
	t := f.Type
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	schema := map[string]any{"type": "string"}
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		schema["type"] = "boolean"
	case kind == reflect.Float32 || kind == reflect.Float64:
		schema["type"] = "number"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		schema["type"] = "integer"
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		items := s.describe(farm.Field{Type: t.Elem()}, path)
		delete(items, "description")
		schema["type"], schema["items"] = "array", items
	case kind == reflect.Map:
		// Some clients refuse an object that names no member, so the one in only stands for any.
		schema["type"], schema["properties"] = "object", map[string]any{s.only[path]: s.describe(farm.Field{Type: t.Elem()}, path+".*")}
	case kind == reflect.Struct && len(farm.Fields(t)) > 0:
		schema = s.describeObject(t, path)
	}
	if len(f.Enum) > 0 && !slices.Contains(s.plain, path) {
		schema["enum"] = f.Enum
	}
	if doc := s.docs[path]; doc != "" {
		schema["description"] = doc
	}
	return schema
}

func (s shape) describeObject(t reflect.Type, path string) map[string]any {
	if path != "" {
		path += "."
	}
	properties := map[string]any{}
	schema := map[string]any{"type": "object", "properties": properties}
	var required []string
	for _, f := range farm.Fields(t) {
		some, isCut := s.only[strings.TrimSuffix(path, ".")]
		if isCut && !slices.Contains(strings.Fields(some), f.Name) {
			continue
		}
		if !slices.Contains(s.hidden, path+f.Name) {
			properties[f.Name] = s.describe(f, path+f.Name)
		}
		if slices.Contains(s.required, path+f.Name) {
			required = append(required, f.Name)
			schema["required"] = required
		}
	}
	return schema
}
