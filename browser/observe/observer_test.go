package observe

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/google/go-cmp/cmp"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm"
)

type options = farm.ObserveOptions

// lease is an observed Chrome. It stands in for the driver, which e2e tests bring.
type lease struct {
	Pages
	*Observer
	t      *testing.T
	tab    *chrome.Target
	site   chrometest.Site
	dialog atomic.Bool
}

func newLease(t *testing.T, path string) *lease {
	l := &lease{t: t, site: serve(t)}
	dir := t.TempDir()
	b := chrometest.Launch(t)
	l.Observer = New(b, Options{
		Files:      NewFiles(dir),
		Conditions: func(int) emulation.Report { return emulation.None().Report() },
		Fidelity:   func(time.Time) farm.Fidelity { return farm.Fidelity{Status: farm.FidelityOK} },
	})
	t.Cleanup(l.Close)
	l.tab = chrometest.Tab(t, b)
	chrome.On(l.tab.Session, page.JavascriptDialogOpening, func(page.EventJavascriptDialogOpening) { l.dialog.Store(true) })
	must(t, l.tab.Flush(t.Context()))
	if path != "" {
		chrometest.Navigate(t, l.tab, l.site.URL+path)
	}
	return l
}

func (l *lease) CurrentTab() int { return 1 }

func (l *lease) Tab(id int) (*chrome.Target, error) { return l.browser.Tab(max(id, 1)) }

func (l *lease) TabIDs() (ids []int) {
	for _, t := range l.browser.Tabs() {
		ids = append(ids, t.TabID)
	}
	return ids
}

func (l *lease) Blocked(int) error {
	if l.dialog.Load() {
		return farm.Errorf(http.StatusConflict, "dialog_open", "a dialog is open")
	}
	if l.tab.Crashed() {
		return farm.Errorf(http.StatusConflict, "tab_crashed", "the tab has crashed")
	}
	return nil
}

func (l *lease) Box(_ context.Context, _ int, target string) (x, y, width, height float64, err error) {
	box := chrometest.Eval[[4]float64](l.t, l.tab, fmt.Sprintf(`(e => [e.offsetLeft, e.offsetTop, e.offsetWidth, e.offsetHeight])(document.querySelector(%q))`, target))
	return box[0], box[1], box[2], box[3], nil
}

func (l *lease) eval(expression string) { l.t.Helper(); chrometest.Eval[any](l.t, l.tab, expression) }

func (l *lease) try(what string, o options) (*farm.Observation, error) {
	return l.Observe(chrometest.Context(l.t), l, farm.ObserveRequest{What: what, ObserveOptions: o})
}

func (l *lease) observe(what string, o options) *farm.Observation {
	l.t.Helper()
	reply, err := l.try(what, o)
	must(l.t, err)
	if size := jsonSize(reply); reply.Image == nil && size > max(o.MaxChars, farm.DefaultReplyChars) {
		l.t.Errorf("the reply to %s has %d characters", what, size)
	}
	return reply
}

func (l *lease) wantError(code, what string, o options) {
	l.t.Helper()
	if _, err := l.try(what, o); !farm.HasCode(err, code) {
		l.t.Errorf("%s %+v: error %v, want %s", what, o, err, code)
	}
}

// await waits until the reply's text holds every part.
func (l *lease) await(what string, o options, parts ...string) (reply *farm.Observation) {
	l.t.Helper()
	defer func() {
		if l.t.Failed() {
			l.t.Logf("last reply:\n%s", reply)
		}
	}()
	eventually(l.t, fmt.Sprintf("%q in %s", parts, what), func() bool {
		reply = l.observe(what, o)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(reply.String(), part) })
	})
	return reply
}

func (l *lease) file(id string) string {
	l.t.Helper()
	f, err := l.options.Files.Open(id)
	must(l.t, err)
	defer f.Close()
	content, err := io.ReadAll(f)
	must(l.t, err)
	return string(content)
}

func TestConsole(t *testing.T) {
	l := newLease(t, "/network.html")
	l.eval(`console.log("%c%s has %d%%", "color:red", "ann", 5, null, undefined, 2n, -0);
		console.info({a: "x", b: [1], get c() { throw 1 }}, [1, "two"], new Map([["k", 1]]), new (class Cart {})(), document.body);
		console.warn("half \ud800 a pair\n2 [error] forged");
		console.assert(false, "sum")`)
	var got []string
	for _, e := range l.observe("logs", options{}).Logs {
		got = append(got, e.Level+" "+e.Text)
	}
	want := []string{
		"log ann has 5% null undefined 2n -0",
		`info {a: "x", b: Array(1), c: accessor} [1, "two"] Map(1) {"k" => 1} Cart {} body`,
		"warning half \ufffd a pair\n2 [error] forged",
		"error Assertion failed: sum",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("logs (-want +got):\n%s", diff)
	}
	if text := l.observe("logs", options{Query: "FORGED"}).String(); text != "3 [warning] half \ufffd a pair\n 2 [error] forged" {
		t.Errorf("one entry reads %q", text)
	}
	l.eval("requestEverywhere()")
	reply := l.await("logs", options{After: 4}, "from the frame", "dedicated worker", "shared worker", "service worker")
	if reply.Total != 4 {
		t.Errorf("each message must come once, got:\n%s", reply)
	}
}

func TestErrorsSurviveAFlood(t *testing.T) {
	l := newLease(t, "/network.html")
	l.eval(`console.error("before the mark")`)
	mark := l.Mark()
	l.eval(`setTimeout(function pay() { null.total }); Promise.reject(new RangeError("unhandled")); void fetch("/refused")`)
	want := []string{"Uncaught TypeError: Cannot read properties of null", "Uncaught (in promise) RangeError: unhandled", "/refused: 403"}
	l.await("errors", options{}, append(want, "at pay")...)
	eventually(t, "the body that the page did not read", func() bool {
		body, err := l.try("network_body", options{Query: "/refused"})
		return err == nil && body.Text == "not for you\n"
	})
	if lines, _ := l.Since(mark); len(lines) != 3 || strings.Contains(strings.Join(lines, ""), "\n") {
		t.Errorf("Since = %q, want one line for each of %q", lines, want)
	}

	l.eval(fmt.Sprintf(`for (let i = 0; i < %d; i++) console.log(i); for (let i = 0; i < 50; i++) console.log("<".repeat(1e5))`, maxLogs+100))
	l.await("errors", options{}, want...)
	reply := l.observe("logs", options{})
	if reply.Total != maxLogs || reply.Dropped != 105 {
		t.Errorf("kept %d and dropped %d, want %d and 105", reply.Total, reply.Dropped, maxLogs)
	}
	l.eval(`console.log("after the first page")`)
	all := reply.Logs
	for reply.Cursor != "" {
		reply = l.observe("logs", options{Cursor: reply.Cursor, MaxChars: farm.MaxReplyChars})
		all = append(all, reply.Logs...)
	}
	if last := all[len(all)-1]; len(all) != maxLogs || last.Count != 50 || len(last.Text) > maxLogChars {
		t.Errorf("the pages hold %d entries, the last of %d bytes %d times", len(all), len(last.Text), last.Count)
	}
}

func TestOnlyAWaterfallThatViewersMaySeeHasTheirCursor(t *testing.T) {
	l := newLease(t, "/colors.html")
	l.eval(`Promise.all(Array.from({length: 40}, (_, i) => fetch("/none?" + i)))`)
	plain, secret := l.observe("network_waterfall", options{MaxChars: 1000}), l.observe("network_waterfall", options{MaxChars: 1000, Secrets: true})
	if !strings.HasPrefix(plain.Cursor, farm.ViewersCursor) || secret.Cursor == "" || strings.HasPrefix(secret.Cursor, farm.ViewersCursor) {
		t.Fatalf("the cursors are %q and %q", plain.Cursor, secret.Cursor)
	}
	l.observe("network_waterfall", options{Cursor: plain.Cursor, MaxChars: 1000})
	if _, err := l.try("network_waterfall", options{Cursor: farm.ViewersCursor + secret.Cursor}); !farm.HasCode(err, farm.CodeInvalidRequest) {
		t.Errorf("a cursor that was made to look like a viewer's gave %v", err)
	}
	l.observe("network_waterfall", options{Cursor: secret.Cursor, MaxChars: 1000})
}

func TestPrivateContextsAreNotObserved(t *testing.T) {
	l := newLease(t, "")
	private, dispose, err := l.browser.NewPrivateContext(t.Context())
	must(t, err)
	defer dispose()
	tab, err := l.browser.NewTab(t.Context(), private)
	must(t, err)
	chrometest.Navigate(t, tab, l.site.URL+"/frame.html")
	for _, what := range []string{"logs", "network_waterfall"} {
		if reply := l.observe(what, options{}); reply.Total != 0 {
			t.Errorf("%s shows a private tab:\n%s", what, reply)
		}
	}
	l.eval(fmt.Sprintf("void open(%q)", l.site.OtherURL+"/colors.html"))
	if tabs := l.await("tabs", options{}, "Colors").Tabs; len(tabs) != 2 || !tabs[0].Current || tabs[1].OpenerID != 1 {
		t.Errorf("tabs = %+v, want the current one and its popup", tabs)
	}
	l.await("network_waterfall", options{TabID: 2}, "/colors.html 200 document")
}

func TestWaterfallAndBodies(t *testing.T) {
	l := newLease(t, "/network.html")
	l.eval(`logIn().then(() => fetch("/binary")).then((r) => r.blob()).then(() => fetch("/stream?start=[1,")).then(() => {})`)
	reply := l.await("network_waterfall", options{}, "r1 +0ms GET", "/login 303 fetch", "start=[1, 200 fetch", "pending", "conditions: unthrottled", "fidelity: ok")
	login := reply.Requests[slices.IndexFunc(reply.Requests, func(r farm.NetworkRequest) bool { return r.Method == http.MethodPost })]
	l.await("network_waterfall", options{Target: login.ID}, "Authorization: [redacted]", "user=ann&password=redacted", "Set-Cookie: sid=[redacted]; Expires")
	l.await("network_waterfall", options{Target: login.ID, Secrets: true}, "bearer-secret", "posted-secret", "cookie-secret")
	if found := l.observe("network_waterfall", options{Query: "post"}); found.Total != 1 {
		t.Errorf("a query for the method found:\n%s", found)
	}
	l.wantError("body_unavailable", "network_body", options{Target: login.ID})
	l.wantError("body_unavailable", "network_body", options{Query: "/stream"})
	l.wantError("request_not_found", "network_body", options{Target: "r99"})

	l.ConditionsChanged()
	l.await("network_waterfall", options{}, "warning: the conditions changed")

	chrometest.Navigate(t, l.tab, l.site.OtherURL+"/colors.html")
	if body := l.observe("network_body", options{Query: "from=login"}).Text; body != "data for login" {
		t.Errorf("after a navigation the body is %q", body)
	}
	if body := l.file(l.observe("network_body", options{Query: "/binary"}).Artifact.ID); body != binaryBody {
		t.Errorf("the binary body is %q", body)
	}
	file := l.file(l.observe("har", options{Query: "/login"}).Artifact.ID)
	if !strings.Contains(file, "/login") || strings.Contains(file, "/binary") || strings.Contains(file, "-secret") || !strings.Contains(file, "unthrottled") {
		t.Errorf("the HAR must hold the conditions and the redacted login alone:\n%s", file)
	}
}

func TestStorage(t *testing.T) {
	l := newLease(t, "")
	if reply := l.observe("storage", options{}); reply.String() != "(none)" {
		t.Errorf("a blank tab stores %s", reply)
	}
	chrometest.Navigate(t, l.tab, l.site.URL+"/network.html")
	l.eval(`localStorage.big = "x".repeat(1e6); sessionStorage.step = "2"; logIn().then(() => new Promise((done) => {
		const open = indexedDB.open("shop");
		open.onupgradeneeded = () => open.result.createObjectStore("cart").put("tea", 1);
		open.onsuccess = () => done();
	}))`)
	l.await("storage", options{}, "cookie 127.0.0.1/ sid=[redacted] (until", "HttpOnly", "big=xxx", "session "+l.site.URL+" step=2", "shop/cart=1 records")
	if found := l.await("storage", options{Query: "SID", Secrets: true}, "sid=cookie-secret"); found.Total != 1 {
		t.Errorf("the query found:\n%s", found)
	}
}

func TestDownloads(t *testing.T) {
	l := newLease(t, "/network.html")
	mark := l.Mark()
	l.eval(`location = "/attachment"`)
	download := l.await("downloads", options{}, `"report.csv" completed 4B`).Downloads[0]
	if _, since := l.Since(mark); len(since) != 1 || l.file(since[0].ArtifactID) != "a,b\n" || since[0].ArtifactID != download.ArtifactID {
		t.Errorf("Since = %+v, want %+v", since, download)
	}
	if _, since := l.Since(l.Mark()); len(since) != 0 {
		t.Errorf("an old download is reported again: %+v", since)
	}
	l.eval(fmt.Sprintf(`location = "/attachment?length=%d"`, maxFileBytes+1))
	l.await("downloads", options{}, "failed", "larger than 512 MiB")
	if reply := l.observe("errors", options{}); reply.Total != 0 {
		t.Errorf("a download is no error:\n%s", reply)
	}
}

func TestBlockedTabsAnswerAtOnce(t *testing.T) {
	inPage := []string{"screenshot", "pdf", "vitals", "performance", "storage"}
	l := newLease(t, "/network.html")
	// The dialog opens while the first call is already waiting for the page.
	l.tab.Send("Runtime.evaluate", map[string]string{"expression": `for (const end = Date.now() + 300; Date.now() < end;); alert("hi")`})
	for _, what := range inPage {
		l.wantError("dialog_open", what, options{})
	}
	l.await("tabs", options{}, "a dialog is open")
	l.await("network_waterfall", options{}, "/network.html")
	must(t, l.tab.Call(t.Context(), page.CommandHandleJavaScriptDialog, map[string]bool{"accept": true}, nil))
	l.dialog.Store(false)

	l.tab.Send(page.CommandCrash, nil)
	l.await("errors", options{}, "The page crashed")
	for _, what := range inPage {
		l.wantError("tab_crashed", what, options{})
	}
	l.observe("har", options{Bodies: true})
	chrometest.Navigate(t, l.tab, l.site.URL+"/colors.html")
	l.eval(`console.log("back")`)
	l.await("logs", options{}, "back")
	l.await("vitals", options{}, "/colors.html")
	l.wantError("tab_not_found", "vitals", options{TabID: 7})
}

func TestBadRequests(t *testing.T) {
	for want, r := range map[string]farm.ObserveRequest{
		"not something to observe": {What: "vital"},
		"max_chars":                {What: "logs", ObserveOptions: options{MaxChars: farm.MaxReplyChars + 1}},
		"does not apply":           {What: "logs", ObserveOptions: options{Target: "e1"}},
		"exclude each other":       {What: "screenshot", ObserveOptions: options{Target: "e1", FullPage: true}},
		"needs a request":          {What: "network_body"},
		"not a cursor":             {What: "text", ObserveOptions: options{Cursor: "1.5"}},
	} {
		if _, err := new(Observer).Observe(t.Context(), nil, r); !farm.HasCode(err, "invalid_request") || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", r, err, want)
		}
	}
}
