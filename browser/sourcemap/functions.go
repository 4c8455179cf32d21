package sourcemap

import (
	"regexp"
	"slices"
	"strings"
)

// A map says where code came from, but not which function that is in. That is read from the source's text, by
// how definitions look and how far lines are indented. It works alike for JavaScript, TypeScript, JSX, and the
// scripts in Vue's and Svelte's files.
const (
	identifier = `([\pL_$#][\pL\d_$]*)`
	modifiers  = `(?:(?:export|default|const|let|var|static|async|get|set|public|private|protected|readonly|override)\s+)*`
	// wrappers take a function and return it, for all that matters here.
	wrappers = `(?:(?:[\w$]+\.)?(?:useCallback|useEffectEvent|memo|forwardRef|observer|computed|debounce|throttle)(?:<[^(]*>)?\(\s*)*`
	// literal is how a function's value begins. Its parameters may go on in the next line.
	literal = `(?:async\s*)?(?:function\s*\*?\s*\(|(?:<[^(]*>)?\((?:[^()]|\([^()]*\))*\)\s*(?::[^=]+)?=>|[\w$]+\s*=>|\(\s*\{?\s*$)`
)

var (
	definitions = []*regexp.Regexp{
		regexp.MustCompile(modifiers + `function\b\s*\*?\s*` + identifier),
		regexp.MustCompile(modifiers + identifier + `\s*(?::[^=(),;]+)?=\s*` + wrappers + literal),
		regexp.MustCompile(identifier + `\s*:\s*` + wrappers + literal),
		regexp.MustCompile(`^\s*` + modifiers + `\*?` + identifier + `\s*(?:<[^(]*>)?\((?:[^()'"]|\([^()]*\))*\)\s*(?::[^{;=]+)?\{`),
	}
	keywords = []string{"if", "for", "while", "switch", "catch", "with", "function", "return", "await"}
	// bareValue is a line that may begin a function with many parameters, or else a value in brackets.
	bareValue = regexp.MustCompile(`[=:]\s*\(\s*$`)
)

// Limits on the search, which minified sources would make slow and meaningless.
const (
	maxLineLength = 1000
	maxLinesUp    = 5000
)

// definition is a named function on a line. Its columns are in bytes, which is near enough to order it by.
type definition struct {
	name           string
	start, nameEnd int
}

// definitionsAt remembers its answers, since a profile asks of the same lines again and again.
func (s *source) definitionsAt(line int) []definition {
	found, known := s.defined.Load(line)
	if !known {
		found, _ = s.defined.LoadOrStore(line, definitionsOn(s.lines()[line]))
	}
	return found.([]definition)
}

func definitionsOn(line string) (found []definition) {
	if len(line) > maxLineLength || !strings.ContainsAny(line, "(>") || bareValue.MatchString(line) {
		return nil
	}
	for _, pattern := range definitions {
		for _, m := range pattern.FindAllStringSubmatchIndex(line, -1) {
			if name := line[m[2]:m[3]]; !slices.Contains(keywords, name) {
				found = append(found, definition{name, m[0], m[3]})
			}
		}
	}
	slices.SortFunc(found, func(a, b definition) int { return a.nameEnd - b.nameEnd })
	return found
}

// functionAt returns the innermost named function around a position, and its line. With atStart, the position
// may also be where its definition begins. The name is "" outside all functions.
func (s *source) functionAt(line, column int, atStart bool) (name string, definedAt int) {
	lines := s.lines()
	if line >= len(lines) {
		return "", line
	}
	for _, d := range slices.Backward(s.definitionsAt(line)) {
		if d.nameEnd <= column || atStart && d.start <= column {
			return d.name, line
		}
	}
	depth := indentOf(lines[line])
	for up := line - 1; up >= max(0, line-maxLinesUp) && depth > 0; up-- {
		if indent := indentOf(lines[up]); indent < depth {
			if found := s.definitionsAt(up); len(found) > 0 {
				return found[len(found)-1].name, up
			}
			depth = indent
		}
	}
	return "", line
}

// indentOf orders lines so that a line lies within the nearest one above it that has less. A line that
// closes a bracket, or opens a body, belongs within the one that began its statement.
func indentOf(line string) int {
	code := strings.TrimLeft(line, " \t")
	switch {
	case strings.TrimSpace(code) == "" || strings.HasPrefix(code, "//") || strings.HasPrefix(code, "/*") || code[0] == '*':
		return 2 * maxLineLength
	case strings.ContainsRune(")]}{>", rune(code[0])):
		return 2*(len(line)-len(code)) + 1
	}
	return 2 * (len(line) - len(code))
}
