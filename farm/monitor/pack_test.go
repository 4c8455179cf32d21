package monitor_test

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm/monitor"
)

func TestAPointSurvivesPacking(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		numbers := rapid.MapOf(rapid.SampledFrom([]string{"lcp", "cls", "js_kb", "pay.duration"}), rapid.Float64Range(0, 1e6))
		p := monitor.Point{Run: monitor.Run{Label: rapid.String().Draw(t, "label")}}
		for range rapid.IntRange(0, 5).Draw(t, "cells") {
			p.Cells = append(p.Cells, monitor.Reading{Medians: numbers.Draw(t, "medians"), Spreads: numbers.Draw(t, "spreads"), Again: numbers.Draw(t, "again")})
		}
		want, _ := json.Marshal(p)
		packed, err := p.Pack()
		if err != nil {
			t.Fatal(err)
		}
		back, err := monitor.Unpack(packed)
		got, _ := json.Marshal(back)
		if after, _ := json.Marshal(p); err != nil || string(got) != string(want) || string(after) != string(want) {
			t.Fatalf("%s became %s, %v", want, got, err)
		}
	})
}
