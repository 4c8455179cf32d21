package audit

import (
	"context"
	"errors"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
)

// params are the parameters of a command.
type params = map[string]any

// wait waits for commands that were sent together.
func wait(ctx context.Context, commands ...*chrome.Pending) error {
	for _, p := range commands {
		if err := p.Wait(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) evaluate(ctx context.Context, expression string, result any) error {
	return valueOf(ctx, r.tab, "Runtime.evaluate", params{"expression": expression}, result)
}

// ownWorld returns a context that shares a frame's DOM, but nothing that its scripts can change.
func ownWorld(ctx context.Context, t *chrome.Target, frame cdp.FrameID) (runtime.ExecutionContextID, error) {
	var world page.CreateIsolatedWorldResult
	err := t.Call(ctx, page.CommandCreateIsolatedWorld, params{"frameId": frame, "worldName": "slowlane-audit"}, &world)
	return world.ExecutionContextID, err
}

var errThrown = errors.New("the page made our script fail")

// valueOf runs a script with the given command, and decodes its awaited value into result, unless that is nil.
func valueOf(ctx context.Context, t *chrome.Target, method string, p params, result any) error {
	p["returnByValue"], p["awaitPromise"], p["silent"] = true, true, true
	var reply struct {
		Result struct {
			Value jsonv2.Value `json:"value"`
		} `json:"result"`
		Exception *struct{} `json:"exceptionDetails"`
	}
	if err := t.Call(ctx, method, p, &reply); err != nil || result == nil {
		return err
	}
	if reply.Exception != nil {
		return errThrown
	}
	return jsonv2.Unmarshal(reply.Result.Value, result, jsonv2.AllowInvalidUTF8(true))
}
