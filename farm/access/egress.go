package access

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/internal/weburl"
)

// Egress says where pages, and the farm on a user's behalf, may connect. The
// zero value allows public addresses only.
type Egress struct {
	egress.Policy
	// LocalFiles lets raw CDP clients name files outside their lease's directory.
	LocalFiles bool
	// SiteCA has more certificate authorities that sites may use, as PEM.
	SiteCA string

	// Live, if set, gives the policy of the moment in place of Policy: the
	// farm's other processes come and go.
	Live func(context.Context) egress.Policy
	// Machine is what Transport connects through. Tests set it.
	Machine egress.Machine
}

// For is what binds a lease of caller's that starts now. The operator's files
// are for the operator alone.
func (e Egress) For(ctx context.Context, caller Caller) agent.Egress {
	return agent.Egress{Policy: e.policy(ctx), LocalFiles: e.LocalFiles && caller.Admin(), SiteCA: e.SiteCA}
}

func (e Egress) policy(ctx context.Context) egress.Policy {
	if e.Live != nil {
		return e.Live(ctx)
	}
	return e.Policy
}

// Transport fetches what a user has named. Every connection is judged, those of
// redirects too, and a refusal wraps an *Error with the code egress_denied. It
// keeps no connection open, ignores HTTP_PROXY, and leaves it to the caller to
// bound the time and the size of a body.
func (e Egress) Transport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := egress.NewGate(e.policy(ctx), e.Machine).DialContext(ctx, network, addr)
			return conn, cmp.Or(refusalIn(err), err)
		},
		DisableKeepAlives: true, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 15 * time.Second,
		ResponseHeaderTimeout: time.Minute, MaxResponseHeaderBytes: 256 << 10,
	}
}

// Check fails with egress_denied if Transport would refuse a URL's host now. It connects to nothing.
func (e Egress) Check(ctx context.Context, u *url.URL) error {
	_, err := egress.NewGate(e.policy(ctx), e.Machine).RoutesTo(ctx, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), weburl.DefaultPort(u.Scheme))))
	return refusalIn(err)
}

func refusalIn(err error) error {
	if denied, ok := errors.AsType[*egress.Denied](err); ok {
		return farm.Errorf(http.StatusUnprocessableEntity, farm.CodeEgressDenied, "%v", denied).WithHint(farm.EgressHint)
	}
	return nil
}
