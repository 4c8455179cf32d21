package chrome

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"

	"slowlane/farm"
)

// Tabs lists the open tabs that users can see, in order of their numbers.
func (b *Browser) Tabs() []*Target {
	return slices.DeleteFunc(b.Targets(), func(t *Target) bool { return t.Type != TypePage || t.Private })
}

// Tab returns the tab with this number, or the active tab for 0. Its error is
// a *farm.Error that lists the open tabs.
func (b *Browser) Tab(id int) (*Target, error) {
	tabs := b.Tabs()
	b.mu.Lock()
	defer b.mu.Unlock()
	open := make([]int, len(tabs))
	for i, t := range tabs {
		if t.TabID == id || id == 0 && t == b.active {
			return t, nil
		}
		open[i] = t.TabID
	}
	if len(tabs) == 0 {
		return nil, farm.Errorf(http.StatusNotFound, farm.CodeTabNotFound, "no tab is open").WithHint("Open one with the tab_new step.")
	}
	if id == 0 { // The active tab has closed: the newest takes over.
		b.active = tabs[len(tabs)-1]
		return b.active, nil
	}
	return nil, farm.Errorf(http.StatusNotFound, farm.CodeTabNotFound, "there is no tab %d", id).WithHint("The open tabs are %v.", open)
}

// SetActive makes tab the one that calls without a tab number act on.
func (b *Browser) SetActive(tab *Target) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active = tab
}

// NewTab opens a blank tab in a browser context, or in the default one for "".
// All hooks have seen the tab when it returns. It does not become active.
func (b *Browser) NewTab(ctx context.Context, in cdp.BrowserContextID) (*Target, error) {
	return b.openTab(ctx, in, false)
}

// NewPrivateTab is NewTab for a tab that is Private although its context is not.
func (b *Browser) NewPrivateTab(ctx context.Context, in cdp.BrowserContextID) (*Target, error) {
	return b.openTab(ctx, in, true)
}

func (b *Browser) openTab(ctx context.Context, in cdp.BrowserContextID, private bool) (*Target, error) {
	// A window of its own keeps each tab visible, and so at full priority.
	params := target.CreateTargetParams{URL: "about:blank", NewWindow: new(true)}
	if in != "" && in != b.defaultContext {
		params.BrowserContextID = in
	}
	var created target.CreateTargetResult
	if err := b.createTarget(params, private).Wait(ctx, &created); err != nil {
		return nil, err
	}
	tab, err := b.AwaitTarget(ctx, created.TargetID)
	if err != nil {
		return nil, err
	}
	return tab, tab.Flush(ctx)
}

// opening brackets the making of a private tab. The headless shell announces a
// tab before it has a URL, so nothing on the tab itself can mark it. But Chrome
// does so just before it answers, and after it has answered the command before.
type opening struct{ before, create *Pending }

func (o opening) underWay() bool { return o.before.answered() && !o.create.answered() }

func (p *Pending) answered() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (b *Browser) createTarget(params target.CreateTargetParams, private bool) *Pending {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !private {
		return Send(b.Root(), target.CreateTarget, params)
	}
	o := opening{b.Root().Send(browser.CommandGetVersion, nil), Send(b.Root(), target.CreateTarget, params)}
	b.openings = append(slices.DeleteFunc(b.openings, func(old opening) bool { return old.create.answered() }), o)
	return o.create
}

// CloseTab closes a tab without running its beforeunload handlers, and waits
// until it is gone.
func (b *Browser) CloseTab(ctx context.Context, tab *Target) error {
	b.hooksMu.Lock()
	hooks := slices.Clone(b.hooks)
	b.hooksMu.Unlock()
	for _, h := range hooks {
		if h.Closing != nil {
			h.Closing(tab)
		}
	}
	if err := Do(ctx, b.Root(), target.CloseTarget, target.CloseTargetParams{TargetID: tab.ID}); err != nil {
		return err
	}
	select {
	case <-tab.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// DefaultContext is the browser context of the first tab. Commands that take a
// browserContextId want none for it.
func (b *Browser) DefaultContext() cdp.BrowserContextID { return b.defaultContext }

// NewPrivateContext makes an empty browser context for the agent's own work.
// Its targets are Private: they are under the lease's conditions, but get no
// tab number and are hidden from raw clients. dispose closes it and its tabs,
// also after ctx has ended.
func (b *Browser) NewPrivateContext(ctx context.Context) (id cdp.BrowserContextID, dispose func(), err error) {
	return b.newPrivateContext(ctx, target.CreateBrowserContextParams{})
}

// NewPrivateContextVia is NewPrivateContext with proxy rules of its own, written as for
// --proxy-server. They must lead to the browser's proxy in the end.
func (b *Browser) NewPrivateContextVia(ctx context.Context, rules string) (id cdp.BrowserContextID, dispose func(), err error) {
	return b.newPrivateContext(ctx, target.CreateBrowserContextParams{ProxyServer: rules, ProxyBypassList: "<-loopback>"})
}

func (b *Browser) newPrivateContext(ctx context.Context, params target.CreateBrowserContextParams) (id cdp.BrowserContextID, dispose func(), err error) {
	created, err := cdp.Call(ctx, b.Root(), target.CreateBrowserContext, params)
	if err != nil {
		return "", nil, fmt.Errorf("making a browser context: %w", err)
	}
	id = created.BrowserContextID
	b.mu.Lock()
	b.private[id] = true
	b.mu.Unlock()
	return id, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		err := Do(ctx, b.Root(), target.DisposeBrowserContext, target.DisposeBrowserContextParams{BrowserContextID: id})
		if err != nil && !errors.Is(err, ErrClosed) {
			b.log.Warn("a private context did not close", "error", err)
		}
	}, nil
}

// DenyDownloads queues the command that keeps the pages of a private context from saving files.
func (b *Browser) DenyDownloads(in cdp.BrowserContextID) *Pending {
	return Send(b.Root(), browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: browser.SetDownloadBehaviorBehaviorDeny, BrowserContextID: in,
	})
}

// IsPrivate reports whether a target, attached or not, is the agent's own.
func (b *Browser) IsPrivate(info *target.Info) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.isPrivate(info)
}

func (b *Browser) isPrivate(info *target.Info) bool {
	if t := b.targets[info.TargetID]; t != nil {
		return t.Private
	}
	return b.private[info.BrowserContextID] || info.Type == TypePage && info.OpenerID == "" && slices.ContainsFunc(b.openings, opening.underWay)
}
