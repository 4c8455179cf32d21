package proof

import (
	"context"
	"fmt"
	"math"
	"time"

	"slowlane/browser/chrome"
)

const (
	// indexScale turns units of mixed work a millisecond into Lighthouse's
	// benchmark index. It comes from `go run ./bench/governor -table index`.
	indexScale = 325

	calibrationUnits = 120
	// The first rounds run before the compiler has finished, so there are at
	// least minRounds, and then as many as fit in calibrationTime.
	minRounds       = 6
	calibrationTime = 400 * time.Millisecond
)

// Calibrate measures how fast b runs scripts, on the scale of Lighthouse's
// benchmark index. It counts CPU time, not wall time, and takes the best of
// several rounds, so a busy host scores as it would when quiet. The cdp engine
// must not be throttling b.
func Calibrate(ctx context.Context, b *chrome.Browser) (index float64, err error) {
	p, err := openProbe(ctx, b, nil)
	if err != nil {
		return 0, fmt.Errorf("calibrating: %w", err)
	}
	defer p.close()
	best := math.Inf(1)
	for start, n := time.Now(), 0; n < minRounds || time.Since(start) < calibrationTime; n++ {
		t, err := p.time(ctx, "mixed", calibrationUnits)
		if err != nil {
			return 0, fmt.Errorf("calibrating: %w", err)
		}
		best = min(best, t.cpu)
	}
	return math.Round(indexScale * calibrationUnits / best), nil
}
