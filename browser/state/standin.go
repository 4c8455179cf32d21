package state

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
)

//go:embed storage.js
var storageScript string

const (
	worldName = "slowlane-state"
	// emptyPage names an icon so that Chrome does not ask the site for one.
	emptyPage = `<!doctype html><link rel="icon" href="data:,">`
)

// standIn is a private tab that shows an empty page of ours under any origin,
// which gives it that origin's storage.
type standIn struct{ tab *chrome.Target }

// withStandIn lends a stand-in in a browser context to use.
func (k *Keeper) withStandIn(ctx context.Context, in cdp.BrowserContextID, use func(standIn) error) error {
	tab, err := k.browser.NewPrivateTab(ctx, in)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = k.browser.CloseTab(ctx, tab) // at worst it goes with the lease
	}()
	chrome.On(tab.Session, fetch.RequestPaused, func(e fetch.EventRequestPaused) {
		chrome.Send(tab.Session, fetch.FulfillRequest, fetch.FulfillRequestParams{
			RequestID: e.RequestID, ResponseCode: 200, Body: []byte(emptyPage),
			ResponseHeaders: []*fetch.HeaderEntry{{Name: "Content-Type", Value: "text/html"}},
		})
	})
	tab.EnableNetwork()
	if err := tab.Call(ctx, network.CommandSetBypassServiceWorker, map[string]bool{"bypass": true}, nil); err != nil {
		return err
	}
	if err := tab.Call(ctx, fetch.CommandEnable, nil, nil); err != nil {
		return err
	}
	return use(standIn{tab})
}

// refusal is an origin's own failure, which leaves the others unharmed.
type refusal string

func (r refusal) Error() string { return string(r) }

// call runs a method of storage.js under an origin.
func (s standIn) call(ctx context.Context, origin, method string, argument any) (string, error) {
	loaded, err := cdp.Call(ctx, s.tab, page.Navigate, page.NavigateParams{URL: origin + "/"})
	if err != nil {
		return "", err
	}
	if loaded.ErrorText != "" {
		return "", refusal(loaded.ErrorText)
	}
	return callStorage(ctx, s.tab, method, argument)
}

// callStorage runs a method of storage.js in an isolated world of a tab's top document.
func callStorage(ctx context.Context, tab *chrome.Target, method string, argument any) (result string, err error) {
	var world page.CreateIsolatedWorldResult
	if err := tab.Call(ctx, page.CommandCreateIsolatedWorld, map[string]any{"frameId": tab.ID, "worldName": worldName}, &world); err != nil {
		return "", err
	}
	expression, err := invoke(strings.TrimRight(storageScript, ";\r\n")+"."+method, argument)
	if err != nil {
		return "", err
	}
	var reply runtime.EvaluateResult
	params := map[string]any{"expression": expression, "contextId": world.ExecutionContextID, "returnByValue": true, "awaitPromise": true, "silent": true}
	if err := tab.Call(ctx, runtime.CommandEvaluate, params, &reply); err != nil {
		return "", err
	}
	if d := reply.ExceptionDetails; d != nil {
		message := d.Text
		if d.Exception != nil {
			message, _, _ = strings.Cut(d.Exception.Description, "\n")
		}
		return "", refusal(fmt.Sprintf("%.300s", strings.TrimPrefix(message, "Error: ")))
	}
	err = json.Unmarshal(reply.Result.Value, &result)
	return result, err
}

func invoke(function string, argument any) (expression string, err error) {
	literal, err := json.Marshal(argument)
	return fmt.Sprintf("%s(%s)", function, literal), err
}
