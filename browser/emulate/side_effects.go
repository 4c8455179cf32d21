package emulate

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	cdpemulation "github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
)

// This file keeps the conditions against those commands of a raw client that Adopt does not take over.

// Repair follows a raw client's command that was passed to Chrome, and puts back what it undid by the way.
func (e *Emulator) Repair(method string) {
	if !slices.Contains(undoing, method) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	clear(e.located)
	e.reassert()
}

// SessionLeft stands, for Repair, for the end of a client's session with the browser.
const SessionLeft = cdproto.EventTargetDetachedFromTarget

// undoing lists the commands that reset a part of the conditions without being about it.
var undoing = []string{
	SessionLeft,
	"Browser.grantPermissions", // deprecated, and so not in cdproto
	browser.CommandResetPermissions,
	browser.CommandSetPermission,
	cdpemulation.CommandSetAutoDarkModeOverride,
}

// Amend takes out of a client's command what would overrule the lease's conditions in t.
func (e *Emulator) Amend(t *chrome.Target, method string, raw jsonv2.Value) jsonv2.Value {
	if method != network.CommandSetExtraHTTPHeaders && method != NavigatorMethod {
		return raw
	}
	var asked params
	if json.Unmarshal(raw, &asked) != nil || asked == nil {
		return raw
	}
	lease := e.agentOf(t)
	headers, _ := asked["headers"].(params)
	maps.DeleteFunc(headers, func(name string, _ any) bool {
		return lease["userAgent"] != "" && strings.EqualFold(name, "User-Agent") || lease["acceptLanguage"] != "" && strings.EqualFold(name, "Accept-Language")
	})
	if method == NavigatorMethod && lease["platform"] != "" {
		asked["platform"] = lease["platform"]
	}
	amended, _ := json.Marshal(asked) // it came from JSON
	return amended
}

// Platform is the navigator.platform that the lease gives t, or "".
func (e *Emulator) Platform(t *chrome.Target) string { return e.agentOf(t)["platform"] }

// agentOf is the text fields of the lease's user agent override.
func (e *Emulator) agentOf(t *chrome.Target) map[string]string {
	e.mu.Lock()
	defer e.mu.Unlock()
	texts := map[string]string{}
	for name, value := range wantUserAgent(e.profileFor(t), nil, "") {
		texts[name], _ = value.(string)
	}
	return texts
}
