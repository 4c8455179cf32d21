package trend

import (
	"cmp"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"
)

const (
	// Window is how many of a monitor's newest points a step is sought in.
	Window = 90
	// longestTail is how many points ago a step may have begun. A slow creep is found as such a step.
	longestTail = 30
	// priorPoints is how many points the guess at a series' noise counts for. It lets a series of one point be judged.
	priorPoints = 6
	// spikeEvery says how rare a spike must be to be left out of the noise.
	spikeEvery = 20
)

// sample is one metric of one cell at one point.
type sample struct {
	// first is the point's median. value is the same, or what a second sweep gave.
	first, value float64
	// doubt is the standard error of that median, by the spread of its own runs.
	doubt float64
}

// step is a move of a series' level that lasts until its end.
type step struct {
	// at is the place of the first sample of the new level.
	at            int
	before, after float64
	// least is the smallest move that counts.
	least float64
	// size is the move in standard errors, and chance how often noise alone gives one as large.
	size, chance float64
}

// isShownBy reports whether a value lies nearer to the new level than to the old, and has by itself moved far enough to count.
func (s step) isShownBy(value float64) bool {
	moved := math.Abs(value - s.before)
	return moved > math.Abs(value-s.after) && moved >= s.least
}

// findStep tries each recent place for a step, and returns the clearest that is at least least(level) large.
// knownNoise is that of the series before its start, or 0.
func findStep(series []sample, knownNoise float64, least func(level float64) float64) (best step, found bool) {
	var head, tail float64
	for _, s := range series {
		head += s.value
	}
	for at := len(series) - 1; at >= max(1, len(series)-longestTail); at-- {
		head, tail = head-series[at].value, tail+series[at].value
		n, k := float64(at), float64(len(series)-at)
		s := step{at: at, before: head / n, after: tail / k, least: least(head / n)}
		move := math.Abs(s.after - s.before)
		if move < s.least {
			continue
		}
		noise := noiseOf(series[:at], s.before, max(knownNoise, s.least/3))
		var scatter, doubt float64 // A tail that is only raised by a few jumps, of its points or of their runs, is no new level.
		for _, later := range series[at:] {
			scatter += (later.value - s.after) * (later.value - s.after) / max(k-1, 1)
			doubt += later.doubt * later.doubt / k
		}
		if s.size = move / math.Sqrt(noise*noise/n+max(noise*noise, scatter, doubt)/k); s.size > best.size {
			best = s
		}
	}
	if best.size == 0 {
		return step{}, false
	}
	best.chance = stats.TDist{V: float64(priorPoints + best.at - 1)}.CDF(-best.size)
	return best, true
}

// noiseOf estimates the standard deviation between the points of one level. Sweeps drift by more than their own runs
// show, so it goes by the points, and by a guess while those are few.
//
// A spike that a second sweep refuted would blind the series for long, so the largest few count as what that sweep gave.
// The others count whole: a page that often jumps will one day do so twice in a row.
func noiseOf(series []sample, level, guess float64) float64 {
	series = slices.Clone(series)
	excess := func(s sample) float64 { return math.Abs(s.first-level) - math.Abs(s.value-level) }
	slices.SortFunc(series, func(a, b sample) int { return cmp.Compare(excess(b), excess(a)) })
	var between, within float64
	for i, s := range series {
		if i <= len(series)/spikeEvery {
			s.first = s.value
		}
		between += (s.first - level) * (s.first - level)
		within += s.doubt / float64(len(series))
	}
	guess = max(guess, within)
	return max(within, math.Sqrt((priorPoints*guess*guess+between)/float64(priorPoints+len(series)-1)))
}
