package proof

import (
	"math"
	"testing"
)

func TestTheSearchFindsTheRateAtWhichATierScoresItsIndex(t *testing.T) {
	// A host of 2300 that loses more than its rate, and is disturbed once.
	scoreAt := func(rate float64) float64 { return 2300 / math.Pow(rate, 1.15) }
	for _, index := range []float64{264, 1000} {
		tries := 0
		rate, err := search(index, 2300/index, func(rate float64) (float64, error) {
			tries++
			if tries == 3 {
				return scoreAt(rate) / 2, nil
			}
			return scoreAt(rate), nil
		})
		if got := scoreAt(rate); err != nil || math.Abs(got/index-1) > 0.05 {
			t.Errorf("at %vx it scores %.0f, and not %v: %v", rate, got, index, err)
		}
	}
}
