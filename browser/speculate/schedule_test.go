package speculate

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/agent"
)

// Steps end in any order and scores move at random. No strategy may stall,
// pass its limit, or grant a step to a branch that cannot take it.
func TestEveryStrategyFinishesWithinItsLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		left := rapid.SliceOfN(rapid.IntRange(1, 5), 1, farm.MaxBranches).Draw(t, "steps")
		s := schedule{
			strategy: rapid.SampledFrom([]string{farm.StrategyFirst, farm.StrategyGreedy, farm.StrategyBeam, farm.StrategyUCB1}).Draw(t, "strategy"),
			parallel: rapid.IntRange(1, 4).Draw(t, "parallel"), width: rapid.IntRange(1, 3).Draw(t, "width"),
		}
		arms := slices.Repeat([]arm{{live: true}}, len(left))
		for slices.ContainsFunc(arms, func(a arm) bool { return a.live }) {
			grant, drop := s.next(arms)
			for _, i := range drop {
				better := slices.DeleteFunc(slices.Clone(arms), func(a arm) bool { return !a.live || a.score <= arms[i].score })
				if s.strategy != farm.StrategyBeam || arms[i].turns == 0 || len(better) < s.width {
					t.Fatalf("dropped %d of %+v", i, arms)
				}
			}
			for _, i := range drop {
				arms[i].live = false
			}
			for _, i := range grant {
				behind := slices.ContainsFunc(arms, func(a arm) bool { return a.live && a.turns < arms[i].turns })
				if !arms[i].live || arms[i].acting || s.strategy == farm.StrategyBeam && behind {
					t.Fatalf("granted %d of %+v", i, arms)
				}
				arms[i].acting, arms[i].turns = true, arms[i].turns+1
			}
			var acting []int
			for i, a := range arms {
				if a.acting {
					acting = append(acting, i)
				}
			}
			if len(acting) == 0 || len(acting) > s.parallel {
				t.Fatalf("%d act at once in %+v", len(acting), arms)
			}
			i := rapid.SampledFrom(acting).Draw(t, "ends")
			left[i]--
			arms[i].acting, arms[i].live, arms[i].score = false, left[i] > 0, float64(rapid.IntRange(-2, 4).Draw(t, "score"))/4
		}
	})
}

func TestStrategiesDiffer(t *testing.T) {
	arms := []arm{{live: true, turns: 1, score: 0.1}, {live: true, turns: 6, score: 0.5}, {live: true, score: 0.6}}
	for strategy, want := range map[string][]int{
		farm.StrategyFirst: {1, 0, 2}, farm.StrategyGreedy: {2, 1, 0}, farm.StrategyUCB1: {2, 0, 1}, farm.StrategyBeam: {2},
	} {
		if got, _ := (schedule{strategy, 3, 1}).next(arms); !slices.Equal(got, want) {
			t.Errorf("%s grants %v, not %v", strategy, got, want)
		}
	}
}

func TestAScoreIsItsReasonsAndTheGoalOutweighsPriors(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tries := rapid.Float64Range(0, 20).Draw(t, "tries")
		f := facts{
			conditions: []condition{{name: "url", met: 1}}, prior: rapid.Float64Range(0, 1).Draw(t, "prior"),
			learned: agent.Prior{Tries: tries, Wins: rapid.Float64Range(0, tries).Draw(t, "wins")},
			errors:  rapid.IntRange(0, 100).Draw(t, "errors"), differs: rapid.Bool().Draw(t, "differs"),
		}
		score, reasons := f.score()
		sum := 0.0
		for _, r := range reasons {
			sum += r.Points
		}
		favourite, _ := facts{conditions: []condition{{name: "url"}}, prior: 1, learned: agent.Prior{Wins: 20, Tries: 20}}.score()
		if math.Abs(sum-score) > 1e-9 || score <= favourite {
			t.Fatalf("%g from %+v, against %g", score, reasons, favourite)
		}
	})
}

func TestAPriorsKeyOutlivesRefsAndHoldsNothingTyped(t *testing.T) {
	key := func(goal, ref, element, typed string) string {
		step := farm.Step{Action: "fill", Target: ref, Value: farm.StepValue(typed)}
		return priorKey(&farm.Goal{Text: goal}, "log in", []move{{Step: step, element: farm.Locator{{CSS: element}}}})
	}
	base := key("Welcome", "e1", "#password", "one")
	if base != key("Welcome", "e7", "#password", "two") || base == key("Sorry", "e1", "#password", "one") || base == key("Welcome", "e1", "#name", "one") {
		t.Error("a key must follow the goal and the element, and neither the ref nor the text")
	}
}
