package redact

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Body returns what a page has posted, stored or been answered, as it may be shown. JSON stays JSON.
func (r *Redactor) Body(body string) string {
	if start := strings.TrimSpace(body); !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[") || !json.Valid([]byte(body)) {
		return r.Text(body)
	}
	return string(rewriteJSON([]byte(body), func(path []string, value string) string {
		if r.IsSecret(path[len(path)-1], value) || slices.ContainsFunc(path[:len(path)-1], isSecretName) && value != "" && !isCount(path[len(path)-1], value) {
			return Mask
		}
		return r.Text(value)
	}))
}

// JSON redacts the strings of a document whose names are our own or Chrome's, and so say nothing of
// secrets. Members with the names in keep stay as they are, and so does what follows the document.
func (r *Redactor) JSON(document []byte, keep ...string) []byte {
	return rewriteJSON(document, func(path []string, value string) string {
		if slices.ContainsFunc(path, func(name string) bool { return slices.Contains(keep, name) }) || isNumber(value) {
			return value
		}
		return r.Text(value)
	})
}

func isNumber(s string) bool { return strings.Trim(s, "0123456789.eE+-") == "" }

// rewriteJSON passes each string and number to rewrite, with the names of the members that it lies in. Those
// that change become strings, and all else stays byte for byte.
func rewriteJSON(document []byte, rewrite func(path []string, value string) string) []byte {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	var out []byte
	done, path := 0, []string{""}
	for first := true; first || decoder.StackDepth() > 0; first = false {
		before := int(decoder.InputOffset())
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		container, tokens := decoder.StackIndex(decoder.StackDepth())
		switch kind := token.Kind(); {
		case kind == '{':
			path = append(path, "")
		case kind == '}':
			path = path[:len(path)-1]
		case container == '{' && tokens%2 == 1:
			path[len(path)-1] = token.String()
		case kind == '"' || kind == '0':
			value := token.String()
			if shown := rewrite(path, value); shown != value {
				end := int(decoder.InputOffset())
				start := end - len(bytes.TrimLeft(document[before:end], ":, \t\r\n"))
				quoted, _ := json.Marshal(shown) // a string always encodes
				out, done = append(append(out, document[done:start]...), quoted...), end
			}
		}
	}
	if done == 0 {
		return document
	}
	return append(out, document[done:]...)
}
