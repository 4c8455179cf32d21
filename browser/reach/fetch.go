package reach

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/emulation/intercept"
)

// Client fetches as a page of the session would: with its cookies and credentials, and under the egress policy.
// It goes round the slow link and the rules, so it takes nothing from a page. tab gives the one whose cookies count.
func (s *Sites) Client(tab func() (*chrome.Target, error)) *http.Client {
	return &http.Client{Transport: fetcher{s, s.session.Config, tab}}
}

// Client is Sites.Client for a tab of the run.
func (r *Run) Client(tab *chrome.Target) *http.Client {
	config := func() intercept.Config { return intercept.Config{} }
	if r.interceptor != nil {
		config = r.interceptor.Config
	}
	return &http.Client{Transport: fetcher{r.sites, config, func() (*chrome.Target, error) { return tab, nil }}}
}

type fetcher struct {
	sites  *Sites
	config func() intercept.Config
	tab    func() (*chrome.Target, error)
}

func (f fetcher) RoundTrip(r *http.Request) (*http.Response, error) {
	tab, err := f.tab()
	if err != nil {
		return nil, err
	}
	jar, err := cdp.Call(r.Context(), tab, network.GetCookies, network.GetCookiesParams{URLs: []string{r.URL.String()}})
	if err != nil {
		return nil, err
	}
	var cookies []string
	for _, c := range jar.Cookies {
		cookies = append(cookies, c.Name+"="+c.Value)
	}
	r = r.Clone(r.Context())
	r.Header.Set("User-Agent", f.sites.browser.Version().UserAgent)
	if len(cookies) > 0 {
		r.Header.Set("Cookie", strings.Join(cookies, "; "))
	}
	transport, err := intercept.Transport(&http.Transport{DialContext: f.dial}, f.config())
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(r)
}

func (f fetcher) dial(ctx context.Context, _, address string) (net.Conn, error) {
	place := intercept.PlaceOf(&url.URL{Host: address})
	route, err := f.sites.tunnel.Route(ctx, place.Host, place.Port)
	if err != nil {
		return nil, err
	}
	return route.Dial(ctx)
}
