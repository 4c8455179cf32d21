package link

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"slowlane/emulation/egress"
)

const (
	// Together these stay under the 30 s that Chrome gives a SOCKS proxy, so
	// that the cause is known by the time it gives up.
	lookupTimeout = 10 * time.Second
	dialTimeout   = 15 * time.Second

	// addrLifetime is how long the result of a lookup is used.
	addrLifetime = time.Minute
	// attemptDelay is the head start of each address over the next (RFC 8305).
	attemptDelay = 250 * time.Millisecond
	maxAddrs     = 16
)

// lookup is one host's DNS lookup, shared by all connections to it.
type lookup struct {
	first   time.Time // when the host was first asked for; its round trip counts from here
	started time.Time
	done    chan struct{}

	// Set before done is closed.
	addrs []netip.Addr
	err   error
}

// FlushDNS forgets all lookups, so that each host costs a round trip again.
// Call it before a load that is to be measured cold.
func (p *Proxy) FlushDNS() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lookups = hostMap[*lookup]{}
}

// connect opens a connection to a target, at the cost of the round trips that
// it would take on the link.
func (p *Proxy) connect(ctx context.Context, to target, s *site) (net.Conn, error) {
	var routes []route
	var err error
	if s != nil {
		_, err = p.resolve(ctx, to.host, true)
	} else {
		routes, err = p.routes(ctx, to)
	}
	if err != nil {
		return nil, err
	}
	if err := p.roundTrip(ctx, time.Now()); err != nil {
		return nil, err
	}
	if s != nil {
		return s.dial(ctx)
	}
	return p.race(ctx, routes)
}

// roundTrip waits until one RTT after start, following changes of the shape.
func (p *Proxy) roundTrip(ctx context.Context, start time.Time) error {
	for {
		p.mu.Lock()
		left, changed := time.Until(start.Add(p.shape.RTT)), p.changed
		p.mu.Unlock()
		if left <= 0 {
			return context.Cause(ctx)
		}
		select {
		case <-time.After(left):
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// resolve returns the addresses of host. A local or served name needs no DNS
// but pays its round trip all the same: it stands in for a real site.
func (p *Proxy) resolve(ctx context.Context, host string, served bool) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	l := p.lookUp(host, served || egress.IsLocalName(host))
	if err := p.roundTrip(ctx, l.first); err != nil {
		return nil, err
	}
	select {
	case <-l.done:
		return l.addrs, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// lookUp returns the current lookup of host, starting one if need be.
func (p *Proxy) lookUp(host string, local bool) *lookup {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	l := &lookup{first: now, started: now, done: make(chan struct{})}
	if old, ok := p.lookups.get(host); ok {
		if now.Sub(old.started) < addrLifetime {
			return old
		}
		l.first = old.first
	}
	p.lookups.put(host, l)
	if local {
		l.addrs = egress.Loopbacks()
		close(l.done)
		return l
	}
	p.running.Go(func() {
		defer close(l.done)
		if l.addrs, l.err = p.query(host); l.err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.lookups.delete(host)
		}
	})
	return l
}

func (p *Proxy) query(host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(p.life, lookupTimeout)
	defer cancel()
	addrs, err := p.opts.Resolver.LookupNetIP(ctx, "ip", host)
	if err == nil && len(addrs) == 0 {
		err = &net.DNSError{Err: "no address", Name: host, IsNotFound: true}
	}
	if err != nil {
		return nil, lookupError{err}
	}
	return interleave(addrs), nil
}

// interleave alternates the address families, starting with the resolver's
// first choice, so that a broken family costs one attemptDelay.
func interleave(addrs []netip.Addr) []netip.Addr {
	var first, second, out []netip.Addr
	for _, a := range addrs {
		if a = a.Unmap(); a.Is4() == addrs[0].Unmap().Is4() {
			first = append(first, a)
		} else {
			second = append(second, a)
		}
	}
	for i := range max(len(first), len(second)) {
		if i < len(first) {
			out = append(out, first[i])
		}
		if i < len(second) {
			out = append(out, second[i])
		}
	}
	return slices.Clip(out[:min(len(out), maxAddrs)])
}

// race tries routes in order, the next as soon as one fails or has had its head
// start, and returns the first connection made.
func (p *Proxy) race(ctx context.Context, routes []route) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	results, pending := make(chan result), 0
	defer func() {
		cancel()
		for range pending {
			if r := <-results; r.err == nil {
				_ = r.conn.Close()
			}
		}
	}()

	var failure error
	for len(routes) > 0 || pending > 0 {
		var headStart <-chan time.Time
		if len(routes) > 0 {
			dial := routes[0]
			routes, headStart = routes[1:], time.After(attemptDelay)
			pending++
			p.running.Go(func() {
				conn, err := dial(ctx)
				results <- result{conn, err}
			})
		}
		select {
		case <-headStart:
		case r := <-results:
			pending--
			if r.err == nil {
				return r.conn, nil
			}
			// A refusal says most. Else the last error does: a missing route to
			// one family comes at once, and a timeout last.
			if !errors.Is(failure, syscall.ECONNREFUSED) {
				failure = r.err
			}
		}
	}
	return nil, failure
}
