package link

import (
	"cmp"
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
	p.lookups, p.asked = hostMap[*lookup]{}, hostMap[time.Time]{}
}

// connect opens a connection to a target, at the cost of the round trips that
// it would take on the link.
func (p *Proxy) connect(ctx context.Context, t *circuit) (_ net.Conn, err error) {
	asked, route := p.firstAsked(t.to.host), Route{}
	if t.site != nil {
		route.Dial = t.site.dial
	} else {
		route, err = t.entrance.Router().Route(ctx, t.to.host, t.to.port)
	}
	if _, unknown := errors.AsType[lookupError](err); unknown {
		p.mu.Lock()
		p.asked.delete(t.to.host)
		p.mu.Unlock()
	}
	if err := cmp.Or(p.roundTrip(ctx, asked), err); err != nil {
		return nil, err
	}
	if err := p.roundTrip(ctx, time.Now()); err != nil {
		return nil, err
	}
	t.detour = route.Detour
	return route.Dial(ctx)
}

// firstAsked is when the round trip of a name's lookup began, and zero for an address. A name that needs no
// DNS pays it all the same: it stands in for a real site.
func (p *Proxy) firstAsked(host string) time.Time {
	if _, err := netip.ParseAddr(host); err == nil {
		return time.Time{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	first, known := p.asked.get(host)
	if !known {
		first = time.Now()
		p.asked.put(host, first)
	}
	return first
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

// resolve returns the addresses of host.
func (p *Proxy) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	if egress.IsLocalName(host) {
		return egress.Loopbacks(), nil
	}
	l := p.lookUp(host)
	select {
	case <-l.done:
		return l.addrs, l.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// lookUp returns the current lookup of host, starting one if need be.
func (p *Proxy) lookUp(host string) *lookup {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old, ok := p.lookups.get(host); ok && time.Since(old.started) < addrLifetime {
		return old
	}
	l := &lookup{started: time.Now(), done: make(chan struct{})}
	p.lookups.put(host, l)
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

// race makes attempts in order, the next as soon as one fails or has had its head
// start, and returns the first connection made.
func (p *Proxy) race(ctx context.Context, attempts []attempt) (net.Conn, error) {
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
	for len(attempts) > 0 || pending > 0 {
		var headStart <-chan time.Time
		if len(attempts) > 0 {
			dial := attempts[0]
			attempts, headStart = attempts[1:], time.After(attemptDelay)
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
