package emulate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/emulation"
)

// applied is what one target has been sent, and what raw clients asked of it.
type applied struct {
	sent   map[*setting]string  // JSON of the parameters in force; absent if none
	wishes map[*setting][]*wish // one for each client session, the latest last
}

type wish struct {
	client string
	params params
}

// command is one that sync has sent. wished says that a client had a part in it.
type command struct {
	*chrome.Pending
	wished bool
}

// mustResend stands in applied.sent for a value that Chrome may have lost.
const mustResend = "?"

func (e *Emulator) profileFor(t *chrome.Target) emulation.Profile {
	if p, ok := e.pins[t.Context]; ok {
		p.CPU = pinnedCPU(p.CPU, e.state.profile.CPU)
		return p
	}
	p := e.state.profileOf(t.TabID)
	if t == e.unused {
		p.CPU.Rate = 1
	}
	return p
}

// sync sends t the settings that differ from what it has. The caller holds mu.
func (e *Emulator) sync(t *chrome.Target) (sent []command) {
	for _, s := range e.settings {
		if p, wished := e.syncSetting(t, s); p != nil {
			sent = append(sent, command{p, wished})
		}
	}
	if t.Type == chrome.TypePage {
		if p := e.syncPermission(t); p != nil {
			sent = append(sent, command{p, false})
		}
	}
	return sent
}

// syncSetting sends one setting if it differs, and says whether a client had a part in it.
func (e *Emulator) syncSetting(t *chrome.Target, s *setting) (_ *chrome.Pending, wished bool) {
	a := e.targets[t]
	var latest *wish
	var want params
	if wishes := a.wishes[s]; len(wishes) > 0 {
		latest = wishes[len(wishes)-1]
		want = maps.Clone(latest.params)
	}
	if s.types == nil || slices.Contains(s.types, t.Type) {
		p := e.profileFor(t)
		p.Network = e.outages.applyTo(p.Network)
		p.Network = a.withClientOffline(p.Network, s)
		want = s.want(p, want)
	}
	if want == nil {
		if _, set := a.sent[s]; !set {
			return nil, false
		}
		delete(a.sent, s)
		a.overwrite(s)
		return t.Send(cmp.Or(s.clearMethod, s.method), s.clear), false
	}
	data, _ := json.Marshal(want) // only values that came from JSON or are plain
	if a.sent[s] == string(data) {
		return nil, false
	}
	a.sent[s] = string(data)
	a.overwrite(s)
	if s.network {
		t.EnableNetwork()
	}
	p := t.Send(s.method, jsonv2.Value(data))
	if latest != nil {
		e.background.Go(func() { e.dropIfRefused(p, t, s, latest) })
	}
	return p, latest != nil
}

// overwrite notes the settings that sending s undoes.
func (a *applied) overwrite(s *setting) {
	for other := range a.sent {
		if s.method == oldNetworkMethod && other.network && other != s {
			a.sent[other] = mustResend
		}
	}
}

// dropIfRefused forgets a wish that Chrome does not take, which would otherwise
// keep the lease's own values, or their reset, from reaching the target.
func (e *Emulator) dropIfRefused(p *chrome.Pending, t *chrome.Target, s *setting, refused *wish) {
	if _, bad := errors.AsType[*cdproto.Error](p.Wait(context.Background(), nil)); !bad {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if a := e.targets[t]; a != nil {
		a.wishes[s] = slices.DeleteFunc(a.wishes[s], func(w *wish) bool { return w == refused })
		a.sent[s] = mustResend
		e.syncSetting(t, s)
	}
}

// syncPermission lets a context's pages read the position while one of its tabs has one.
func (e *Emulator) syncPermission(tab *chrome.Target) *chrome.Pending {
	want := false
	for t := range e.targets {
		want = want || t.Context == tab.Context && e.profileFor(t).Geolocation != nil
	}
	if want == e.located[tab.Context] {
		return nil
	}
	command := browser.SetPermissionParams{Permission: &browser.PermissionDescriptor{Name: "geolocation"}, Setting: browser.PermissionSettingGranted}
	e.located[tab.Context] = want
	if !want {
		command.Setting = browser.PermissionSettingPrompt
		delete(e.located, tab.Context)
	}
	if tab.Context != e.browser.DefaultContext() {
		command.BrowserContextID = tab.Context
	}
	return chrome.Send(e.browser.Root(), browser.SetPermission, command)
}

// reassert sends every setting again. When any session leaves a target, Chrome
// undoes some of them for the whole page or process, whoever had set them.
// The caller holds mu.
func (e *Emulator) reassert() {
	for t, a := range e.targets {
		for s := range a.sent {
			// Screens and networks belong to their session and survive.
			if s.method != metricsMethod && !s.network {
				a.sent[s] = mustResend
			}
		}
		e.sync(t)
	}
}

// Adopt takes over a command that a raw client sent on its session to t, if
// the command concerns emulation. The lease then wins in the fields that it
// sets, and the client in the others. answer is nil when Chrome needed no command.
func (e *Emulator) Adopt(t *chrome.Target, client, method string, raw jsonv2.Value) (answer *chrome.Pending, adopted bool) {
	if makesWork(method) {
		e.Use(t)
	}
	if method == page.CommandCaptureScreenshot {
		// Chrome restores the screen of the calling session after a capture.
		if len(raw) == 0 {
			return t.Send(method, nil), true
		}
		return t.Send(method, raw), true
	}
	i := slices.IndexFunc(e.settings, func(s *setting) bool {
		return !s.internal && (s.method == method || s.clearMethod == method || s.clearAlias == method || slices.Contains(s.aliases, method))
	})
	asked := params{}
	if i < 0 || len(raw) > 0 && json.Unmarshal(raw, &asked) != nil {
		return nil, false
	}
	s := e.settings[i]
	if s.accepts != nil && !s.accepts(asked) {
		return nil, false // Chrome judges it on the client's own session.
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	a := e.targets[t]
	if a == nil {
		return nil, false
	}
	a.forget(s, client)
	if method != s.clearMethod && method != s.clearAlias {
		a.wishes[s] = append(a.wishes[s], &wish{client, asked})
	}
	if _, set := a.sent[s]; set {
		a.sent[s] = mustResend // so that the client gets Chrome's own answer
	}
	answer, _ = e.syncSetting(t, s)
	if s.network { // Going offline or online concerns them all.
		for _, c := range e.sync(t) {
			answer = cmp.Or(answer, c.Pending)
		}
	}
	return answer, true
}

// Forget drops what a client's session asked of t, once it has detached.
func (e *Emulator) Forget(t *chrome.Target, client string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if a := e.targets[t]; a != nil {
		for s := range a.wishes {
			a.forget(s, client)
		}
		clear(e.located) // Chrome resets the permissions of each context in which the session set any.
		e.reassert()
	}
}

func (a *applied) forget(s *setting, client string) {
	a.wishes[s] = slices.DeleteFunc(a.wishes[s], func(w *wish) bool { return w.client == client })
}
