package farm

import (
	"context"
	"time"
)

// WaitBounds are the buckets, in seconds, in which waits for a browser are counted.
var WaitBounds = []float64{0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

// Tallies count what has happened in the whole farm, so every replica reports the same.
type Tallies struct {
	Ended map[string]uint64 // sessions, by end reason
	Runs  map[string]uint64 // measured loads, by fidelity
	// Waits counts the sessions that became ready, by the least bound that
	// holds their wait. Waited is the sum of those waits.
	Waits  map[float64]uint64
	Waited time.Duration
}

// TallyStore keeps the tallies. Those of sessions follow from their records.
type TallyStore interface {
	TallyRun(ctx context.Context, fidelity string) error
	Tallies(ctx context.Context) (Tallies, error)
}

// CountRun tallies one measured load.
func (s *Service) CountRun(ctx context.Context, f Fidelity) {
	if err := s.Store.TallyRun(ctx, f.Status); err != nil {
		s.Logger.Debug("a run was not counted", "error", err)
	}
}
