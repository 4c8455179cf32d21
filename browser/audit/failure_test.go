package audit_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"

	"slowlane/browser/audit"
	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation/link"
	"slowlane/farm"
)

// shortTimeout is for pages that never finish. It leaves a busy machine the time to paint them.
const shortTimeout = 6 * time.Second

func TestPagesThatCannotBeMeasuredGiveNamedErrors(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	closed := httptest.NewServer(s)
	closed.Close()
	untrusted := httptest.NewUnstartedServer(s)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	for _, c := range []struct{ url, code, says string }{
		{"file:///page.html", "invalid_url", "http(s)"},
		{closed.URL, "connection_refused", "ERR_CONNECTION_REFUSED"},
		{untrusted.URL, "bad_certificate", "ERR_CERT_AUTHORITY_INVALID"},
		{s.URL + "/plain.html?status=404", "http_error", "404"},
		{s.URL + "/empty.html?status=500", "http_error", "500"},
		{s.URL + "/leave.html?plain.html?status=403", "http_error", "403"},
		{s.URL + "/leave.html?" + closed.URL, "connection_refused", closed.URL},
		{s.URL + "/redirect", "redirect_loop", "without end"},
		{s.URL + "/reload.html", "redirect_loop", "without end"},
		{s.URL + "/flood.html", "too_many_requests", "5000"},
		{s.URL + "/download", "not_a_page", "download"},
		{s.URL + "/plain.html?status=204", "not_a_page", "empty"},
		{s.URL + "/smooth.jpg", "not_a_page", "image/jpeg"},
	} {
		run, err := attempt(t, b, audit.Options{URL: c.url})
		if !farm.HasCode(err, c.code) || !strings.Contains(err.Error(), c.says) || farm.AsError(err).Hint == "" {
			t.Errorf("%s gave %v and %#v, want %s saying %q", c.url, run, err, c.code, c.says)
		}
	}
	measure(t, b, audit.Options{URL: s.URL + "/plain.html"}) // the browser is none the worse
}

func TestPagesThatNeverPaintGiveNamedErrors(t *testing.T) {
	t.Parallel()
	for page, code := range map[string]string{"silence": "page_timeout", "hang-early.html": "page_hung", "blank.html": "no_paint"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			o := audit.Options{URL: serve(t).URL + "/" + page, Timeout: shortTimeout}
			if code == "no_paint" {
				o.Timeout = time.Hour // a page with nothing left to do is not waited for
			}
			if run, err := attempt(t, chrometest.Launch(t), o); !farm.HasCode(err, code) {
				t.Errorf("got %v and %#v, want %s", run, err, code)
			}
		})
	}
}

func TestPagesThatNeverSettleGivePartialReports(t *testing.T) {
	t.Parallel()
	for page, partial := range map[string]string{"restless.html": "never_quiet", "endless.html": "load_timeout", "hang-late.html": "page_hung"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			run, err := attempt(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/" + page, Timeout: shortTimeout})
			chrometest.Must(t, err)
			r := run.Report
			if r.Partial != partial || len(r.Warnings) == 0 || value(t, run, farm.MetricFCP) == 0 || !strings.Contains(r.Metric(farm.MetricLCP).Reason, "lower bound") {
				t.Errorf("got %+v", r)
			}
			if partial == "load_timeout" {
				if last := run.Waterfall[len(run.Waterfall)-1]; last.Error != "unfinished" || !strings.Contains(r.Warnings[0], "/silence") {
					t.Errorf("the open request is not named: %+v, %q", last, r.Warnings)
				}
				return
			}
			for _, id := range []string{farm.MetricTTI, farm.MetricTBT} {
				if m := r.Metric(id); m.Value != nil || m.Score != nil || m.Reason == "" {
					t.Errorf("%s is %+v, want null with a reason", id, m)
				}
			}
			if r.Score != nil || r.ScoreReason == "" {
				t.Errorf("score %v, reason %q", r.Score, r.ScoreReason)
			}
		})
	}
}

func TestPageWithoutLCPReportsNullNotZero(t *testing.T) {
	t.Parallel()
	r := measure(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/canvas.html"}).Report
	if m := r.Metric(farm.MetricLCP); m.Value != nil || m.Reason == "" || r.Score != nil || !strings.Contains(r.ScoreReason, "lcp") {
		t.Errorf("LCP %+v, score %v (%s)", m, r.Score, r.ScoreReason)
	}
}

func TestCrashAndCancelEndARun(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	whenLoading := func(act func(*chrome.Target)) func(*chrome.Target) {
		return func(tab *chrome.Target) {
			chrome.On(tab.Session, page.DomContentEventFired, func(page.EventDomContentEventFired) { act(tab) })
		}
	}
	o := audit.Options{URL: s.URL + "/endless.html", Timeout: time.Hour}
	if _, err := attempt(t, b, o, whenLoading(func(tab *chrome.Target) { tab.Send("Page.crash", nil) })); !farm.HasCode(err, "page_crashed") {
		t.Errorf("a crash gave %v", err)
	}
	ctx, cancel := context.WithCancel(chrometest.Context(t))
	defer cancel()
	id, dispose, err := b.NewPrivateContext(ctx)
	chrometest.Must(t, err)
	defer dispose()
	o.NewTab = func(ctx context.Context) (*chrome.Target, error) {
		tab, err := b.NewTab(ctx, id)
		chrometest.Must(t, err)
		whenLoading(func(*chrome.Target) { cancel() })(tab)
		return tab, nil
	}
	if _, err := audit.Run(ctx, b, o); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelling gave %v", err)
	}
	measure(t, b, audit.Options{URL: s.URL + "/plain.html"}) // no trace was left running
}

type emptyDNS struct{}

func (emptyDNS) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
}

func TestUnknownHostIsNamedThroughTheProxy(t *testing.T) {
	t.Parallel()
	proxy, err := link.Listen(link.Options{Resolver: emptyDNS{}})
	chrometest.Must(t, err)
	defer proxy.Close()
	path, err := chrome.Find(os.Getenv("SLOWLANE_CHROME"))
	chrometest.Must(t, err)
	dir, err := os.MkdirTemp("", "chrome")
	chrometest.Must(t, err)
	defer os.RemoveAll(dir)
	b, err := chrome.Launch(chrometest.Context(t), chrome.Options{Path: path, Dir: dir, Proxy: proxy})
	chrometest.Must(t, err)
	defer b.Close()
	if _, err := attempt(t, b, audit.Options{URL: "http://shop.test/"}); !farm.HasCode(err, "dns_failure") {
		t.Errorf("got %#v", err)
	}
}

func TestABlankPageQuotesItsError(t *testing.T) {
	t.Parallel()
	_, err := attempt(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/blank-error.html"})
	if !farm.HasCode(err, farm.ProblemBrokenPage) || !strings.Contains(err.Error(), "startApp is not defined") {
		t.Errorf("got %v", err)
	}
}
