package paging

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
)

func TestPagesHaveEveryEntryOnceNewestFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var all []string // each entry is its own cursor
		for i, ms := range rapid.SliceOf(rapid.Int64Range(0, 5)).Draw(t, "times") {
			all = append(all, Cursor(time.UnixMilli(ms*999), fmt.Sprint("id_", i)))
		}
		var read []string
		req := farm.PageRequest{Limit: rapid.IntRange(1, 4).Draw(t, "limit")}
		for more := true; more; more = req.Cursor != "" {
			page, next, err := Cut(all, req, func(entry string) string { return entry })
			if err != nil || len(page) > req.Limit {
				t.Fatalf("got %q, %v", page, err)
			}
			read, req.Cursor = append(read, page...), next
		}
		slices.Reverse(read)
		if !slices.Equal(read, slices.Sorted(slices.Values(all))) {
			t.Fatalf("read %q of %q", read, all)
		}
	})
}

func TestAForeignCursorOrLimitIsRefused(t *testing.T) {
	for _, req := range []farm.PageRequest{{Cursor: "abc"}, {Cursor: "1.id"}, {Limit: -1}, {Limit: MaxSize + 1}} {
		if _, _, err := Cut(nil, req, strconv.Itoa); !farm.HasCode(err, farm.CodeInvalidRequest) {
			t.Errorf("%+v gave %v", req, err)
		}
	}
}
