package audit

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/audit/grade"
	"slowlane/browser/audit/trace"
	"slowlane/browser/audit/verdict"
	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/observe"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/journey"
)

// workCategories are a load's, without the screenshots.
var workCategories = slices.DeleteFunc(slices.Clone(trace.Categories), func(c string) bool { return c == trace.Screenshots })

// walked is how a run's steps went.
type walked struct {
	steps    []journey.StepTiming
	pictures []farm.FilmstripFrame
	requests map[string][]farm.AuditRequest
	inp      farm.AuditMetric
	took     time.Duration
}

// newTour prepares steps in one of the run's tabs. Its caller calls end.
func (r *run) newTour(tab *chrome.Target, polls map[string]bool) (t *tour, end func()) {
	conditions := *cmp.Or(r.Conditions, new(emulation.None()))
	t = &tour{
		browser: r.browser, tab: tab, polls: polls, traffic: newTrafficWatch(r.Options, string(tab.ID), quietWindow), begin: func() error { return nil },
		recorder: observe.NewRecorder(r.browser, func(o *chrome.Target) bool { return o.Context == tab.Context }),
		driver: interact.New(r.browser, interact.Options{
			Dir: r.Dir, Context: tab.Context, Conditions: func(*chrome.Target) emulation.Profile { return conditions },
		}),
	}
	return t, func() {
		t.driver.Close()
		t.recorder.Close()
	}
}

var errStepsTooLong = farm.Errorf(http.StatusUnprocessableEntity, farm.CodeStepFailed, "the steps took over %v together", farm.MaxJourneyTime).
	WithHint("Split the journey, or name the requests that hold it open in expect.ignore_requests.")

// walk times Options.Steps in a trace of their own, so that the load's metrics are those of a run without steps.
// A step that fails is the page's failure.
func (r *run) walk(ctx context.Context, load *observe.Recorder, partial string) (*walked, error) {
	if len(r.Steps) == 0 {
		return &walked{}, nil
	} else if partial == partialHung {
		return nil, errHung
	}
	ctx, cancel := context.WithTimeoutCause(ctx, farm.MaxJourneyTime, errStepsTooLong)
	defer cancel()
	before, _ := recorded(load)
	r.polls = pollsAmong(before, r.traffic)
	t, end := r.newTour(r.tab, r.polls)
	defer end()
	if !r.Lean { // The second load needs the bodies, also of documents that the tab has left.
		r.answers.keepBodies(ctx)
		chrome.Send(r.tab, network.ConfigureDurableMessages, network.ConfigureDurableMessagesParams{MaxTotalBufferSize: new(int64(maxKeptBodies))})
	}
	var tracing *tracing
	untime := func() {}
	t.before, t.pictures = before, r.Pictures
	t.begin = func() (err error) {
		if tracing, err = startTrace(ctx, r.tab, workCategories); err == nil {
			untime = r.Timed()
		}
		return err
	}
	started := time.Now()
	legs, reply, err := t.take(ctx, farm.StepsRequest{Steps: r.Steps, Snapshot: "none"})
	untime()
	if tracing != nil {
		defer tracing.close(ctx)
	}
	if err != nil {
		return nil, err
	} else if reply.Code != "" {
		return nil, farm.Errorf(http.StatusUnprocessableEntity, farm.CodeStepFailed, "%s", reply.Message).WithHint("Try the steps on this page in a session.")
	}
	w := &walked{took: time.Since(started), inp: farm.AuditMetric{ID: farm.MetricINP, Unit: "ms", Reason: "no step was a click, a tap or a key press"}}
	work, err := tracing.readWork(ctx, r.traceOptions())
	if err != nil {
		return nil, err
	}
	var warnings []string
	w.steps, warnings = t.describe(legs, work)
	r.warnings = append(r.warnings, warnings...)
	if len(work.Interactions) > 0 {
		w.inp.Value, w.inp.Reason = new(farm.Round(trace.INP(work.Interactions).Length(), 0)), ""
		grade.ScoreINP(&w.inp)
	}
	for i, l := range legs {
		w.pictures = append(w.pictures, farm.FilmstripFrame{TimeMS: w.steps[i].StartMS + w.steps[i].DurationMS, JPEG: l.picture})
	}
	w.requests = t.slowestRequests(legs)
	r.answers.add(t.recorder)
	r.judgeSteps(ctx, t, legs)
	return w, nil
}

// judgeSteps keeps a step that failed quickly from passing for a fast one.
func (r *run) judgeSteps(ctx context.Context, t *tour, legs []leg) {
	for i, l := range legs {
		if l.Action != farm.ActionWait {
			problems, warnings := verdict.JudgeStep(l.NameAt(i), verdict.Evidence{Asked: r.URL, Shown: l.URL, Requests: t.requestsOf(l.Input, l.ended)}, r.Expect)
			r.problems, r.warnings = append(r.problems, problems...), append(r.warnings, warnings...)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	thrown, _ := r.uncaughtErrors(ctx) // A tab that has closed has none to tell.
	if !slices.ContainsFunc(legs, func(l leg) bool { return l.NewDocument }) {
		thrown = thrown[min(len(thrown), r.uncaught):]
	}
	if len(thrown) > 0 {
		r.uncaught += len(thrown)
		r.warn("During the steps: %s", verdict.Uncaught(r.translated(ctx, thrown)))
	}
}

// addTo puts the steps into their run's report.
func (w *walked) addTo(run *farm.AuditRun) {
	if len(w.steps) > 0 {
		run.Report.Journey, run.Report.Metrics, run.StepPictures = w.steps, append(run.Report.Metrics, w.inp), w.pictures
		run.StepRequests = w.requests
		grade.Advise(&run.Report)
	}
}
