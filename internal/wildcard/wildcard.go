// Package wildcard is the one matcher of the patterns that users write.
package wildcard

import "strings"

// Match reports whether all of text fits a pattern in which * stands for any text.
func Match(pattern, text string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	text, fits := strings.CutPrefix(text, part)
	for fits && more {
		part, pattern, more = strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		_, text, fits = strings.Cut(text, part)
	}
	return fits && text == ""
}
