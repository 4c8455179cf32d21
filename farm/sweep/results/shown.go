package results

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"slowlane/internal/redact"
)

// Shown holds what results show of each page whose address has a secret, by the whole address.
type Shown map[string]string

// ShownURLs hides the secrets of a sweep's pages. Pages that differ only in those get a mark, which follows
// from the page's own path and query, so that it is the same in the next sweep and on another host.
func ShownURLs(pages []string) Shown {
	shown, alike := Shown{}, map[string]int{}
	for _, page := range pages {
		if text := redact.Text(page); text != page && shown[page] == "" && !strings.Contains(page, "=redacted") {
			shown[page] = text
			alike[text]++
		}
	}
	for page, text := range shown {
		if alike[text] > 1 {
			_, rest := SplitURL(page)
			shown[page] = strings.Replace(text, "redacted", fmt.Sprintf("redacted-%.4x", sha256.Sum256([]byte(rest))), 1)
		}
	}
	return shown
}

// Of returns a page's address as it is shown.
func (s Shown) Of(page string) string { return cmp.Or(s[page], page) }

// shownIn covers the pages of a sweep that was stored with its secrets.
func shownIn(r *Results) Shown {
	pages := make([]string, len(r.Cells))
	for i, cell := range r.Cells {
		pages[i] = cell.URL
	}
	return ShownURLs(pages)
}

// Budgets returns rules that hold no secret, and match as shown the pages that b matches whole. A rule
// that depends on a secret becomes one for each of its pages.
func (s Shown) Budgets(b Budgets, pages []string) (hidden Budgets) {
	for _, rule := range b {
		byURL, text := BudgetRule{URL: rule.URL}, redact.Text(rule.URL)
		matches := func(address string) bool { return byURL.matches(targetOf(CellKey{URL: address}, nil)) }
		needsSecret := func(page string) bool { return s[page] != "" && matches(page) != matches(s[page]) }
		if text == rule.URL && (!strings.ContainsAny(text, "=*") || !slices.ContainsFunc(pages, needsSecret)) {
			hidden = append(hidden, rule)
			continue
		}
		before := len(hidden)
		for _, page := range pages {
			rule.URL = s.Of(page) + "$"
			if matches(page) {
				hidden = append(hidden, rule)
			}
		}
		if len(hidden) == before { // It must still be seen to match nothing.
			rule.URL = strings.Replace(text, "redacted", "redacted-other", 1)
			hidden = append(hidden, rule)
		}
	}
	return hidden
}
