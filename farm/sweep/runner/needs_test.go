package runner

import (
	"testing"

	"slowlane/farm"
	"slowlane/farm/audit"
	"slowlane/farm/sweep"
)

func TestARunIsChargedWhatItsCellWasSeenToNeed(t *testing.T) {
	g := &grid{Lanes: [][]int{{0, 1, 2}}, Columns: make([]sweep.Column, 2), Users: []int{1}}
	var n needs
	note := func(page int, cores float64, fidelity string) {
		run := &farm.AuditRun{Cores: cores}
		run.Metadata.Fidelity.Status = fidelity
		n.note(g, spot{page: page}, []audit.Load{{Run: run}})
	}
	check := func(what string, at spot, contendedTries int, want float64) {
		t.Helper()
		if got := n.of(g, at, contendedTries); got != want {
			t.Errorf("%s is charged %v, want %v", what, got, want)
		}
	}
	note(0, 0.25, farm.FidelityOK)
	note(1, 0.75, farm.FidelityOK)
	note(1, 0.01, farm.FidelityContended)
	check("a light page", spot{page: 0}, 0, 0.25*headroom)
	check("a heavy page", spot{page: 1}, 0, 0.75*headroom)
	check("a new page", spot{page: 2}, 0, 0.5*headroom)
	check("a page under new conditions", spot{column: 1}, 0, 0)
	check("a second try", spot{page: 0}, 1, 1)
	note(1, 0.01, farm.FidelityContended)
	check("a light page of a sweep that is often contended", spot{page: 0}, 0, 1)
	for range strainStep {
		note(0, 0.25, farm.FidelityOK)
	}
	check("a light page once the host is quiet", spot{page: 0}, 0, 0.25*headroom)
}
