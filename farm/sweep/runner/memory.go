package runner

import (
	"context"
	"time"

	"slowlane/farm/access"
)

const (
	// forgetAfter is how long a worker keeps the grid of a sweep of which it gets no turn.
	forgetAfter = 10 * time.Minute
	// regrowWithin is how long load steps wait for a farm that has become too small for them.
	regrowWithin = 5 * time.Minute
	// strainStep is how many quiet turns make up for a contended one.
	strainStep = 8
)

// known is what a worker remembers of a sweep between its turns.
type known struct {
	*grid
	caller access.Caller
	// unreadable says why the grid lacks its secret.
	unreadable error

	// Guarded by Worker.mu.
	used     time.Time
	tooLarge map[stepKind]time.Time // since when
	strain   int                    // rises by strainStep with each contended turn, and falls by 1 with any other
}

// stepKind is what decides whether a load step fits the farm.
type stepKind struct {
	cpu   string
	users int
}

func (r *Worker) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, k := range r.known {
		if time.Since(k.used) > forgetAfter {
			delete(r.known, id)
		}
	}
}

func (r *Worker) recall(ctx context.Context, claim Claim) (*known, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.known[claim.Instance]
	if k == nil {
		record, err := r.Store.Sweep(ctx, claim.Sweep)
		if err != nil {
			return nil, err
		}
		content, err := r.Store.SweepContent(ctx, claim.Sweep)
		if err != nil {
			return nil, err
		}
		k = &known{caller: record.Caller, tooLarge: map[stepKind]time.Time{}}
		if k.grid, err = gridOf(content); err != nil {
			return nil, err
		}
		k.unreadable, r.known[claim.Instance] = k.openSecret(content.Secret, claim.Sweep, r.Keys), k
	}
	k.used = time.Now()
	return k, nil
}

// mayRegrow notes whether a load step was too large for the farm, and reports whether it is to wait.
func (r *Worker) mayRegrow(k *known, at spot, tooLarge bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	kind := stepKind{k.Columns[at.column].Name.CPU(), k.Users[at.step]}
	if !tooLarge {
		delete(k.tooLarge, kind)
	} else if k.tooLarge[kind].IsZero() {
		k.tooLarge[kind] = time.Now()
	}
	return tooLarge && time.Since(k.tooLarge[kind]) < regrowWithin
}

func (r *Worker) noteContention(k *known, contended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if contended {
		k.strain = min(k.strain+strainStep, 4*strainStep)
	} else {
		k.strain = max(k.strain-1, 0)
	}
}

// minShare gives a run a whole core if it was contended, or if its sweep's runs often are. Short runs
// start browsers so often that the governor's smaller share leaves too little for that.
func (r *Worker) minShare(k *known, claim Claim) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if claim.Contended > 0 || k.strain > strainStep {
		return 1
	}
	return 0
}

// indexOf is a worker's calibration, or 0 if it is not known.
func (r *Worker) indexOf(ctx context.Context, worker string) float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.indexes[worker] == 0 {
		if ledger, err := r.Sessions.Ledger(ctx); err == nil {
			r.indexes = map[string]float64{}
			for _, w := range ledger.Workers {
				r.indexes[w.ID] = w.Index
			}
		}
	}
	return r.indexes[worker]
}
