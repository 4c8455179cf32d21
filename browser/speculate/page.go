package speculate

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/cdp/jsonv2"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/browser/interact/outline"
	"slowlane/browser/observe"
)

//go:embed boundary.js
var boundaryScript string

// args are the parameters of a command.
type args = map[string]any

// page is a tab with what drives and watches it: the parent's, a branch's or the commit's.
type page struct {
	tabID    int // 0 for the driver's active tab
	driver   *interact.Driver
	observer *observe.Observer
}

// where returns the tab's address and title, or nothing if it has closed.
func (p page) where(ctx context.Context) (url, title string) {
	tab, err := p.driver.Tab(p.tabID)
	if err != nil {
		return "", ""
	}
	return tab.Where(ctx)
}

// outcome is Chrome's answer about a script.
type outcome struct {
	Result struct {
		Value jsonv2.Value `json:"value"`
	} `json:"result"`
	Details *struct {
		Text      string `json:"text"`
		Exception struct {
			Description string `json:"description"`
		} `json:"exception"`
	} `json:"exceptionDetails"`
}

func (o outcome) thrown() error {
	if o.Details == nil {
		return nil
	}
	message, _, _ := strings.Cut(cmp.Or(o.Details.Exception.Description, o.Details.Text), "\n")
	return errors.New(outline.OneLine(message, 300))
}

func evaluate(ctx context.Context, tab *chrome.Target, params args, value any) error {
	params["returnByValue"], params["awaitPromise"], params["silent"] = true, true, true
	var o outcome
	if err := tab.Call(ctx, "Runtime.evaluate", params, &o); err != nil {
		return err
	}
	if err := o.thrown(); err != nil {
		return err
	}
	return json.Unmarshal(o.Result.Value, value)
}

// callBoundary runs a method of boundary.js in the tab's top document.
func callBoundary(ctx context.Context, tab *chrome.Target, method string, argument, value any) error {
	var world struct {
		ID int64 `json:"executionContextId"`
	}
	if err := tab.Call(ctx, "Page.createIsolatedWorld", args{"frameId": tab.ID, "worldName": "slowlane-fork"}, &world); err != nil {
		return err
	}
	literal, err := json.Marshal(argument)
	if err != nil {
		return err
	}
	expression := fmt.Sprintf("%s.%s(%s)", strings.TrimRight(boundaryScript, ";\r\n"), method, literal)
	return evaluate(ctx, tab, args{"expression": expression, "contextId": world.ID}, value)
}
