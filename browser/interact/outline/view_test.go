package outline

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func format(budget int) Format {
	return Format{Budget: budget, Width: 60, Ref: func(n Node) string { return fmt.Sprint("e", n.Backend) }}
}

// drawItems draws a tree whose names are any text that a page could hold.
func drawItems(t *rapid.T, depth int, last *int64) []*Item {
	items := make([]*Item, rapid.IntRange(0, 5-depth).Draw(t, "count"))
	for i := range items {
		*last++
		items[i] = &Item{
			Role: rapid.SampledFrom([]string{"button", "heading", "listitem", "row", "text"}).Draw(t, "role"),
			Name: squeeze(rapid.String().Draw(t, "name")), Node: Node{"d", *last}, OnScreen: rapid.Bool().Draw(t, "on screen"),
		}
		items[i].Children = drawItems(t, depth+1, last)
	}
	return items
}

func TestEveryViewKeepsItsBudgetAndOneElementALine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Flatten(drawItems(t, 0, new(int64)))
		f := format(rapid.IntRange(0, 3000).Draw(t, "budget"))
		found, _ := o.Find(rapid.SampledFrom([]string{"button", "a|İ", "ß"}).Draw(t, "query"), f)
		for _, text := range []string{o.All(f), o.View(f), o.Diff(nil, f), found} {
			size := 0
			for line := range strings.Lines(text) {
				switch line = strings.TrimSuffix(line, "\n"); {
				case strings.HasPrefix(strings.TrimLeft(line, " "), "- "):
					size += len(line) + 1
				case line != "changed:" && !strings.HasPrefix(line, "… ") && !strings.HasPrefix(line, "none of"):
					t.Fatalf("stray line %q", line)
				}
			}
			if size > f.Budget || !utf8.ValidString(text) {
				t.Fatalf("%d bytes for a budget of %d:\n%s", size, f.Budget, text)
			}
		}
		if whole := o.All(format(1 << 20)); len(o) > 0 && strings.Count(whole, "\n")+1 != len(o) || o.View(format(1<<20)) != whole {
			t.Fatalf("%d lines are written as:\n%s", len(o), whole)
		}
	})
}

func TestDiffShowsExactlyTheChangedLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old := Flatten(append(drawItems(t, 0, new(int64)), &Item{Role: "button", Name: "Save", Node: Node{"d", -1}}))
		if diff := old.Diff(old, format(1000)); diff != "" {
			t.Fatalf("nothing changed, yet:\n%s", diff)
		}
		kept := old[: len(old)-1 : len(old)-1]
		if diff := kept.Diff(old, format(1000)); diff != `removed: button "Save"` {
			t.Fatalf("got:\n%s", diff)
		}
		changed := append(kept, Line{Item: &Item{Role: "button", Name: "Saved", Node: Node{"d", -1}}, parent: -1, end: len(old)})
		if diff := changed.Diff(old, format(1000)); diff != "changed:\n- button \"Saved\" [ref=e-1]" {
			t.Fatalf("got:\n%s", diff)
		}
	})
}

func TestMatchInLongTextStaysInSight(t *testing.T) {
	filler := strings.Repeat("é", 500)
	for _, name := range []string{filler + " needle " + filler, filler + " needle"} {
		if text, _ := Flatten([]*Item{{Role: "text", Name: name}}).Find("NEEDLE", format(1000)); !strings.Contains(text, "needle") || len(text) > 100 {
			t.Errorf("got %s", text)
		}
	}
}
