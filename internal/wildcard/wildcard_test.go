package wildcard

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzStarsMatchAsARegexpDoes(f *testing.F) {
	for _, seed := range [][2]string{{"a*a", "a"}, {"*", ""}, {"a*b*ab", "abab"}, {"**x", "xx"}, {"", "a"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, s string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if got := Match(pattern, s); err == nil && utf8.ValidString(s) && got != re.MatchString(s) {
			t.Errorf("%q on %q gives %v", pattern, s, got)
		}
	})
}
