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

// End gives at most n characters, the mark included, from the start of text.
func End(text string, n int) string {
	if utf8.RuneCountInString(text) <= n {
		return text
	}
	return Chars(text, max(0, n-1))
}

// Middle gives at most n characters, the mark included, from the two ends of text. Addresses differ at both.
func Middle(text string, n int) string {
	chars := []rune(text)
	if len(chars) <= n {
		return text
	}
	return string(chars[:n-1-n/3]) + mark + string(chars[len(chars)-n/3:])
}

// JSON keeps as much of text as takes at most n bytes in a JSON string.
func JSON(text string, n int) string {
	if end := FitJSON(text, n); end < len(text) {
		return text[:end] + mark
	}
	return text
}

// FitJSON returns the length of the longest start of text that takes at most n
// bytes in a JSON string, however the encoder escapes it.
func FitJSON(text string, n int) int {
	for i, r := range text {
		n -= escapedLen(r)
		if n < 0 {
			return i
		}
	}
	return len(text)
}

func escapedLen(r rune) int {
	switch r {
	case '"', '\\', '\n', '\r', '\t':
		return len(`\n`)
	case '<', '>', '&', '\u2028', '\u2029', utf8.RuneError:
		return len(`\u0000`)
	}
	if r < ' ' {
		return len(`\u0000`)
	}
	return utf8.RuneLen(r)
}
