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

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
)

// stretch is a part of a script or style sheet.
type stretch struct {
	Start float64 `json:"startOffset"`
	End   float64 `json:"endOffset"`
}

// length is the number of characters in any of the stretches.
func length(stretches []stretch) (total float64) {
	slices.SortFunc(stretches, func(a, b stretch) int { return cmp.Compare(a.Start, b.Start) })
	var reached float64
	for _, s := range stretches {
		total += max(0, s.End-max(s.Start, reached))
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
	err := r.evaluate(ctx, `[...document.getElementsByTagName("`+tag+`")].reduce((sum, e) => sum + e.textContent.length, 0)`, &inline)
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
	type sheet struct {
		ID     string  `json:"styleSheetId"`
		URL    string  `json:"sourceURL"`
		Inline bool    `json:"isInline"`
		Length float64 `json:"length"`
	}
	type added struct {
		Header sheet `json:"header"`
	}
	var mu sync.Mutex
	var sheets []sheet
	defer chrome.On(r.tab.Session, cdp.Event[added]{Method: "CSS.styleSheetAdded"}, func(e added) {
		mu.Lock()
		defer mu.Unlock()
		sheets = append(sheets, e.Header)
	})()
	var reply struct {
		Rules []struct {
			stretch
			Sheet string `json:"styleSheetId"`
			Used  bool   `json:"used"`
		} `json:"ruleUsage"`
	}
	if err := wait(ctx, r.tab.Send("DOM.enable", nil), r.tab.Send("CSS.enable", nil)); err != nil {
		return nil, err
	}
	// Tracking begins by matching every rule anew.
	if err := errors.Join(r.tab.Call(ctx, "CSS.startRuleUsageTracking", nil, nil), r.tab.Call(ctx, "CSS.stopRuleUsageTracking", nil, &reply)); err != nil {
		return nil, err
	}
	defer r.tab.Send("CSS.disable", nil)
	used := map[string][]stretch{}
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
		url, _, _ := strings.Cut(s.URL, "#")
		rest := max(0, s.Length-length(used[s.ID]))
		if rest >= diagnose.MinUnusedCSS {
			rest = max(0, rest-r.neededCSS(ctx, s.ID))
		}
		if before, seen := unused[url]; s.Inline {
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
func (r *run) neededCSS(ctx context.Context, sheet string) (characters float64) {
	var source struct {
		Text string `json:"text"`
	}
	if r.tab.Call(ctx, "CSS.getStyleSheetText", params{"styleSheetId": sheet}, &source) != nil || !strings.Contains(source.Text, "@") {
		return 0
	}
	world, err := ownWorld(ctx, r.tab, cdp.FrameID(r.tab.ID))
	if err == nil {
		call := params{"functionDeclaration": neededScript, "executionContextId": world, "arguments": []params{{"value": source.Text}}}
		_ = valueOf(ctx, r.tab, "Runtime.callFunctionOn", call, &characters)
	}
	return characters
}

// unusedJS runs the page again in a second tab, and counts by URL the characters of the functions that
// are never called: counting calls would slow the timed load. That tab gets the answers of the timed
// load, so the site sees no second visit.
func (r *run) unusedJS(ctx context.Context, load *diagnose.Load, recorder *observe.Recorder) (map[string]float64, error) {
	unused := map[string]float64{}
	if may, err := r.mayWaste(ctx, load, "Script", "script", diagnose.MinUnusedJS); err != nil {
		return nil, err
	} else if !may {
		return unused, nil
	}
	tab, closeTab, err := r.openTab(ctx)
	if err != nil {
		return nil, err
	}
	defer closeTab()
	if err := wait(ctx, tab.Send("Profiler.enable", nil), tab.Send("Profiler.startPreciseCoverage", params{"callCount": false, "detailed": false})); err != nil {
		return nil, err
	}
	if err := replay(ctx, tab, recorder, load); err != nil {
		return nil, err
	}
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
	if err := tab.Call(ctx, "Profiler.takePreciseCoverage", nil, &reply); err != nil {
		return nil, err
	}
	for _, script := range reply.Scripts {
		var idle []stretch
		for _, f := range script.Functions {
			for _, part := range f.Ranges {
				if part.Count == 0 {
					idle = append(idle, part.stretch)
				}
			}
		}
		unused[script.URL] += length(idle)
	}
	return unused, nil
}
