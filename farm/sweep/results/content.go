package results

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"slowlane/farm"
)

// A holding page in any language is fast, and has the right address and status. It is known by being short,
// and unlike the other side.
const (
	// shortPage is the most characters that such a page has.
	shortPage = 600
	// A head with fewer than barePage characters has lost its content if the base has fullPage.
	barePage, fullPage = 300, 1500
)

// otherContent says how a run of the head shows another page than every run of the base, or is "" if none does.
func otherContent(base, head *Cell) string {
	was := contentsOf(base)
	for _, is := range contentsOf(head) {
		if len(was) > 0 && !slices.ContainsFunc(was, func(was farm.PageContent) bool { return mayBeOnePage(was, is) }) {
			return fmt.Sprintf("the base shows %q with %d characters of text, and the head %q with %d; if both are right, set expect.text or expect.selector",
				was[0].Title, was[0].Characters, is.Title, is.Characters)
		}
	}
	return ""
}

func contentsOf(c *Cell) (all []farm.PageContent) {
	for i := range c.Runs {
		if content := c.Runs[i].Content; content != nil {
			all = append(all, *content)
		}
	}
	return all
}

func mayBeOnePage(base, head farm.PageContent) bool {
	if head.Characters < barePage && base.Characters >= fullPage {
		return false
	}
	a, b := wordsOf(base.Title), wordsOf(head.Title)
	return min(base.Characters, head.Characters) > shortPage || base.Characters == head.Characters ||
		len(a)+len(b) == 0 || slices.ContainsFunc(a, func(word string) bool { return slices.Contains(b, word) })
}

func wordsOf(title string) []string {
	return strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsMark(r) })
}
