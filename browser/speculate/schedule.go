package speculate

import (
	"cmp"
	"math"
	"slices"

	"slowlane/farm"
)

// arm is what a strategy knows of a branch.
type arm struct {
	score float64
	// turns counts the steps that it was granted.
	turns int
	// live is set while it has steps left, and acting while it takes one.
	live, acting bool
}

// schedule shares out steps among the branches of one round.
type schedule struct {
	strategy string
	parallel int
	width    int // of the beam
}

func scheduleFor(r farm.ForkRound) schedule {
	s := schedule{strategy: cmp.Or(r.Strategy, farm.StrategyFirst), width: cmp.Or(r.BeamWidth, farm.DefaultBeamWidth)}
	s.parallel = cmp.Or(r.Budget.Parallel, map[string]int{farm.StrategyGreedy: 1, farm.StrategyUCB1: 2}[s.strategy], len(r.Branches))
	return s
}

// stopsAtGoal is false for the beam, which compares all that survive.
func (s schedule) stopsAtGoal() bool { return s.strategy != farm.StrategyBeam }

// next returns the arms that take a step now, best first, and those to drop.
func (s schedule) next(arms []arm) (grant, drop []int) {
	acting, turns, level := 0, 0, math.MaxInt
	for i, a := range arms {
		turns += a.turns
		switch {
		case a.acting:
			acting, level = acting+1, min(level, a.turns-1)
		case a.live:
			grant, level = append(grant, i), min(level, a.turns)
		}
	}
	slices.SortStableFunc(grant, func(i, j int) int {
		a, b := arms[i], arms[j]
		return cmp.Or(cmp.Compare(s.worth(b, turns), s.worth(a, turns)), cmp.Compare(b.score, a.score), cmp.Compare(b.turns, a.turns))
	})
	if s.strategy == farm.StrategyBeam {
		ahead := func(i int) bool { return arms[i].turns > level }
		if acting == 0 && level > 0 && len(grant) > s.width && !slices.ContainsFunc(grant, ahead) {
			// One that ties with the last place stays: nothing speaks against it.
			last := arms[grant[s.width-1]].score
			if weaker := slices.IndexFunc(grant, func(i int) bool { return arms[i].score < last }); weaker >= 0 {
				grant, drop = grant[:weaker:weaker], grant[weaker:]
			}
		}
		grant = slices.DeleteFunc(grant, ahead)
	}
	return grant[:max(0, min(len(grant), s.parallel-acting))], drop
}

// worth ranks an arm. turns counts those of all arms.
func (s schedule) worth(a arm, turns int) float64 {
	switch s.strategy {
	case farm.StrategyFirst: // What has begun runs to its end.
		return float64(min(a.turns, 1))
	case farm.StrategyUCB1:
		if a.turns == 0 {
			return math.Inf(1)
		}
		return a.score + math.Sqrt(2*math.Log(float64(turns))/float64(a.turns))
	}
	return a.score
}
