package audit

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/chromedp/cdproto/profiler"

	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/observe"
	"slowlane/browser/profile"
	"slowlane/browser/sourcemap"
	"slowlane/farm"
)

// profiledStepWithin is how long a profile waits for the page to come to rest after a step.
const profiledStepWithin = 20 * time.Second

// Session is the parts of a lease agent that take its user's own steps.
type Session struct {
	Driver   *interact.Driver
	Requests *observe.Recorder
	Maps     *sourcemap.Resolver
}

// Profile takes steps in the session's own tab, and samples them. They cannot be taken twice, so their
// durations include what sampling costs.
func (m *Measurer) Profile(ctx context.Context, s Session, req farm.StepsRequest) (reply farm.StepsReply, err error) {
	done, err := m.takeTurn(ctx)
	if err != nil {
		return reply, err
	}
	defer done()
	tab, err := s.Driver.Tab(req.TabID)
	if err != nil {
		return reply, err
	}
	before, _ := recorded(s.Requests)
	t := &tour{
		browser: m.Browser, tab: tab, driver: s.Driver, before: before, polls: pollsAmong(before, nil),
		recorder: observe.NewRecorder(m.Browser, func(o *chrome.Target) bool { return o.Tab == tab }),
		traffic:  newTrafficWatch(Options{URL: tab.URL(), Timeout: profiledStepWithin}, string(tab.ID), quietWindow),
	}
	defer t.recorder.Close()
	var tracing *tracing
	var began time.Time
	t.begin = func() (err error) {
		forgetOptimisedCode(tab)
		tracing, err = startTrace(ctx, tab, slices.Concat(workCategories, trace.SamplingCategories))
		began = time.Now()
		return err
	}
	if req.Profile && req.Query == "" {
		req.Snapshot = cmp.Or(req.Snapshot, "none")
	}
	legs, reply, err := t.take(ctx, req)
	if tracing != nil {
		defer tracing.close(ctx)
	}
	if err != nil {
		return reply, err
	}
	if fidelity := m.Monitor.Since(began); fidelity.Contended() {
		reply.Notes = append(reply.Notes, "the CPU was contended, so these times are too slow")
	}
	work, err := m.readAndKeep(ctx, tracing, req.Trace, &reply)
	if err != nil { // The steps have been taken, and their caller must hear how they went.
		reply.Notes = append(reply.Notes, "no profile: "+farm.AsError(err).Message)
		return reply, context.Cause(ctx)
	}
	if req.Profile {
		mapping, cancel := context.WithTimeout(ctx, mapsWithin)
		defer cancel()
		found, bySpan := profile.Explain(mapping, profile.Input{Work: work, Spans: spansOf(legs, work), Page: tab.URL(), Scripts: s.Maps.Script})
		steps, warnings := t.describe(legs, work)
		for i := range steps {
			reply.Results[i].DurationMS = steps[i].DurationMS
			if len(steps) > 1 {
				steps[i].Functions = bySpan[i][:min(len(bySpan[i]), 1)]
			}
		}
		reply.Profile, reply.Notes = &farm.StepsProfile{Profile: found, Journey: steps}, append(reply.Notes, warnings...)
	}
	return reply, nil
}

// forgetOptimisedCode has V8 compile anew. Its sampler cannot name a hot loop that was compiled before it started, and
// would blame the caller. Starting to take coverage is the one command that drops such code.
func forgetOptimisedCode(tab *chrome.Target) {
	for _, command := range []string{profiler.CommandEnable, profiler.CommandStartPreciseCoverage, profiler.CommandDisable} {
		tab.Send(command, nil)
	}
}

// readAndKeep reads the trace of a session's steps, and with keep hands it to the farm.
func (m *Measurer) readAndKeep(ctx context.Context, tracing *tracing, keep bool, reply *farm.StepsReply) (work *trace.Work, err error) {
	ctx, cancel := context.WithTimeout(ctx, analysisTimeout)
	defer cancel()
	o := trace.Options{Frame: string(tracing.tab.ID), Secrets: &m.Browser.Secrets}
	if !keep {
		return tracing.readWork(ctx, o)
	}
	file, err := m.Files.Create("trace", traceName, "application/json", func(w io.Writer) (err error) {
		o.Copy = trace.NewFile(w)
		work, err = tracing.readWork(ctx, o)
		return cmp.Or(err, o.Copy.Close())
	})
	if err == nil {
		reply.Trace = &farm.AuditArtifact{Kind: "trace", ID: file.ID, SizeBytes: file.Bytes}
	}
	return work, withoutPath(err)
}
