package observe

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/performance"

	"slowlane/browser/chrome"
	"slowlane/farm"
	"slowlane/internal/clip"
)

//go:embed vitals.js
var vitalsScript string

// instrument starts to time each document of a tab, or of a frame that has a process of its own.
func instrument(t *chrome.Target) {
	chrome.Send(t, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{
		Source: vitalsScript, WorldName: worldName, RunImmediately: new(t != t.Tab),
	})
	if t == t.Tab {
		t.Send(performance.CommandEnable, nil)
	}
}

// untimed keeps what work does to a page out of its vitals. A capture beyond the
// viewport paints what no user saw, which would else become the LCP.
func untimed(ctx context.Context, tab *chrome.Target, work func() error) error {
	const lastFrames = 250 * time.Millisecond
	ignore := func(d time.Duration) error {
		return askFrame(ctx, tab, tab.FrameID(), fmt.Sprintf("%sslowlaneIgnore(%d)", vitalsScript, d.Milliseconds()), new(any))
	}
	if err := ignore(pagePatience); err != nil {
		return err
	}
	defer ignore(lastFrames) //nolint:errcheck // a page that does not answer now stops ignoring by itself
	return work()
}

// timings is what vitals.js returns. Times are in ms from the navigation's start.
type timings struct {
	URL                      string
	Age                      float64
	Restored                 bool
	TTFB, FCP, LCP, CLS, INP *timing
	ContentLoaded, Loaded    *float64
	LongTaskCount            int
	Blocking                 float64
	LongTasks                []struct {
		Start, Duration float64
		Script          string
	}
}

type timing struct {
	Value                  float64
	Selector, URL, Content string
}

// readTimings also starts the reply that will carry them.
func (c call) readTimings(ctx context.Context, tab *chrome.Target) (t timings, reply farm.Observation, err error) {
	// A document that started before the script was added gets it now, and
	// answers from the entries that Chrome has buffered.
	frames, err := json.Marshal(askFrames(ctx, c.browser, tab, vitalsScript+"slowlaneFrame()"))
	if err != nil {
		return t, reply, err
	}
	if err := askFrame(ctx, tab, tab.FrameID(), fmt.Sprintf("%sslowlaneTimings(%s)", vitalsScript, frames), &t); err != nil {
		return t, reply, err
	}
	if t.URL == "about:blank" || strings.HasPrefix(t.URL, "chrome-error:") {
		return t, reply, farm.Errorf(http.StatusConflict, farm.CodeNoPage, "tab %d has loaded no page to time", tab.TabID).WithHint("Navigate to one first.")
	}
	if t.LCP != nil {
		t.LCP.URL = c.text(t.LCP.URL)
	}
	for i, task := range t.LongTasks {
		t.LongTasks[i].Script = c.text(task.Script)
	}
	t.URL = clip.JSON(c.text(t.URL), 500)
	return t, c.timed(tab.TabID, time.Now().Add(-farm.Millis(t.Age))), nil
}

func (c call) vitals(ctx context.Context) (result, error) {
	var reply farm.Observation
	err := c.withTab(ctx, func(ctx context.Context, tab *chrome.Target) (err error) {
		var t timings
		if t, reply, err = c.readTimings(ctx, tab); err != nil {
			return err
		}
		c.countAddedLatency(tab, &t)
		const unpainted = "the page has painted no content"
		noTTFB, noFCP, noLCP := "the page came from no server", unpainted, unpainted
		if t.FCP != nil {
			noLCP = "nothing that counts was painted before the first input"
		}
		if t.Restored {
			const restored = "the page came back from the back/forward cache"
			t.TTFB, t.FCP, t.LCP, noTTFB, noFCP, noLCP = nil, nil, nil, restored, restored, restored
		}
		reply.Vitals = &farm.Vitals{
			URL: t.URL, TabID: tab.TabID,
			TTFB: t.TTFB.vital("ms", 800, 1800, noTTFB),
			FCP:  t.FCP.vital("ms", 1800, 3000, noFCP),
			LCP:  t.LCP.vital("ms", 2500, 4000, noLCP),
			CLS:  t.CLS.vital("unitless", 0.1, 0.25, unpainted),
			INP:  t.INP.vital("ms", 200, 500, "there has been no click, tap or key press"),
		}
		return nil
	})
	return single(reply), err
}

// countAddedLatency makes TTFB the moment at which the page got its document. Chrome's throttle holds an
// answer back after the browser has timed it, so the page's own entry leaves that latency out.
func (c call) countAddedLatency(tab *chrome.Target, t *timings) {
	const handOver = 20 // ms by which the two clocks differ when nothing is held back
	requests, _ := c.network.Requests()
	var answered, began float64
	for _, q := range slices.Backward(requests) {
		if answered == 0 && q.TabID == tab.TabID && q.Navigation && q.Response != 0 && !q.Canceled && q.RedirectURL == "" {
			answered, began = q.Response, q.Start
			for _, hop := range requests {
				if hop.ChromeID == q.ChromeID {
					began = min(began, hop.Start)
				}
			}
		}
	}
	if held := (answered - began) * 1000; t.TTFB != nil && held > t.TTFB.Value+handOver && held <= t.Age {
		t.TTFB.Value = held
	}
}

// vital rates a timing against the upper bounds of "good" and "needs-improvement".
func (t *timing) vital(unit string, good, fair float64, absent string) farm.Vital {
	if t == nil {
		return farm.Vital{Unit: unit, Reason: absent}
	}
	v := farm.Vital{Value: new(farm.Round(t.Value, 4)), Unit: unit, Element: t.Selector, ElementURL: t.URL, ElementContent: t.Content}
	if unit == "ms" {
		*v.Value = farm.Round(t.Value, 1)
	}
	switch {
	case t.Value <= good:
		v.Rating = "good"
	case t.Value <= fair:
		v.Rating = "needs-improvement"
	default:
		v.Rating = "poor"
	}
	return v
}

// metricNames gives our names to the counters of Performance.getMetrics.
var metricNames = map[string]string{
	"Nodes": "dom_nodes", "JSEventListeners": "event_listeners", "Frames": "frames",
	"LayoutCount": "layouts", "RecalcStyleCount": "style_recalcs", "JSHeapUsedSize": "js_heap_used_bytes", "JSHeapTotalSize": "js_heap_total_bytes",
	"TaskDuration": "task_ms", "ScriptDuration": "script_ms", "LayoutDuration": "layout_ms", "RecalcStyleDuration": "style_ms",
}

func (c call) performance(ctx context.Context) (result, error) {
	var reply farm.Observation
	err := c.withTab(ctx, func(ctx context.Context, tab *chrome.Target) (err error) {
		var t timings
		if t, reply, err = c.readTimings(ctx, tab); err != nil {
			return err
		}
		counters, err := cdp.Call(ctx, tab, performance.GetMetrics, cdp.Empty{})
		if err != nil {
			return err
		}
		p := &farm.Performance{
			URL: t.URL, TabID: tab.TabID, DOMContentLoadedMS: t.ContentLoaded, LoadMS: t.Loaded,
			LongTaskCount: t.LongTaskCount, BlockingMS: t.Blocking, LongTasks: []farm.LongTask{}, Metrics: map[string]float64{},
		}
		for _, ms := range []*float64{p.DOMContentLoadedMS, p.LoadMS} {
			if ms != nil {
				*ms = farm.Round(*ms, 1)
			}
		}
		for _, task := range t.LongTasks {
			p.LongTasks = append(p.LongTasks, farm.LongTask{
				StartMS: farm.Round(task.Start, 1), DurationMS: task.Duration, Script: clip.JSON(task.Script, 200),
			})
		}
		for _, m := range counters.Metrics {
			if name := metricNames[m.Name]; strings.HasSuffix(name, "_ms") {
				p.Metrics[name] = farm.Round(m.Value*1000, 1)
			} else if name != "" {
				p.Metrics[name] = m.Value
			}
		}
		reply.Performance = p
		return nil
	})
	return single(reply), err
}
