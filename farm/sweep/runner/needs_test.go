package runner

import (
	"math"
	"testing"

	"slowlane/farm"
	"slowlane/farm/audit"
	"slowlane/farm/sweep"
)

func TestARunIsChargedWhatItsCellWasSeenToNeed(t *testing.T) {
	g := &grid{Lanes: [][]int{{0, 1, 2}}, Columns: make([]sweep.Column, 2), Users: []int{1}, Retries: 2}
	var n needs
	note := func(page int, cores float64, fidelity string) {
		run := &farm.AuditRun{Cores: cores}
		run.Metadata.Fidelity.Status = fidelity
		n.note(g, spot{page: page}, []audit.Load{{Run: run}})
	}
	check := func(what string, at spot, contendedTries int, want float64) {
		t.Helper()
		if got := n.of(g, at, contendedTries); math.Abs(got-want) > 1e-9 {
			t.Errorf("%s is charged %v, want %v", what, got, want)
		}
	}
	note(0, 0.25, farm.FidelityOK)
	note(1, 0.45, farm.FidelityOK)
	check("a light page", spot{page: 0}, 0, 1.0/3)
	check("a heavy page", spot{page: 1}, 0, 0.45/0.55)
	check("a new page", spot{page: 2}, 0, withHeadroom(0.35))
	check("a page under new conditions", spot{column: 1}, 0, 1)
	check("a second try", spot{page: 0}, 1, 2.0/3)
	check("a last try", spot{page: 0}, 2, 1)
	for range doublingStrain / strainStep {
		note(1, 0.01, farm.FidelityContended)
	}
	check("a page of a sweep that is often contended", spot{page: 0}, 0, 2.0/3)
	check("a heavy page of such a sweep", spot{page: 1}, 0, 1)
	for range doublingStrain {
		note(0, 0.25, farm.FidelityOK)
	}
	check("a page once the host is quiet", spot{page: 1}, 0, 0.45/0.55)
}
