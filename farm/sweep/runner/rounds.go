package runner

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"

	"slowlane/farm"
	"slowlane/farm/audit"
	"slowlane/farm/session"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

// With variants, a turn is a round: a run of the base and of each variant that is not settled yet. It holds one
// browser at a time. The turns of a cell that is settled are recorded with no runs.

// The first rounds of a cell keep more than their figures.
const (
	// costedRounds keep each request's cost, which tells what grew.
	costedRounds, watchedRounds = 12, 3
	// picturedRounds of a trial keep their look and their filmstrip.
	picturedRounds = 3
	// usualRounds is what an estimate of time reckons with.
	usualRounds = 12
)

func (g *grid) keepsCosts(at spot) bool {
	return g.Watched && at.round < watchedRounds || len(g.Sides) > 0 && !g.Trial && at.round < costedRounds
}

// sidedRun is a stored run of a sweep with variants.
type sidedRun struct {
	results.Run
	Variant int `json:"variant,omitempty"`
}

// test is how the sweep's variants are compared.
func (g *grid) test() results.PairedTest {
	if g.Trial { // Each of its variants is a question of its own.
		return results.PairedTest{CompareOptions: g.Compare, Cells: 1, ForGain: true}
	}
	return results.PairedTest{CompareOptions: g.Compare, Cells: g.cells() / len(g.Sides) * (len(g.Sides) - 1)}
}

// side is what a variant changes of a run: its address and its site. Without variants there is one side.
func (g *grid) side(at spot, variant int) (address string, site farm.Site) {
	address, site = cmp.Or(g.WholeURLs[g.url(at)], g.url(at)), g.Site
	if len(g.Variants) == 0 {
		return address, site
	}
	v := g.Variants[variant]
	site.Rules, site.RecordingID = slices.Concat(v.Rules, site.Rules), cmp.Or(v.RecordingID, site.RecordingID)
	if variant > 0 {
		address = sweep.Rebase(address, g.Variants[0].BaseURL, v.BaseURL)
	}
	return address, site
}

// unsettled lists the variants of a turn's cell, other than the base, that need more rounds. It goes by the
// rounds before the first that is missing, as the sweep's comparison will.
func (w *Worker) unsettled(ctx context.Context, k *known, turn Turn) (open []int, err error) {
	g, at := k.grid, k.spotOf(turn)
	if w.isSettled(k, at) {
		return nil, nil
	}
	var earlier []Turn
	for before := at; len(earlier) < at.round; {
		before.round = len(earlier)
		earlier = append(earlier, g.turnOf(turn.Sweep, before))
	}
	stored, err := w.Store.Turns(ctx, earlier)
	cells := make([]results.Cell, len(g.Sides))
	for i := 0; err == nil && i < len(stored) && stored[i].Turn == earlier[i]; i++ {
		var runs []sidedRun
		runs, err = runsOf(stored[i])
		for _, run := range runs {
			cells[run.Variant].Runs = append(cells[run.Variant].Runs, run.Run)
		}
	}
	for i := range cells {
		cells[i].URL = g.url(at)
		cells[i].Summarize(nil)
		if i > 0 && !g.test().Settled(&cells[0], &cells[i], [2]results.Side{g.Sides[0], g.Sides[i]}) {
			open = append(open, i)
		}
	}
	if err == nil && open == nil {
		w.noteSettled(k, at)
	}
	return open, err
}

// tryRound is try for a sweep with variants. A round's runs all take the worker of its first, so that hosts do not differ within a pair.
func (w *Worker) tryRound(ctx context.Context, k *known, claim Claim) (why string) {
	open, err := w.unsettled(ctx, k, claim.Turn)
	if err != nil {
		return w.later(ctx)
	}
	if len(open) > 0 {
		open = append(open, 0)
	}
	rand.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
	var taken []sidedLoad
	worker := ""
	for _, variant := range open {
		l := w.takeSide(ctx, k, claim, variant, worker)
		if worker = cmp.Or(worker, l.Worker); l.Err == nil && l.Worker != worker {
			l.Err = farm.Errorf(http.StatusServiceUnavailable, farm.CodeRunLost, "the worker of its round has gone").WithHint("Check the workers' logs and memory.")
		}
		switch {
		case ctx.Err() != nil || isBusy(l.Err):
			return w.later(ctx)
		case isLost(l.Load) && claim.Lost < maxLosses-1:
			return w.lost(ctx, claim, l.Err)
		}
		taken = append(taken, l)
		if still, err := w.unsettled(ctx, k, claim.Turn); err == nil && len(still) == 0 { // Earlier rounds have ended meanwhile.
			taken = nil
			break
		}
	}
	w.store(ctx, k.grid, claim, taken)
	return ""
}

// takeSide measures one run of a round, again if it was contended and the plan allows.
func (w *Worker) takeSide(ctx context.Context, k *known, claim Claim, variant int, worker string) sidedLoad {
	at := k.spotOf(claim.Turn)
	for retries := 0; ; retries++ {
		placing := session.Placing{Need: k.needs.of(k.grid, at, retries), On: worker}
		loads, err := w.measureUnlessLost(ctx, k, claim, variant, placing)
		if err != nil {
			loads = []audit.Load{{Err: err}}
		}
		if contended := k.needs.note(k.grid, at, loads); !contended || retries == k.Retries {
			return sidedLoad{loads[0], variant, retries}
		}
	}
}
