package farm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// PageRequest selects a page of a list.
type PageRequest struct {
	Limit  int    `json:"limit,omitempty" doc:"From 1 to 500; 100 by default"`
	Cursor string `json:"cursor,omitempty" doc:"The cursor of the page before"`
}

// pageOf cuts a page out of a whole list, newest first. The cursor is a place
// in time, so it holds while entries come and go.
func pageOf[T any](all []T, req PageRequest, place func(T) (time.Time, string)) (page []T, cursor string, err error) {
	if req.Limit < 0 || req.Limit > maxPage {
		return nil, "", Invalid("limit must be from 1 to %d, not %d", maxPage, req.Limit).WithHint("Follow cursor for more.")
	}
	if req.Cursor != "" && strings.IndexFunc(req.Cursor, func(r rune) bool { return r < '0' || r > '9' }) != 19 {
		return nil, "", Invalid("%.80q is not a cursor", req.Cursor).WithHint("Pass the cursor of the page before unchanged.")
	}
	key := func(entry T) string {
		at, id := place(entry)
		return fmt.Sprintf("%019d-%s", at.UnixNano(), id)
	}
	page = slices.DeleteFunc(append([]T{}, all...), func(entry T) bool { return req.Cursor != "" && key(entry) >= req.Cursor })
	slices.SortFunc(page, func(a, b T) int { return strings.Compare(key(b), key(a)) })
	if limit := cmp.Or(req.Limit, defaultPage); len(page) > limit {
		return page[:limit], key(page[limit-1]), nil
	}
	return page, "", nil
}
