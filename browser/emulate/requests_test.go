package emulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	ct "slowlane/browser/chrome/chrometest"
)

// A way for a page to make Chrome ask for the address in the variable u. The server answers with a redirect,
// or with what leads to a second request, and so sees the latency between the two.
type requestKind struct {
	name, script string
	fullOnly     bool // the headless shell does not have it
}

func tag(html string) string {
	return "document.body.insertAdjacentHTML('beforeend', `" + strings.ReplaceAll(html, "URL", "${u}") + "`)"
}

func inWorker(kind, script string) string {
	return fmt.Sprintf("window.worker = new %s('/script?' + encodeURIComponent(`const u = '${u}'; %s`))", kind, script)
}

func speculate(action string) string {
	return "document.head.append(Object.assign(document.createElement('script'), {type: 'speculationrules', text: JSON.stringify({" + action + ": [{urls: [u]}]})}))"
}

var requestKinds = []requestKind{
	{name: "fetch", script: "fetch(u).then((r) => r.blob())"},
	{name: "keepalive", script: "fetch(u, {keepalive: true}).then((r) => r.blob())"},
	{name: "fetchLater", script: "fetchLater(u, {activateAfter: 0})"},
	{name: "preflight", script: "fetch(u.replace('127.0.0.1', 'localhost'), {method: 'PUT'}).then((r) => r.blob())"},
	{name: "beacon", script: "navigator.sendBeacon(u, 'x')"},
	{name: "ping", script: tag(`<a id=a href=#x ping=URL>x</a>`) + "; a.click()"},
	{name: "events", script: "window.source = new EventSource(u)"},
	{name: "socket", script: "window.socket = new WebSocket(u.replace('http', 'ws')); socket.onopen = socket.onmessage = () => socket.send('x'.repeat(100))"},
	{name: "image", script: tag(`<img src=URL>`)},
	{name: "video", script: tag(`<video preload=auto src=URL></video>`)},
	{name: "font", script: "new FontFace('f', `url(${u})`).load()"},
	{name: "module", script: "import(u)"},
	{name: "preload", script: tag(`<link rel=preload as=fetch href=URL>`)},
	{name: "link-prefetch", script: tag(`<link rel=prefetch href=URL>`)},
	{name: "speculation-prefetch", script: speculate("prefetch")},
	{name: "speculation-prerender", script: speculate("prerender"), fullOnly: true},
	{name: "frame", script: tag(`<iframe src=URL></iframe>`)},
	{name: "object", script: tag(`<object data=URL></object>`)},
	{name: "popup", script: "open(u, '', 'noopener')"},
	{name: "download", script: tag(`<a id=a href=URL download>x</a>`) + "; a.click()"},
	{name: "icon", script: strings.Replace(tag(`<link rel=icon href=URL>`), "body", "head", 1), fullOnly: true},
	{name: "worker-script", script: "window.worker = new Worker(u)"},
	{name: "shared-worker-script", script: "window.worker = new SharedWorker(u)"},
	{name: "service-worker-script", script: "navigator.serviceWorker.register(u)"},
	{name: "worklet", script: "CSS.paintWorklet.addModule(u)"},
	{name: "in-worker", script: inWorker("Worker", "fetch(u).then((r) => r.blob())")},
	{name: "in-shared-worker", script: inWorker("SharedWorker", "fetch(u).then((r) => r.blob())")},
	{name: "in-service-worker", script: "navigator.serviceWorker.register('/script?' + encodeURIComponent(`oninstall = (e) => e.waitUntil(fetch('${u}').then((r) => r.blob()))`))"},
}

// timingSite notes when each path was first asked for.
type timingSite struct {
	*httptest.Server
	asked sync.Map
}

const bodyBytes = 60_000

func serveTimed(t *testing.T, secure bool) *timingSite {
	s := &timingSite{}
	s.Server = httptest.NewUnstartedServer(s)
	s.EnableHTTP2 = secure
	if secure {
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func (s *timingSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	note := func(path string) { s.asked.LoadOrStore(path, time.Now()) }
	note(r.URL.Path)
	_, _ = io.Copy(io.Discard, r.Body)
	stage, kind, _ := strings.Cut(r.URL.Path[1:], "/")
	types := map[string]string{"events": "text/event-stream", "download": "application/zip", "image": "image/png", "video": "video/mp4"}
	w.Header().Set("Content-Type", cmp.Or(types[kind], "text/html"))
	if stage == "script" || kind == "module" || kind == "worklet" || strings.HasSuffix(kind, "-script") {
		w.Header().Set("Content-Type", "text/javascript")
	}
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Methods", "PUT")
	switch {
	case stage == "script":
		script, _ := url.QueryUnescape(r.URL.RawQuery)
		_, _ = io.WriteString(w, script)
	case stage == "poll":
		<-r.Context().Done()
	case r.Method == http.MethodOptions:
		time.Sleep(100 * time.Millisecond)
	case kind == "preflight":
		note("/second/" + kind)
		_, _ = w.Write(make([]byte, bodyBytes))
	case kind == "socket":
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			defer func() { _ = socket.CloseNow() }()
			_, _, _ = socket.Read(r.Context())
			note("/second/" + kind)
			_ = socket.Write(r.Context(), websocket.MessageBinary, make([]byte, bodyBytes))
			_, _, _ = socket.Read(r.Context())
		}
	case stage == "first" && kind == "service-worker-script": // which may not be redirected
		_, _ = io.WriteString(w, "fetch('/second/"+kind+"').then((r) => r.blob())")
	case stage == "first":
		http.Redirect(w, r, "/second/"+kind, http.StatusTemporaryRedirect)
	case stage == "second":
		_, _ = io.WriteString(w, strings.Repeat(" ", bodyBytes))
	default:
		_, _ = io.WriteString(w, "<!doctype html><link rel=icon href=data:,><body>A page")
	}
}

func (s *timingSite) await(t *testing.T, path string) time.Time {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if at, ok := s.asked.Load(path); ok {
			return at.(time.Time)
		}
	}
	t.Fatalf("%s was never asked for", path)
	return time.Time{}
}

func newTLSRig(t *testing.T) *rig {
	b := ct.Launch(t, "--ignore-certificate-errors")
	r := &rig{Emulator: New(b, slog.Default()), t: t, tab: ct.Tab(t, b)}
	t.Cleanup(func() { ct.Must(t, r.Close()) })
	return r
}

func TestEveryKindOfRequestPaysTheLatencyAndTheBandwidth(t *testing.T) {
	const latency, rate = 400 * time.Millisecond, 200_000
	for _, setup := range []struct {
		chrome string
		secure bool
	}{{"chromium-headless-shell", false}, {"chromium", true}} {
		t.Run(setup.chrome, func(t *testing.T) {
			t.Setenv("SLOWLANE_CHROME", setup.chrome)
			r := newTLSRig(t)
			ct.Must(t, r.browser.Root().Call(ct.Context(t), "Browser.setDownloadBehavior", params{"behavior": "allow", "downloadPath": t.TempDir()}, nil))
			for _, kind := range requestKinds {
				if kind.fullOnly && setup.chrome != "chromium" {
					continue
				}
				t.Run(kind.name, func(t *testing.T) {
					site := serveTimed(t, setup.secure)
					r.apply(`{"reset": true}`)
					ct.Navigate(t, r.tab, site.URL)
					r.apply(fmt.Sprintf(`{"custom_network": {"download": %d, "latency": %d}}`, rate, latency.Milliseconds()))
					address, _ := json.Marshal(site.URL + "/first/" + kind.name)
					before := r.browser.Proxy().Traffic().Down
					ct.Eval[any](t, r.tab, fmt.Sprintf("{ const u = %s; %s; 0 }", address, kind.script))
					first, second := site.await(t, "/first/"+kind.name), site.await(t, "/second/"+kind.name)
					if second.Sub(first) < latency*8/10 {
						t.Errorf("the second request came %v after the first", second.Sub(first))
					}
					time.Sleep(time.Until(second.Add(100 * time.Millisecond)))
					got, elapsed := r.browser.Proxy().Traffic().Down-before, time.Since(second)
					if allowed := int64(elapsed.Seconds()*rate) + bodyBytes/4; got > allowed {
						t.Errorf("Chrome had %d bytes %v after the second request", got, elapsed)
					}
				})
			}
		})
	}
}

func TestAPreflightPaysTheLatencyBesideAnotherRequest(t *testing.T) {
	r, site := newRig(t), serveTimed(t, false)
	r.load(r.tab)
	r.apply(`{"custom_network": {"latency": 1000}}`)
	ct.Eval[any](t, r.tab, fmt.Sprintf("void fetch('%s/poll')", site.URL))
	site.await(t, "/poll")
	ct.Eval[any](t, r.tab, fmt.Sprintf("void fetch('%s/first/preflight', {method: 'PUT'})", site.URL))
	asked := site.await(t, "/first/preflight")
	if took := site.await(t, "/second/preflight").Sub(asked); took < 800*time.Millisecond {
		t.Errorf("the request came %v after its preflight", took)
	}
}

func TestASharedWorkerPaysTheLatencyAndThenTheBandwidthBesideAnotherRequest(t *testing.T) {
	r := newRig(t)
	r.apply("{" + slowNetwork + "}")
	r.load(r.tab)
	const besideAnother = `Promise.all([start.shared(), (async () => { for (let i = 0; i < 3; i++) await Promise.all([fetch("/probe.js?a"), fetch("/probe.js?b")]) })()])`
	if got := ct.Eval[found](t, r.tab, "first.then(() => "+besideAnother+").then(([found]) => found)"); got.FetchMs < slowFetchMs {
		t.Errorf("its fetch took %.0f ms", got.FetchMs)
	}
}

func TestFramesAndWorkersShareTheBandwidth(t *testing.T) {
	r, site := newRig(t), serveTimed(t, false)
	r.load(r.tab)
	r.apply(`{"custom_network": {"download": 100000}}`)
	get := fmt.Sprintf("fetch(`%s/second/${Math.random()}`).then((r) => r.blob())", site.URL)
	ct.Eval[any](t, r.tab, "Promise.all([start.frame(), start.shared(), start.service()])")
	var all sync.WaitGroup
	began, targets := time.Now(), r.browser.Targets()
	for _, target := range targets {
		all.Go(func() { ct.Eval[any](t, target, get) })
	}
	all.Wait()
	if due := time.Duration(len(targets)) * bodyBytes * time.Second / 100_000; len(targets) < 4 || time.Since(began) < due*9/10 {
		t.Errorf("%d transfers took %v, and not %v", len(targets), time.Since(began), due)
	}
}

func TestAPrefetchedPageIsAsSlowAsAnother(t *testing.T) {
	r, site := newRig(t), serveTimed(t, false)
	ct.Navigate(t, r.tab, site.URL)
	r.apply(`{"custom_network": {"download": 50000, "latency": 500}}`)
	ct.Eval[any](t, r.tab, "{ const u = '/second/page'; "+speculate("prefetch")+"; 0 }")
	asked := site.await(t, "/second/page")
	loaded, stop := r.tab.Subscribe("Page.loadEventFired")
	defer stop()
	ct.Must(t, r.tab.Call(ct.Context(t), "Page.enable", nil, nil))
	ct.Eval[any](t, r.tab, "location = '/second/page'")
	select {
	case <-loaded:
	case <-ct.Context(t).Done():
	}
	took, how := time.Since(asked), ct.Eval[string](t, r.tab, "performance.getEntriesByType('navigation')[0].deliveryType")
	if how != "navigational-prefetch" || took < 1500*time.Millisecond {
		t.Errorf("the page came by %q in %v, and is due 1.7 s", how, took)
	}
}
