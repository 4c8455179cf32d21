package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/browser"

	"slowlane/browser/chrome"
	"slowlane/browser/speculate/prefetch"
	"slowlane/farm"
)

// Scope is one fork's settings, gates and counts.
type Scope struct {
	// Fixed after construction.
	network  *Network
	parent   *chrome.Target
	settings farm.ForkNetwork
	policy   *policy // without a branch's own rules
	caching  bool
	pins     string // the script of determinism, or ""
	life     context.Context
	end      context.CancelFunc
	// prefetcher is nil if prefetching is off.
	prefetcher *prefetch.Prefetcher
	seeded     atomic.Int64
	keeping    atomic.Bool
	sparing    atomic.Bool

	mu    sync.Mutex
	gates []*Gate
	seeds map[string]*seed
}

// NewScope checks the settings of a fork of parent.
func (n *Network) NewScope(parent *chrome.Target, settings farm.ForkNetwork) (*Scope, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	s := &Scope{network: n, parent: parent, settings: settings, caching: settings.Cache == nil || *settings.Cache, pins: pinScript(settings.Determinism)}
	s.policy = newPolicy(nil, settings.Writes)
	s.life, s.end = context.WithCancel(n.life)
	s.seeds = s.gatherSeeds()
	s.prefetcher = s.newPrefetcher()
	return s, nil
}

// Close closes every gate and stops the prefetcher. Traffic can still be read.
func (s *Scope) Close() {
	s.mu.Lock()
	s.end()
	gates := slices.Clone(s.gates)
	s.seeds = nil
	s.mu.Unlock()
	var closing sync.WaitGroup
	for _, g := range gates {
		closing.Go(g.Close)
	}
	closing.Wait()
	if s.prefetcher != nil {
		s.prefetcher.Close()
	}
}

// Traffic sums up the scope so far.
func (s *Scope) Traffic() (t farm.ForkTraffic) {
	s.mu.Lock()
	gates := slices.Clone(s.gates)
	s.mu.Unlock()
	if s.prefetcher != nil {
		p := s.prefetcher.Counts()
		t = farm.ForkTraffic{Prefetched: p.Stored, PrefetchUsed: p.Used, PrefetchRefused: p.Refused, PrefetchBytes: p.Bytes, NetworkBytes: p.Bytes}
	}
	t.Seeded = int(s.seeded.Load())
	for _, g := range gates {
		r := g.Report()
		t.BlockedWrites += r.BlockedWrites
		t.Requests += r.Requests
		t.NetworkBytes += r.NetworkBytes
		t.CacheHits += r.CacheHits
		t.CacheBytes += r.CacheBytes
		t.CacheMisses += int(g.misses.Load())
	}
	return t
}

// IsAnalytics reports whether the fork's policy takes a URL for an analytics host's.
func (s *Scope) IsAnalytics(url string) bool {
	return s.policy.judge(http.MethodGet, url, nil).reason == farm.ReasonAnalytics
}

// Allows reports whether the fork's policy lets a request reach its server.
func (s *Scope) Allows(method, url string) bool {
	v := s.policy.judge(method, url, nil)
	return v.reason == "" || v.outcome == farm.OutcomeAllowed
}

func (s *Scope) newGate(identity string, own *farm.WritePolicy) *Gate {
	g := &Gate{network: s.network, scope: s, identity: identity, policy: newPolicy(own, s.settings.Writes), members: map[*chrome.Target]*member{}}
	g.life, g.end = context.WithCancel(s.network.life)
	return g
}

// start puts a gate in force and then sets it up. If either fails, it closes the gate.
func (s *Scope) start(ctx context.Context, g *Gate, setUp func() error) (*Gate, error) {
	err := s.network.add(ctx, g)
	if err == nil {
		err = setUp()
	}
	s.mu.Lock()
	if err == nil && s.life.Err() != nil {
		err = farm.Errorf(http.StatusConflict, farm.CodeForkClosed, "the fork has been closed").WithHint("Fork again.")
	}
	s.gates = append(s.gates, g)
	s.mu.Unlock()
	if err != nil {
		g.Close()
		return nil, fmt.Errorf("setting up the write gate: %w", err)
	}
	return g, nil
}

// NewContext makes a private browser context behind a gate. identity is "" for the
// parent's, else any name for another. own, which may be nil, comes before the fork's policy.
func (s *Scope) NewContext(ctx context.Context, identity string, own *farm.WritePolicy) (_ *Gate, err error) {
	b := s.network.Browser
	if err := own.Validate(); err != nil {
		return nil, err
	}
	if b.Proxy() == nil {
		return nil, errors.New("the write gate needs a browser behind a proxy")
	}
	g := s.newGate(identity, own)
	if g.door, err = newDoor(b.Proxy().Addr(), g.admitSocket); err != nil {
		g.end()
		return nil, fmt.Errorf("setting up the write gate: %w", err)
	}
	// A context whose making was given up on would stay for ever.
	making, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if g.Context, g.dispose, err = b.NewPrivateContextVia(making, g.door.rules()); err != nil {
		g.end()
		g.door.close()
		return nil, err
	}
	g.unpin = s.pinContext(g.Context)
	return s.start(ctx, g, func() error {
		// Chrome's network process delivers reports (Report-To, NEL) by itself, unseen by Fetch,
		// but only for origins that may use background sync.
		var denials []*chrome.Pending
		for _, name := range []string{"background-sync", "periodic-background-sync", "background-fetch"} {
			denials = append(denials, chrome.Send(b.Root(), browser.SetPermission, browser.SetPermissionParams{
				BrowserContextID: g.Context, Permission: &browser.PermissionDescriptor{Name: name}, Setting: browser.PermissionSettingDenied,
			}))
		}
		return waitAll(ctx, denials)
	})
}

// GateTab gates a blank tab, its popups, and the shared and service workers of its context, until Open.
func (s *Scope) GateTab(ctx context.Context, tab *chrome.Target) (*Gate, error) {
	s.catchUp()
	g := s.newGate("", nil)
	g.Context, g.tab, g.fresh = tab.Context, tab, true
	return s.start(ctx, g, func() error { return errors.Join(g.adoptExisting(ctx), s.pinTab(ctx, tab)) })
}

// WatchTab is a gate that is open from the start: it lists a tab's writes and serves it from the cache.
func (s *Scope) WatchTab(ctx context.Context, tab *chrome.Target) (*Gate, error) {
	s.catchUp()
	g := s.newGate("", nil)
	g.Context, g.tab, g.opened = tab.Context, tab, time.Unix(0, 0)
	return s.start(ctx, g, func() error { return g.adoptExisting(ctx) })
}

func waitAll(ctx context.Context, commands []*chrome.Pending) error {
	for _, p := range commands {
		if err := p.Wait(ctx, nil); err != nil && !errors.Is(err, chrome.ErrDetached) && !errors.Is(err, chrome.ErrCrashed) {
			return err
		}
	}
	return nil
}
