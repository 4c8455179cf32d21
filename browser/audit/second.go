package audit

import (
	"context"
	"errors"
	"fmt"
	"math"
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
// The site sees neither. The trace gets that round after the timed one, and DevTools draws it on a track of its own.

const (
	// mapsWithin bounds the search for all of a profile's source maps.
	mapsWithin = 20 * time.Second
	// maxSecondRound bounds the steps' second round.
	maxSecondRound = 2 * time.Minute
	// worthSampling is how long a step without a long task must take for a profile to be taken of it.
	worthSampling = 200
	// V8 inlines no function whose calls it has yet to report, so counting can make a hot loop several times as slow.
	// A load whose long tasks it has stretched by this factor, and by worthSampling, is sampled again without.
	stretched = 1.5
)

// secondLook is what a second load is to do, and what it has found.
type secondLook struct {
	count, sample bool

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
	look := func(count bool) (found secondLook, err error) {
		err = ErrTraceIncomplete
		for try := 0; try < maxTries && errors.Is(err, ErrTraceIncomplete); try++ { // That is the machine's doing.
			found = secondLook{count: count, sample: sample}
			r.answers.rewind()
			err = r.lookAgain(ctx, load, steps, min(2*w.took+inspectTimeout, maxSecondRound), &found)
		}
		return found, err
	}
	found, err := look(mayWasteJS)
	if err == nil && found.isStretched(load) {
		if again, err := look(false); err == nil {
			found.work, found.spans, found.notes = again.work, again.spans, again.notes
		} else {
			found.notes = append(found.notes, "The load's times are too high: the search for unused code slowed it, and it could not be sampled again.")
		}
	}
	if err != nil {
		r.warn("Could not check for unused JavaScript and slow functions: %v.", err)
	}
	if found.unused != nil || !mayWasteJS {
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

// isStretched reports whether counting has spoiled the samples of the load.
func (l secondLook) isStretched(timed *diagnose.Load) bool {
	if !l.count || !l.sample {
		return false
	}
	sum := func(tasks []trace.Task, until float64) (ms float64) {
		for _, t := range tasks {
			if t.Start < until {
				ms += t.End - t.Start
			}
		}
		return ms
	}
	return sum(l.work.LongTasks, l.spans[0].End) > stretched*sum(timed.LongTasks, math.Inf(1))+worthSampling
}

func (r *run) lookAgain(ctx context.Context, load *diagnose.Load, steps []farm.Step, stepsWithin time.Duration, found *secondLook) error {
	loading, cancel := context.WithTimeout(ctx, inspectTimeout+2*farm.Millis(load.MainThreadTime))
	defer cancel()
	tab, closeTab, err := r.openReplica(loading, found.sample)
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
	if found.sample {
		if tracing, err = startTrace(loading, tab, slices.Concat(trace.WorkOnly, trace.SamplingCategories)); err != nil {
			return err
		}
		defer tracing.close(ctx)
	}
	began := time.Now()
	if found.count {
		if err := startCoverage(loading, tab); err != nil {
			return err
		}
	}
	if err := p.load(loading, load); err != nil {
		return err
	}
	loaded := time.Now()
	if found.count {
		found.unused, err = takeCoverage(loading, tab)
	}
	if err != nil || !found.sample {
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
