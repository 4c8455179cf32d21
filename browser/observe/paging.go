package observe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"slowlane/farm"
	"slowlane/internal/clip"
)

// The replies that a lease can continue by cursor: the last used are kept.
const (
	maxOpenResults      = 16
	maxOpenResultsBytes = 32 << 20
	maxCursorChars      = 24
)

// result is a whole observation, frozen so that its pages fit together however
// the web page changes between calls.
type result struct {
	// page returns the page that starts at from, within a budget in bytes of JSON,
	// and where the next one starts, or 0 after the last.
	page func(ctx context.Context, from, budget int) (page farm.Observation, next int, err error)
	// length bounds from, and bytes is the memory that the result holds.
	length, bytes int
}

// single is a result of one page.
func single(reply farm.Observation) result {
	return result{page: func(context.Context, int, int) (farm.Observation, int, error) { return reply, 0, nil }}
}

func jsonSize(v any) int {
	data, _ := json.Marshal(v) // wire types always encode
	return len(data)
}

// pagedText ends each page at a line break, unless that would leave it half empty.
func pagedText(text string) result {
	return result{length: len(text), bytes: len(text), page: func(_ context.Context, from, budget int) (farm.Observation, int, error) {
		rest := text[from:]
		n := clip.FitJSON(rest, budget-jsonSize(farm.Observation{}))
		if n == len(rest) {
			return farm.Observation{Text: rest}, 0, nil
		}
		if end := strings.LastIndexByte(rest[:n], '\n') + 1; end > n/2 {
			n = end
		}
		return farm.Observation{Text: rest[:n]}, from + n, nil
	}}
}

// pagedList spreads entries over copies of base. A page holds at least one
// entry, so entries must be short enough for the default budget.
func pagedList[T any](base farm.Observation, entries []T, field func(*farm.Observation) *[]T) result {
	base.Total, *field(&base) = len(entries), []T{}
	r := result{length: len(entries)}
	sizes := make([]int, len(entries))
	for i, e := range entries {
		sizes[i] = jsonSize(e) + 1
		r.bytes += sizes[i]
	}
	r.page = func(_ context.Context, from, budget int) (farm.Observation, int, error) {
		page, to := base, from
		for budget -= jsonSize(base); to < len(entries) && (to == from || sizes[to] <= budget); to++ {
			budget -= sizes[to]
		}
		*field(&page) = append([]T{}, entries[from:to]...)
		if to == len(entries) {
			to = 0
		}
		return page, to, nil
	}
	return r
}

// cursors holds the results that have more pages. A cursor is "id.offset", so
// using one twice gives the same page.
type cursors struct {
	mu     sync.Mutex
	lastID int
	open   []openResult // least recently used first
}

type openResult struct {
	result
	id   int
	what string
}

func (c *cursors) begin(ctx context.Context, what string, r result, budget int) (*farm.Observation, error) {
	return c.serve(ctx, openResult{result: r, what: what}, 0, budget)
}

func (c *cursors) resume(ctx context.Context, what, cursor string, budget int) (*farm.Observation, error) {
	var id, from int
	_, _ = fmt.Sscanf(cursor, "%d.%d", &id, &from) // checked by printing it again
	c.mu.Lock()
	var r openResult
	if i := slices.IndexFunc(c.open, func(r openResult) bool { return r.id == id }); i >= 0 {
		r = c.open[i]
	}
	issued := id > 0 && id <= c.lastID && cursor == fmt.Sprintf("%d.%d", id, from)
	c.mu.Unlock()
	switch {
	case issued && r.id == 0:
		return nil, farm.Errorf(http.StatusGone, farm.CodeCursorExpired, "cursor %s has expired", cursor).
			WithHint("A session keeps up to %d unfinished replies. Ask again without a cursor.", maxOpenResults)
	case !issued || from <= 0 || from >= r.length:
		return nil, farm.Invalid("%.40q is not a cursor of this session", cursor).WithHint("Pass the cursor of the previous reply unchanged.")
	case r.what != what:
		return nil, farm.Invalid("cursor %s continues %s, not %s", cursor, r.what, what).WithHint("Ask for %s with it.", r.what)
	}
	return c.serve(ctx, r, from, budget)
}

func (c *cursors) serve(ctx context.Context, r openResult, from, budget int) (*farm.Observation, error) {
	page, next, err := r.page(ctx, from, budget-maxCursorChars)
	if err != nil {
		return nil, err
	}
	if next != 0 {
		page.Cursor = fmt.Sprintf("%d.%d", c.keep(r), next)
	} else {
		c.retire(r.id)
	}
	return &page, nil
}

// retire makes a result that has been read to its end the next to go.
func (c *cursors) retire(id int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.open, func(r openResult) bool { return r.id == id }); i > 0 {
		r := c.open[i]
		c.open = slices.Insert(slices.Delete(c.open, i, i+1), 0, r)
	}
}

// keep makes r the most recently used result and returns its id.
func (c *cursors) keep(r openResult) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.id == 0 {
		c.lastID++
		r.id = c.lastID
	}
	c.open = append(slices.DeleteFunc(c.open, func(other openResult) bool { return other.id == r.id }), r)
	bytes := 0
	for _, kept := range c.open {
		bytes += kept.bytes
	}
	for len(c.open) > maxOpenResults || bytes > maxOpenResultsBytes && len(c.open) > 1 {
		bytes -= c.open[0].bytes
		c.open = slices.Delete(c.open, 0, 1)
	}
	return r.id
}
