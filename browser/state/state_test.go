package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
	"slowlane/farm/savedstate"
)

var must = chrometest.Must

type fixture struct {
	*Keeper
	t        *testing.T
	site     chrometest.Site
	requests atomic.Int32
}

func setUp(t *testing.T) *fixture {
	f := &fixture{t: t, Keeper: NewKeeper(chrometest.Launch(t))}
	t.Cleanup(f.Close)
	f.site = chrometest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/worker.js" { // Chrome checks it for updates when it likes
			f.requests.Add(1)
		}
		switch r.URL.Path {
		case "/login":
			http.SetCookie(w, &http.Cookie{Name: "sid", Value: "secret", HttpOnly: true})
		case "/cookies":
			fmt.Fprint(w, r.Header.Get("Cookie"))
		default:
			http.FileServer(http.Dir("testdata")).ServeHTTP(w, r)
		}
	}))
	return f
}

// freshTab opens a tab in an empty browser context.
func (f *fixture) freshTab() *chrome.Target {
	in, dispose, err := f.browser.NewPrivateContext(f.t.Context())
	must(f.t, err)
	f.t.Cleanup(dispose)
	tab, err := f.browser.NewTab(f.t.Context(), in)
	must(f.t, err)
	return tab
}

func (f *fixture) run(tab *chrome.Target, origin, script string) []string {
	f.t.Helper()
	chrometest.Navigate(f.t, tab, origin+"/app.html")
	return chrometest.Eval[[]string](f.t, tab, script)
}

// save captures a state as a file's content.
func (f *fixture) save(tab *chrome.Target) (file []byte, warnings []string) {
	f.t.Helper()
	s, warnings, err := f.Capture(chrometest.Context(f.t), tab)
	must(f.t, err)
	file, err = s.Marshal()
	must(f.t, err)
	return file, warnings
}

func (f *fixture) load(tab *chrome.Target, file []byte) error {
	f.t.Helper()
	s, _, err := savedstate.Parse(file)
	must(f.t, err)
	return f.Restore(chrometest.Context(f.t), tab, s)
}

func wantSame(t *testing.T, want, got []string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(got[0], "sid=secret") {
		t.Errorf("the app sees %q (-want +got):\n%s", got[0], diff)
	}
}

func TestRoundTrip(t *testing.T) {
	f := setUp(t)
	tab := chrometest.Tab(t, f.browser)
	f.run(tab, f.site.OtherURL, `fetch("/login").then(() => fill(false))`)
	left := f.run(tab, f.site.OtherURL, "describe()")
	f.run(tab, f.site.URL, `fetch("/login").then(() => fill(true))`)
	open := f.run(tab, f.site.URL, "describe()")

	before := f.requests.Load()
	file, warnings := f.save(tab)
	copied := f.freshTab()
	must(t, f.load(copied, file))
	if n := f.requests.Load() - before; n != 0 || len(warnings) > 0 || len(f.browser.Tabs()) != 1 {
		t.Errorf("%d requests reached the site and %d tabs are open; warnings: %q", n, len(f.browser.Tabs()), warnings)
	}
	next, err := f.browser.NewTab(t.Context(), "")
	must(t, err)
	if next.TabID != 2 {
		t.Errorf("the next tab has the number %d, so the stand-in took one", next.TabID)
	}
	wantSame(t, open, f.run(copied, f.site.URL, "describe()"))

	// A state that is saved again keeps the origins that were not visited meanwhile.
	file, _ = f.save(copied)
	again := f.freshTab()
	must(t, f.load(again, file))
	wantSame(t, left, f.run(again, f.site.OtherURL, "describe()"))

	chrometest.Eval[any](t, copied, "sessionStorage.clear()")
	if got := f.run(copied, f.site.URL, "[String(sessionAtStart)]"); got[0] != "undefined" {
		t.Errorf("cleared session storage came back as %q", got[0])
	}
}

func TestPlaywrightBothWays(t *testing.T) {
	f := setUp(t)
	path := filepath.Join(t.TempDir(), "state.json")
	playwright := func(action string) (seen []string) {
		executable, err := chrome.Find(os.Getenv("SLOWLANE_CHROME"))
		must(t, err)
		cmd := exec.CommandContext(chrometest.Context(t), "node", "testdata/playwright.mjs", executable, f.site.URL+"/app.html", action, path)
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		must(t, err)
		must(t, json.Unmarshal(out, &seen))
		return seen
	}
	want := playwright("save")
	file, err := os.ReadFile(path)
	must(t, err)
	tab := chrometest.Tab(t, f.browser)
	must(t, f.load(tab, file))
	wantSame(t, want, f.run(tab, f.site.URL, "describe()"))

	chrometest.Eval[any](t, tab, `sessionStorage.other = "Playwright passes over this"`)
	file, _ = f.save(tab)
	must(t, os.WriteFile(path, file, 0o600))
	wantSame(t, want, playwright("load"))
}

func TestRestoreReadsOlderPlaywrightValues(t *testing.T) {
	f := setUp(t)
	tab := chrometest.Tab(t, f.browser)
	must(t, f.load(tab, fmt.Appendf(nil, `{"origins": [{"origin": %q, "indexedDB": [{"name": "old", "version": 1, "stores": [{"name": "kv", "records": [
		{"key": 1, "valueEncoded": {"id": 1, "o": [{"k": "list", "v": {"id": 2, "a": [{"d": "1970-01-02T00:00:00.000Z"}, {"ref": 1}]}}]}}]}]}]}]}`, f.site.URL)))
	got := f.run(tab, f.site.URL, `outcome(indexedDB.open("old")).then((db) => outcome(db.transaction("kv").objectStore("kv").get(1))).then(show).then(Array.of.bind(Array))`)
	if want := "Object(string list,Array(1970-01-02T00:00:00.000Z,up 0))"; got[0] != want {
		t.Errorf("the value is %s, want %s", got[0], want)
	}
}

func TestRestoreNamesWhatChromeRefuses(t *testing.T) {
	f := setUp(t)
	for want, file := range map[string]string{
		`cookie "__Host-b"`: `{"cookies": [{"name": "a", "value": "1", "domain": "a.example"}, {"name": "__Host-b", "value": "1", "domain": ".a.example"}]}`,
		"IndexedDB db": `{"origins": [{"origin": "http://localhost", "indexedDB": [{"name": "db", "version": 1,
			"stores": [{"name": "keyless", "records": [{"value": 1}]}]}]}]}`,
		"quota": fmt.Sprintf(`{"origins": [{"origin": "http://localhost", "localStorage": [{"name": "a", "value": %q}]}]}`, strings.Repeat("x", 11<<20)),
	} {
		if err := f.load(chrometest.Tab(t, f.browser), []byte(file)); !farm.HasCode(err, "invalid_state") || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want one that names %s", err, want)
		}
	}
}

func TestCaptureSaysWhatItLeavesOut(t *testing.T) {
	f := setUp(t)
	tab := chrometest.Tab(t, f.browser)
	f.run(tab, f.site.URL, `newKey(false).then((sealed) => store({sealed, other: "kept"}))`)
	dialogs, stop := tab.Subscribe("Page.javascriptDialogOpening")
	defer stop()
	tab.Send("Runtime.evaluate", map[string]string{"expression": "alert(1)"})
	<-dialogs
	file, warnings := f.save(tab)
	if all := strings.Join(warnings, "\n"); !strings.Contains(all, "CryptoKey") || !strings.Contains(all, "tab 1") || !strings.Contains(string(file), "kept") {
		t.Errorf("warnings %q for %s", warnings, file)
	}

	tab = f.freshTab()
	f.run(tab, f.site.URL, fmt.Sprintf(`store({huge: "x".repeat(%d)})`, savedstate.MaxBytes))
	if _, warnings, err := f.Capture(chrometest.Context(t), tab); !errors.Is(err, savedstate.ErrTooLarge) {
		t.Errorf("Capture = %q, %v; want ErrTooLarge", warnings, err)
	}
}
