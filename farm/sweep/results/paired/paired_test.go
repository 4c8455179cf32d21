package paired

import (
	"math"
	"math/rand/v2"
	"testing"
)

// noises are symmetric, and otherwise as unlike each other as timings can be.
var noises = map[string]func(r *rand.Rand, i int) float64{
	"normal":       func(r *rand.Rand, _ int) float64 { return 40 * r.NormFloat64() },
	"wild":         func(r *rand.Rand, _ int) float64 { return 20 * math.Tan(math.Pi*(r.Float64()-0.5)) },
	"growing":      func(r *rand.Rand, i int) float64 { return float64(5+10*i) * r.NormFloat64() },
	"whole frames": func(r *rand.Rand, _ int) float64 { return 16 * float64(r.IntN(3)-1) },
}

func TestLookingAfterEveryPairRaisesFewFalseAlarms(t *testing.T) {
	const trials, alpha, truth = 1000, 0.05, 25.0
	for name, noise := range noises {
		r, alarms := rand.New(rand.NewPCG(1, 2)), 0
		for range trials {
			s := Sample{Unit: 30}
			for i := range 60 {
				if s.Differences = append(s.Differences, truth+noise(r, i)); s.Above(truth) >= 1/alpha {
					alarms++
					break
				}
			}
		}
		if alarms > alpha*trials {
			t.Errorf("%s noise: the interval left the truth behind in %d of %d", name, alarms, trials)
		}
	}
}

func TestADifferenceIsFoundAndAnOutlierDoesNotHideIt(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	s := Sample{Unit: 30}
	for range 8 {
		s.Differences = append(s.Differences, 150+20*r.NormFloat64())
	}
	if s.Above(0) < 80 {
		t.Errorf("8 pairs give evidence of only %.0f", s.Above(0))
	}
	s.Differences = append(s.Differences, -5000, 140, 160, 150, 155)
	low, high, ok := s.Interval(80)
	if estimate := s.Estimate(); !ok || low <= 0 || low > 150 || high < 150 || math.Abs(estimate-150) > 20 {
		t.Errorf("with an outlier it is %.0f, from %.0f to %.0f", estimate, low, high)
	}
	if _, _, ok := (Sample{Differences: []float64{500, 500, 500}, Unit: 30}).Interval(80); ok {
		t.Error("3 pairs gave an interval")
	}
}
