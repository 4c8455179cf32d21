package trend_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/trend"
	"slowlane/farm/sweep/results"
)

// series is a monitor of one cell.
type series struct {
	points   []monitor.Point
	memory   trend.Memory
	browser  string
	rechecks int
	changes  []monitor.Change
}

func reading(lcp float64, edits ...func(*monitor.Reading)) monitor.Reading {
	r := monitor.Reading{
		CellKey: results.CellKey{URL: "https://shop.example/"}, Status: results.CellOK, Fidelity: farm.FidelityOK, Runs: 5,
		Medians: map[string]float64{"lcp": lcp, "fcp": lcp - 200, "js_kb": 100}, Spreads: map[string]float64{"lcp": 20},
	}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

// add judges a point whose second sweep, if it gets one, gives again. It returns the kinds of its changes.
func (s *series) add(first, again monitor.Reading) string {
	n := len(s.points) + 1
	p := monitor.Point{Run: monitor.Run{Number: n, At: time.Unix(int64(n)*86400, 0)}, Browser: s.browser, Cells: []monitor.Reading{first}}
	earlier := s.points[max(0, n-trend.Window):]
	var second []monitor.Reading
	if len(trend.Suspects(s.memory, earlier, &p)) > 0 {
		second, s.rechecks = []monitor.Reading{again}, s.rechecks+1
	}
	changes, memory := trend.Judge(s.memory, earlier, &p, second)
	s.points, s.memory, s.changes = append(s.points, p), memory, append(s.changes, changes...)
	var kinds []string
	for _, c := range changes {
		kinds = append(kinds, c.Kind)
	}
	return strings.Join(kinds, "+")
}

// stay adds n points about a level, and returns the kinds of all their changes.
func (s *series) stay(n int, lcp float64, edits ...func(*monitor.Reading)) string {
	var kinds []string
	for i := range n {
		r := reading(lcp+float64(i%3-1)*15, edits...)
		kinds = append(kinds, s.add(r, reading(lcp, edits...)))
	}
	return strings.Join(strings.Fields(strings.Join(kinds, " ")), " ")
}

func want(t *testing.T, got, kinds string) {
	t.Helper()
	if got != kinds {
		t.Fatalf("the changes are %q, want %q", got, kinds)
	}
}

func TestAStepIsToldOnceAndSoIsItsEnd(t *testing.T) {
	var s series
	want(t, s.stay(10, 2000), "")
	want(t, s.stay(10, 2200, func(r *monitor.Reading) { r.Medians["js_kb"] = 160 }), "regressed")
	c := s.changes[0]
	if c.Metric != "lcp" || c.First.Number != 11 || c.Previous.Number != 10 || *c.After-*c.Before < 180 || len(c.Also) != 1 || c.Cause != monitor.CausePage ||
		fmt.Sprint(c.Grew) != "[the total of scripts takes 160 KB, from 100]" || len(s.memory.Setbacks()) != 1 {
		t.Errorf("the change is %+v", c)
	}
	want(t, s.stay(10, 2000), "recovered")
	want(t, s.stay(10, 1500), "improved")
	if s.changes[1].Quiet || !s.changes[2].Quiet || s.rechecks != 3 {
		t.Errorf("after %d second sweeps, the changes are %+v", s.rechecks, s.changes)
	}
}

func TestASetbackLastsUntilItRecoversOrIsAccepted(t *testing.T) {
	for name, end := range map[string]func(*series){
		"recovered": func(s *series) { s.stay(5, 2000) },
		"accepted":  func(s *series) { s.memory.Accept(); s.stay(5, 2600) },
	} {
		var s series
		s.stay(10, 2000)
		s.stay(100, 2600)
		before := s.memory.Setbacks()
		end(&s)
		if after := s.memory.Setbacks(); len(before) != 1 || len(after) != 0 {
			t.Errorf("after 100 slower days the setbacks are %+v, and once %s %+v", before, name, after)
		}
	}
}

func TestOnePointIsEnoughToSeeALargeStep(t *testing.T) {
	var s series
	want(t, s.stay(1, 1000), "")
	want(t, s.stay(1, 1400), "regressed")
}

func TestASpikeIsRefutedAndBlindsNothing(t *testing.T) {
	var s series
	s.stay(10, 2000)
	want(t, s.add(reading(6000), reading(2010)), "")
	want(t, s.stay(3, 2000), "")
	want(t, s.stay(3, 2200), "regressed")
}

func TestASecondSweepThatFailsRefutesNothing(t *testing.T) {
	var s series
	s.stay(5, 2000)
	want(t, s.add(reading(6000), monitor.Reading{CellKey: reading(0).CellKey, Status: results.CellFailed}), "regressed")
}

func TestAPageThatOftenJumpsIsNoNewsWhenItDoesSoTwice(t *testing.T) {
	var s series
	for range 8 {
		s.stay(3, 2000)
		s.add(reading(2600), reading(2000))
	}
	want(t, s.add(reading(2600), reading(2600)), "")
}

func TestACreepIsFound(t *testing.T) {
	var s series
	for day := range 60 {
		s.stay(1, 2000*(1+0.003*float64(day)))
	}
	if len(s.changes) == 0 || s.changes[0].Kind != monitor.Regressed {
		t.Errorf("18%% in 60 days gave %+v", s.changes)
	}
}

func TestTheLabIsBlamedOnlyIfThePageExplainsNothing(t *testing.T) {
	heavier := func(r *monitor.Reading) { r.Medians["js_kb"] = 300 }
	contended := func(r *monitor.Reading) { r.Fidelity = farm.FidelityContended }
	for _, c := range []struct {
		browser     string
		edits       []func(*monitor.Reading)
		cause, says string
	}{
		{"Chrome/2", nil, monitor.CauseLab, "Chrome went from Chrome/1 to Chrome/2"},
		{"Chrome/2", []func(*monitor.Reading){heavier}, monitor.CausePage, "Chrome went from"},
		{"Chrome/1", []func(*monitor.Reading){contended}, monitor.CauseLab, "contended CPU"},
	} {
		s := series{browser: "Chrome/1"}
		s.stay(5, 2000)
		s.browser = c.browser
		want(t, s.stay(2, 2500, c.edits...), "regressed")
		if got := s.changes[0]; got.Cause != c.cause || !strings.Contains(fmt.Sprint(got.Lab), c.says) {
			t.Errorf("got %s for %q, want %s", got.Cause, got.Lab, c.cause)
		}
	}
}

func TestAFastWrongOrCutOffPageIsNoGain(t *testing.T) {
	var s series
	s.stay(5, 2000)
	want(t, s.stay(3, 300, func(r *monitor.Reading) { r.Status, r.Mark = results.CellFailed, farm.ProblemWrongPage }), "failed")
	want(t, s.stay(3, 2000), "recovered")
	want(t, s.stay(3, 900, func(r *monitor.Reading) { r.Mark = results.MarkPartial }), "cut_off")
	if got := trend.Health(&s.points[len(s.points)-1]); got != monitor.HealthDoubtful {
		t.Errorf("its health is %s", got)
	}
	want(t, s.stay(5, 2000), "recovered")
}

func TestABudgetAtItsLimitIsToldOnce(t *testing.T) {
	verdict := func(met bool) func(*monitor.Reading) {
		return func(r *monitor.Reading) {
			r.Budgets = []results.Verdict{{Metric: "lcp", Limit: 2000, Median: new(2000.0), Met: met}}
		}
	}
	var s series
	want(t, s.stay(2, 2000, verdict(false)), "over_budget")
	for range 5 {
		want(t, s.stay(1, 2000, verdict(true))+s.stay(1, 2000, verdict(false)), "")
	}
	want(t, s.stay(2, 1930), "recovered")
}

func TestAFailureIsToldExactlyWhenBothSweepsChangeTheirMind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s series
		failing := false
		of := func(fails bool) monitor.Reading {
			if fails {
				return monitor.Reading{CellKey: reading(0).CellKey, Status: results.CellFailed, Reason: "HTTP 500"}
			}
			return reading(2000)
		}
		for _, fails := range rapid.SliceOf(rapid.SliceOfN(rapid.Bool(), 2, 2)).Draw(t, "points") {
			due := ""
			if !slices.Contains(fails, failing) {
				failing, due = !failing, map[bool]string{false: "failed", true: "recovered"}[failing]
			}
			if got := s.add(of(fails[0]), of(fails[1])); got != due {
				t.Fatalf("got %q, want %q", got, due)
			}
		}
	})
}
