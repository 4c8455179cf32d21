package speculate

import (
	"fmt"
	"math"

	"slowlane/farm"
	"slowlane/farm/agent"
)

// The weights of a score.
const (
	goalPoints       = 0.7 // shared by the goal's conditions
	priorPoints      = 0.2
	learnedPoints    = 0.2 // from half of it below nothing to half above
	failurePoints    = -0.3
	badStatusPoints  = -0.2
	errorPoints      = -0.05
	maxErrorsCounted = 3
	differencePoints = -0.02
)

// facts are all that a score is made of.
type facts struct {
	conditions []condition
	prior      float64
	learned    agent.Prior
	failure    *farm.Error
	status     int
	errors     int
	differs    bool
}

// score is the sum of its reasons' points.
func (f facts) score() (score float64, reasons []farm.ScoreReason) {
	add := func(points float64, format string, a ...any) {
		points = rounded(points)
		score, reasons = rounded(score+points), append(reasons, farm.ScoreReason{Reason: fmt.Sprintf(format, a...), Points: points})
	}
	for _, c := range f.conditions {
		add(goalPoints*c.met/float64(len(f.conditions)), "%s", c)
	}
	add(priorPoints*f.prior, "prior %g", f.prior)
	if f.learned.Tries > 0 {
		add(learnedPoints*(f.learned.Chance()-0.5), "won %.3g of %.3g earlier tries", f.learned.Wins, f.learned.Tries)
	}
	if f.failure != nil {
		add(failurePoints, "failed: %s", f.failure.Code)
	}
	if f.status >= 400 {
		add(badStatusPoints, "the page has HTTP status %d", f.status)
	}
	if f.errors > 0 {
		add(errorPoints*float64(min(f.errors, maxErrorsCounted)), "page errors: %d", f.errors)
	}
	if f.differs {
		add(differencePoints, "the restored page differed")
	}
	return score, reasons
}

func rounded(x float64) float64 { return math.Round(x*1000)/1000 + 0 }
