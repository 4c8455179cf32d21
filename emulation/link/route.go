package link

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"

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

// A Router decides what lies beyond the link. A Proxy is the last of them: it leads to the network.
type Router interface {
	// Route finds the way to a host, which is in lower case. It connects to nothing.
	Route(ctx context.Context, host string, port uint16) (Route, error)
}

// Route is a way to a host.
type Route struct {
	Dial func(context.Context) (net.Conn, error)
	// Detour is a round trip that the way adds although it is no part of the site. The link delays by that much less.
	Detour time.Duration
}

// Route is the only way out of the proxy. The policy sees each address after resolution, and nothing here
// resolves it again. The link's delays are not part of it.
func (p *Proxy) Route(ctx context.Context, host string, port uint16) (Route, error) {
	attempts, err := p.attempts(ctx, target{canonical(host), port})
	return Route{Dial: func(ctx context.Context) (net.Conn, error) {
		if err != nil {
			return nil, err
		}
		return p.race(ctx, attempts)
	}}, err
}

// attempt connects to one address of a target.
type attempt func(context.Context) (net.Conn, error)

func (p *Proxy) attempts(ctx context.Context, to target) (attempts []attempt, err error) {
	resolve := func() ([]netip.Addr, error) { return p.resolve(ctx, to.host) }
	if gate := p.gate.Load(); gate != nil {
		allowed, err := gate.Routes(to.host, to.port, resolve)
		for _, r := range allowed {
			attempts = append(attempts, r.Dial)
		}
		return attempts, err
	}
	if p.opts.Closed {
		return nil, errNoPolicy
	}
	addrs, err := resolve()
	for _, a := range addrs {
		attempts = append(attempts, func(ctx context.Context) (net.Conn, error) {
			return p.opts.Dial(ctx, "tcp", netip.AddrPortFrom(a, to.port).String())
		})
	}
	return attempts, err
}
