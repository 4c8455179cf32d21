package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/browser/proof"
	"slowlane/emulation"
	"slowlane/emulation/link"
)

//go:embed testdata
var testdata embed.FS

// serve serves the benchmark's pages and the three apps.
func serve(pythonDocs string) *httptest.Server {
	own, err := fs.Sub(testdata, "testdata")
	check(err)
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(own))
	for prefix, dir := range map[string]string{"/swagger/": "node_modules/swagger-ui-dist", "/reveal/": "node_modules/reveal.js", "/python/": pythonDocs} {
		files := http.StripPrefix(prefix, http.FileServer(http.Dir(dir)))
		mux.HandleFunc(prefix, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", "default-src 'self' 'unsafe-inline' 'unsafe-eval' data:")
			files.ServeHTTP(w, r)
		})
	}
	return httptest.NewServer(mux)
}

// loopbackOnly keeps the apps from reaching anything but our server.
type loopbackOnly struct{}

func (loopbackOnly) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return nil, &net.DNSError{Err: "the benchmark stays on loopback", Name: host, IsNotFound: true}
}

func (loopbackOnly) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if to, err := netip.ParseAddrPort(addr); err != nil || !to.Addr().IsLoopback() {
		return nil, errors.New("the benchmark stays on loopback")
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// lease is the parts of a lease agent that bear on the CPU.
type lease struct {
	*chrome.Browser
	ctx      context.Context
	emulator *emulate.Emulator
	monitor  *proof.Monitor
	tab      *chrome.Target
	close    func()
}

func (b *bench) launch() *lease {
	path, err := chrome.Find(b.chrome)
	check(err)
	dir, err := os.MkdirTemp("", "bench")
	check(err)
	proxy, err := link.Listen(link.Options{Resolver: loopbackOnly{}, Dial: loopbackOnly{}.dial})
	check(err)
	browser, err := chrome.Launch(b.ctx, chrome.Options{Path: path, Dir: dir, Proxy: proxy})
	if err != nil {
		check(errors.Join(err, proxy.Close(), os.RemoveAll(dir)))
	}
	l := &lease{Browser: browser, ctx: b.ctx, emulator: emulate.New(browser, slog.Default()), monitor: proof.NewMonitor(browser.PID())}
	l.close = func() {
		l.monitor.Close()
		_ = l.emulator.Close()
		browser.Close()
		_, _ = proxy.Close(), os.RemoveAll(dir)
	}
	l.tab, err = browser.Tab(0)
	check(err)
	return l
}

// launchMany starts n leases; the function ends them.
func (b *bench) launchMany(n int) (leases []*lease, closeAll func()) {
	for range n {
		leases = append(leases, b.launch())
	}
	return leases, func() {
		for _, l := range leases {
			l.close()
		}
	}
}

// together runs f on all the leases at once.
func together[T any](leases []*lease, f func(*lease) T) []T {
	results, errs := make([]T, len(leases)), make([]error, len(leases))
	var running sync.WaitGroup
	for i, l := range leases {
		running.Go(func() {
			defer catch(&errs[i])
			results[i] = f(l)
		})
	}
	running.Wait()
	check(errors.Join(errs...))
	return results
}

func (l *lease) throttle(engine string, rate float64) {
	_, err := l.emulator.Apply(l.ctx, emulation.Change{Conditions: emulation.Conditions{CPURate: &rate, CPUEngine: engine}})
	check(err)
	l.monitor.SetCPU(engine, rate)
}

func (l *lease) unthrottle() { l.throttle("cdp", 1) }

// patience bounds each call to a page.
const patience = 2 * time.Minute

// navigate returns when the tab has loaded url.
func (l *lease) navigate(tab *chrome.Target, url string) {
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	check(tab.Call(ctx, page.CommandEnable, nil, nil))
	loaded, stop := tab.Subscribe(page.LoadEventFired.Method)
	defer stop()
	check(chrome.Do(ctx, tab, page.Navigate, page.NavigateParams{URL: url}))
	select {
	case <-loaded:
	case <-ctx.Done():
		check(fmt.Errorf("loading %s: %w", url, ctx.Err()))
	}
}

// eval awaits an expression in the tab and decodes its value.
func (l *lease) eval(tab *chrome.Target, expression string, value any) {
	ctx, cancel := context.WithTimeout(l.ctx, patience)
	defer cancel()
	check(tab.MainWorld().Eval(ctx, chrome.Script{Expression: expression}, value))
}

func (l *lease) number(format string, args ...any) (n float64) {
	l.eval(l.tab, fmt.Sprintf(format, args...), &n)
	return n
}
