// Package gate is the network side of speculation.
package gate

import (
	"context"
	"errors"
	"log/slog"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/browser/observe"
	"slowlane/farm"
)

var errNotBuilt = errors.New("the write gate is not built yet")

// Options are what a Network works with.
type Options struct {
	Browser  *chrome.Browser
	Emulator *emulate.Emulator
	Recorder *observe.Recorder
	Logger   *slog.Logger
}

// Network is one for a lease.
type Network struct{}

// New is called as the agent starts.
func New(Options) *Network { return &Network{} }

// Close is called after Chrome has been killed.
func (n *Network) Close() {}

// Scope is one fork's share of the Network.
type Scope struct{}

// NewScope checks a fork's settings.
func (n *Network) NewScope(_ *chrome.Target, s farm.ForkNetwork) (*Scope, error) {
	return &Scope{}, s.Validate()
}

// Prefetch queues likely next URLs.
func (s *Scope) Prefetch(...string) {}

// PrefetchSteps queues the pages that steps lead to.
func (s *Scope) PrefetchSteps(...[]farm.Step) {}

// PausePrefetch holds or resumes the prefetcher.
func (s *Scope) PausePrefetch(bool) {}

// Traffic sums up the scope so far.
func (s *Scope) Traffic() farm.ForkTraffic { return farm.ForkTraffic{} }

// Close closes every gate.
func (s *Scope) Close() {}

// Gate holds back the writes of a context or a tab.
type Gate struct{ Context cdp.BrowserContextID }

// NewContext makes a private, gated browser context.
func (s *Scope) NewContext(context.Context, string, *farm.WritePolicy) (*Gate, error) { return nil, errNotBuilt }

// GateTab gates a blank tab.
func (s *Scope) GateTab(context.Context, *chrome.Target) (*Gate, error) { return nil, errNotBuilt }

// WatchTab lists a tab's writes without holding them back.
func (s *Scope) WatchTab(context.Context, *chrome.Target) (*Gate, error) { return nil, errNotBuilt }

// Open lets a tab's later writes through.
func (g *Gate) Open(context.Context) error { return errNotBuilt }

// Close ends the gate.
func (g *Gate) Close() {}

// Report is what the gate has seen.
func (g *Gate) Report() farm.GateReport { return farm.GateReport{} }

// AnswerOnce answers the next load of the recorded request's URL with its response.
func (g *Gate) AnswerOnce(observe.Request, []byte) {}
