// Package chrometest gives tests a real Chrome behind the real proxy, and a
// site to point it at.
package chrometest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/emulation/link"
)

// patience bounds each wait. It is wide because tests share their machine.
const patience = 90 * time.Second

// Launch starts the Chrome that SLOWLANE_CHROME names, or else the one that the
// farm would find, and ends it with the test. A failed test logs the last
// protocol messages.
func Launch(t testing.TB, flags ...string) *chrome.Browser {
	t.Helper()
	path, err := chrome.Find(os.Getenv("SLOWLANE_CHROME"))
	Must(t, err)
	dir, err := os.MkdirTemp("", "chrome") // t.TempDir is too long for Chrome's socket
	Must(t, err)
	proxy, err := link.Listen(link.Options{})
	Must(t, err)
	var mu sync.Mutex
	var protocol []string
	t.Cleanup(func() {
		_, _ = proxy.Close(), os.RemoveAll(dir)
		if t.Failed() {
			t.Logf("last protocol messages:\n%s", strings.Join(protocol, "\n"))
		}
	})
	b, err := chrome.Launch(Context(t), chrome.Options{
		Path: path, Dir: dir, Proxy: proxy, Flags: flags,
		Trace: func(direction string, message []byte) {
			mu.Lock()
			defer mu.Unlock()
			protocol = append(protocol[max(0, len(protocol)-19):], fmt.Sprintf("%s %.200s", direction, message))
		},
	})
	Must(t, err)
	t.Cleanup(b.Close)
	return b
}

// Context ends with the test, or after a long wait.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Site is one server under two host names, which Chrome treats as two sites.
type Site struct {
	URL      string // http://127.0.0.1:PORT
	OtherURL string // http://localhost:PORT
}

// Serve serves h on loopback until the test ends.
func Serve(t testing.TB, h http.Handler) Site {
	server := httptest.NewServer(h)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return Site{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)}
}

// Tab returns the active tab.
func Tab(t testing.TB, b *chrome.Browser) *chrome.Target {
	t.Helper()
	tab, err := b.Tab(0)
	Must(t, err)
	return tab
}

// Navigate loads url in the tab and waits for its load event.
func Navigate(t testing.TB, tab *chrome.Target, url string) {
	t.Helper()
	result, err := cdp.Call(Context(t), tab, page.Navigate, page.NavigateParams{URL: url})
	Must(t, err)
	if result.ErrorText != "" {
		t.Fatalf("loading %s: %s", url, result.ErrorText)
	}
	Eval[any](t, tab, `document.readyState === "complete" || new Promise(done => addEventListener("load", () => done()))`)
}

// Eval runs an expression in the target's main world, as if on a user's
// gesture, awaits it, and returns its value.
func Eval[T any](t testing.TB, target *chrome.Target, expression string) (value T) {
	t.Helper()
	var data jsonv2.Value
	if err := target.MainWorld().Eval(Context(t), chrome.Script{Expression: expression, UserGesture: true}, &data); err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	if len(data) > 0 {
		Must(t, json.Unmarshal(data, &value))
	}
	return value
}
