package main

import (
	"strings"
	"testing"

	"slowlane/bench/internal/rig"
)

func TestTablesJudgeEachTarget(t *testing.T) {
	out := tables([]rig.Page{{Name: "p"}}, series{
		{Page: "p", Tool: slowlane, Element: "h1", Values: map[string]float64{"fcp": 590, "lcp": 2300, "tbt": 590, "cls": 0.1, score: 85, wall: 4, cpu: 5.5}},
		{Page: "p", Tool: lighthouse, Element: "p", Values: map[string]float64{"fcp": 500, "lcp": 2000, "si": 50, "tbt": 500, "cls": 0.11, score: 90, wall: 10, cpu: 10}},
	}, 1)
	for goal, met := range map[string]bool{
		"FCP within": true, "LCP within": false, "Speed Index within": false, "TBT within": true, "CLS within": false,
		"Score within": true, "The same LCP element": false, "Wall time at": true, "CPU time at": false,
	} {
		_, rest, found := strings.Cut(out, "| "+goal)
		if line, _, _ := strings.Cut(rest, "\n"); !found || strings.HasSuffix(line, "| met |") != met {
			t.Errorf("%s: want met = %t in\n%s", goal, met, out)
		}
	}
}
