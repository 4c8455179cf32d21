package link

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"

	"slowlane/emulation/egress"
)

var errNoPolicy = errors.New("the lease has not begun")

// SetPolicy binds every later connection. Hosts given to Serve are outside it.
func (p *Proxy) SetPolicy(policy egress.Policy) {
	p.gate.Store(egress.NewGate(policy, egress.Machine{Resolver: p.opts.Resolver, Dial: p.opts.Dial, Nets: p.opts.Nets, Claimed: p.opts.Claimed}))
}

// Denied returns the refusal, if the policy refused the last connection to a
// host and port. It is on record before Chrome hears of it, and is kept for the
// last 1024 of them.
func (p *Proxy) Denied(host, port string) (*egress.Denied, bool) {
	n, _ := strconv.ParseUint(port, 10, 16)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.denials.get(target{canonical(host), uint16(n)}.String())
}

// route is one way to a target.
type route func(context.Context) (net.Conn, error)

// routes is the only way out of the proxy. The policy sees each address after
// resolution, and nothing here resolves it again.
func (p *Proxy) routes(ctx context.Context, to target) (routes []route, err error) {
	resolve := func() ([]netip.Addr, error) { return p.resolve(ctx, to.host, false) }
	if gate := p.gate.Load(); gate != nil {
		allowed, err := gate.Routes(to.host, to.port, resolve)
		for _, r := range allowed {
			routes = append(routes, r.Dial)
		}
		return routes, err
	}
	if p.opts.Closed {
		return nil, errNoPolicy
	}
	addrs, err := resolve()
	for _, a := range addrs {
		routes = append(routes, func(ctx context.Context) (net.Conn, error) {
			return p.opts.Dial(ctx, "tcp", netip.AddrPortFrom(a, to.port).String())
		})
	}
	return routes, err
}
