package emulate

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm"
)

// found is what testdata's probes report.
type found struct {
	Online  bool    `json:"online"`
	Agent   string  `json:"agent"`
	Zone    string  `json:"zone"`
	Locale  string  `json:"locale"`
	FetchMs float64 `json:"fetch_ms"`
}

type rig struct {
	*Emulator
	t       *testing.T
	tab     *chrome.Target
	site    ct.Site
	headers sync.Map // by path, of the last request
}

func newRig(t *testing.T) *rig {
	b := ct.Launch(t)
	r := &rig{Emulator: New(b, slog.Default()), t: t, tab: ct.Tab(t, b)}
	t.Cleanup(func() { ct.Must(t, r.Close()) })
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	mux.HandleFunc("/blob", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 40_000)) })
	mux.HandleFunc("/away", func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, r.site.OtherURL+"/page.html", http.StatusFound)
	})
	mux.HandleFunc("/socket", func(w http.ResponseWriter, req *http.Request) {
		if conn, err := websocket.Accept(w, req, nil); err == nil {
			_, _, _ = conn.Read(req.Context())
			_ = conn.CloseNow()
		}
	})
	r.site = ct.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.headers.Store(req.URL.Path, req.Header)
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, req)
	}))
	return r
}

func (r *rig) try(change string) (emulation.Report, error) {
	var c emulation.Change
	ct.Must(r.t, farm.Decode([]byte(change), &c))
	return r.Apply(r.t.Context(), c)
}

func (r *rig) apply(change string) emulation.Report {
	r.t.Helper()
	report, err := r.try(change)
	ct.Must(r.t, err)
	return report
}

func (r *rig) load(tab *chrome.Target) { ct.Navigate(r.t, tab, r.site.URL+"/page.html") }

func (r *rig) newTab() *chrome.Target {
	tab, err := r.browser.NewTab(ct.Context(r.t), "")
	ct.Must(r.t, err)
	return tab
}

// bothChromes runs a test on the headless shell and on the full browser.
func bothChromes(t *testing.T, test func(*testing.T)) {
	for _, name := range []string{"chromium-headless-shell", "chromium"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SLOWLANE_CHROME", name)
			test(t)
		})
	}
}

// 40 KB at 200 KB/s after 200 ms takes 400 ms.
const slowNetwork, slowFetchMs = `"custom_network": {"download": 200000, "latency": 200}`, 330

func TestConditionsHoldFromTheFirstRequestOfEveryTarget(t *testing.T) {
	bothChromes(t, func(t *testing.T) {
		r := newRig(t)
		r.apply(`{"device": "mobile", "timezone": "Asia/Tokyo", "locale": "de-DE", ` + slowNetwork + `}`)
		r.load(r.tab)
		check := func(kind string, got found) {
			if got.FetchMs < slowFetchMs || got.Zone != "Asia/Tokyo" || got.Locale != "de-DE" || !strings.Contains(got.Agent, "Android") {
				t.Errorf("%s found %+v", kind, got)
			}
		}
		for _, kind := range []string{"page", "frame", "popup", "foreignPopup", "worker", "shared", "service"} {
			check(kind, ct.Eval[found](t, r.tab, "start."+kind+"()"))
		}
		r.apply(`{"cpu_rate": 1.5}`) // with every kind of worker alive
		ct.Navigate(t, r.tab, r.site.URL+"/away")
		check("a page after a cross-site redirect", ct.Eval[found](t, r.tab, "first"))
	})
}

func TestALiveChangeReachesRunningWorkers(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	ct.Eval[any](t, r.tab, "Promise.all([start.worker(), start.shared(), start.service(), start.frame()])")
	const reach = `fetch("/blob", {cache: "no-store"}).then(() => "reached", () => "failed") .then(r => r + " " + navigator.onLine)`
	for _, step := range [][2]string{{`{"network": "Offline"}`, "failed false"}, {`{"reset": true}`, "reached true"}} {
		r.apply(step[0])
		targets := r.browser.Targets()
		if len(targets) != 5 {
			t.Fatalf("%d targets, want 5", len(targets))
		}
		for _, target := range targets {
			if got := ct.Eval[string](t, target, reach); got != step[1] {
				t.Errorf("after %s the %s says %q, want %q", step[0], target.Type, got, step[1])
			}
		}
	}
}

func TestOfflineCutsAnOpenWebSocket(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	ct.Eval[any](t, r.tab, `new Promise(open => {
		const socket = new WebSocket("ws://" + location.host + "/socket");
		window.cut = new Promise(closed => socket.onclose = e => closed(e.code));
		socket.onopen = () => open();
	})`)
	r.apply(`{"offline": true}`)
	if code := ct.Eval[int](t, r.tab, "cut"); code != 1006 {
		t.Errorf("the socket closed with %d, want 1006", code)
	}
}

// fastest is the best of several runs of fixed work, which a busy machine disturbs least.
func fastest(t *testing.T, tab *chrome.Target) float64 {
	return slices.Min(ct.Eval[[]float64](t, tab, "[1, 2, 3, 4, 5].map(work)"))
}

func TestCPUStaysSlowWhenANeighbourInItsProcessCloses(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	r.apply(`{"cpu_rate": 6, "cpu_engine": "cdp", "timezone": "Asia/Tokyo"}`)
	ct.Eval[any](t, r.tab, "start.popup()")
	popup := r.browser.Tabs()[1]
	ct.Must(t, r.browser.CloseTab(ct.Context(t), r.tab))
	if zone := ct.Eval[found](t, popup, "probe()").Zone; zone != "Asia/Tokyo" {
		t.Errorf("the popup's zone is %s", zone)
	}
	slow := fastest(t, popup)
	r.apply(`{"reset": true}`)
	if fast := fastest(t, popup); slow < 2*fast {
		t.Errorf("work took %.0f ms at 6x and %.0f ms after a reset", slow, fast)
	}
}

const screen = `[innerWidth, innerHeight, devicePixelRatio, navigator.maxTouchPoints > 0, navigator.language,
	matchMedia("(prefers-color-scheme: dark)").matches].join()`

func TestDeviceAndOverridesComeAndGo(t *testing.T) {
	bothChromes(t, func(t *testing.T) {
		r := newRig(t)
		r.load(r.tab)
		plain := ct.Eval[string](t, r.tab, screen)
		r.apply(`{"device": "mobile", "locale": "fr-CA", "color_scheme": "dark", "geolocation": {"latitude": 48.5, "longitude": 2.25}}`)
		r.load(r.tab)
		if got := ct.Eval[string](t, r.tab, screen); got != "412,823,1.75,true,fr-CA,true" {
			t.Errorf("the page sees %s", got)
		}
		where := `new Promise((ok, no) => navigator.geolocation.getCurrentPosition(p => ok([p.coords.latitude, p.coords.longitude].join()), no))`
		if got := ct.Eval[string](t, r.tab, where); got != "48.5,2.25" {
			t.Errorf("the page is at %s", got)
		}
		sent, _ := r.headers.Load("/page.html")
		if h := sent.(http.Header); h.Get("Sec-CH-UA-Mobile") != "?1" || h.Get("Sec-CH-UA-Platform") != `"Android"` ||
			!strings.HasPrefix(h.Get("Accept-Language"), "fr-CA") || !strings.Contains(h.Get("User-Agent"), "Mobile") {
			t.Errorf("the server saw %v", h)
		}
		r.apply(`{"reset": true}`)
		r.load(r.tab)
		if got := ct.Eval[string](t, r.tab, screen); got != plain {
			t.Errorf("after a reset the page sees %s, and at first %s", got, plain)
		}
	})
}

func TestOneTabMayDiffer(t *testing.T) {
	r := newRig(t)
	second := r.newTab()
	r.load(r.tab)
	r.load(second)
	online := func() string {
		return fmt.Sprint(ct.Eval[found](t, r.tab, "probe()").FetchMs >= 0, ct.Eval[found](t, second, "probe()").FetchMs >= 0)
	}
	for _, step := range [][2]string{
		{`{"tab_id": 2, "network": "Offline"}`, "true false"},
		{`{"network": "Fast 4G"}`, "true false"},
		{`{"network": "Offline"}`, "false false"},
		{`{"tab_id": 2, "reset": true}`, "false true"},
		{`{"reset": true}`, "true true"},
	} {
		r.apply(step[0])
		if got := online(); got != step[1] {
			t.Errorf("after %s the tabs are online: %s, want %s", step[0], got, step[1])
		}
	}
	if report := r.apply(`{"tab_id": 2, "cpu_rate": 2}`); report.TabID != 2 || len(r.Report(0).Tabs) != 1 {
		t.Errorf("the tab's report is %+v, the lease's %+v", report, r.Report(0))
	}
	ct.Must(t, r.browser.CloseTab(ct.Context(t), second))
	if tabs := r.Report(0).Tabs; len(tabs) != 0 {
		t.Errorf("a closed tab still has conditions: %+v", tabs)
	}
}

func TestARefusedChangeChangesNothing(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	r.apply(`{"network": "wpt-cable", "timezone": "Asia/Tokyo"}`)
	before, _ := json.Marshal(r.Report(0))
	for change, want := range map[string]string{
		`{"device": "mobile", "cpu_rate": 7}`:            "from 1 to 6",
		`{"device": "mobile", "tab_id": 9}`:              "no tab 9",
		`{"tab_id": 0}`:                                  "no tab 0",
		`{"tab_id": 1, "network": "Slow 3G"}`:            "whole lease",
		`{"network_engine": "cdp"}`:                      "preset of the link engine",
		`{"device": "mobile", "timezone": "posixrules"}`: "unknown timezone",
	} {
		_, err := r.try(change)
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), want) {
			t.Errorf("%s: got %v, want %q", change, err, want)
		}
		if after, _ := json.Marshal(r.Report(0)); string(after) != string(before) {
			t.Errorf("%s changed the report to %s", change, after)
		}
		if got := ct.Eval[found](t, r.tab, "probe()"); got.Zone != "Asia/Tokyo" || strings.Contains(got.Agent, "Android") {
			t.Errorf("after %s the page found %+v", change, got)
		}
	}
}

func TestAChangeReachesAPageThatWasBlocked(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	opened, _ := r.tab.Subscribe("Page.javascriptDialogOpening")
	ct.Must(t, r.tab.Call(t.Context(), "Page.enable", nil, nil))
	r.tab.Send("Runtime.evaluate", params{"expression": "alert()"})
	<-opened
	if report := r.apply(`{"timezone": "Asia/Tokyo"}`); !strings.Contains(report.Warning, "dialog") {
		t.Errorf("the warning is %q", report.Warning)
	}
	ct.Must(t, r.tab.Call(t.Context(), "Page.handleJavaScriptDialog", params{"accept": true}, nil))
	if zone := ct.Eval[found](t, r.tab, "probe()").Zone; zone != "Asia/Tokyo" {
		t.Errorf("the zone is %s", zone)
	}
}

func TestOlderChromesGetTheOlderNetworkCommand(t *testing.T) {
	r := newRig(t)
	ct.Must(t, r.Close())
	r.Emulator = newEmulator(r.browser, r.log, settings("140.0.0.0", false))
	r.apply(`{` + slowNetwork + `}`)
	r.load(r.tab)
	if got := ct.Eval[found](t, r.tab, "first"); got.FetchMs < slowFetchMs {
		t.Errorf("the fetch took %.0f ms", got.FetchMs)
	}
}

func TestNoConditionsSendNoCommand(t *testing.T) {
	path, err := chrome.Find("")
	ct.Must(t, err)
	dir, err := os.MkdirTemp("", "chrome")
	ct.Must(t, err)
	defer os.RemoveAll(dir)
	var commands sync.Map
	b, err := chrome.Launch(ct.Context(t), chrome.Options{Path: path, Dir: dir, Trace: func(direction string, message []byte) {
		var m struct{ Method string }
		if direction == "->" && json.Unmarshal(message, &m) == nil {
			commands.Store(m.Method, true)
		}
	}})
	ct.Must(t, err)
	defer b.Close()
	r := &rig{Emulator: New(b, slog.Default()), t: t}
	defer r.Close()
	r.apply(`{}`)
	r.apply(`{"cpu_rate": 1, "network": "No Throttle"}`)
	ct.Eval[any](t, r.newTab(), "0")
	r.apply(`{"reset": true}`)
	for method := range commands.Range {
		if m := method.(string); strings.HasPrefix(m, "Emulation.") || strings.HasPrefix(m, "Network.") {
			t.Errorf("%s was sent", m)
		}
	}
}
