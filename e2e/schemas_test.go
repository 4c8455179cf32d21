package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

// checkSchema fails on the JSON Schema that some MCP clients reject.
func checkSchema(t *testing.T, path string, schema map[string]any) {
	if _, single := schema["type"].(string); !single {
		t.Errorf("%s has the type %v", path, schema["type"])
	}
	for _, keyword := range []string{"$ref", "$defs", "oneOf", "anyOf", "allOf"} {
		if schema[keyword] != nil {
			t.Errorf("%s uses %s", path, keyword)
		}
	}
	if items, ok := schema["items"].(map[string]any); ok {
		checkSchema(t, path+"[]", items)
	} else if schema["type"] == "array" {
		t.Errorf("%s has no items", path)
	}
	properties, has := schema["properties"].(map[string]any)
	if (has || schema["type"] == "object") && len(properties) == 0 {
		t.Errorf("%s has no properties", path)
	}
	for name, property := range properties {
		checkSchema(t, path+"."+name, property.(map[string]any))
	}
}

func TestServedSchemas(t *testing.T) {
	f := ft.API(t)
	t.Run("MCP", func(t *testing.T) {
		_, body := f.Request(http.MethodPost, "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`,
			"Content-Type", "application/json", "Accept", "application/json, text/event-stream", "MCP-Protocol-Version", "2025-03-26")
		_, data, _ := strings.Cut(body, "data: ")
		var list struct {
			Result struct {
				Tools []struct {
					Name        string
					InputSchema map[string]any
					Annotations map[string]bool
				}
			}
		}
		ft.Must(t, json.Unmarshal([]byte(data), &list))
		// An agent reads the whole list in every conversation.
		t.Logf("tools/list is %d bytes", len(data))
		if len(list.Result.Tools) != 9 || len(data) > 12_000 {
			t.Errorf("%d tools take %d bytes", len(list.Result.Tools), len(data))
		}
		for _, tool := range list.Result.Tools {
			checkSchema(t, tool.Name, tool.InputSchema)
			if a := tool.Annotations; len(a) == 0 || a["readOnlyHint"] != (tool.Name == "observe") {
				t.Errorf("%s has the annotations %v", tool.Name, a)
			}
		}
	})
	t.Run("OpenAPI", func(t *testing.T) {
		_, body := f.Request(http.MethodGet, "/openapi.json", "")
		var doc struct {
			Paths      map[string]map[string]any
			Components struct {
				Schemas map[string]struct{ Properties map[string]any }
			}
		}
		ft.Must(t, json.Unmarshal([]byte(body), &doc))
		if doc.Paths["/v1/sessions/{id}/emulation"]["patch"] == nil || doc.Components.Schemas["OpenRequest"].Properties["cpu_rate"] == nil {
			t.Errorf("the document lacks the basics: %.500s", body)
		}
		for _, ref := range regexp.MustCompile(`#/components/schemas/(\w+)`).FindAllStringSubmatch(body, -1) {
			if _, ok := doc.Components.Schemas[ref[1]]; !ok {
				t.Errorf("%s is not defined", ref[0])
			}
		}
	})
}
