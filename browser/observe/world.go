package observe

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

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
	var world page.CreateIsolatedWorldResult
	if err := tab.Call(ctx, page.CommandCreateIsolatedWorld, map[string]any{"frameId": tab.ID, "worldName": worldName}, &world); err != nil {
		return err
	}
	var reply runtime.EvaluateResult
	params := map[string]any{"expression": expression, "contextId": world.ExecutionContextID, "returnByValue": true, "awaitPromise": true, "silent": true}
	if err := tab.Call(ctx, runtime.CommandEvaluate, params, &reply); err != nil {
		return err
	}
	if d := reply.ExceptionDetails; d != nil {
		return farm.Errorf(http.StatusConflict, "observe_failed", "tab %d could not be observed: %.200s", tab.TabID, formatValue(cmp.Or(d.Exception, reply.Result))).
			WithHint("Try again, or reload the page.")
	}
	return json.Unmarshal(reply.Result.Value, value)
}
