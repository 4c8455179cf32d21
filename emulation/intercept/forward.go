package intercept

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"slowlane/emulation/intercept/replay"
	"slowlane/emulation/link"
)

// quiet drops what net/http would log of connections that end badly. The browser reports those.
var quiet = log.New(io.Discard, "", 0)

// forwarder serves the requests of one of the browser's connections.
type forwarder struct {
	*connection
	server *http.Server
	site   http.RoundTripper
	// handling is held, shared, by each request.
	handling sync.RWMutex
}

// serveHTTP returns when the browser's connection, and every request on it, has ended.
func (c *connection) serveHTTP(ctx context.Context, browser net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	f := &forwarder{connection: c}
	transport := f.newTransport(ctx)
	f.site = &signer{next: transport, origin: c.origin, plan: c.plan.Load}
	if p := c.plan.Load(); p.player != nil {
		f.site = p.player
	} else if p.recorder != nil {
		f.site = p.recorder.Through(f.site, c.detour)
	}
	l := &oneConnection{conn: browser, ended: make(chan struct{})}
	f.server = &http.Server{ //nolint:gosec // its one client is the lease's own browser, behind a link that may be very slow
		Handler: f, ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateHijacked {
				l.hijacked = true
			}
			if state == http.StateClosed || state == http.StateHijacked {
				close(l.ended)
			}
		},
	}
	_ = f.server.Serve(l) // It returns when l has ended.
	if !l.hijacked {
		cancel()
	}
	f.handling.Lock()
	defer f.handling.Unlock()
	cancel()
	transport.CloseIdleConnections()
}

// newTransport leads to the site on one connection. When the site closes that, the browser's is closed too,
// and only what is under way by then makes another.
func (f *forwarder) newTransport(life context.Context) *http.Transport {
	var sockets sync.Map
	context.AfterFunc(life, func() {
		for socket := range sockets.Range {
			link.Reset(socket.(net.Conn))
		}
	})
	connect := func(again func(context.Context) (net.Conn, error)) dialFunc {
		return func(context.Context, string, string) (net.Conn, error) {
			site, err := f.takeOr(life, again)
			if err != nil {
				return nil, dialError{err}
			}
			sockets.Store(site, nil)
			closed := func() {
				sockets.Delete(site)
				f.server.SetKeepAlivesEnabled(false)
			}
			if secure, ok := site.(*tls.Conn); ok && f.origin.secure { // The transport must see it as it is.
				secure.NetConn().(*watched).onClose(closed)
				return site, nil
			}
			plain := &watched{Conn: site}
			plain.onClose(closed)
			return plain, nil
		}
	}
	return &http.Transport{
		DialContext: connect(f.dialSite), DialTLSContext: connect(f.dialVerified),
		ForceAttemptHTTP2: true, DisableCompression: true, MaxConnsPerHost: 1, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// maxHeaderBytes is above Chrome's own limit on a response's headers.
const maxHeaderBytes = 1 << 20

// dialError is a site that could not be reached.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.handling.RLock()
	defer f.handling.RUnlock()
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is.
	x := &exchange{forwarder: f, w: w, r: r, url: f.origin.url()}
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		x.url = f.origin.socketURL()
	}
	x.url.Path, x.url.RawQuery = r.URL.Path, r.URL.RawQuery
	if x.applyRules() {
		x.forward(f.site)
	}
}

// exchange is one request and its answer.
type exchange struct {
	*forwarder
	w   http.ResponseWriter
	r   *http.Request
	url *url.URL
	// editors are the matching rules that change the response.
	editors []*rule
}

func (x *exchange) forward(to http.RoundTripper) {
	proxy := &httputil.ReverseProxy{
		Transport: to, FlushInterval: -1, ErrorLog: quiet, Rewrite: x.address, ErrorHandler: x.failed,
		ModifyResponse: func(resp *http.Response) error {
			if err := x.edit(resp); err != nil {
				return err
			}
			x.leaveAsItIs(resp)
			return nil
		},
	}
	proxy.ServeHTTP(x.w, x.r)
}

// address sends a request to the connection's origin as the browser wrote it.
func (x *exchange) address(r *httputil.ProxyRequest) {
	to := x.origin.url()
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = to.Scheme, to.Host, r.In.URL.RawQuery
	if path, _, _ := strings.Cut(r.In.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
		r.Out.URL.Opaque = path // Package url would escape what Chrome does not.
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} { // which ReverseProxy drops
		if own := r.In.Header[name]; own != nil {
			r.Out.Header[name] = own
		}
	}
	if len(x.editors) > 0 {
		r.Out.Header.Del("Available-Dictionary") // A body that is packed against a dictionary cannot be edited.
	}
}

// leaveAsItIs keeps net/http from adding headers that the site did not send.
func (x *exchange) leaveAsItIs(resp *http.Response) {
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	x.w.Header()["Date"], x.w.Header()["Content-Type"] = nil, nil
	if resp.Close && x.r.ProtoMajor == 1 {
		x.w.Header().Set("Connection", "close")
	}
}

// failed tells the browser that its request got no answer.
func (x *exchange) failed(_ http.ResponseWriter, _ *http.Request, err error) {
	if rule, ok := errors.AsType[*ruleError](err); ok {
		x.failure.CompareAndSwap(nil, rule.failure)
		x.refuse(withCause(NetRule, rule.failure.Message))
	} else if errors.Is(err, replay.ErrMissed) {
		x.refuse(withCause(NetMissed, err.Error()))
	} else if errors.Is(err, replay.ErrFailed) {
		x.refuse(withCause("net::ERR_FAILED", err.Error()))
	} else if bad, ok := errors.AsType[certificateError](err); ok {
		x.refuse(bad.netError())
	} else if _, ok := errors.AsType[handshakeError](err); ok && !errors.Is(err, context.DeadlineExceeded) {
		x.refuse(withCause("net::ERR_SSL_PROTOCOL_ERROR", err.Error()))
	} else if _, ok := errors.AsType[dialError](err); ok {
		x.refuse(link.FailureOf(x.origin.Host, x.origin.Port, err).NetError())
	} else {
		x.Causes.note(keyOf(x.url), "")
		panic(http.ErrAbortHandler) // as the site did
	}
}

// refuse fails the request. Over HTTP/1.1 Chrome would take a closed connection for a stale one and ask
// again, so there it gets an answer that it must reject.
func (x *exchange) refuse(cause string) {
	x.Causes.note(keyOf(x.url), cause)
	conn, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "HTTP/1.1 502 Refused\r\nContent-Length: 0\r\nContent-Length: 1\r\n\r\n")
	_, _ = io.Copy(io.Discard, conn) // Closing on an unread body would reset the connection.
}

// oneConnection is a listener that gives one connection, and closes when that has ended.
type oneConnection struct {
	conn     net.Conn
	accepted bool
	hijacked bool // set before ended is closed
	ended    chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.ended
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }

// watched is a connection that tells when it is closed.
type watched struct {
	net.Conn
	mu     sync.Mutex
	closed func()
}

func (w *watched) onClose(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = f
}

func (w *watched) Close() error {
	w.mu.Lock()
	closed := w.closed
	w.closed = nil
	w.mu.Unlock()
	if closed != nil {
		closed()
	}
	return w.Conn.Close()
}
