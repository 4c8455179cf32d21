package gate

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/storage"

	"slowlane/browser/chrome"
	"slowlane/browser/speculate/cache"
	"slowlane/browser/speculate/prefetch"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

const (
	acceptPage = "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7"
	// askWithin is how long the prefetcher waits for a busy parent.
	askWithin = 10 * time.Second
)

// newPrefetcher returns nil if there is to be no prefetching.
func (s *Scope) newPrefetcher() *prefetch.Prefetcher {
	n, settings := s.network, cmp.Or(s.settings.Prefetch, &farm.Prefetch{})
	page, err := parseURL(s.parent.URL())
	if err != nil || settings.Off || !s.caching || n.Browser.Proxy() == nil {
		return nil
	}
	origin, policy := weburl.OriginOf(page), newPolicy(s.settings.Writes)
	common := sync.OnceValues(s.commonHeaders)
	p := prefetch.New(prefetch.Options{
		Cache: n.cache, Robots: &n.robots, Proxy: n.Browser.Proxy().Addr(), TLS: n.Browser.Key().Trusting, Seed: s.seedCache, NoPictures: s.sparing.Load, Renew: s.renewCookies,
		Origins: parseAll([]string{origin}, settings.Origins, farm.ParseOrigin), RatePerS: cmp.Or(settings.RatePerS, prefetch.DefaultRate),
		Forbids: func(u *url.URL) bool { return policy.reason(http.MethodGet, u, nil) != "" },
		Header: func(ctx context.Context, u *url.URL) (http.Header, error) {
			header, err := common()
			// Which cookies may go to another origin only the browser knows, so none do.
			header = header.Clone()
			if err != nil || weburl.OriginOf(u) != origin {
				return header, err
			}
			return header, s.addCookies(ctx, header, u)
		},
		Throttle: func() emulation.Network {
			if net := s.profile().Network; net.Engine != emulation.EngineLink {
				return net
			}
			return emulation.Network{}
		},
	})
	p.Add(settings.URLs...)
	return p
}

// ask evaluates an expression in the parent, which the page must not be able to notice.
func (s *Scope) ask(expression string) (string, error) {
	ctx, cancel := context.WithTimeout(s.life, askWithin)
	defer cancel()
	world, err := s.parent.IsolatedWorld(ctx, s.parent.FrameID(), "slowlane-prefetch")
	if err != nil {
		return "", err
	}
	var text string
	err = world.Eval(ctx, chrome.Script{Expression: expression, NoAwait: true, Silent: true}, &text)
	return text, err
}

func (s *Scope) commonHeaders() (http.Header, error) {
	text, err := s.ask(`navigator.userAgent + "\n" + navigator.languages`)
	agent, languages, _ := strings.Cut(text, "\n")
	return http.Header{"User-Agent": {agent}, "Accept-Language": {cmp.Or(s.place().Locale, languages)}, "Accept": {acceptPage}}, err
}

func (s *Scope) addCookies(ctx context.Context, header http.Header, u *url.URL) error {
	jar, err := cdp.Call(ctx, s.parent, network.GetCookies, network.GetCookiesParams{URLs: []string{u.String()}})
	var pairs []string
	for _, c := range jar.Cookies {
		pairs = append(pairs, strings.TrimPrefix(c.Name+"="+c.Value, "="))
	}
	if len(pairs) > 0 {
		header.Set("Cookie", strings.Join(pairs, "; "))
	}
	return err
}

// renewCookies gives the parent and its branches the login cookies that a prefetch has had replaced.
func (s *Scope) renewCookies(ctx context.Context, address string, set []*http.Cookie) {
	if weburl.Origin(address) != weburl.Origin(s.parent.URL()) {
		return // It was sent none.
	}
	jar, _ := cdp.Call(ctx, s.parent, network.GetCookies, network.GetCookiesParams{URLs: []string{address}}) // A parent that is gone has none.
	var renewed []*network.CookieParam
	for _, old := range jar.Cookies {
		if i := slices.IndexFunc(set, func(c *http.Cookie) bool { return c.Name == old.Name && c.Value != "" && c.MaxAge >= 0 }); i >= 0 && old.HTTPOnly {
			renewed = append(renewed, &network.CookieParam{
				Name: old.Name, Value: set[i].Value, Domain: old.Domain, Path: old.Path, Secure: old.Secure, HTTPOnly: true,
				SameSite: old.SameSite, Expires: cdp.TimeSinceEpoch(max(0, old.Expires)), PartitionKey: old.PartitionKey,
			})
		}
	}
	if len(renewed) == 0 {
		return
	}
	sent := []*chrome.Pending{chrome.Send(s.parent.Session, network.SetCookies, network.SetCookiesParams{Cookies: renewed})}
	s.mu.Lock()
	for _, g := range s.gates {
		if g.door != nil && g.identity == "" {
			sent = append(sent, chrome.Send(s.network.Browser.Root(), storage.SetCookies, storage.SetCookiesParams{Cookies: renewed, BrowserContextID: g.Context}))
		}
	}
	s.mu.Unlock()
	for _, p := range sent {
		_ = p.Wait(ctx, nil) // A branch may have closed.
	}
}

// Prefetch queues likely next pages, by their whole URLs.
func (s *Scope) Prefetch(urls ...string) {
	if s.prefetcher != nil {
		s.prefetcher.Add(urls...)
	}
}

// PrefetchSteps queues the pages to which each list of steps leads from the parent's page. It returns at once.
func (s *Scope) PrefetchSteps(branches ...[]farm.Step) {
	at, err := parseURL(s.parent.URL())
	if s.prefetcher == nil || err != nil {
		return
	}
	s.network.spawn(func() {
		source, _ := s.ask("document.documentElement.outerHTML.slice(0, " + strconv.Itoa(cache.MaxBody) + ")") // Without it, navigate steps still count.
		page := prefetch.Parse(at, []byte(source))
		for _, steps := range branches {
			s.prefetcher.Follow(page, steps)
		}
	})
}

// StopPrefetch turns the prefetcher off for good. Call it before the scope is shared.
func (s *Scope) StopPrefetch() {
	if s.prefetcher != nil {
		s.prefetcher.Close()
		s.prefetcher = nil
	}
}

// PausePrefetch stops or resumes the starting of prefetches.
func (s *Scope) PausePrefetch(paused bool) {
	if s.prefetcher != nil {
		s.prefetcher.Pause(paused)
	}
}
