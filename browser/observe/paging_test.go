package observe

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm"
)

// readPages follows the cursor to the end, with a new budget for each page.
func readPages(t *rapid.T, r result) (pages []*farm.Observation) {
	var c cursors
	for {
		budget := rapid.IntRange(farm.MinReplyChars, 3000).Draw(t, "budget")
		page, err := c.begin(t.Context(), "what", r, budget)
		if len(pages) > 0 {
			page, err = c.resume(t.Context(), "what", pages[len(pages)-1].Cursor, budget)
		}
		if err != nil {
			t.Fatal(err)
		}
		if size := jsonSize(page); size > budget {
			t.Fatalf("a page of %d characters for a budget of %d", size, budget)
		}
		pages = append(pages, page)
		if page.Cursor == "" {
			return pages
		}
	}
}

var awkward = rapid.StringOfN(rapid.RuneFrom([]rune("ab \n\"\\<\x01é😀\u2028")), 0, 100, -1)

func TestTextPagesAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(awkward.Draw(t, "text"), rapid.IntRange(0, 300).Draw(t, "times"))
		var joined strings.Builder
		for _, page := range readPages(t, pagedText(text)) {
			joined.WriteString(strings.ToValidUTF8(page.Text, "?"))
		}
		if joined.String() != text {
			t.Fatalf("the pages give %q", joined.String())
		}
	})
}

func TestListPagesAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var entries, joined []farm.LogEntry
		for i, text := range rapid.SliceOfN(awkward, 0, 100).Draw(t, "texts") {
			entries = append(entries, farm.LogEntry{ID: i, Text: text})
		}
		for _, page := range readPages(t, pagedList(farm.Observation{}, entries, func(o *farm.Observation) *[]farm.LogEntry { return &o.Logs })) {
			joined = append(joined, page.Logs...)
		}
		if !slices.Equal(joined, entries) {
			t.Fatalf("the pages give %v", joined)
		}
	})
}

func TestCursors(t *testing.T) {
	var c cursors
	begin := func() *farm.Observation {
		page, err := c.begin(t.Context(), "text", pagedText(strings.Repeat("a line\n", 1000)), 1000)
		must(t, err)
		return page
	}
	first := begin()
	if !strings.HasSuffix(first.Text, "a line\n") {
		t.Errorf("the page ends within a line: %q", first.Text)
	}
	if _, err := c.resume(t.Context(), "snapshot", first.Cursor, 1000); !farm.HasCode(err, "invalid_request") {
		t.Errorf("the cursor of another kind: %v", err)
	}
	for range 2 * maxOpenResults {
		_, err := c.resume(t.Context(), "text", begin().Cursor, 100_000)
		must(t, err)
	}
	if _, err := c.resume(t.Context(), "text", first.Cursor, 1000); err != nil {
		t.Errorf("after others were read to their ends: %v", err)
	}
	kept := ""
	for range maxOpenResults {
		kept, _, _ = strings.Cut(begin().Cursor, ".")
	}
	if _, err := c.resume(t.Context(), "text", first.Cursor, 1000); !farm.HasCode(err, "cursor_expired") {
		t.Errorf("an old cursor: %v", err)
	}
	for _, cursor := range []string{kept + ".-1", kept + ".7000", kept + ".5x", "99.1", "."} {
		if _, err := c.resume(t.Context(), "text", cursor, 1000); !farm.HasCode(err, "invalid_request") {
			t.Errorf("cursor %q: %v", cursor, err)
		}
	}
}

func TestRingKeepsTheNewestWithinBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := ring[int]{maxItems: 5, maxBytes: 100}
		sizes := rapid.SliceOf(rapid.IntRange(0, 60)).Draw(t, "sizes")
		for i, size := range sizes {
			r.add(i, size)
		}
		var want []int
		for i, bytes := len(sizes)-1, 0; i >= 0 && len(want) < 5 && bytes+sizes[i] <= 100; i-- {
			want, bytes = slices.Insert(want, 0, i), bytes+sizes[i]
		}
		if !slices.Equal(r.items, want) || r.dropped != len(sizes)-len(want) {
			t.Fatalf("kept %v and dropped %d, want %v", r.items, r.dropped, want)
		}
	})
}
