package proof

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/emulation/link"
)

// These tests hold that nothing in Chrome gets round the link. A busy machine
// only makes transfers slower, so their bounds are all from below.

const (
	netRate200k = 200_000
	netBodySize = 100_000
	netBodyTime = time.Second * netBodySize / netRate200k
)

func netSite() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata/net")))
	mux.HandleFunc("/body/{major}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		switch {
		case r.PathValue("major") != fmt.Sprint(r.ProtoMajor):
			http.Error(w, r.Proto, http.StatusHTTPVersionNotSupported)
		case r.Method == http.MethodPost:
			n, _ := io.Copy(io.Discard, r.Body)
			fmt.Fprint(w, n)
		default:
			_, _ = w.Write(make([]byte, netBodySize))
		}
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, r *http.Request) {
		c, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
		if err != nil {
			return
		}
		defer func() { _ = c.CloseNow() }()
		_ = c.Write(r.Context(), websocket.MessageBinary, make([]byte, netBodySize))
		_, _, _ = c.Read(r.Context())
	})
	return mux
}

func netServeTLS(t *testing.T, http2 bool) string {
	server := httptest.NewUnstartedServer(netSite())
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// open loads the test page in the lease's tab.
func (l netLease) open(t *testing.T) (*chrome.Target, chrometest.Site) {
	site, tab := chrometest.Serve(t, netSite()), chrometest.Tab(t, l.Browser)
	chrometest.Navigate(t, tab, site.URL+"/page.html")
	return tab, site
}

// spawn has the tab start a frame, popup or worker, and waits until that can run tasks.
func (l netLease) spawn(t *testing.T, tab *chrome.Target, how, url, targetType string) *chrome.Target {
	t.Helper()
	chrometest.Eval[any](t, tab, fmt.Sprintf("start.%s(%q)", how, url))
	for ctx := chrometest.Context(t); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		for _, target := range l.Targets() {
			if target.Type == targetType && target.URL() == url && chrometest.Eval[bool](t, target, `"tasks" in globalThis`) {
				return target
			}
		}
	}
	t.Fatalf("no %s at %s", targetType, url)
	return nil
}

// netTransfer runs a task that moves netBodySize bytes, and returns how long it took.
func netTransfer(t *testing.T, from *chrome.Target, task string, args ...any) time.Duration {
	t.Helper()
	task = fmt.Sprintf(task, args...)
	start := time.Now()
	if got := chrometest.Eval[int](t, from, "tasks."+task); got != netBodySize {
		t.Errorf("%s moved %d bytes", task, got)
	}
	return time.Since(start)
}

func netSocketURL(origin string) string { return strings.Replace(origin, "http", "ws", 1) + "/socket" }

func TestNetLinkCoversEveryProtocol(t *testing.T) {
	t.Parallel()
	l := newNetLease(t, "--ignore-certificate-errors")
	tab, site := l.open(t)
	https, h2 := netServeTLS(t, false), netServeTLS(t, true)
	l.set(t, netCustom(emulation.EngineLink, netRate200k, netRate200k, 0))
	for name, task := range map[string]string{
		"HTTPS":            fmt.Sprintf("fetch(%q)", https+"/body/1"),
		"HTTP/2":           fmt.Sprintf("fetch(%q)", h2+"/body/2"),
		"HTTP/2 upload":    fmt.Sprintf("post(%q, %d)", h2+"/body/2", netBodySize),
		"WebSocket":        fmt.Sprintf("socket(%q)", netSocketURL(site.URL)),
		"secure WebSocket": fmt.Sprintf("socket(%q)", netSocketURL(https)),
	} {
		if took := netTransfer(t, tab, "%s", task); took < netBodyTime {
			t.Errorf("%s took %v, want at least %v", name, took, netBodyTime)
		}
	}
}

func TestNetLinkCoversAndIsSharedByEveryTarget(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	l.set(t, netCustom(emulation.EngineLink, netRate200k, netRate200k, 0))
	tab, site := l.open(t)
	targets := map[string]*chrome.Target{
		"page":             tab,
		"cross-site frame": l.spawn(t, tab, "frame", site.OtherURL+"/page.html", chrome.TypeFrame),
		"popup":            l.spawn(t, tab, "popup", site.URL+"/page.html?popup", chrome.TypePage),
		"dedicated worker": l.spawn(t, tab, "worker", site.URL+"/tasks.js", chrome.TypeWorker),
		"shared worker":    l.spawn(t, tab, "shared", site.URL+"/tasks.js", chrome.TypeSharedWorker),
		"service worker":   l.spawn(t, tab, "service", site.URL+"/tasks.js", chrome.TypeServiceWorker),
	}
	for name, target := range targets {
		if took := netTransfer(t, target, `fetch("/body/1")`); took < netBodyTime {
			t.Errorf("from the %s it took %v, want at least %v", name, took, netBodyTime)
		}
	}

	start := time.Now()
	var both sync.WaitGroup
	for _, name := range []string{"page", "cross-site frame"} {
		both.Go(func() { netTransfer(t, targets[name], `fetch("/body/1")`) })
	}
	both.Wait()
	if took := time.Since(start); took < 2*netBodyTime {
		t.Errorf("page and frame together took %v, want at least %v", took, 2*netBodyTime)
	}
}

func TestNetLinkChargesEveryHandshake(t *testing.T) {
	t.Parallel()
	const rtt = 200 * time.Millisecond
	l := newNetLease(t, "--ignore-certificate-errors")
	tab, _ := l.open(t)
	h2 := strings.Replace(netServeTLS(t, true), "127.0.0.1", "new.localhost", 1)
	l.set(t, netCustom(emulation.EngineLink, -1, -1, float64(rtt.Milliseconds())))
	// DNS, TCP, TLS, and 100 kB in three windows.
	if took := netTransfer(t, tab, "fetch(%q)", h2+"/body/2"); took < 6*rtt {
		t.Errorf("a first request took %v, want at least %v", took, 6*rtt)
	}
}

func TestNetOfflineCutsAnOpenWebSocket(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	tab, site := l.open(t)
	for _, engine := range []string{emulation.EngineLink, emulation.EngineCDP} {
		l.set(t, emulation.Conditions{Network: "Fast 4G", NetworkEngine: engine})
		netTransfer(t, tab, "socket(%q)", netSocketURL(site.URL))
		l.set(t, emulation.Conditions{Network: "Offline"})
		if code := chrometest.Eval[int](t, tab, "socketClosed"); code != int(websocket.StatusAbnormalClosure) {
			t.Errorf("%s: the socket closed with code %d", engine, code)
		}
	}
}

func TestNetLinkNamesWhyAPageDidNotLoad(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	gone := httptest.NewServer(nil)
	gone.Close()
	var reply struct {
		ErrorText string `json:"errorText"`
	}
	chrometest.Must(t, chrometest.Tab(t, l.Browser).Call(chrometest.Context(t), "Page.navigate", map[string]any{"url": gone.URL}, &reply))
	failure, _ := l.Proxy().Failure("127.0.0.1")
	if reply.ErrorText == "" || failure.Kind != link.KindRefused || failure.Port != gone.Listener.Addr().(*net.TCPAddr).Port {
		t.Errorf("Chrome says %q, the proxy %+v", reply.ErrorText, failure)
	}
	l.open(t) // Chrome has not given up on the proxy.
}

// A low cap on Chrome's connections to one proxy would slow pages of many hosts.
func TestNetLinkKeepsManyConnectionsOpen(t *testing.T) {
	t.Parallel()
	const hosts, each = 20, 6
	l := newNetLease(t)
	tab, _ := l.open(t)
	var open atomic.Int32
	full := make(chan struct{})
	site := chrometest.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if open.Add(1) == hosts*each {
			close(full)
		}
		<-r.Context().Done()
	}))
	chrometest.Eval[any](t, tab, fmt.Sprintf(`for (let i = 0; i < %d; i++) fetch(%q.replace("//", "//h" + i %% %d + ".") + "/" + i, {priority: "high"}); 0`, hosts*each, site.OtherURL, hosts))
	select {
	case <-full:
	case <-chrometest.Context(t).Done():
		t.Errorf("%d of %d requests are open at once", open.Load(), hosts*each)
	}
}
