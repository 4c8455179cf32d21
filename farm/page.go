package farm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	defaultPage = 100
	maxPage     = 500
)

// PageRequest selects a page of a list.
type PageRequest struct {
	Limit  int    `json:"limit,omitempty" doc:"From 1 to 500; 100 by default"`
	Cursor string `json:"cursor,omitempty" doc:"The cursor of the page before"`
}

// PageSize checks a request's limit, and gives the default for 0.
func PageSize(limit int) (int, error) {
	if limit < 0 || limit > maxPage {
		return 0, Invalid("limit must be from 1 to %d, not %d", maxPage, limit).WithHint("Follow cursor for more.")
	}
	return cmp.Or(limit, defaultPage), nil
}

// ErrCursor is the error for a cursor that no page of a list gave.
func ErrCursor(cursor string) *Error {
	return Invalid("%.80q is not a cursor of this list", cursor).WithHint("Pass the cursor of the page before, unchanged.")
}

// ListEntry is a record's place in a list by age, and the cursor of a page that ends with it.
func ListEntry(created time.Time, id string) string {
	return fmt.Sprintf("%013d.%s", created.UnixMilli(), id)
}

// pageOf cuts a page out of a whole list, newest first. The cursor is a place
// in time, so it holds while entries come and go.
func pageOf[T any](all []T, req PageRequest, place func(T) (time.Time, string)) (page []T, cursor string, err error) {
	limit, err := PageSize(req.Limit)
	if err != nil {
		return nil, "", err
	}
	if req.Cursor != "" && strings.IndexFunc(req.Cursor, func(r rune) bool { return r < '0' || r > '9' }) != 19 {
		return nil, "", ErrCursor(req.Cursor)
	}
	key := func(entry T) string {
		at, id := place(entry)
		return fmt.Sprintf("%019d-%s", at.UnixNano(), id)
	}
	page = slices.DeleteFunc(append([]T{}, all...), func(entry T) bool { return req.Cursor != "" && key(entry) >= req.Cursor })
	slices.SortFunc(page, func(a, b T) int { return strings.Compare(key(b), key(a)) })
	if len(page) > limit {
		return page[:limit], key(page[limit-1]), nil
	}
	return page, "", nil
}
