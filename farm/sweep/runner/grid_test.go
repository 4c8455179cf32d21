package runner

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm/sweep"
)

func TestTurnsCoverEveryCellOnceARound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &grid{Columns: make([]sweep.Column, rapid.IntRange(1, 6).Draw(t, "columns")), Users: []int{1, 5, 2}[:rapid.IntRange(1, 3).Draw(t, "steps")], Rounds: rapid.IntRange(1, 4).Draw(t, "rounds")}
		for i, host := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 8).Draw(t, "hosts") {
			g.URLs = append(g.URLs, fmt.Sprintf("https://h%d.example/%d", host, i))
		}
		g.Lanes = lanesOf(g.URLs)
		layout, keys, taken, runs := g.layout(), g.keys(), make([]int, g.cells()), 0
		for lane, length := range layout.Turns {
			for i := range length {
				turn := Turn{Sweep: "s", Lane: lane, Index: i}
				s, browsers := g.spotOf(turn), layout.Browsers[i%len(layout.Browsers)]
				if key := keys[g.cell(s)]; g.turnOf("s", s) != turn || key.URL != g.url(s) || key.Users != browsers || s.round != taken[g.cell(s)] || s.round != i/(length/g.Rounds) {
					t.Fatalf("turn %+v is %+v in %v", turn, s, key)
				}
				taken[g.cell(s)]++
				runs += browsers
			}
		}
		if slices.Min(taken) != g.Rounds || runs != g.runs() {
			t.Fatalf("the cells got %v rounds, and %d of %d runs", taken, runs, g.runs())
		}
	})
}
