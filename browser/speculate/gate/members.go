package gate

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

//go:embed hold.js
var holdScript string

const (
	binding     = "slowlaneHeld"
	releaseCall = `globalThis[Symbol.for("slowlane.release")]?.()`
	// workerPatience is how long a worker is waited for. It may never yield, and gets its commands in order anyway.
	workerPatience = 3 * time.Second
)

// member is a target behind a gate. Its fields are guarded by the gate's mu.
type member struct {
	// hold and pins are the commands that added those scripts to its new documents, or nil.
	hold, pins *chrome.Pending
	worlds     map[runtime.ExecutionContextID]bool // the main worlds of its frames
	cancels    []func()
}

func invoke(script string, argument any) string {
	literal, _ := json.Marshal(argument) // only plain values
	return "(" + strings.TrimRight(script, ";\r\n") + ")(" + string(literal) + ")"
}

// inject runs a script in a target before any of its own, in each of its documents.
func inject(t *chrome.Target, script string) *chrome.Pending {
	if t.HasDOM() {
		return chrome.Send(t, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: script, RunImmediately: new(true)})
	}
	return chrome.Send(t, runtime.Evaluate, runtime.EvaluateParams{Expression: script, Silent: new(true)})
}

// event is what is read of the events that a member sends, of which some are frequent and large.
type event struct {
	RequestID string                     `json:"requestId"`
	URL       string                     `json:"url"`
	Name      string                     `json:"name"`
	Payload   string                     `json:"payload"`
	WorldID   runtime.ExecutionContextID `json:"executionContextId"`
	Bytes     int64                      `json:"dataLength"`
	Request   struct {
		URL     string            `json:"url"`
		Method  string            `json:"method"`
		Headers map[string]string `json:"headers"`
	} `json:"request"`
	World struct {
		ID  runtime.ExecutionContextID `json:"id"`
		Aux struct {
			Main bool `json:"isDefault"`
		} `json:"auxData"`
	} `json:"context"`
}

// adopt sets a target up. It only queues commands, and returns those that must be in force.
func (g *Gate) adopt(t *chrome.Target) (sent []*chrome.Pending) {
	g.mu.Lock()
	defer g.mu.Unlock()
	holds := g.opened.IsZero()
	if g.members[t] != nil || g.life.Err() != nil && !holds {
		return nil
	}
	m := &member{worlds: map[runtime.ExecutionContextID]bool{}}
	g.members[t] = m
	g.listen(t, m)
	t.EnableNetwork()
	if t.HasDOM() {
		t.Send(page.CommandEnable, nil)
	}
	if holds {
		t.Send(runtime.CommandEnable, nil)
		chrome.Send(t, runtime.AddBinding, runtime.AddBindingParams{Name: binding})
		m.hold = inject(t, g.holdCall())
		sent = append(sent, m.hold)
	}
	// The parent's workers have started without the pins, and keep running after the commit.
	if g.scope.pins != "" && (g.tab == nil || g.fresh && t.Tab != nil) {
		m.pins = inject(t, g.scope.pins)
		sent = append(sent, m.pins)
	}
	return sent
}

func (g *Gate) holdCall() string {
	return invoke(holdScript, map[string]any{"binding": binding, "allowed": g.policy.socketOrigins(), "branch": g.tab == nil})
}

func (g *Gate) listen(t *chrome.Target, m *member) {
	n := g.network
	on := func(method string, handle func(event)) {
		m.cancels = append(m.cancels, chrome.On(t.Session, cdp.Event[event]{Method: method}, handle))
	}
	locked := func(handle func(event)) func(event) {
		return func(e event) {
			g.mu.Lock()
			defer g.mu.Unlock()
			handle(e)
		}
	}
	socket := func(url, channel, outcome string) {
		g.record(farm.GatedRequest{Method: http.MethodGet, URL: url, Channel: channel, Source: sourceOf(t).kind, Reason: farm.ReasonSocket, Outcome: outcome})
	}
	on(runtime.BindingCalled.Method, func(e event) {
		channel, url, _ := strings.Cut(e.Payload, " ")
		if e.Name == binding && slices.Contains([]string{"websocket", "webtransport", "webrtc"}, channel) {
			socket(url, channel, farm.OutcomeBlocked)
		}
	})
	on(network.WebSocketCreated.Method, func(e event) {
		switch {
		case strings.HasPrefix(e.URL, "wss://held.invalid:1/"): // hold.js has reported it
		case !g.holds(time.Now()):
			socket(e.URL, "websocket", farm.OutcomeSent)
		case g.policy.judge(http.MethodGet, e.URL, nil).outcome == farm.OutcomeAllowed:
			socket(e.URL, "websocket", farm.OutcomeAllowed)
		}
	})
	if g.fresh {
		on(network.RequestWillBeSent.Method, func(e event) {
			if g.policy.judge(e.Request.Method, e.Request.URL, headerOf(e.Request.Headers)).reason != "" {
				g.noteBegun(e.RequestID)
			}
		})
	}
	on(runtime.ExecutionContextCreated.Method, locked(func(e event) {
		if e.World.Aux.Main {
			m.worlds[e.World.ID] = true
		}
	}))
	on(runtime.ExecutionContextDestroyed.Method, locked(func(e event) { delete(m.worlds, e.WorldID) }))
	on(runtime.ExecutionContextsCleared.Method, locked(func(event) { clear(m.worlds) }))
	m.cancels = append(m.cancels, chrome.On(t.Session, wireReceived, n.sawWire))
	on(network.DataReceived.Method, func(e event) { n.delivered(e.RequestID, e.Bytes, nil) })
	on(network.LoadingFinished.Method, func(e event) { n.delivered(e.RequestID, 0, t) })
	on(network.LoadingFailed.Method, func(e event) { n.abandon(func(m *miss) bool { return m.networkID == e.RequestID }) })
	m.cancels = append(m.cancels, chrome.On(t.Session, page.FrameStartedNavigating, func(e page.EventFrameStartedNavigating) {
		if !chrome.KeepsDocument(e.NavigationType) {
			n.abandon(func(m *miss) bool { return m.frame == string(e.FrameID) })
		}
	}))
}

func (g *Gate) drop(t *chrome.Target) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.members, t)
}

func (n *Network) targetsOf(g *Gate) []*chrome.Target {
	all := n.Browser.Targets()
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(all, func(t *chrome.Target) bool { return n.gateOf(sourceOf(t)) != g })
}

// adoptExisting sets up the targets that were there before a tab's gate.
func (g *Gate) adoptExisting(ctx context.Context) error {
	for _, t := range g.network.targetsOf(g) {
		if t.Type == chrome.TypeServiceWorker || t.HasDOM() && !g.fresh {
			// This makes Chrome rebuild the target's loaders, which then lead through the browser's Fetch.
			if err := waitAll(ctx, []*chrome.Pending{chrome.Send(t, fetch.Enable, nothing), t.Send(fetch.CommandDisable, nil)}); err != nil {
				return err
			}
		}
		if err := settle(ctx, t, g.adopt(t)...); err != nil {
			return err
		}
	}
	return nil
}

// settle waits for commands to t, but not for long unless t is a tab.
func settle(ctx context.Context, t *chrome.Target, commands ...*chrome.Pending) error {
	if t.Type == chrome.TypePage {
		return waitAll(ctx, commands)
	}
	brief, cancel := context.WithTimeout(ctx, workerPatience)
	defer cancel()
	_ = waitAll(brief, commands)
	return ctx.Err()
}

func (g *Gate) memberList() map[*chrome.Target]*member {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.members)
}

// flush waits until every member has finished what it was doing: pages first, as they give workers work.
func (g *Gate) flush(ctx context.Context) (err error) {
	for _, pages := range []bool{true, false} {
		for t := range g.memberList() {
			if t.HasDOM() == pages {
				err = errors.Join(err, settle(ctx, t, chrome.Send(t, runtime.Evaluate, runtime.EvaluateParams{Expression: "0"})))
			}
		}
	}
	return err
}

// eject keeps a script out of t's later documents. added may be nil.
func eject(ctx context.Context, t *chrome.Target, added *chrome.Pending) error {
	var script page.AddScriptToEvaluateOnNewDocumentResult
	if added == nil || !t.HasDOM() || added.Wait(ctx, &script) != nil {
		return ctx.Err()
	}
	removed := chrome.Send(t, page.RemoveScriptToEvaluateOnNewDocument, page.RemoveScriptToEvaluateOnNewDocumentParams(script))
	return settle(ctx, t, removed)
}

// release undoes hold.js in the chosen members.
func (g *Gate) release(ctx context.Context, choose func(*chrome.Target) bool) error {
	for t, m := range g.memberList() {
		g.mu.Lock()
		hold := m.hold
		if choose(t) {
			m.hold = nil
		}
		g.mu.Unlock()
		if hold == nil || !choose(t) {
			continue
		}
		if err := eject(ctx, t, hold); err != nil {
			return err
		}
		g.mu.Lock()
		for id := range m.worlds { // which may have gone meanwhile
			chrome.Send(t, runtime.Evaluate, runtime.EvaluateParams{Expression: releaseCall, ContextID: id, Silent: new(true)})
		}
		g.mu.Unlock()
		chrome.Send(t, runtime.RemoveBinding, runtime.RemoveBindingParams{Name: binding})
		if err := settle(ctx, t, chrome.Send(t, runtime.Evaluate, runtime.EvaluateParams{Expression: releaseCall, Silent: new(true)})); err != nil {
			return err
		}
	}
	return nil
}

// dismiss lets go of the members that outlive the gate. Their documents keep the pins; later ones get none.
func (g *Gate) dismiss(ctx context.Context) {
	g.mu.Lock()
	members := g.members
	g.members, g.once, g.kept = map[*chrome.Target]*member{}, nil, nil
	g.mu.Unlock()
	for t, m := range members {
		for _, cancel := range m.cancels {
			cancel()
		}
		_ = eject(ctx, t, m.pins)
	}
}
