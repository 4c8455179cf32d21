package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// An Entrance is a SOCKS5 port of a Proxy. All entrances share the link, and each has its own Router.
type Entrance struct {
	proxy    *Proxy
	listener net.Listener
	router   atomic.Pointer[Router]
}

func listenOnLoopback() (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
}

// NewEntrance opens one more port, which lasts until Shut or the proxy's Close.
func (p *Proxy) NewEntrance() (*Entrance, error) {
	l, err := listenOnLoopback()
	if err != nil {
		return nil, fmt.Errorf("open a port of the proxy: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return nil, errors.Join(net.ErrClosed, l.Close())
	}
	return p.open(l), nil
}

func (p *Proxy) open(l net.Listener) *Entrance {
	e := &Entrance{proxy: p, listener: l}
	e.SetRouter(p)
	p.running.Go(func() {
		defer l.Close()
		defer context.AfterFunc(p.life, func() { _ = l.Close() })()
		e.accept()
	})
	return e
}

// Addr returns the host and port that the entrance listens on.
func (e *Entrance) Addr() string { return e.listener.Addr().String() }

// SetRouter has r lead every later connection. At first that is the proxy itself.
func (e *Entrance) SetRouter(r Router) { e.router.Store(&r) }

// Router is the one in force.
func (e *Entrance) Router() Router { return *e.router.Load() }

// Cut resets the entrance's connections to the hosts that choose picks, which must not call the proxy.
func (e *Entrance) Cut(choose func(host string, port uint16) bool) {
	e.proxy.mu.Lock()
	defer e.proxy.mu.Unlock()
	for t := range e.proxy.circuits {
		if t.entrance == e && t.to != (target{}) && choose(t.to.host, t.to.port) {
			t.cut(syscall.ECONNRESET)
		}
	}
}

// Shut closes the port, and resets its connections.
func (e *Entrance) Shut() {
	_ = e.listener.Close()
	e.Cut(func(string, uint16) bool { return true })
}

func (e *Entrance) accept() {
	p := e.proxy
	for {
		c, err := e.listener.Accept()
		if err == nil {
			e.admit(c)
			continue
		}
		if p.life.Err() != nil || errors.Is(err, net.ErrClosed) {
			return
		}
		// Most likely out of file descriptors, which passes.
		p.opts.Logger.Warn("proxy cannot accept", "error", err)
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.life.Done():
		}
	}
}

func (e *Entrance) admit(c net.Conn) {
	p := e.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		Reset(c)
		return
	}
	if len(p.circuits) >= maxCircuits {
		p.opts.Logger.Warn("proxy refused a connection: too many are open", "limit", maxCircuits)
		Reset(c)
		return
	}
	ctx, cancel := context.WithCancelCause(p.life)
	t := &circuit{entrance: e, client: c, cancel: cancel}
	p.circuits[t] = struct{}{}
	p.running.Go(func() {
		p.run(ctx, t)
		cancel(nil)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.circuits, t)
		_ = c.Close()
	})
}
