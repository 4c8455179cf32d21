package intercept

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/proxy"

	"slowlane/emulation/link"
	"slowlane/farm"
	"slowlane/internal/testca"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// loopbackDNS knows every name but those under .invalid.
type loopbackDNS struct{}

func (loopbackDNS) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	if strings.HasSuffix(host, ".invalid") {
		return nil, &net.DNSError{IsNotFound: true}
	}
	return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
}

// rig is an Interceptor behind a link, with a client in the browser's place.
type rig struct {
	*Interceptor
	t      *testing.T
	link   *link.Proxy
	client *http.Client
	dial   dialFunc
	// shown is the last certificate that the client was shown.
	shown atomic.Pointer[tls.ConnectionState]
}

// newRig takes a site as JSON, for a page.
func newRig(t *testing.T, page, site string) *rig {
	t.Helper()
	key, err := NewKey()
	must(t, err)
	r := &rig{t: t}
	r.link, err = link.Listen(link.Options{Resolver: loopbackDNS{}})
	must(t, err)
	r.Interceptor = New(Options{Key: key, Next: r.link, Causes: &Causes{}, Pages: func() []string { return nil }, CatchUp: func(context.Context) {}})
	r.link.SetRouter(r)
	asked := Site{Page: page}
	must(t, farm.Decode([]byte(site), &asked.Site))
	must(t, r.Configure(t.Context(), Config{Sites: []Site{asked}}))
	socks, err := proxy.SOCKS5("tcp", r.link.Addr(), nil, nil)
	must(t, err)
	r.dial = socks.(proxy.ContextDialer).DialContext
	transport := &http.Transport{DialContext: r.dial, ForceAttemptHTTP2: true, DisableCompression: true}
	transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := r.dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		config := key.Trusting((&url.URL{Host: address}).Hostname())
		verify := config.VerifyConnection
		config.VerifyConnection = func(s tls.ConnectionState) error {
			r.shown.Store(&s)
			return verify(s)
		}
		return tls.Client(conn, config), nil
	}
	r.client = &http.Client{Transport: transport, Timeout: time.Minute}
	t.Cleanup(func() {
		_ = r.link.Close()
		r.Close()
		transport.CloseIdleConnections()
	})
	return r
}

// do makes a request. headers are names and values in turn.
func (r *rig) do(method, address string, headers ...string) (*http.Response, string, error) {
	req, err := http.NewRequestWithContext(r.t.Context(), method, address, nil)
	must(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp, string(body), err
}

func (r *rig) get(address string, headers ...string) (*http.Response, string) {
	r.t.Helper()
	resp, body, err := r.do(http.MethodGet, address, headers...)
	must(r.t, err)
	return resp, body
}

// cause makes a request that must fail, and returns what Chrome's error would be turned into.
func (r *rig) cause(address string) string {
	r.t.Helper()
	_, _, err := r.do(http.MethodGet, address)
	if err == nil {
		r.t.Fatalf("%s was answered", address)
	}
	u, _ := url.Parse(address)
	if strings.Contains(err.Error(), "x509") {
		return r.Causes.Explain(u, netUnknownAuthority)
	}
	return r.Causes.Explain(u, netRefusedInHTTP2)
}

// site is a server that keeps what it was asked.
type site struct {
	*httptest.Server
	connections atomic.Int32

	mu   sync.Mutex
	seen []*http.Request
}

var authority = testca.New()

// protocols are the ways in which a site can be served.
var protocols = []string{"http", "https", "h2"}

// serve serves h as shop.example and cdn.example, under the certificate given or else under authority's.
func serve(t *testing.T, protocol string, h http.HandlerFunc, certificate ...tls.Certificate) *site {
	s := &site{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, r)
		s.mu.Unlock()
		h(w, r)
	}))
	s.Config.ErrorLog, s.Config.ConnState = quiet, func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	s.EnableHTTP2, s.TLS = protocol == "h2", &tls.Config{Certificates: append(certificate, authority.Issue("shop.example", "cdn.example"))[:1]}
	if protocol == "http" {
		s.Start()
	} else {
		s.StartTLS()
	}
	t.Cleanup(s.Close)
	return s
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

func (s *site) as(host string) string { return strings.Replace(s.URL, "127.0.0.1", host, 1) }

func (s *site) requests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]*http.Request{}, s.seen...)
}

func (s *site) last() *http.Request { all := s.requests(); return all[len(all)-1] }

// trusting is a site's JSON members, with authority as its ca_cert.
func trusting(members string) string {
	return fmt.Sprintf(`{"ca_cert": %q, %s}`, authority.PEM(), members)
}

func inEachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range protocols {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}
