package audit

import (
	"context"
	_ "embed"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/target"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/audit/trace"
	"slowlane/browser/chrome"
)

// inspectTimeout bounds each of the looks at a page after its timed load.
const inspectTimeout = 15 * time.Second

//go:embed describe.js
var describeScript string

// inspect adds to load what only the live page can tell. What fails is left out with a warning.
// It reports whether the page has enough script for some to be unused.
func (r *run) inspect(ctx context.Context, load *diagnose.Load) (mayWasteJS bool) {
	try := func(what string, look func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		if err := look(ctx); err != nil {
			r.warn("Could not check for %s: %v.", what, err)
		}
	}
	try("elements and oversized images", func(ctx context.Context) error { return r.describeElements(ctx, load) })
	if load.Hung || r.Lean {
		return false
	}
	try("unused CSS", func(ctx context.Context) (err error) {
		load.UnusedCSS, err = r.unusedCSS(ctx, load)
		return err
	})
	try("unused JavaScript", func(ctx context.Context) (err error) {
		mayWasteJS, err = r.mayWaste(ctx, load, "Script", "script", diagnose.MinUnusedJS)
		return err
	})
	return mayWasteJS
}

func (r *run) describeElements(ctx context.Context, load *diagnose.Load) error {
	load.Elements = map[trace.Node]diagnose.Element{}
	describe := func(t *chrome.Target, node trace.Node) {
		if _, done := load.Elements[node]; done || t == nil || node.ID == 0 {
			return
		}
		// An element that has left the page since is reported without a description.
		if element, err := describeElement(ctx, t, node); err == nil {
			load.Elements[node] = element
		}
	}
	if err := r.queryPage(ctx, "devicePixelRatio", &load.PixelRatio); err != nil {
		return err
	}
	showing := func(frame string, mainProcess bool) *chrome.Target {
		if mainProcess {
			return r.tab
		}
		return r.browser.Target(target.ID(frame))
	}
	if p := load.LCP; p != nil {
		describe(showing(p.Frame, p.MainProcess), p.Node)
	}
	for _, s := range load.WorstShifts() {
		in := showing(s.Frame, s.MainProcess)
		describe(in, s.Moved)
		describe(in, s.Unsized)
	}
	return ctx.Err()
}

func describeElement(ctx context.Context, t *chrome.Target, node trace.Node) (element diagnose.Element, err error) {
	resolved, err := cdp.Call(ctx, t, dom.ResolveNode, dom.ResolveNodeParams{BackendNodeID: cdp.BackendNodeID(node.ID)})
	if err != nil {
		return element, err
	}
	err = query(ctx, t.MainWorld(), chrome.Script{Function: describeScript, This: chrome.ObjectOf(resolved.Object)}, &element)
	return element, err
}
