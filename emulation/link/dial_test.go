package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func (r *rig) connectTime(addr string) time.Duration {
	return timed(func() { must(r.through(addr)) })
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRoundTripsOfConnecting(t *testing.T) {
	withRig(t, Shape{RTT: 100 * ms}, func(t *testing.T, r *rig) {
		var lookups atomic.Int32
		r.lookUp = func(context.Context, string) ([]netip.Addr, error) {
			lookups.Add(1)
			return addrs("192.0.2.1"), nil
		}
		defer r.Serve("served.test", sayHost)()

		near(t, "an address", r.connectTime("192.0.2.1:80"), 100*ms, 0)
		near(t, "an IPv6 address", r.connectTime("[2001:db8::1]:80"), 100*ms, 0)
		near(t, "a local name", r.connectTime("shop.localhost:80"), 200*ms, 0)
		near(t, "a served name", r.connectTime("served.test:80"), 200*ms, 0)
		var all sync.WaitGroup
		for range 6 {
			all.Go(func() { near(t, "a new name", r.connectTime("shop.test:80"), 200*ms, 0) })
		}
		all.Wait()
		near(t, "a known name", r.connectTime("SHOP.test:443"), 100*ms, 0)
		if n := lookups.Load(); n != 1 {
			t.Errorf("%d lookups, want 1", n)
		}

		time.Sleep(2 * time.Minute)
		near(t, "a name known for long", r.connectTime("shop.test:80"), 100*ms, 0)
		if n := lookups.Load(); n != 2 {
			t.Errorf("%d lookups, want the old one repeated", n)
		}
		r.FlushDNS()
		near(t, "a flushed name", r.connectTime("shop.test:80"), 200*ms, 0)

		r.SetShape(Shape{RTT: time.Hour})
		time.AfterFunc(time.Second, func() { r.SetShape(Shape{}) })
		near(t, "connecting across a change", r.connectTime("other.test:80"), time.Second, 0)
	})
}

func TestTriesEveryAddress(t *testing.T) {
	withRig(t, Shape{}, func(t *testing.T, r *rig) {
		r.lookUp = func(context.Context, string) ([]netip.Addr, error) {
			return addrs("2001:db8::1", "2001:db8::2", "2001:db8::3", "::ffff:192.0.2.1", "192.0.2.2"), nil
		}
		var mu sync.Mutex
		var tried []string
		start := time.Now()
		r.reach = func(ctx context.Context, addr string) error {
			mu.Lock()
			tried = append(tried, fmt.Sprint(addr, " at ", time.Since(start)))
			mu.Unlock()
			switch addr {
			case "192.0.2.1:80":
				return syscall.ECONNREFUSED
			case "192.0.2.2:80":
				return nil
			}
			return hang(ctx)
		}
		must(r.through("shop.test:80"))
		want := []string{"[2001:db8::1]:80 at 0s", "192.0.2.1:80 at 250ms", "[2001:db8::2]:80 at 250ms", "192.0.2.2:80 at 500ms"}
		if !slices.Equal(tried, want) {
			t.Errorf("tried %q, want %q", tried, want)
		}
	})
}

func TestLocalhostFallsBackToIPv6AndClosesTheLoser(t *testing.T) {
	withRig(t, Shape{}, func(t *testing.T, r *rig) {
		r.reach = func(ctx context.Context, addr string) error {
			if addr != "[::1]:80" {
				<-ctx.Done() // Succeeds just as it is given up.
			}
			return nil
		}
		client := must(r.through("localhost:80"))
		winner, loser := <-r.servers, <-r.servers
		transfer(client, winner, 1)
		if _, err := loser.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the slower connection: %v, want it closed", err)
		}
	})
}

func TestFailure(t *testing.T) {
	fail := func(err error) func(context.Context) error { return func(context.Context) error { return err } }
	for _, c := range []struct {
		lookUp, v4, v6 func(context.Context) error
		kind           Kind
		message        string
	}{
		{lookUp: fail(&net.DNSError{IsNotFound: true, Server: "192.0.2.53:53"}), kind: KindDNS, message: "the name shop.test was not found in DNS"},
		{lookUp: fail(nil), kind: KindDNS, message: "the name shop.test was not found in DNS"},
		{lookUp: hang, kind: KindDNS, message: "the DNS lookup of shop.test failed"},
		{v4: fail(syscall.ENETUNREACH), v6: fail(syscall.ECONNREFUSED), kind: KindRefused, message: "shop.test:80 refused the connection"},
		{v4: fail(syscall.ECONNREFUSED), v6: fail(syscall.ENETUNREACH), kind: KindRefused, message: "shop.test:80 refused the connection"},
		{v4: fail(syscall.ENETUNREACH), v6: fail(syscall.ENETUNREACH), kind: KindUnreachable, message: "cannot reach shop.test:80: network is unreachable"},
		{v4: hang, v6: hang, kind: KindTimeout, message: "connecting to shop.test:80 timed out"},
		{v4: hang, v6: fail(syscall.ENETUNREACH), kind: KindTimeout, message: "connecting to shop.test:80 timed out"},
	} {
		withRig(t, Shape{}, func(t *testing.T, r *rig) {
			var mended atomic.Bool
			r.lookUp = func(ctx context.Context, _ string) ([]netip.Addr, error) {
				if c.lookUp != nil && !mended.Load() {
					return nil, c.lookUp(ctx)
				}
				return addrs("192.0.2.1", "2001:db8::1"), nil
			}
			r.reach = func(ctx context.Context, addr string) error {
				switch {
				case mended.Load():
					return nil
				case addr[0] == '[':
					return c.v6(ctx)
				}
				return c.v4(ctx)
			}
			start := time.Now()
			if _, err := r.through("shop.test:80"); err == nil || time.Since(start) >= 30*time.Second {
				t.Fatalf("%s: got %v after %v, want an error before Chrome gives up", c.message, err, time.Since(start))
			}
			if got, _ := r.Failure("Shop.Test"); got != (Failure{c.kind, c.message, 80, time.Now()}) {
				t.Errorf("got %+v, want %s: %s", got, c.kind, c.message)
			}

			mended.Store(true)
			must(r.through("shop.test:443"))
			if _, ok := r.Failure("shop.test"); !ok {
				t.Error("success on another port hid the failure")
			}
			must(r.through("shop.test:80"))
			if f, ok := r.Failure("shop.test"); ok {
				t.Errorf("%+v outlived a success", f)
			}
		})
	}
}

func TestOldFailuresAreForgotten(t *testing.T) {
	withRig(t, Shape{Offline: true}, func(t *testing.T, r *rig) {
		for i := range maxHosts + 1 {
			_, _ = r.through(fmt.Sprintf("%d.test:80", i))
		}
		_, first := r.Failure("0.test")
		_, second := r.Failure("1.test")
		if first || !second {
			t.Errorf("kept the first: %v, the second: %v", first, second)
		}
	})
}

func TestOffline(t *testing.T) {
	withRig(t, Shape{RTT: 100 * ms}, func(t *testing.T, r *rig) {
		client, server := r.pair()
		_, _ = server.Write([]byte("under way"))
		time.AfterFunc(10*ms, func() { r.SetShape(Shape{Offline: true}) })
		for _, addr := range []string{"connecting.test:80", "[2001:db8::1]:80"} {
			if _, err := r.through(addr); err == nil {
				t.Errorf("connected to %s", addr)
			}
		}
		if got, _ := io.ReadAll(client); len(got) > 0 {
			t.Errorf("%q arrived", got)
		}
		for _, host := range []string{"192.0.2.1", "connecting.test", "[2001:DB8::1]"} {
			if f, _ := r.Failure(host); f.Kind != KindOffline {
				t.Errorf("failure of %s = %+v", host, f)
			}
		}
		if len(r.servers) > 0 {
			t.Error("a server was dialled")
		}

		r.SetShape(Shape{})
		client, server = r.pair()
		near(t, "a byte when back online", transfer(server, client, 1), 0, 0)
	})
}

func TestStoppingAServedHost(t *testing.T) {
	withRig(t, Shape{}, func(t *testing.T, r *rig) {
		ended := make(chan struct{})
		stop := r.Serve("probe.test", http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			<-req.Context().Done()
			close(ended)
		}))
		_, _ = io.WriteString(must(r.through("probe.test:80")), "GET / HTTP/1.1\r\nHost: probe.test\r\n\r\n")
		synctest.Wait()
		stop()
		<-ended

		r.reach = func(_ context.Context, addr string) error {
			if addr != "192.0.2.1:80" {
				t.Errorf("dialled %s, want the address from DNS", addr)
			}
			return nil
		}
		must(r.through("probe.test:80"))
		<-r.servers
	})
}

// synctest fails a test that leaves a goroutine behind.
func TestCloseEndsEverythingAtOnce(t *testing.T) {
	withRig(t, Shape{Down: 10}, func(t *testing.T, r *rig) {
		_, server := r.pair()
		go flood(server)
		r.Serve("probe.test", sayHost)
		must(r.through("probe.test:80"))
		must(r.Dial("", "")) // Never says a word.
		r.lookUp = func(ctx context.Context, _ string) ([]netip.Addr, error) { return nil, hang(ctx) }
		r.reach = func(ctx context.Context, _ string) error { return hang(ctx) }
		go func() { _, _ = r.through("resolving.test:80") }()
		go func() { _, _ = r.through("192.0.2.2:80") }()
		time.Sleep(time.Second)
		near(t, "closing", timed(func() { r.Close() }), 0, 0)
		r.Serve("late.test", sayHost)
	})
}

func TestSilentAndSurplusClientsAreDropped(t *testing.T) {
	withRig(t, Shape{}, func(t *testing.T, r *rig) {
		first := must(r.Dial("", ""))
		for range maxCircuits - 1 {
			must(r.Dial("", ""))
		}
		near(t, "dropping one too many", timed(func() { drain(must(r.Dial("", ""))) }), 0, 0)
		near(t, "dropping a silent one", timed(func() { drain(first) }), handshakeTimeout, 0)
		synctest.Wait()
		r.pair()
	})
}
