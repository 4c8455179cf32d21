package link

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

// site is a host that is served in this process. It is the listener of its server.
type site struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

// Serve answers plain HTTP to host, on any port, with h in this process. Such
// connections are shaped like any other. A name under .localhost is a secure
// context in Chrome, and never a real site's. A second call for one host takes
// over its new connections. Stop cuts the connections that h was given.
func (p *Proxy) Serve(host string, h http.Handler) (stop func()) {
	host = canonical(host)
	s := &site{conns: make(chan net.Conn), closed: make(chan struct{})}
	var conns sync.WaitGroup
	server := &http.Server{
		Handler:           h,
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          slog.NewLogLogger(p.opts.Logger.Handler(), slog.LevelWarn),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				conns.Add(1)
			case http.StateClosed, http.StateHijacked:
				conns.Done()
			default:
			}
		},
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return func() {}
	}
	p.sites[host] = s
	p.running.Go(func() {
		defer context.AfterFunc(p.life, func() { _ = s.Close() })()
		_ = server.Serve(s) // Returns only when s is closed.
		conns.Wait()
	})
	return func() {
		_ = s.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.sites[host] == s {
			delete(p.sites, host)
			p.asked.delete(host)
		}
		for t := range p.circuits {
			if t.site == s {
				t.cut(syscall.ECONNREFUSED)
			}
		}
	}
}

func (s *site) dial(ctx context.Context) (net.Conn, error) {
	ours, theirs := memPipe()
	select {
	case s.conns <- theirs:
		return ours, nil
	case <-s.closed:
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *site) Accept() (net.Conn, error) {
	select {
	case c := <-s.conns:
		return c, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *site) Close() error {
	s.once.Do(func() { close(s.closed) })
	return nil
}

func (s *site) Addr() net.Addr { return &net.UnixAddr{Net: "pipe", Name: "pipe"} }

// memConn is a connection in memory that, unlike net.Pipe, can be half closed.
type memConn struct {
	net.Conn          // read from
	out      net.Conn // written to
}

func memPipe() (a, b memConn) {
	a.Conn, b.out = net.Pipe()
	b.Conn, a.out = net.Pipe()
	return a, b
}

func (c memConn) Write(b []byte) (int, error)        { return c.out.Write(b) }
func (c memConn) CloseWrite() error                  { return c.out.Close() }
func (c memConn) Close() error                       { return errors.Join(c.Conn.Close(), c.out.Close()) }
func (c memConn) SetWriteDeadline(t time.Time) error { return c.out.SetWriteDeadline(t) }

func (c memConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
