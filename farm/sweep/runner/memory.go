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
	settled  map[int]bool           // by grid.cell
	strain   int                    // rises by strainStep with each contended turn, and falls by 1 with any other
}

// stepKind is what decides whether a load step fits the farm.
type stepKind struct {
	cpu   string
	users int
}

func (w *Worker) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, k := range w.known {
		if time.Since(k.used) > forgetAfter {
			delete(w.known, id)
		}
	}
}

func (w *Worker) recall(ctx context.Context, claim Claim) (*known, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	k := w.known[claim.Instance]
	if k == nil {
		record, err := w.Store.Sweep(ctx, claim.Sweep)
		if err != nil {
			return nil, err
		}
		content, err := w.Store.SweepContent(ctx, claim.Sweep)
		if err != nil {
			return nil, err
		}
		k = &known{caller: record.Caller, tooLarge: map[stepKind]time.Time{}, settled: map[int]bool{}}
		if k.grid, err = gridOf(content); err != nil {
			return nil, err
		}
		k.unreadable, w.known[claim.Instance] = k.openSecret(content.Secret, claim.Sweep, w.SealKeys), k
	}
	k.used = time.Now()
	return k, nil
}

// mayRegrow notes whether a load step was too large for the farm, and reports whether it is to wait.
func (w *Worker) mayRegrow(k *known, at spot, tooLarge bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	kind := stepKind{k.Columns[at.column].Name.CPU(), k.Users[at.step]}
	if !tooLarge {
		delete(k.tooLarge, kind)
	} else if k.tooLarge[kind].IsZero() {
		k.tooLarge[kind] = time.Now()
	}
	return tooLarge && time.Since(k.tooLarge[kind]) < regrowWithin
}

func (w *Worker) isSettled(k *known, at spot) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return k.settled[k.cell(at)]
}

func (w *Worker) noteSettled(k *known, at spot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	k.settled[k.cell(at)] = true
}

func (w *Worker) noteContention(k *known, contended bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if contended {
		k.strain = min(k.strain+strainStep, 4*strainStep)
	} else {
		k.strain = max(k.strain-1, 0)
	}
}

// minShare gives a run a whole core if it was contended, or if its sweep's runs often are. Short runs
// start browsers so often that the governor's smaller share leaves too little for that.
func (w *Worker) minShare(k *known, contendedTries int) float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if contendedTries > 0 || k.strain > strainStep {
		return 1
	}
	return 0
}

// indexOf is a worker's calibration, or 0 if it is not known.
func (w *Worker) indexOf(ctx context.Context, worker string) float64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.indexes[worker] == 0 {
		if ledger, err := w.Sessions.Ledger(ctx); err == nil {
			w.indexes = map[string]float64{}
			for _, other := range ledger.Workers {
				w.indexes[other.ID] = other.Index
			}
		}
	}
	return w.indexes[worker]
}
