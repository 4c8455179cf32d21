package observe

import (
	"bytes"
	"encoding/json"
	"math"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/har"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
)

func record(t *testing.T) (*Recorder, *chrome.Target, chrometest.Site) {
	site, b := serve(t), chrometest.Launch(t)
	r := NewRecorder(b, func(*chrome.Target) bool { return true })
	t.Cleanup(r.Close)
	tab := chrometest.Tab(t, b)
	must(t, tab.Flush(t.Context()))
	chrometest.Navigate(t, tab, site.URL+"/network.html")
	return r, tab, site
}

// ended waits for the request whose URL ends in suffix.
func ended(t *testing.T, r *Recorder, suffix string) (found Request) {
	t.Helper()
	eventually(t, suffix, func() bool {
		all, _ := r.Requests()
		i := slices.IndexFunc(all, func(q Request) bool { return strings.HasSuffix(q.URL, suffix) && q.Done() })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

func TestRecorderSeesEveryFrameAndWorker(t *testing.T) {
	r, tab, _ := record(t)
	chrometest.Eval[any](t, tab, "requestEverywhere()")
	for from, source := range map[string]string{
		"frame": chrome.TypeFrame, "dedicated": chrome.TypeWorker, "shared": chrome.TypeSharedWorker, "service": chrome.TypeServiceWorker,
	} {
		q := ended(t, r, "/data?from="+from)
		body, err := r.Body(t.Context(), q.ID)
		if q.Source != source || q.Status != 200 || q.TransferBytes <= q.BodyBytes || string(body) != "data for "+from {
			t.Errorf("from the %s: %+v with body %q, %v", from, q, body, err)
		}
	}
	for suffix, status := range map[string]int{"/frame.html": 200, "/worker.js": 200, "/worker.js?shared": 200, "/worker.js?service": 200, "/socket": 101} {
		if q := ended(t, r, suffix); q.Status != status || q.Failure != "" {
			t.Errorf("%s: status %d, failure %q", suffix, q.Status, q.Failure)
		}
	}
	eventually(t, "no open request", func() bool { return r.Open() == 0 })
}

func TestRequestsOfAReplacedPageEnd(t *testing.T) {
	r, tab, site := record(t)
	chrometest.Eval[any](t, tab, `fetch("/stream").then(() => {})`)
	eventually(t, "one open request", func() bool { return r.Open() == 1 })
	chrometest.Navigate(t, tab, site.OtherURL+"/network.html")
	if q := ended(t, r, "/stream"); !q.Canceled {
		t.Errorf("the stream ended as %+v, want canceled", q)
	}
}

func writeHAR(t *testing.T, r *Recorder, o HAROptions) (string, *har.Log) {
	t.Helper()
	var file bytes.Buffer
	_, err := r.WriteHAR(t.Context(), &file, o)
	must(t, err)
	validator := exec.CommandContext(t.Context(), "node", "testdata/validate-har.mjs")
	validator.Stdin = bytes.NewReader(file.Bytes())
	if out, err := validator.CombinedOutput(); err != nil {
		t.Fatalf("har-validator: %v\n%s", err, out)
	}
	var parsed har.HAR
	must(t, json.Unmarshal(file.Bytes(), &parsed))
	return file.String(), parsed.Log
}

func TestHAR(t *testing.T) {
	r, tab, site := record(t)
	chrometest.Eval[any](t, tab, `requestEverywhere().then(logIn).then(() => fetch("/binary")).then((r) => r.arrayBuffer())
		.then(() => fetch("/stream")).then(() => fetch("http://127.0.0.1:1/")).catch(() => {})`)
	ended(t, r, ":1/")
	secrets := []string{"cookie-secret", "bearer-secret", "posted-secret"}

	file, log := writeHAR(t, r, HAROptions{})
	for _, secret := range secrets {
		if strings.Contains(file, secret) {
			t.Errorf("the redacted HAR holds %q", secret)
		}
	}
	if len(log.Pages) != 1 || *log.Pages[0].PageTimings.OnLoad <= 0 {
		t.Errorf("pages = %+v, want one with its load time", log.Pages)
	}
	for _, e := range log.Entries {
		m := e.Timings
		if sum := max(0, *m.Blocked) + max(0, *m.DNS) + max(0, *m.Connect) + m.Send + m.Wait + m.Receive; math.Abs(sum-e.Time) > 0.01 {
			t.Errorf("%s: phases add up to %v, not %v", e.Request.URL, sum, e.Time)
		}
	}

	file, log = writeHAR(t, r, HAROptions{Secrets: true, Bodies: true})
	for _, secret := range secrets {
		if !strings.Contains(file, secret) {
			t.Errorf("the HAR with secrets lacks %q", secret)
		}
	}
	entry := func(path string) *har.Entry {
		i := slices.IndexFunc(log.Entries, func(e *har.Entry) bool { return e.Request.URL == site.URL+path })
		if i < 0 {
			t.Fatalf("no entry for %s", path)
		}
		return log.Entries[i]
	}
	login, next := entry("/login"), entry("/data?from=login")
	if login.Response.Status != 303 || login.Response.RedirectURL != next.Request.URL ||
		len(login.Request.Cookies) != 0 || len(login.Response.Cookies) != 1 || len(next.Request.Cookies) != 1 {
		t.Errorf("the redirect's hops do not each have their own headers:\n%+v %+v\n%+v", login.Request, login.Response, next.Request)
	}
	if text, binary := next.Response.Content.Text, entry("/binary").Response.Content.Text; string(text) != "data for login" || string(binary) != binaryBody {
		t.Errorf("bodies = %q and %q", text, binary)
	}
}
