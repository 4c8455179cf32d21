// Package paired tests the differences within pairs of runs, in a way that may be looked at after every pair.
//
// The two runs of a pair are taken in random order, so if the sides are alike, a difference is as likely to be
// positive as negative, whatever the noise is like and however it drifts. The test bets on the sign of each
// difference, and stakes more on larger ones. Under that symmetry the bets are fair, and by Ville's inequality a
// bettor's wealth ever reaches 1/alpha with a chance of at most alpha. Wealth is therefore evidence, and the
// shifts against which there is not that much evidence are a confidence interval that holds at any stopping time.
package paired

import (
	"math"
	"slices"

	"slowlane/internal/median"
)

// The wealth is the mean of several bettors'. Each calls another size of difference large, from 32 units to an
// eighth of one, and none stakes everything, so that one wild run costs only a few pairs.
const (
	leastSteepness = 1.0 / 32
	bettors        = 9
	stake          = 0.9
)

// Sample is the differences so far.
type Sample struct {
	Differences []float64
	// Unit is about the size of difference that matters. It must not depend on the differences.
	Unit float64
}

// Above is the evidence that the true difference is above shift. Its inverse is a p-value.
func (s Sample) Above(shift float64) float64 { return s.wealth(shift, +1) }

// Below is the evidence that the true difference is below shift.
func (s Sample) Below(shift float64) float64 { return s.wealth(shift, -1) }

func (s Sample) wealth(shift, direction float64) (mean float64) {
	for steepness, b := leastSteepness, 0; b < bettors; steepness, b = 2*steepness, b+1 {
		wealth := 1.0
		for _, d := range s.Differences {
			wealth *= 1 + stake*math.Tanh(direction*steepness*(d-shift)/s.Unit)
		}
		mean += wealth / bettors
	}
	return mean
}

// Estimate is the median of the means of all two differences (Hodges and Lehmann's), which an outlier hardly moves.
func (s Sample) Estimate() float64 {
	var means []float64
	for i, a := range s.Differences {
		for _, b := range s.Differences[i:] {
			means = append(means, (a+b)/2)
		}
	}
	slices.Sort(means)
	return median.Of(means)
}

// Interval returns the true differences that so much evidence does not rule out. Each end is wrong with a chance
// of at most 1/evidence. With too few pairs there is none.
func (s Sample) Interval(evidence float64) (low, high float64, ok bool) {
	if len(s.Differences) == 0 {
		return 0, 0, false
	}
	far := 1000 * s.Unit
	least, most := slices.Min(s.Differences)-far, slices.Max(s.Differences)+far
	if s.Above(least) < evidence {
		return 0, 0, false
	}
	low = bisect(least, most, func(shift float64) bool { return s.Above(shift) >= evidence })
	high = bisect(most, least, func(shift float64) bool { return s.Below(shift) >= evidence })
	return min(low, high), max(low, high), true
}

// bisect finds the last value on the way from in to out for which holds is true.
func bisect(in, out float64, holds func(float64) bool) float64 {
	for range 40 {
		if middle := (in + out) / 2; holds(middle) {
			in = middle
		} else {
			out = middle
		}
	}
	return in
}
