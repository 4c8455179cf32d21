package main

import (
	"fmt"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
)

// knownShift is a page whose CLS follows from its geometry, to settle which tool is right where they differ.
var knownShift = rig.Page{Name: "known-shift", Path: "/own/known-shift.html"}

// knownCLS sums the two moves. Each scores the share of the screen that it touches times the share that it goes.
func knownCLS() float64 {
	const screen, move = 823.0, 150.0
	return move/screen + (screen-move)/screen*move/screen
}

func knownTable(samples series) string {
	var t table
	t.row("CLS by construction", "Slowlane", "Lighthouse")
	cell := func(tool string) string {
		return fmt.Sprintf("%.3f", samples.of(knownShift.Name, tool).median(farm.MetricCLS))
	}
	t.row(fmt.Sprintf("%.3f", knownCLS()), cell(slowlane), cell(lighthouse))
	return "\nA block fills the screen of 823 px, and moves down by 150 px 0.1 s after it is painted, and again at 0.9 s.\n\n" + t.String()
}
