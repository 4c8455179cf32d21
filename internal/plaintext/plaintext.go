// Package plaintext is the one place where the bytes of a user's file become text.
package plaintext

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a file's content without its byte order mark, and as UTF-8 if that mark says UTF-16.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // neither decoder refuses any input
	return text
}
