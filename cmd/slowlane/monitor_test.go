package main

import (
	"errors"
	"testing"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep/results"
)

// None of these runs has a change, as an earlier run has told of it.
func TestATroubleThatLastsFailsEveryRun(t *testing.T) {
	for name, c := range map[string]struct {
		cell monitor.Reading
		want error
	}{
		"steady":      {monitor.Reading{Status: results.CellOK}, nil},
		"contended":   {monitor.Reading{Status: results.CellOK, Mark: farm.FidelityContended}, nil},
		"cut off":     {monitor.Reading{Status: results.CellOK, Mark: results.MarkPartial}, exitCode(exitCheckFailed)},
		"failed":      {monitor.Reading{Status: results.CellFailed}, exitCode(exitCheckFailed)},
		"over budget": {monitor.Reading{Status: results.CellOverBudget}, exitCode(exitCheckFailed)},
		"unmeasured":  {monitor.Reading{Status: monitor.Unmeasured}, exitCode(exitFarmFailed)},
	} {
		history := monitor.History{Points: []monitor.Point{{Cells: []monitor.Reading{c.cell}}}}
		if got := verdictOfRun(history, monitor.Monitor{}); !errors.Is(got, c.want) {
			t.Errorf("a page that is %s gives %v, want %v", name, got, c.want)
		}
	}
}
