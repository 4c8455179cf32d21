// Package clip shortens text between characters, and marks the cut. A result does not keep a long text alive.
package clip

import "unicode/utf8"

const mark = "…"

// Bytes keeps at most n bytes of text.
func Bytes(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n] + mark
}

// Chars keeps at most n characters of text.
func Chars(text string, n int) string {
	for i := range text {
		if n == 0 {
			return text[:i] + mark
		}
		n--
	}
	return text
}

// Middle gives at most n characters, the mark included, from the two ends of text. Addresses differ at both.
func Middle(text string, n int) string {
	chars := []rune(text)
	if len(chars) <= n {
		return text
	}
	return string(chars[:n-1-n/3]) + mark + string(chars[len(chars)-n/3:])
}
