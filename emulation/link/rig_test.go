package link

import (
	"context"
	"io"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/proxy"
)

const ms = time.Millisecond

// rig is a proxy whose clients, servers and DNS are all in memory, for tests on
// synctest's clock, where every time is exact.
type rig struct {
	*Proxy
	door    *site
	servers chan memConn

	// Tests may replace these before they connect.
	lookUp func(ctx context.Context, host string) ([]netip.Addr, error)
	reach  func(ctx context.Context, addr string) error
}

func newRig(s Shape) *rig {
	r := &rig{
		door:    &site{conns: make(chan net.Conn), closed: make(chan struct{})},
		servers: make(chan memConn, 64),
		lookUp:  func(context.Context, string) ([]netip.Addr, error) { return addrs("192.0.2.1"), nil },
		reach:   func(context.Context, string) error { return nil },
	}
	r.Proxy = start(r.door, Options{
		Resolver: r,
		Dial: func(ctx context.Context, _, addr string) (net.Conn, error) {
			if err := r.reach(ctx, addr); err != nil {
				return nil, err
			}
			ours, theirs := memPipe()
			r.servers <- theirs
			return ours, nil
		},
	}, 0)
	r.SetShape(s)
	return r
}

func withRig(t *testing.T, s Shape, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(s)
		defer r.Close()
		test(t, r)
	})
}

func addrs(list ...string) (out []netip.Addr) {
	for _, a := range list {
		out = append(out, netip.MustParseAddr(a))
	}
	return out
}

func (r *rig) LookupNetIP(ctx context.Context, _, host string) ([]netip.Addr, error) {
	return r.lookUp(ctx, host)
}

// Dial reaches the proxy itself.
func (r *rig) Dial(_, _ string) (net.Conn, error) { return r.door.dial(context.Background()) }

// through reaches addr through the proxy.
func (r *rig) through(addr string) (net.Conn, error) {
	return must(proxy.SOCKS5("tcp", "proxy:1", nil, r)).Dial("tcp", addr)
}

func (r *rig) pair() (client, server memConn) {
	return must(r.through("192.0.2.1:80")).(memConn), <-r.servers
}

func timed(f func()) time.Duration {
	start := time.Now()
	f()
	return time.Since(start)
}

// transfer returns how long n bytes take from one end to the other.
func transfer(from, to net.Conn, n int) time.Duration {
	go func() { _, _ = from.Write(make([]byte, n)) }()
	return timed(func() { must(io.ReadFull(to, make([]byte, n))) })
}

// flood writes to c until it is closed.
func flood(c net.Conn) {
	for {
		if _, err := c.Write(make([]byte, 64<<10)); err != nil {
			return
		}
	}
}

// drain reads c to its end.
func drain(c net.Conn) { _, _ = io.Copy(io.Discard, c) }

func near(t *testing.T, what string, got, want, slack time.Duration) {
	t.Helper()
	if (got - want).Abs() > slack {
		t.Errorf("%s took %v, want %v ± %v", what, got, want, slack)
	}
}
