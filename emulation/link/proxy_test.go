package link

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/proxy"
)

// The tests in this file use real sockets, and SOCKS clients that are not ours.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func listen(t *testing.T) *Proxy {
	p := must(Listen(Options{}))
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

func fetch(p *Proxy, address string) (string, error) {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "socks5h", Host: p.Addr()})}
	defer transport.CloseIdleConnections()
	res, err := (&http.Client{Transport: transport}).Get(address)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return string(body), err
}

var sayHost = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) })

// tcpPair returns the two ends of a TCP connection through p.
func tcpPair(t *testing.T, p *Proxy) (client, server *net.TCPConn) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	client = must(must(proxy.SOCKS5("tcp", p.Addr(), nil, nil)).Dial("tcp", l.Addr().String())).(*net.TCPConn)
	server = must(l.Accept()).(*net.TCPConn)
	t.Cleanup(func() { client.Close(); server.Close() })
	return client, server
}

func TestReachesLoopbackByEveryName(t *testing.T) {
	server := httptest.NewServer(sayHost)
	defer server.Close()
	port := must(url.Parse(server.URL)).Port()
	p := listen(t)
	for _, shape := range []Shape{{}, {Down: 1e6, Up: 1e6, RTT: 10 * time.Millisecond}} {
		p.SetShape(shape)
		for _, host := range []string{"127.0.0.1", "localhost", "a.b.LOCALHOST", "localhost."} {
			host += ":" + port
			if got, err := fetch(p, "http://"+host); err != nil || got != host {
				t.Errorf("%+v: got %q, %v; want %q", shape, got, err, host)
			}
		}
	}
}

func TestNamesARealRefusal(t *testing.T) {
	server := httptest.NewServer(sayHost)
	server.Close()
	p := listen(t)
	if _, err := fetch(p, server.URL); err == nil {
		t.Fatal("fetched from a closed server")
	}
	if f, _ := p.Failure("127.0.0.1"); f.Kind != KindRefused || !strings.Contains(f.Message, server.Listener.Addr().String()) {
		t.Errorf("failure = %+v", f)
	}
}

func TestServe(t *testing.T) {
	p := listen(t)
	stop := p.Serve("Probe.invalid", sayHost)
	defer stop()
	if got, err := fetch(p, "http://probe.invalid:81"); got != "probe.invalid:81" {
		t.Fatalf("got %q, %v", got, err)
	}
	p.Close()
	if got := p.Traffic(); got.Down == 0 || got.Up == 0 || got.Served != got.Down+got.Up || got.Connections != 1 || got.Open != 0 {
		t.Errorf("traffic = %+v", got)
	}
}

func TestNoByteIsEarlyOnTheRealClock(t *testing.T) {
	const rtt = 5 * time.Millisecond
	p := listen(t)
	p.SetShape(Shape{RTT: rtt})
	client, server := tcpPair(t, p)
	go func() { _, _ = io.Copy(server, server) }()
	for range 20 {
		if took := timed(func() { transfer(client, client, 1) }); took < rtt {
			t.Fatalf("an echo took %v, want at least %v", took, rtt)
		}
	}
}

func TestOfflineResetsBothEnds(t *testing.T) {
	p := listen(t)
	client, server := tcpPair(t, p)
	p.SetShape(Shape{Offline: true})
	for _, c := range []net.Conn{client, server} {
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("read: %v, want a reset", err)
		}
	}
}

func TestAResetDoesNotPassForAnEnd(t *testing.T) {
	p := listen(t)
	p.SetShape(Shape{RTT: 20 * time.Millisecond})
	client, server := tcpPair(t, p)
	Reset(server)
	if _, err := io.ReadAll(client); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("read: %v, want a reset", err)
	}
}

func TestAnAbandonedDownloadEndsAtTheServer(t *testing.T) {
	for _, shape := range []Shape{{}, {Down: 1e6, RTT: 20 * time.Millisecond}} {
		p := listen(t)
		p.SetShape(shape)
		client, server := tcpPair(t, p)
		client.Close()
		_ = server.SetDeadline(time.Now().Add(30 * time.Second))
		var err error
		for err == nil {
			_, err = server.Write(make([]byte, 64<<10))
		}
		if !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
			t.Errorf("%+v: write: %v, want a reset", shape, err)
		}
	}
}
