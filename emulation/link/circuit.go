package link

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/emulation/egress"
)

const handshakeTimeout = 30 * time.Second

// circuit is one client connection and, once made, the one that it asked for.
type circuit struct {
	entrance *Entrance
	client   net.Conn
	cancel   context.CancelCauseFunc
	detour   time.Duration // see Route; owned by the circuit's goroutine

	// Written by the circuit's goroutine under Proxy.mu.
	to     target // zero during the handshake
	site   *site
	server net.Conn
}

// cut ends the circuit. One that is still connecting answers its client first.
// The caller holds Proxy.mu, or the circuit is connected.
func (t *circuit) cut(cause error) {
	t.cancel(cause)
	if t.server != nil {
		Reset(t.client)
		Reset(t.server)
	}
}

// Reset closes c so that its peer sees an error. After a plain close it could
// take half a reply for the whole.
func Reset(c net.Conn) {
	if secure, ok := c.(*tls.Conn); ok { // Its Close would wait to say goodbye
		c = secure.NetConn()
	}
	if tcp, ok := c.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Close()
}

// run serves a circuit to its end.
func (p *Proxy) run(ctx context.Context, t *circuit) {
	_ = t.client.SetDeadline(time.Now().Add(handshakeTimeout))
	to, err := handshake(t.client)
	if err != nil {
		p.opts.Logger.Debug("proxy handshake failed", "error", err)
		return
	}
	_ = t.client.SetDeadline(time.Time{})

	p.mu.Lock()
	t.to, t.site = to, p.sites[to.host]
	if p.shape.Offline {
		t.cut(errOffline)
	}
	p.mu.Unlock()

	var server net.Conn
	if ctx.Err() == nil {
		if server, err = p.connect(ctx, t); err == nil {
			defer func() { _ = server.Close() }()
		}
	}
	code := p.settle(ctx, t, server, err)
	if reply(t.client, code) == nil && code == replyOK {
		p.relay(ctx, t)
	}
}

// settle records how connecting ended, and returns the reply for the client.
func (p *Proxy) settle(ctx context.Context, t *circuit, server net.Conn, err error) byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if denied, ok := errors.AsType[*egress.Denied](err); ok {
		p.denials.put(t.to.String(), denied)
		p.opts.Logger.Debug("proxy denied a connection", "to", t.to.String(), "why", denied.What)
		return replyNotAllowed
	}
	p.denials.delete(t.to.String())
	if err != nil {
		failure, code := explain(t.to, err)
		p.failures.put(t.to.host, failure)
		p.opts.Logger.Debug("proxy connection failed", "to", t.to.String(), "error", err)
		return code
	}
	if f, ok := p.failures.get(t.to.host); ok && f.Port == int(t.to.port) {
		p.failures.delete(t.to.host)
	}
	t.server = server
	p.connections++
	return replyOK
}

// relay carries both directions until both have ended.
func (p *Proxy) relay(ctx context.Context, t *circuit) {
	carry := func(w *wire, dst, src net.Conn, total *atomic.Int64) {
		err := w.carry(ctx, dst, src, t.detour, func(n int) {
			total.Add(int64(n))
			if t.site != nil {
				p.servedBytes.Add(int64(n))
			}
		})
		switch {
		case errors.Is(err, io.EOF):
			closeWrite(dst)
		case errors.Is(err, errUndeliverable):
			// What dst sent before it closed may still be under way. The other
			// direction delivers that, and then meets the end itself.
		default:
			t.cut(err)
		}
	}
	x := &exchange{proxy: p, server: t.to.authority()}
	var up sync.WaitGroup
	up.Go(func() { carry(&p.up, t.server, tapped{t.client, x.noteSent}, &p.upBytes) })
	carry(&p.down, t.client, tapped{t.server, func([]byte) { x.holdAnswer(ctx) }}, &p.downBytes)
	up.Wait()
}

func closeWrite(c net.Conn) {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = c.Close()
	}
}
