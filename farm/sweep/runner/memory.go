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

	needs needs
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
