package intercept

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// Transport reaches a site as a browser with the same Config would, but for its rules. It is for what is
// fetched on a caller's behalf, such as a sitemap. All else is as in base, whose DialContext is set.
func Transport(base *http.Transport, c Config) (http.RoundTripper, error) {
	p, err := newPlan(c)
	if err != nil {
		return nil, err
	}
	if p.player != nil {
		return p.player, nil
	}
	t := base.Clone()
	t.DialContext = dialerOf(func(ctx context.Context, place farm.Place) (net.Conn, error) {
		return base.DialContext(ctx, "tcp", origin{Place: p.hosts.Lookup(place)}.hostPort())
	})
	return roundTripFunc(func(r *http.Request) (*http.Response, error) {
		at, own := origin{PlaceOf(r.URL), r.URL.Scheme == "https"}, t.Clone()
		own.DisableKeepAlives = true
		own.TLSClientConfig = &tls.Config{
			MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes its place
			VerifyConnection: func(s tls.ConnectionState) error {
				if p.acceptsAnyCertificate(at) {
					return nil
				}
				return p.trust.verify(r.Context(), at.Host, s.PeerCertificates, t.DialContext)
			},
		}
		var site http.RoundTripper = &signer{next: own, origin: at, plan: func() *plan { return p }}
		if p.recorder != nil {
			site = p.recorder.Aside(site)
		}
		return site.RoundTrip(r)
	}), nil
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// PlaceOf is the host and the port that a URL connects to.
func PlaceOf(u *url.URL) farm.Place {
	port, _ := strconv.ParseUint(cmp.Or(u.Port(), weburl.DefaultPort(u.Scheme)), 10, 16) // No server has port 0.
	return farm.Place{Host: strings.ToLower(u.Hostname()), Port: uint16(port)}
}

// dialerOf gives dial the form that net/http takes.
func dialerOf(dial func(context.Context, farm.Place) (net.Conn, error)) dialFunc {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		return dial(ctx, PlaceOf(&url.URL{Host: address}))
	}
}
