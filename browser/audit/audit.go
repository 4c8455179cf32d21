// Package audit is the native engine: it loads a page once under the conditions that are in force,
// and reports how slow it was and why. It never throttles anything itself.
//
//	Run ── prime the cache (warm runs)
//	    ├─ timed load: a trace and the network log, until the page is quiet (quiet.go)
//	    ├─ untimed: read the trace (trace), see that it is the right page (verdict)
//	    ├─ timed steps, each until the page is at rest (steps.go, tour.go)
//	    ├─ untimed: all again on recorded answers, for unused code and slow functions (second.go)
//	    └─ metrics and findings (diagnose), scores and advice (grade)
package audit

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/browser/sourcemap"
	"slowlane/emulation"
	"slowlane/farm"
)

const (
	// DefaultTimeout is how long a page may take to load and go quiet.
	DefaultTimeout = 45 * time.Second
	// analysisTimeout bounds all that follows the timed load.
	analysisTimeout = 60 * time.Second
)

//go:embed watch.js
var watchScript string

// Options say what to measure.
type Options struct {
	URL string
	// NewTab opens a blank tab in a private context, whose cache is empty. Run closes it.
	NewTab func(context.Context) (*chrome.Target, error)
	// NewReplica opens one for the second load, in another context that starts as the first did and reaches no
	// network. With slowed, its CPU is as slow as the timed load's. Without NewReplica, NewTab is called again.
	NewReplica func(ctx context.Context, slowed bool) (tab *chrome.Target, dispose func(), err error)
	// Client, if set, fetches source maps as a tab's page would. SourceMaps are used in place of the site's.
	Client     func(*chrome.Target) *http.Client
	SourceMaps sourcemap.Supplied
	// Warm loads the page once before the timed load.
	Warm bool
	// Expect says what the right page looks like.
	Expect farm.Expect
	// Timeout bounds each load; zero means DefaultTimeout.
	Timeout time.Duration
	// Desktop picks the desktop scoring curves.
	Desktop bool
	// RoundTrip is the delay that the link engine adds to each answer of a server.
	RoundTrip time.Duration
	// Timed, if set, is called just before the timed load, and what it returns just after it.
	Timed func() (end func())
	// Trace and HAR, if set, get those files, with secret headers redacted.
	Trace, HAR io.Writer
	// Video, if set, gets one of the timed load and the steps.
	Video io.Writer
	// Comment goes into the HAR.
	Comment string
	// Engine, if set, takes the place of the native engine.
	Engine Engine
	// Lean leaves out the search for unused code and slow functions, which costs a second load.
	Lean bool
	// Ready, if set, is called when all is prepared, and the timed load waits for it to return.
	Ready func(context.Context) error
	// Steps follow the load. Their waits suit Conditions, and their uploads are kept in Dir.
	Steps      []farm.Step
	Conditions *emulation.Profile
	Dir        string
	// Pictures asks for one of the screen after each step.
	Pictures bool
	// Look asks for what the page shows in the end.
	Look bool
}

// Engine loads and measures the page in a tab that Run has prepared. The tab's requests still go into the HAR.
type Engine func(context.Context, Stage) (*farm.AuditRun, error)

// Stage is what Run gives an Engine.
type Stage struct {
	Tab *chrome.Target
	// SaveTrace takes the engine's trace.
	SaveTrace func(io.Reader) error
	// Relayed says, by URL, how many bytes service workers have fetched to answer the page.
	Relayed func() map[string]float64
}

// run is one call of Run.
type run struct {
	Options
	browser  *chrome.Browser
	tab      *chrome.Target
	finalURL string
	problems []farm.Problem
	uncaught int
	content  *farm.PageContent
	warnings []string

	traceFile *trace.File // nil without Options.Trace
	answers   recording
	maps      *sourcemap.Resolver
	// traffic has watched the last load, and polls is what that has found to go on for ever.
	traffic *trafficWatch
	polls   map[string]bool
}

// Run measures one load. The metadata's device, conditions and fidelity are left to the caller. A page
// that cannot be measured gives a *farm.Error; one that painted but did not settle gives a partial report.
func Run(ctx context.Context, b *chrome.Browser, o Options) (*farm.AuditRun, error) {
	if err := errors.Join(farm.CheckURL(o.URL), o.Expect.Check()); err != nil {
		return nil, farm.AsError(err)
	}
	b.Secrets.LearnURL(o.URL)
	r := &run{Options: o, browser: b}
	r.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	if r.Timed == nil {
		r.Timed = func() func() { return func() {} }
	}
	tab, err := r.NewTab(ctx)
	if err != nil {
		return nil, err
	}
	defer r.closeTab(ctx, tab)
	if err := r.prepare(ctx, tab); err != nil {
		return nil, err
	}
	var client *http.Client
	if o.Client != nil {
		client = o.Client(tab)
	}
	r.tab, r.maps = tab, sourcemap.NewResolver(r.answers.script, client)
	r.maps.Supply(o.SourceMaps)
	if o.Trace != nil {
		r.traceFile = trace.NewFile(o.Trace)
	}
	result, err := r.measure(ctx)
	if err != nil && tab.Crashed() {
		return nil, errCrashed
	}
	return result, err
}

func (r *run) closeTab(ctx context.Context, tab *chrome.Target) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = r.browser.CloseTab(ctx, tab) // its context is disposed of anyway
}

// openReplica opens the tab of the second load.
func (r *run) openReplica(ctx context.Context, slowed bool) (tab *chrome.Target, dispose func(), err error) {
	if r.NewReplica != nil {
		tab, dispose, err = r.NewReplica(ctx, slowed)
	} else {
		tab, err = r.NewTab(ctx)
		dispose = func() { r.closeTab(ctx, tab) }
	}
	if err != nil {
		return nil, nil, err
	}
	if err := r.prepare(ctx, tab); err != nil {
		dispose()
		return nil, nil, err
	}
	return tab, dispose, nil
}

// prepare makes a tab report on its life, and lets nothing in it wait for a person.
func (r *run) prepare(ctx context.Context, tab *chrome.Target) error {
	chrome.On(tab.Session, page.JavascriptDialogOpening, func(page.EventJavascriptDialogOpening) {
		chrome.Send(tab, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
	})
	if err := wait(ctx,
		tab.Send(page.CommandEnable, nil),
		chrome.Send(tab, page.SetLifecycleEventsEnabled, page.SetLifecycleEventsEnabledParams{Enabled: true}),
		chrome.Send(tab, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: watchScript}),
		r.browser.DenyDownloads(tab.Context),
	); err != nil {
		return fmt.Errorf("preparing the tab: %w", err)
	}
	return nil
}

// owns reports whether t works for the audited page. Its popups do not.
func (r *run) owns(t *chrome.Target) bool {
	return t.Context == r.tab.Context && (t.Tab == r.tab || t.Tab == nil)
}

// prime fills the cache, and leaves the tab blank.
func (r *run) prime(ctx context.Context) error {
	recorder := observe.NewRecorder(r.browser, r.owns)
	defer recorder.Close()
	end, err := r.load(ctx, recorder, primingWindow)
	if err != nil {
		return r.explainBlank(ctx, err, recorder)
	}
	if end.partial == partialHung {
		return errHung
	} else if end.reason != "" {
		r.warn("The load that warmed the cache ended early: %s.", end.reason)
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	return chrome.Do(ctx, r.tab, page.Navigate, page.NavigateParams{URL: "about:blank"})
}

func (r *run) measure(ctx context.Context) (*farm.AuditRun, error) {
	cache, engine := farm.CacheCold, r.native
	if r.Warm {
		cache = farm.CacheWarm
		if err := r.prime(ctx); err != nil {
			return nil, err
		}
	} else if proxy := r.browser.Proxy(); proxy != nil {
		proxy.FlushDNS()
	}
	if r.Engine != nil {
		engine = r.foreign
	}
	recorder := observe.NewRecorder(r.browser, r.owns)
	defer recorder.Close()
	result, err := r.filmed(ctx, func() (*farm.AuditRun, error) { return engine(ctx, recorder) })
	if err == nil && r.traceFile != nil {
		err = r.traceFile.Close()
	}
	if err != nil {
		return nil, r.explainBlank(ctx, err, recorder)
	}
	if r.Look {
		if result.Look, err = r.look(ctx); err != nil {
			r.warn("Could not see what the page showed in the end: %v.", err)
		}
	}
	result.Metadata.FinalURL, result.Report.Problems = r.finalURL, r.problems
	result.Report.Diagnostics.UncaughtErrors, result.Report.Diagnostics.Content = r.uncaught, r.content
	result.Report.Warnings = append(result.Report.Warnings, r.warnings...)
	result.Metadata.Cache, result.Metadata.Browser, result.Metadata.Rules = cache, r.browser.Version().Product, farm.MeasuringRules
	if r.HAR != nil {
		if _, err := recorder.WriteHAR(ctx, r.HAR, observe.HAROptions{Comment: r.Comment}); err != nil {
			return nil, fmt.Errorf("saving the HAR: %w", err)
		}
	}
	return result, nil
}

func (r *run) traceOptions() trace.Options {
	return trace.Options{Frame: string(r.tab.ID), Copy: r.traceFile, Secrets: &r.browser.Secrets}
}

func (r *run) foreign(ctx context.Context, recorder *observe.Recorder) (*farm.AuditRun, error) {
	result, err := r.runEngine(ctx, recorder)
	if err != nil {
		return nil, err
	}
	recorder.Close()
	r.Lean = true // There is no second load.
	w, err := r.walk(ctx, recorder, result.Report.Partial)
	if err != nil {
		return nil, err
	}
	w.addTo(result)
	return result, nil
}

// runEngine stops Options.Engine as soon as the document has failed: Lighthouse would go on waiting for a paint.
func (r *run) runEngine(ctx context.Context, recorder *observe.Recorder) (*farm.AuditRun, error) {
	defer r.Timed()()
	if err := r.tab.Flush(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for tick := time.Tick(5 * pollEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				requests, _ := recorder.Requests()
				if err := r.documentFailure(requests); err != nil {
					cancel(err)
				}
			}
		}
	})
	result, err := r.Engine(ctx, Stage{
		Tab:       r.tab,
		SaveTrace: func(raw io.Reader) error { return trace.Redact(raw, r.traceOptions()) },
		Relayed: func() map[string]float64 {
			requests, _ := recorder.Requests()
			return relayedBytes(requests)
		},
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return result, r.judge(ctx, recorder, result.Report.Partial != "")
}

func (r *run) native(ctx context.Context, recorder *observe.Recorder) (*farm.AuditRun, error) {
	metadata := farm.AuditMetadata{URL: r.URL, Engine: farm.EngineNative, FormFactor: "mobile", Timestamp: time.Now().UTC().Truncate(time.Millisecond)}
	if r.Desktop {
		metadata.FormFactor = "desktop"
	}
	if r.Ready != nil {
		if err := r.Ready(ctx); err != nil {
			return nil, err
		}
	}
	tracing, err := startTrace(ctx, r.tab, trace.Categories)
	if err != nil {
		return nil, err
	}
	defer tracing.close(ctx)
	untime := r.Timed()
	end, err := r.load(ctx, recorder, quietWindow)
	recorder.Close()
	tracing.stop()
	untime()
	if err != nil {
		return nil, err
	}

	load, mayWasteJS, err := r.analyse(ctx, tracing, recorder, &end)
	if err != nil {
		return nil, err
	}
	w, err := r.walk(ctx, recorder, end.partial)
	if err != nil {
		return nil, err
	}
	if !load.Hung && !r.Lean {
		r.explain(ctx, load, mayWasteJS, w)
	}
	metadata.FinalURL = r.finalURL
	result := load.Run(metadata)
	result.Report.Partial, result.Report.Measures = end.partial, longestMeasures(load.Measures)
	w.addTo(result)
	return result, nil
}

// analyse reads the timed load, and looks at the page that it has left.
func (r *run) analyse(ctx context.Context, tracing *tracing, recorder *observe.Recorder, end *ending) (load *diagnose.Load, mayWasteJS bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, analysisTimeout)
	defer cancel()
	requests, dropped := recorded(recorder)
	if dropped > 0 {
		return nil, false, pageError(farm.CodeTooManyRequests, "Audit a page that makes fewer.", "the page made more than the %d requests that a run records", len(requests))
	}
	options := r.traceOptions()
	if i := slices.IndexFunc(requests, func(q observe.Request) bool { return string(q.ChromeID) == end.document }); i >= 0 {
		options.Document, options.Requested = end.document, requests[i].Start*1000
	}
	if i := slices.IndexFunc(requests, func(q observe.Request) bool { return q.Navigation }); i >= 0 {
		options.FirstRequested = requests[i].Start * 1000
	}
	page, err := tracing.read(ctx, options)
	if err == nil {
		load, err = r.assemble(page, requests, end)
	}
	if err == nil {
		err = r.judge(ctx, recorder, end.partial != "")
	}
	if err != nil {
		return nil, false, err
	}
	return load, r.inspect(ctx, load), nil
}

func (r *run) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}
