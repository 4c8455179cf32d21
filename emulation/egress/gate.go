package egress

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Resolver looks up the addresses of a host. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Machine is what a Gate reaches the world through. The zero value is this machine.
type Machine struct {
	Resolver Resolver
	// Dial is given a resolved address, or the host of the upstream proxy.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Nets are the machine's addresses, each with the length of its subnet.
	Nets []netip.Prefix
	// Claimed reports whether a process of the machine holds a Claim.
	Claimed func(owner string, addr netip.AddrPort) bool
}

// Gate makes the connections that its policy allows. It may be used concurrently.
type Gate struct {
	Policy
	Machine
}

// NewGate fills in the defaults of m.
func NewGate(p Policy, m Machine) *Gate {
	if m.Resolver == nil {
		m.Resolver = net.DefaultResolver
	}
	if m.Dial == nil {
		m.Dial = new(net.Dialer).DialContext
	}
	if m.Nets == nil {
		m.Nets = LocalNets()
	}
	if m.Claimed == nil {
		m.Claimed = claimed
	}
	return &Gate{p, m}
}

// LocalNets lists this machine's addresses, each with the length of its subnet.
func LocalNets() (nets []netip.Prefix) {
	addrs, _ := net.InterfaceAddrs() // Without them, loopback is still known.
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			nets = append(nets, p)
		}
	}
	return nets
}

// IsLocalName reports whether host is localhost or under it, which DNS is never asked.
func IsLocalName(host string) bool {
	name := strings.TrimSuffix(host, ".")
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// Loopbacks are the addresses of a local name.
func Loopbacks() []netip.Addr { return []netip.Addr{loopback4, netip.IPv6Loopback()} }

// Route is one allowed way to a host.
type Route struct {
	gate     *Gate
	to       string
	upstream bool
}

// Dial connects, and resolves nothing but the upstream proxy's own name.
func (r Route) Dial(ctx context.Context) (net.Conn, error) {
	if r.upstream {
		return r.gate.Upstream.connect(ctx, r.gate.Dial, r.to)
	}
	return r.gate.Dial(ctx, "tcp", r.to)
}

// Routes returns the allowed ways to host, which is in lower case, in the order
// of the addresses that resolve gives. If there is none the error is a *Denied,
// or that of resolve. One address that is always denied denies the host.
func (g *Gate) Routes(host string, port uint16, resolve func() ([]netip.Addr, error)) (routes []Route, err error) {
	if denied := g.judgeName(host, port); denied != nil {
		return nil, denied
	}
	proxied := g.Upstream.Set() && !g.Bypass.hasName(host, port)
	byName := Route{g, net.JoinHostPort(host, strconv.Itoa(int(port))), true}
	addrs, err := resolve()
	if err != nil {
		if !proxied || !g.Upstream.resolves() {
			return nil, err
		}
		if denied := g.judgeUnresolved(host, port); denied != nil {
			return nil, denied
		}
		return []Route{byName}, nil
	}
	var refusal *Denied
	for _, a := range addrs {
		switch denied := g.judge(host, a, port); {
		case denied == nil:
			routes = append(routes, Route{g, netip.AddrPortFrom(a.Unmap(), port).String(), proxied && !g.Bypass.hasAddr(plain(a), port)})
		case denied.Always:
			return nil, denied
		case refusal == nil:
			refusal = denied
		}
	}
	switch {
	case len(addrs) == 0:
		return nil, &net.DNSError{Err: "no address", Name: host, IsNotFound: true}
	case len(routes) == 0:
		return nil, refusal
	case routes[0].upstream && g.Upstream.resolves() && refusal == nil: // The proxy may choose any of them.
		return []Route{byName}, nil
	}
	return routes, nil
}

// attemptTimeout is what DialContext gives each address of a host.
const attemptTimeout = 10 * time.Second

// DialContext is a dialer for net/http.
func (g *Gate) DialContext(ctx context.Context, _, addr string) (net.Conn, error) {
	routes, err := g.RoutesTo(ctx, addr)
	for i, route := range routes {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		conn, dialErr := route.Dial(attempt)
		cancel()
		if dialErr == nil {
			return conn, nil
		}
		if i == 0 {
			err = dialErr
		}
	}
	return nil, err
}

// RoutesTo is Routes for a host and port, by the machine's own resolver.
func (g *Gate) RoutesTo(ctx context.Context, addr string) ([]Route, error) {
	host, portText, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, &net.AddrError{Err: "invalid port", Addr: addr}
	}
	host = strings.ToLower(host)
	return g.Routes(host, uint16(port), func() ([]netip.Addr, error) {
		if a, err := netip.ParseAddr(host); err == nil {
			return []netip.Addr{a}, nil
		}
		if IsLocalName(host) {
			return Loopbacks(), nil
		}
		return g.Resolver.LookupNetIP(ctx, "ip", host)
	})
}
