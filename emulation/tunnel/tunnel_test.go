package tunnel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/proxy"

	"slowlane/emulation/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// listen serves each connection with handle, and returns the port.
func listen(t *testing.T, handle func(net.Conn)) int {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = l.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			serving.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	return l.Addr().(*net.TCPAddr).Port
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func newLink(t *testing.T, shape link.Shape) (*link.Proxy, func(port int) net.Conn) {
	p, err := link.Listen(link.Options{})
	must(t, err)
	t.Cleanup(func() { _ = p.Close() })
	p.SetShape(shape)
	socks, err := proxy.SOCKS5("tcp", p.Addr(), nil, nil)
	must(t, err)
	return p, func(port int) net.Conn {
		conn, err := socks.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port))
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

// join connects an entry to a caller who offers ports, over a network of the given shape, until drop is called.
func join(t *testing.T, e *Entry, way link.Shape, ports ...int) (drop func()) {
	ctx, drop := context.WithCancel(t.Context())
	holder := listen(t, func(conn net.Conn) { _ = Serve(ctx, conn, ports) })
	_, dial := newLink(t, way)
	conn := dial(holder)
	var attached sync.WaitGroup
	attached.Go(func() { _ = e.Attach(t.Context(), conn) })
	t.Cleanup(attached.Wait)
	return drop
}

// elsewhere is the router for all that is not the tunnel's.
type elsewhere struct{}

var errElsewhere = errors.New("not through the tunnel")

func (elsewhere) Route(context.Context, string, uint16) (link.Route, error) {
	return link.Route{}, errElsewhere
}

func dial(t *testing.T, e *Entry, host string, port int) (net.Conn, error) {
	route, err := e.Route(t.Context(), host, uint16(port))
	if err != nil {
		return nil, err
	}
	return route.Dial(t.Context())
}

func TestOnlyOfferedPortsAreReachedWhateverTheLeaseAsksFor(t *testing.T) {
	offered := listen(t, echo)
	private := listen(t, func(net.Conn) { t.Error("a port that was not offered was reached") })
	unused, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	closed := unused.Addr().(*net.TCPAddr).Port
	e := NewEntry(elsewhere{})
	join(t, e, link.Shape{}, offered, closed)
	must(t, unused.Close())
	must(t, e.Open(t.Context(), []int{offered, private, closed}, time.Minute))

	sent := bytes.Repeat([]byte("0123456789"), 200_000)
	for _, host := range []string{"localhost", "app.localhost", "127.0.0.1", "::1"} {
		conn, err := dial(t, e, host, offered)
		must(t, err)
		go func() { _, _ = conn.Write(sent) }()
		got := make([]byte, len(sent))
		if _, err := io.ReadFull(conn, got); !bytes.Equal(got, sent) {
			t.Errorf("%s: the echo differs: %v", host, err)
		}
		_ = conn.Close()
	}
	for port, want := range map[int]string{private: "does not offer", closed: "nothing listens", 1: errElsewhere.Error()} {
		if _, err := dial(t, e, "localhost", port); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("port %d gave %v, want %s", port, err, want)
		}
	}
	if _, err := dial(t, e, "shop.example", offered); !errors.Is(err, errElsewhere) {
		t.Errorf("another host gave %v", err)
	}
}

func TestADropIsAnErrorAndTheCallerMayComeBack(t *testing.T) {
	ended := make(chan struct{}, 10)
	port, e := listen(t, func(conn net.Conn) { echo(conn); ended <- struct{}{} }), NewEntry(elsewhere{})
	if err := e.Open(t.Context(), []int{port}, time.Millisecond); !errors.Is(err, ErrDown) {
		t.Fatalf("with no caller: %v", err)
	}
	drop := join(t, e, link.Shape{}, port)
	guarded, used, stop := e.Guard(t.Context())
	defer stop()
	unused := used()
	conn, err := dial(t, e, "localhost", port)
	must(t, err)
	drop()
	<-guarded.Done()
	<-ended
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, ErrDown) || !errors.Is(context.Cause(guarded), ErrDown) || unused || !used() {
		t.Errorf("the read gave %v and the guard %v; used before %v, and after %v", err, context.Cause(guarded), unused, used())
	}
	join(t, e, link.Shape{}, port)
	conn, err = dial(t, e, "localhost", port)
	must(t, err)
	must(t, conn.Close())
	<-ended
}

func TestTheLinkTakesTheTunnelsRoundTripOutOfItsOwn(t *testing.T) {
	const tunnelRTT, linkRTT = 400 * time.Millisecond, 500 * time.Millisecond
	port, e := listen(t, echo), NewEntry(elsewhere{})
	join(t, e, link.Shape{RTT: tunnelRTT}, port)
	must(t, e.Open(t.Context(), []int{port}, time.Minute))
	p, dial := newLink(t, link.Shape{RTT: linkRTT})
	p.SetRouter(e)
	began := time.Now()
	conn := dial(port)
	_, _ = conn.Write([]byte{1})
	_, err := conn.Read(make([]byte, 1))
	if took := time.Since(began); err != nil || took < 2*linkRTT-20*time.Millisecond || took >= 2*linkRTT+tunnelRTT {
		t.Errorf("connecting and one exchange took %s, %v", took, err)
	}
}

func TestTimingSeesATunnelThatIsSlowerThanTheLink(t *testing.T) {
	const tunnelRate = 200_000
	port, e := listen(t, func(conn net.Conn) { _, _ = conn.Write(make([]byte, tunnelRate)) }), NewEntry(elsewhere{})
	join(t, e, link.Shape{Down: tunnelRate, RTT: 20 * time.Millisecond}, port)
	e.ports = []int{port}
	_, err := e.await(t.Context(), time.Minute)
	must(t, err)
	behindAFastLink, behindASlowOne := e.Time(20*tunnelRate), e.Time(tunnelRate/4)
	conn, err := dial(t, e, "localhost", port)
	must(t, err)
	_, err = io.Copy(io.Discard, conn)
	must(t, err)
	if fast, slow := behindAFastLink(), behindASlowOne(); fast.Longest < 500*time.Millisecond || slow.Longest > fast.Longest/2 || slow.RTT < 20*time.Millisecond {
		t.Errorf("behind a fast link %+v, and behind a slow one %+v", fast, slow)
	}
}

// A lease agent that is not to be trusted can send anything.
func FuzzServe(f *testing.F) {
	f.Add([]byte{0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 2, 0, 80})
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := Serve(t.Context(), replayed{bytes.NewReader(data), io.Discard}, nil); err == nil {
			t.Error("the end of the connection went unnoticed")
		}
	})
}

type replayed struct {
	io.Reader
	io.Writer
}

func (replayed) Close() error { return nil }
