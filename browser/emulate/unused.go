package emulate

import (
	"context"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
)

// SpareBlankTab keeps the cdp CPU throttle off the first tab until Use is called
// for it, or it leaves about:blank. Audits, and clients that open a tab of their
// own, never use it, and the throttle would spin a core there for nothing.
func (e *Emulator) SpareBlankTab(tab *chrome.Target) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.unused = tab
}

// Use puts the throttle in force in t, if t was spared it. Nil stands for any tab.
func (e *Emulator) Use(t *chrome.Target) {
	sent := e.endSparing(t)
	ctx, cancel := context.WithTimeout(context.Background(), confirmWithin)
	defer cancel()
	for _, c := range sent {
		_ = c.Wait(ctx, nil) // A navigation must not overtake it.
	}
}

func (e *Emulator) endSparing(t *chrome.Target) []command {
	e.mu.Lock()
	defer e.mu.Unlock()
	tab := e.unused
	if tab == nil || t != nil && t != tab {
		return nil
	}
	e.unused = nil
	if e.targets[tab] == nil {
		return nil
	}
	return e.sync(tab)
}

// workPrefixes begin the names of the commands that may give a blank page something to run.
var workPrefixes = []string{
	runtime.CommandEvaluate, runtime.CommandCallFunctionOn, runtime.CommandRunScript,
	page.CommandNavigate, page.CommandReload, page.CommandSetDocumentContent,
	"DOM.set", "Input.", "Debugger.evaluate",
	"Target.sendMessageToTarget", // deprecated, and so not in cdproto
}

func makesWork(method string) bool {
	return slices.ContainsFunc(workPrefixes, func(prefix string) bool { return strings.HasPrefix(method, prefix) })
}
