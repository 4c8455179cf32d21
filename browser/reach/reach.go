// Package reach gives a lease's Chrome its way to a site. It joins the interceptor and the tunnel to the
// lease's proxy, and tells the interceptor which pages the tabs are on.
//
//	session and forks --> main entrance --+         +--> the session's interceptor --+
//	                                      +--> link +                                +--> tunnel --> egress policy
//	a measured run ----> an entrance -----+         +--> the run's interceptor ------+
package reach

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/emulation/egress"
	"slowlane/emulation/intercept"
	"slowlane/emulation/link"
	"slowlane/emulation/tunnel"
	"slowlane/farm"
)

const (
	// tunnelWithin is how long a lease waits for the holder of its tunnel to connect.
	tunnelWithin = 20 * time.Second
	// clearWithin is how long a change of rules waits for a busy page to drop what it has cached.
	clearWithin = 2 * time.Second
)

// Sites is how one lease reaches sites. Its browser must have a proxy.
type Sites struct {
	browser *chrome.Browser
	tunnel  *tunnel.Entry
	pages   *pages
	session *intercept.Interceptor
	// Begin sets these two for a replay.
	clock     *clock
	stopClock func()
}

// New changes nothing of the browser's traffic until Begin. The caller closes it.
func New(b *chrome.Browser) *Sites {
	s := &Sites{browser: b, tunnel: tunnel.NewEntry(b.Proxy()), stopClock: func() {}}
	s.pages = newPages(b, func(*chrome.Target) bool { return true })
	s.session = s.newInterceptor(s.pages)
	s.pages.onVisit = func(tab *chrome.Target, address string) {
		if !tab.Private {
			s.session.Bind(address)
		}
	}
	b.Proxy().SetRouter(s.session)
	return s
}

func (s *Sites) newInterceptor(p *pages) *intercept.Interceptor {
	return intercept.New(intercept.Options{
		Key: s.browser.Key(), Next: s.tunnel, Causes: &s.browser.Causes, Pages: p.list, CatchUp: p.catchUp,
		Floor: func() time.Duration { return s.browser.Proxy().Shape().Floor },
	})
}

// Close waits for the connections that were opened up.
func (s *Sites) Close() {
	s.stopClock()
	s.pages.close()
	s.session.Close()
}

// Begin puts a session's site in force. With no page, its credentials are for the first that a tab opens.
func (s *Sites) Begin(ctx context.Context, c intercept.Config, tunnelPorts []int) error {
	if len(tunnelPorts) > 0 {
		if err := s.tunnel.Open(ctx, tunnelPorts, tunnelWithin); errors.Is(err, tunnel.ErrDown) {
			return farm.ErrTunnelClosed("the holder of the tunnel did not connect within %s", tunnelWithin)
		} else if err != nil {
			return err
		}
	}
	for _, site := range c.Sites {
		s.learnSecrets(site.Site)
		if !site.IsEmpty() {
			s.pages.follow()
		}
	}
	if c.Replay != nil {
		s.clock = &clock{recorded: c.Replay.StartedAt}
		s.clock.restart("")
		s.stopClock = s.browser.Watch(chrome.Hook{Attached: s.clock.attached})
	}
	return s.session.Configure(ctx, c)
}

// learnSecrets hides credentials wherever a site may repeat them.
func (s *Sites) learnSecrets(site farm.Site) {
	s.browser.Secrets.LearnHeaders(site.Headers)
	if a := site.Auth; a != nil {
		s.browser.Secrets.Learn(a.Password)
		s.browser.Secrets.Learn(a.Username + ":" + a.Password)
	}
}

// Attach takes conn for the tunnel's way to its holder, until either end closes it.
func (s *Sites) Attach(ctx context.Context, conn io.ReadWriteCloser) error {
	return s.tunnel.Attach(ctx, conn)
}

// SetRules replaces the session's rules. So that they reach every later request, it empties Chrome's cache,
// and resets the connections that passed as bytes to a host that they may match.
func (s *Sites) SetRules(ctx context.Context, rules []farm.Rule) error {
	if err := farm.CheckRules(rules); err != nil {
		return err
	}
	s.pages.follow()
	s.browser.Proxy().Cut(s.session.SetRules(rules))
	var clearing []*chrome.Pending
	for _, t := range s.browser.Targets() {
		if t.HasDOM() && !t.Private {
			clearing = append(clearing, t.Send(network.CommandClearBrowserCache, nil))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, clearWithin)
	defer cancel()
	for _, p := range clearing {
		_ = p.Wait(ctx, nil) // The command stays queued for a page that is busy.
	}
	return nil
}

// Rules tells what the session's rules have done.
func (s *Sites) Rules() farm.RulesReply {
	hits := append([]farm.RuleHits{}, s.session.Hits()...)
	return farm.RulesReply{Rules: hits, Warnings: farm.IdleRules(hits), Replay: s.session.Replayed()}
}

// NewCutOffContext makes a private context that reaches nothing: its proxy refuses every connection.
func (s *Sites) NewCutOffContext(ctx context.Context) (id cdp.BrowserContextID, dispose func(), err error) {
	return s.newContext(ctx, nowhere{})
}

type nowhere struct{}

func (nowhere) Route(context.Context, string, uint16) (link.Route, error) {
	return link.Route{}, errors.New("this context has no network")
}

// newContext makes a private context with an entrance of its own into the link, which leads on to a router.
func (s *Sites) newContext(ctx context.Context, router link.Router) (id cdp.BrowserContextID, dispose func(), err error) {
	entrance, err := s.browser.Proxy().NewEntrance()
	if err != nil {
		return "", nil, err
	}
	entrance.SetRouter(router)
	unclaim, err := egress.Claim(egress.Leases, entrance.Addr())
	if err != nil {
		entrance.Shut()
		return "", nil, err
	}
	id, disposeContext, err := s.browser.NewPrivateContextVia(ctx, "socks5://"+entrance.Addr())
	if err != nil {
		entrance.Shut()
		unclaim()
		return "", nil, err
	}
	return id, func() {
		disposeContext()
		entrance.Shut()
		unclaim()
	}, nil
}
