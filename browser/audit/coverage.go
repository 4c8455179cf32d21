package audit

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/css"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/profiler"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/chrome"
	"slowlane/browser/sourcemap"
)

// stretch is a part of a script or style sheet.
type stretch = sourcemap.Stretch

// length is the number of characters in any of the stretches.
func length(stretches []stretch) (total float64) {
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.Start, b.Start) })
	var reached int
	for _, s := range stretches {
		total += float64(max(0, s.End-max(s.Start, reached)))
		reached = max(reached, s.End)
	}
	return total
}

// mayWaste reports whether the main frame got enough code of one kind, in a file or inline, to make a finding.
func (r *run) mayWaste(ctx context.Context, load *diagnose.Load, resourceType, tag string, threshold float64) (bool, error) {
	if slices.ContainsFunc(load.Network, func(q diagnose.Request) bool {
		return q.Type == resourceType && q.Frame == load.Frame && q.Transferred >= threshold
	}) {
		return true, nil
	}
	if load.Document().Transferred < threshold {
		return false, nil
	}
	var inline float64
	err := r.queryPage(ctx, `[...document.getElementsByTagName("`+tag+`")].reduce((sum, e) => sum + e.textContent.length, 0)`, &inline)
	return inline >= threshold, err
}

// unusedCSS counts, by URL, the characters outside the rules that match in the loaded page.
func (r *run) unusedCSS(ctx context.Context, load *diagnose.Load) (map[string]float64, error) {
	unused := map[string]float64{}
	if may, err := r.mayWaste(ctx, load, "Stylesheet", "style", diagnose.MinUnusedCSS); err != nil {
		return nil, err
	} else if !may {
		return unused, nil
	}
	var mu sync.Mutex
	var sheets []*css.StyleSheetHeader
	defer chrome.On(r.tab.Session, css.StyleSheetAdded, func(e css.EventStyleSheetAdded) {
		mu.Lock()
		defer mu.Unlock()
		sheets = append(sheets, e.Header)
	})()
	var reply struct {
		Rules []struct {
			stretch
			Sheet cdp.StyleSheetID `json:"styleSheetId"`
			Used  bool             `json:"used"`
		} `json:"ruleUsage"`
	}
	if err := wait(ctx, r.tab.Send(dom.CommandEnable, nil), r.tab.Send(css.CommandEnable, nil)); err != nil {
		return nil, err
	}
	// Tracking begins by matching every rule anew.
	if err := errors.Join(
		chrome.Do(ctx, r.tab, css.StartRuleUsageTracking, cdp.Empty{}),
		chrome.CallInto(ctx, r.tab, css.StopRuleUsageTracking, cdp.Empty{}, &reply),
	); err != nil {
		return nil, err
	}
	defer r.tab.Send(css.CommandDisable, nil)
	used := map[cdp.StyleSheetID][]stretch{}
	for _, rule := range reply.Rules {
		if rule.Used {
			used[rule.Sheet] = append(used[rule.Sheet], rule.stretch)
		}
	}
	mu.Lock()
	found := slices.Clone(sheets)
	mu.Unlock()
	document := load.Document().URL
	for _, s := range found {
		url, _, _ := strings.Cut(s.SourceURL, "#")
		rest := max(0, s.Length-length(used[s.StyleSheetID]))
		if rest >= diagnose.MinUnusedCSS {
			rest = max(0, rest-r.neededCSS(ctx, s.StyleSheetID))
		}
		if before, seen := unused[url]; s.IsInline {
			unused[url] += rest
		} else if url != document && (!seen || rest < before) { // else a script made it, or it is linked twice
			unused[url] = rest
		}
	}
	return unused, nil
}

//go:embed needed.js
var neededScript string

// neededCSS counts the characters of a sheet that are in use with no rule matching, such as an inlined
// font. It is 0 for a sheet that has left the page.
func (r *run) neededCSS(ctx context.Context, sheet cdp.StyleSheetID) (characters float64) {
	source, err := cdp.Call(ctx, r.tab, css.GetStyleSheetText, css.GetStyleSheetTextParams{StyleSheetID: sheet})
	if err != nil || !strings.Contains(source.Text, "@") {
		return 0
	}
	world, err := r.tab.IsolatedWorld(ctx, r.tab.FrameID(), worldName)
	if err == nil {
		_ = query(ctx, world, chrome.Script{Function: neededScript, Args: []any{source.Text}}, &characters)
	}
	return characters
}

func startCoverage(ctx context.Context, tab *chrome.Target) error {
	return wait(ctx,
		tab.Send(profiler.CommandEnable, nil),
		chrome.Send(tab, profiler.StartPreciseCoverage, profiler.StartPreciseCoverageParams{CallCount: new(false), Detailed: new(false)}))
}

// takeCoverage lists by URL the functions that were never called since startCoverage, and stops counting.
func takeCoverage(ctx context.Context, tab *chrome.Target) (map[string][]sourcemap.Stretch, error) {
	defer tab.Send(profiler.CommandStopPreciseCoverage, nil)
	var reply struct {
		Scripts []struct {
			URL       string `json:"url"`
			Functions []struct {
				Ranges []struct {
					stretch
					Count int `json:"count"`
				} `json:"ranges"`
			} `json:"functions"`
		} `json:"result"`
	}
	if err := chrome.CallInto(ctx, tab, profiler.TakePreciseCoverage, cdp.Empty{}, &reply); err != nil {
		return nil, err
	}
	unused, starts := map[string][]sourcemap.Stretch{}, map[string]int{}
	for _, script := range reply.Scripts {
		start := starts[script.URL] // A document's inline scripts share its URL, and are laid end to end.
		for _, f := range script.Functions {
			for _, part := range f.Ranges {
				starts[script.URL] = max(starts[script.URL], start+part.End)
				if part.Count == 0 {
					unused[script.URL] = append(unused[script.URL], sourcemap.Stretch{Start: start + part.Start, End: start + part.End})
				}
			}
		}
	}
	return unused, nil
}
