package state

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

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
	if err := chrome.Do(ctx, tab, network.SetBypassServiceWorker, network.SetBypassServiceWorkerParams{Bypass: true}); err != nil {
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
	world, err := tab.IsolatedWorld(ctx, tab.FrameID(), worldName)
	if err != nil {
		return "", err
	}
	expression, err := invoke(strings.TrimRight(storageScript, ";\r\n")+"."+method, argument)
	if err != nil {
		return "", err
	}
	err = world.Eval(ctx, chrome.Script{Expression: expression, Silent: true}, &result)
	if e, threw := errors.AsType[*chrome.Exception](err); threw {
		return "", refusal(fmt.Sprintf("%.300s", strings.TrimPrefix(e.Error(), "Error: ")))
	}
	return result, err
}

func invoke(function string, argument any) (expression string, err error) {
	literal, err := json.Marshal(argument)
	return fmt.Sprintf("%s(%s)", function, literal), err
}
