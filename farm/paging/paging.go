// Package paging cuts lists into pages, newest first. A cursor is a place in time, so it holds while
// entries come and go.
package paging

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
)

// The sizes of a page.
const (
	defaultSize = 100
	MaxSize     = 500
)

// Size checks a request's limit, and gives the default for 0.
func Size(limit int) (int, error) {
	if limit < 0 || limit > MaxSize {
		return 0, farm.Invalid("limit must be from 1 to %d, not %d", MaxSize, limit).WithHint("Follow cursor for more.")
	}
	return cmp.Or(limit, defaultSize), nil
}

// ErrCursor is the error for a cursor that no page of a list gave.
func ErrCursor(cursor string) *farm.Error {
	return farm.Invalid("%.80q is not a cursor of this list", cursor).WithHint("Pass the cursor of the page before, unchanged.")
}

// Cursor is an entry's place in a list by age, and the cursor of a page that ends with it. Redis keeps its
// lists in this form, so it is a stored format.
func Cursor(created time.Time, id string) string {
	return fmt.Sprintf("%013d.%s", created.UnixMilli(), id)
}

var cursorForm = regexp.MustCompile(`^\d{13}\.\w+$`)

// CheckCursor accepts what Cursor gives, and "" for the first page.
func CheckCursor(cursor string) error {
	if cursor != "" && !cursorForm.MatchString(cursor) {
		return ErrCursor(cursor)
	}
	return nil
}

// Cut takes one page out of a whole list. cursorOf gives an entry's Cursor.
func Cut[T any](all []T, req farm.PageRequest, cursorOf func(T) string) (page []T, next string, err error) {
	limit, err := Size(req.Limit)
	if err := cmp.Or(err, CheckCursor(req.Cursor)); err != nil {
		return nil, "", err
	}
	page = []T{}
	for _, entry := range all {
		if req.Cursor == "" || cursorOf(entry) < req.Cursor {
			page = append(page, entry)
		}
	}
	slices.SortFunc(page, func(a, b T) int { return strings.Compare(cursorOf(b), cursorOf(a)) })
	if len(page) > limit {
		return page[:limit], cursorOf(page[limit-1]), nil
	}
	return page, "", nil
}
