package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// worldName names our isolated world. It shares a page's DOM, but none of its
// variables or prototypes.
const worldName = "slowlane-observe"

// evaluate runs an expression in our world of a tab's top document, awaits it,
// and decodes its value.
func evaluate(ctx context.Context, tab *chrome.Target, expression string, value any) error {
	return evaluateIn(ctx, tab, string(tab.ID), expression, value)
}

// evaluateIn is evaluate for any frame that lives in a target.
func evaluateIn(ctx context.Context, tab *chrome.Target, frame, expression string, value any) error {
	var world page.CreateIsolatedWorldResult
	if err := tab.Call(ctx, page.CommandCreateIsolatedWorld, map[string]any{"frameId": frame, "worldName": worldName}, &world); err != nil {
		return err
	}
	var reply runtime.EvaluateResult
	params := map[string]any{"expression": expression, "contextId": world.ExecutionContextID, "returnByValue": true, "awaitPromise": true, "silent": true}
	if err := tab.Call(ctx, runtime.CommandEvaluate, params, &reply); err != nil {
		return err
	}
	if d := reply.ExceptionDetails; d != nil {
		return farm.Errorf(http.StatusConflict, farm.CodeObserveFailed, "tab %d could not be observed: %.200s", tab.TabID, formatValue(cmp.Or(d.Exception, reply.Result))).
			WithHint("Try again, or reload the page.")
	}
	return json.Unmarshal(reply.Result.Value, value)
}

// Limits on asking a page's frames. One that hangs must not cost the answer of the rest.
const (
	maxFrames     = 200
	framePatience = 3 * time.Second
)

type frameTree struct {
	Frame struct {
		ID string `json:"id"`
	} `json:"frame"`
	Children []frameTree `json:"childFrames"`
}

// evaluateInFrames evaluates an expression in each frame below a tab's top document, of whatever site.
// It returns the values of those that answered.
func evaluateInFrames(ctx context.Context, b *chrome.Browser, tab *chrome.Target, expression string) []json.RawMessage {
	ctx, cancel := context.WithTimeout(ctx, framePatience)
	defer cancel()
	var asking sync.WaitGroup
	var asked atomic.Int32
	answers := make(chan json.RawMessage, maxFrames)
	var ask func(t *chrome.Target, tree frameTree)
	ask = func(t *chrome.Target, tree frameTree) {
		if tree.Frame.ID != string(tab.ID) && asked.Add(1) <= maxFrames {
			asking.Go(func() {
				var value json.RawMessage
				if evaluateIn(ctx, t, tree.Frame.ID, expression, &value) == nil {
					answers <- value
				}
			})
		}
		for _, child := range tree.Children {
			ask(t, child)
		}
	}
	for _, t := range b.Targets() {
		if t.Tab == tab && t.HasDOM() {
			asking.Go(func() {
				var reply struct {
					Tree frameTree `json:"frameTree"`
				}
				if t.Call(ctx, page.CommandGetFrameTree, nil, &reply) == nil {
					ask(t, reply.Tree)
				}
			})
		}
	}
	asking.Wait()
	close(answers)
	values := []json.RawMessage{}
	for value := range answers {
		values = append(values, value)
	}
	return values
}
