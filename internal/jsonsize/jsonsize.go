// Package jsonsize counts the parts of a JSON text without building them. Three bytes such as "{}," can
// become hundreds in memory, so a limit on bytes alone does not bound what decoding costs.
//
// Counting stops at the limit, and at a syntax error, which is left for the decoder to report.
package jsonsize

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// Values counts the values in data, those within lists and objects included, up to limit+1.
func Values(data []byte, limit int) int {
	return count(data, limit, func(int, jsontext.Kind) bool { return true })
}

// Entries counts the entries of the lists in data, up to limit+1. It leaves out lists that lie deeper
// than maxDepth, where the outermost value has depth 1.
func Entries(data []byte, maxDepth, limit int) int {
	return count(data, limit, func(depth int, parent jsontext.Kind) bool { return parent == '[' && depth <= maxDepth })
}

func count(data []byte, limit int, counts func(depth int, parent jsontext.Kind) bool) (n int) {
	// With these options it accepts all that encoding/json does.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for n <= limit {
		depth := decoder.StackDepth()
		parent, before := decoder.StackIndex(depth)
		token, err := decoder.ReadToken()
		if err != nil {
			break
		}
		isName, isEnd := parent == '{' && before%2 == 0, token.Kind() == ']' || token.Kind() == '}'
		if !isName && !isEnd && counts(depth, parent) {
			n++
		}
		if decoder.StackDepth() == 0 {
			break
		}
	}
	return n
}
