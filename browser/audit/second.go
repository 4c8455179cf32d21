package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
	"slowlane/browser/profile"
	"slowlane/browser/sourcemap"
	"slowlane/farm"
	"slowlane/farm/journey"
)

// Counting calls and sampling stacks both change a page's timings, by tens of percent and in either direction.
// So they are done in a second load, and a second round of the steps, which are fed the answers of the first.
// The site sees neither.

const (
	// mapsWithin bounds the search for all of a profile's source maps.
	mapsWithin = 20 * time.Second
	// maxSecondRound bounds the steps' second round.
	maxSecondRound = 2 * time.Minute
	// worthSampling is how long a step without a long task must take for a profile to be taken of it.
	worthSampling = 200
)

// secondLook is what a second load has found.
type secondLook struct {
	// unused has the parts of scripts that the load never ran, by URL. It is nil if that is not known.
	unused map[string][]sourcemap.Stretch
	work   *trace.Work
	// spans has the load's, and then those of the steps that could be repeated.
	spans []profile.Span
	notes []string
}

// explain adds to a load what only a second one can tell, and to its steps their functions. What fails is left
// out with a warning.
func (r *run) explain(ctx context.Context, load *diagnose.Load, mayWasteJS bool, w *walked) {
	var steps []farm.Step
	for i, s := range w.steps {
		if s.BlockingMS > 0 || s.DurationMS >= worthSampling && s.Action != farm.ActionWait {
			steps = r.Steps[:i+1]
		}
	}
	for len(steps) > 0 && len(steps) < len(r.Steps) && r.Steps[len(steps)].Action == farm.ActionWait {
		steps = r.Steps[:len(steps)+1]
	}
	sample := len(steps) > 0 || slices.ContainsFunc(load.LongTasks, func(t trace.Task) bool { return t.URL != "" })
	if !sample && !mayWasteJS {
		load.UnusedJS = map[string]float64{}
		return
	}
	var found secondLook
	var err error = ErrTraceIncomplete
	for try := 0; try < maxTries && errors.Is(err, ErrTraceIncomplete); try++ { // That is the machine's doing.
		found = secondLook{}
		r.answers.rewind()
		err = r.lookAgain(ctx, load, sample, steps, min(2*w.took+inspectTimeout, maxSecondRound), &found)
	}
	if err != nil {
		r.warn("Could not check for unused JavaScript and slow functions: %v.", err)
	}
	if found.unused != nil {
		load.UnusedJS = map[string]float64{}
	}
	for url, parts := range found.unused {
		if load.UnusedJS[url] = length(parts); load.UnusedJS[url] < diagnose.MinUnusedJS {
			delete(found.unused, url) // It is not worth fetching a map for.
		}
	}
	ctx, cancel := context.WithTimeout(ctx, mapsWithin)
	defer cancel()
	var bySpan [][]journey.Function
	load.Profile, bySpan = profile.Explain(ctx, profile.Input{Work: found.work, Spans: found.spans, Page: r.finalURL, Scripts: r.maps.Script, Unused: found.unused})
	load.Profile.Notes = append(load.Profile.Notes, found.notes...)
	for i := 1; i < len(bySpan); i++ {
		w.steps[i-1].Functions = bySpan[i]
	}
}

func (r *run) lookAgain(ctx context.Context, load *diagnose.Load, sample bool, steps []farm.Step, stepsWithin time.Duration, found *secondLook) error {
	loading, cancel := context.WithTimeout(ctx, inspectTimeout+2*farm.Millis(load.MainThreadTime))
	defer cancel()
	tab, closeTab, err := r.openReplica(loading, sample)
	if err != nil {
		return err
	}
	defer closeTab()
	p, err := startReplay(ctx, tab, &r.answers)
	if err != nil {
		return err
	}
	defer p.stop()
	var tracing *tracing
	if sample {
		if tracing, err = startTrace(loading, tab, slices.Concat(trace.WorkOnly, trace.SamplingCategories)); err != nil {
			return err
		}
		defer tracing.close(ctx)
	}
	began := time.Now()
	if err := startCoverage(loading, tab); err != nil {
		return err
	}
	if err := p.load(loading, load); err != nil {
		return err
	}
	loaded := time.Now()
	if found.unused, err = takeCoverage(loading, tab); err != nil || !sample {
		return err
	}
	legs := r.walkAgain(ctx, tab, steps, stepsWithin, found)
	reading, cancel := context.WithTimeout(ctx, analysisTimeout)
	defer cancel()
	options := r.traceOptions()
	options.Frame = string(tab.ID)
	if found.work, err = tracing.readWork(reading, options); err != nil {
		return err
	}
	found.spans = append([]profile.Span{{Period: trace.Period{Start: found.work.At(began), End: found.work.At(loaded)}}}, spansOf(legs, found.work)...)
	return nil
}

func (r *run) walkAgain(ctx context.Context, tab *chrome.Target, steps []farm.Step, within time.Duration, found *secondLook) []leg {
	if len(steps) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	t, end := r.newTour(tab, r.polls)
	defer end()
	legs, _, _ := t.take(ctx, farm.StepsRequest{Steps: steps, Snapshot: "none"}) // The legs tell how far it got.
	if n := len(legs); n < len(steps) {
		found.notes = append(found.notes, fmt.Sprintf(
			"From %s on there are no functions: that step does not work on recorded answers. Take it in a session, with profile.", steps[n].NameAt(n)))
	}
	return legs
}
