package intercept

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"slowlane/emulation/link"
	"slowlane/internal/weburl"
)

const (
	protocolHTTP1, protocolHTTP2 = "http/1.1", "h2"
	// tlsHandshakeRecord is the first byte of TLS.
	tlsHandshakeRecord = 22
	handshakeWithin    = 30 * time.Second
	// freshFor is how long a connection that was made ahead is trusted to be open still.
	freshFor = 2 * time.Second
)

// connection is one of the browser's, with what it leads to.
type connection struct {
	*Interceptor
	origin origin
	detour time.Duration

	// Set during the browser's handshake.
	protocols []string // what the site may choose from
	waived    bool     // the browser has accepted the site's bad certificate

	mu sync.Mutex
	// ahead is the outcome of connecting to the site, until it is needed.
	ahead    net.Conn
	aheadErr error
	aheadAt  time.Time
}

func (c *connection) keep(site net.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ahead, c.aheadErr, c.aheadAt = site, err, time.Now()
}

// takeOr returns what was kept, if that is fresh, and else connects.
func (c *connection) takeOr(ctx context.Context, connect func(context.Context) (net.Conn, error)) (net.Conn, error) {
	c.mu.Lock()
	site, err, fresh := c.ahead, c.aheadErr, time.Since(c.aheadAt) < freshFor
	c.ahead, c.aheadErr, c.aheadAt = nil, nil, time.Time{}
	c.mu.Unlock()
	if fresh {
		return site, err
	}
	if site != nil {
		_ = site.Close()
	}
	return connect(ctx)
}

func (c *connection) dropAhead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ahead != nil {
		link.Reset(c.ahead)
	}
}

func (c *connection) dialSite(ctx context.Context) (net.Conn, error) {
	return c.dial(ctx, c.origin.Place)
}

// start returns the end that the link takes for the site.
func (c *connection) start(ctx context.Context) (net.Conn, error) {
	theirs, ours, err := socketPair(ctx)
	if err != nil {
		c.dropAhead()
		return nil, err
	}
	started := c.spawn(func() {
		defer c.dropAhead()
		defer ours.Close()
		defer context.AfterFunc(c.life, func() { link.Reset(ours) })()
		c.serve(c.life, ours)
	})
	if !started {
		c.dropAhead()
		return nil, errors.Join(net.ErrClosed, theirs.Close(), ours.Close())
	}
	return theirs, nil
}

// socketPair connects two real sockets, which buffer as a site's would and can be reset.
func socketPair(ctx context.Context) (a, b net.Conn, err error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	defer l.Close()
	if a, err = new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String()); err != nil {
		return nil, nil, err
	}
	for {
		if b, err = l.Accept(); err != nil {
			return nil, nil, errors.Join(err, a.Close())
		}
		if b.RemoteAddr().String() == a.LocalAddr().String() {
			return a, b, nil
		}
		_ = b.Close() // a stranger's
	}
}

func (c *connection) serve(ctx context.Context, conn net.Conn) {
	browser := &rewindable{Conn: conn, reader: bufio.NewReader(conn)}
	first, err := browser.reader.Peek(1)
	if err != nil {
		return
	}
	c.origin.secure = first[0] == tlsHandshakeRecord
	switch p, isMethod := c.plan.Load(), first[0] >= 'A' && first[0] <= 'Z'; {
	case c.origin.secure && p.endsTLS(c.origin):
		c.serveTLS(ctx, browser, p)
	case isMethod && p.readsHTTP(c.origin):
		c.serveHTTP(ctx, browser)
	default:
		c.pass(ctx, browser)
	}
}

// pass carries the browser's bytes as they are, from the first.
func (c *connection) pass(ctx context.Context, browser *rewindable) {
	site, err := c.takeOr(ctx, c.dialSite)
	if err == nil {
		_, err = site.Write(browser.recorded.Bytes())
		defer site.Close()
	}
	if err != nil {
		link.Reset(browser.Conn)
		return
	}
	browser.recording = false
	splice(ctx, browser, site, browser.Conn)
}

// splice copies both ways until both have ended. If the site fails, socket is reset.
func splice(ctx context.Context, browser, site, socket net.Conn) {
	defer context.AfterFunc(ctx, func() { link.Reset(site) })()
	var up sync.WaitGroup
	defer up.Wait()
	up.Go(func() {
		_, _ = io.Copy(site, browser)
		link.Reset(site) // A browser never closes only half of a connection.
	})
	if _, err := io.Copy(browser, site); err != nil && !errors.Is(err, io.ErrUnexpectedEOF) { // Many servers end TLS without a word.
		link.Reset(socket)
	} else if half, ok := socket.(*net.TCPConn); ok {
		_ = half.CloseWrite()
	}
}

// errForeign ends a handshake that is none of our business.
var errForeign = errors.New("the browser judges this certificate itself")

func (c *connection) serveTLS(ctx context.Context, browser *rewindable, p *plan) {
	readsHTTP := p.readsHTTP(c.origin)
	browser.recording = true
	secure := tls.Server(browser, &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		c.protocols = hello.SupportedProtos
		meet := c.meetForTrust
		if readsHTTP {
			meet = c.meetForHTTP
		}
		site, trusted, err := meet(ctx, p)
		if err != nil {
			return nil, err
		}
		browser.recording = false
		return c.Key.mirror(c.origin.Host, site, trusted)
	}})
	switch err := secure.HandshakeContext(ctx); {
	case errors.Is(err, errForeign):
		c.pass(ctx, browser)
	case err != nil:
	case readsHTTP:
		c.serveHTTP(ctx, secure)
	default:
		c.mu.Lock()
		site := c.ahead
		c.mu.Unlock()
		splice(ctx, secure, site, browser.Conn)
	}
}

// meetForTrust finds out whether the site's certificate is one that only we accept.
func (c *connection) meetForTrust(ctx context.Context, p *plan) (_ tls.ConnectionState, trusted bool, _ error) {
	anyWillDo := p.acceptsAnyCertificate(c.origin)
	conn, err := c.takeOr(ctx, c.dialSite)
	if err != nil {
		return tls.ConnectionState{}, false, errForeign
	}
	var spare sync.WaitGroup
	if !anyWillDo && c.origin.Port == 443 { // most likely a public site, whose real connection need not wait
		spare.Go(func() { c.keep(c.dialSite(ctx)) })
	}
	site, err := c.handshake(ctx, conn)
	spare.Wait()
	if err != nil {
		return tls.ConnectionState{}, false, errForeign
	}
	if !anyWillDo {
		if err := verifyChain(c.origin.Host, site.ConnectionState().PeerCertificates, p.trust.private); err != nil {
			_ = site.Close()
			c.noteBadCertificate(err)
			p.trust.noteForeign(c.origin)
			return tls.ConnectionState{}, false, errForeign
		}
	}
	c.dropAhead()
	c.keep(site, nil)
	return site.ConnectionState(), true, nil
}

// meetForHTTP connects to the site ahead of the first request. If the site is down, the browser's handshake
// succeeds all the same: rules may answer, and each other request fails with the cause.
func (c *connection) meetForHTTP(ctx context.Context, p *plan) (state tls.ConnectionState, trusted bool, _ error) {
	if slices.Contains(c.protocols, protocolHTTP2) {
		state.NegotiatedProtocol = protocolHTTP2
	}
	if p.player != nil {
		var protocol string
		if protocol, state.Version = p.player.Connection(weburl.OriginOf(c.origin.url())); protocol != protocolHTTP2 {
			state.NegotiatedProtocol = ""
		}
		return state, true, nil
	}
	errNotCalled := errors.New("the site has not been called")
	conn, err := c.takeOr(ctx, func(context.Context) (net.Conn, error) { return nil, errNotCalled })
	var site *tls.Conn
	if err == nil {
		site, err = c.handshake(ctx, conn)
	}
	if err != nil {
		if !errors.Is(err, errNotCalled) {
			c.keep(nil, err)
		}
		return state, true, nil
	}
	if err := c.verify(ctx, p, site); err != nil {
		c.noteBadCertificate(err)
		c.waived = true // or else the browser sends nothing
	}
	c.keep(site, nil)
	return site.ConnectionState(), !c.waived, nil
}

func (c *connection) noteBadCertificate(err error) {
	c.Causes.note(weburl.OriginOf(c.origin.url()), certificateError{err}.netError())
}

func (c *connection) verify(ctx context.Context, p *plan, site *tls.Conn) error {
	if c.waived || p.acceptsAnyCertificate(c.origin) {
		return nil
	}
	return p.trust.verify(ctx, c.origin.Host, site.ConnectionState().PeerCertificates, dialerOf(c.dial))
}

// handshakeError is TLS with a site that did not come about.
type handshakeError struct{ error }

func (e handshakeError) Unwrap() error { return e.error }

// handshake leaves the site's certificate to its caller. If it fails, conn is closed.
func (c *connection) handshake(ctx context.Context, conn net.Conn) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWithin)
	defer cancel()
	site := tls.Client(&watched{Conn: conn}, &tls.Config{
		ServerName: c.origin.Host, NextProtos: c.protocols, MinVersion: tls.VersionTLS12,
		InsecureSkipVerify: true, //nolint:gosec // see above
	})
	if err := site.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, handshakeError{err}
	}
	return site, nil
}

// dialVerified makes one more secure connection to the site.
func (c *connection) dialVerified(ctx context.Context) (net.Conn, error) {
	conn, err := c.dialSite(ctx)
	if err != nil {
		return nil, err
	}
	site, err := c.handshake(ctx, conn)
	if err != nil {
		return nil, err
	}
	if err := c.verify(ctx, c.plan.Load(), site); err != nil {
		_ = site.Close()
		return nil, certificateError{err}
	}
	return site, nil
}

// rewindable is the browser's connection while it is open whether we will speak on it. As long as it is
// recording, it keeps what is read and drops what is written.
type rewindable struct {
	net.Conn
	reader    *bufio.Reader
	recording bool
	recorded  bytes.Buffer
}

func (r *rewindable) Read(b []byte) (int, error) {
	n, err := r.reader.Read(b)
	if r.recording {
		r.recorded.Write(b[:n])
	}
	return n, err
}

func (r *rewindable) Write(b []byte) (int, error) {
	if r.recording {
		return len(b), nil
	}
	return r.Conn.Write(b)
}
