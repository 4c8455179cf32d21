package chrome_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"testing"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation/link"
)

// outside notes every attempt to leave loopback, and lets none succeed.
type outside struct{ tried sync.Map }

func (o *outside) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	o.tried.Store(host, true)
	return nil, errors.New("no such host")
}

func (o *outside) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !netip.MustParseAddrPort(addr).Addr().IsLoopback() {
		o.tried.Store(addr, true)
		return nil, errors.New("unreachable")
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

func TestChromeMakesNoTrafficOfItsOwn(t *testing.T) {
	for _, name := range []string{"chromium-headless-shell", "chromium"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var world outside
			proxy, err := link.Listen(link.Options{Resolver: &world, Dial: world.dial})
			ct.Must(t, err)
			defer proxy.Close()
			path, err := chrome.Find(name)
			ct.Must(t, err)
			dir, err := os.MkdirTemp("", "chrome")
			ct.Must(t, err)
			defer os.RemoveAll(dir)
			b, err := chrome.Launch(ct.Context(t), chrome.Options{Path: path, Dir: dir, Proxy: proxy})
			ct.Must(t, err)
			defer b.Close()

			site := ct.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, `<!doctype html><form><input name=email><input type=password></form><img src="http://asked-for.test/">`)
			}))
			ct.Navigate(t, ct.Tab(t, b), site.URL)
			ct.Eval[any](t, ct.Tab(t, b), "new Promise(done => setTimeout(done, 8000))")
			if _, seen := world.tried.LoadAndDelete("asked-for.test"); !seen {
				t.Error("the page's own request did not pass the proxy")
			}
			for host := range world.tried.Range {
				t.Errorf("Chrome tried to reach %s", host)
			}
		})
	}
}
