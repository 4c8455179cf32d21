package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/internal/farmtest"
)

func TestAudits(t *testing.T) {
	f := farmtest.Up(t, "--lighthouse", filepath.Join(farmtest.Root(), "node_modules", "lighthouse"))
	for _, test := range []struct {
		name string
		run  func(*testing.T, *farmtest.Farm, *auditSite)
	}{
		{"defaults", testAuditDefaults}, {"runs", testAuditRuns}, {"warm", testAuditWarm}, {"session", testAuditSession},
		{"lighthouse", testAuditLighthouse}, {"bad pages", testAuditBadPages}, {"bad input", testAuditBadInput}, {"mcp", testAuditMCP},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, f, newAuditSite(t)) })
	}
	if list, err := f.Sessions(t.Context(), farm.ListRequest{}); err != nil || len(list.Sessions) != 0 {
		t.Errorf("audits left leases behind: %+v, %v", list, err)
	}
}

func testAuditDefaults(t *testing.T, f *farmtest.Farm, site *auditSite) {
	const secret = "hush-3f9a"
	request := fmt.Sprintf(`{"url": %q, "wait_s": 110, "headers": {"X-Pass": %q}}`, site.Page, secret)
	resp, body := f.Request(http.MethodPost, "/v1/audits", request, "Idempotency-Key", "defaults")
	a := decodeAudit(t, body)
	if resp.StatusCode != http.StatusOK || a.State != farm.JobDone || len(body) > 5000 {
		t.Fatalf("%s, %d bytes: %s", resp.Status, len(body), body)
	}
	if got := a.Metadata.Conditions.String(); got != "mobile, 4x CPU (governor), Slow 4G (cdp)" || a.Metadata.Engine != "native" || strings.Contains(body, "lighthouseVersion") {
		t.Errorf("metadata: %+v", a.Metadata)
	}
	// The document, and then the style sheet that blocks it, each take Slow 4G's latency.
	if fcp := a.Report.Metric("fcp").Value; fcp == nil || *fcp < 1100 || a.Report.Score == nil || a.Report.Opportunities[0].ID != farm.FindingRenderBlocking {
		t.Errorf("report: %s", body)
	}
	own, third := site.requests("/style.css")[0], site.requests("/third")[0]
	if own.Header.Get("X-Pass") != secret || third.Header.Get("X-Pass") != "" || third.FormValue("width") != "412" {
		t.Errorf("the site got %v, and the third party %v at %s", own.Header, third.Header, third.URL)
	}

	files := auditFiles(t, f, a, "html", "trace", "har")
	for kind, want := range map[string]string{"html": "Hello &lt;b&gt;", "trace": "largestContentfulPaint::Candidate", "har": "/style.css"} {
		if !strings.Contains(files[kind], want) || kind != "html" && !json.Valid([]byte(files[kind])) {
			t.Errorf("the %s is malformed or lacks %q", kind, want)
		}
	}
	files["reply"], files["log"] = body, f.Process.Output()
	for name, text := range files {
		if strings.Contains(text, secret) {
			t.Errorf("the %s shows a header's value", name)
		}
	}

	if _, again := f.Request(http.MethodPost, "/v1/audits", request, "Idempotency-Key", "defaults"); again != body || len(site.requests("/page.html")) != 1 {
		t.Errorf("the same key loaded the page %d times, and answered %s", len(site.requests("/page.html")), again)
	}
	if resp, _ := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": %q}`, site.URL), "Idempotency-Key", "defaults"); resp.StatusCode != http.StatusConflict {
		t.Errorf("the key with another request: %s", resp.Status)
	}
	if _, read := f.Request(http.MethodGet, resp.Header.Get("Location"), ""); read != body {
		t.Errorf("reading it again gave %s", read)
	}
}

func testAuditRuns(t *testing.T, f *farmtest.Farm, site *auditSite) {
	var loads atomic.Int32
	site.HandleFunc("/uneven", func(w http.ResponseWriter, r *http.Request) {
		n := loads.Add(1)
		time.Sleep([]time.Duration{2500, 0, 5000}[(n-1)%3] * time.Millisecond)
		http.SetCookie(w, &http.Cookie{Name: "seen", Value: "1"})
		fmt.Fprintf(w, `<!doctype html><h1>Load %d, with %d cookies</h1>`, n, len(r.Cookies()))
	})
	stored := func() int {
		list, err := f.Artifacts(t.Context(), farm.ListArtifactsRequest{})
		farmtest.Must(t, err)
		return len(list.Artifacts)
	}
	before := stored()
	resp, body := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": "%s/uneven", "runs": 3, "wait_s": 0, %s}`, site.URL, auditUnthrottled))
	a := decodeAudit(t, body)
	if resp.StatusCode != http.StatusAccepted || a.Report != nil {
		t.Fatalf("%s: %s", resp.Status, body)
	}
	var steps []int
	farmtest.Eventually(t, func() (err error) {
		if a, err = f.Audit(t.Context(), a.ID, farm.AuditQuery{}); err == nil && !a.Finished() {
			steps, err = append(steps, a.Progress.Done), fmt.Errorf("it is still %s", a.State)
		}
		return err
	})
	if a.Failure != nil || !slices.IsSorted(steps) || !slices.Contains(steps, 2) {
		t.Fatalf("progress was %v, and the failure %v", slices.Compact(steps), a.Failure)
	}
	ttfb, lcp := a.Report.Metric("ttfb"), a.Report.Metric("lcp")
	if s := ttfb.Spread; a.Metadata.Runs != 3 || s == nil || s.Runs != 3 || s.Max < 5000 || s.Median < 2500 || s.Min >= s.Median || *ttfb.Value != s.Median {
		t.Errorf("TTFB is %v, with the spread %+v", *ttfb.Value, s)
	}
	if lcp.ElementContent != "Load 1, with 0 cookies" || slices.ContainsFunc(site.requests("/uneven"), func(r *http.Request) bool { return len(r.Cookies()) > 0 }) {
		t.Errorf("the report is that of %q, or a run saw an earlier one's cookie", lcp.ElementContent)
	}
	if html := auditFiles(t, f, a, "html", "trace", "har")["html"]; !strings.Contains(html, "median of 3 runs") || !strings.Contains(html, "Load 1,") {
		t.Error("the HTML report is not that of the median run")
	}
	if n := stored() - before; n != 3 {
		t.Errorf("the store kept %d files, not just the median run's", n)
	}
}

func testAuditWarm(t *testing.T, f *farmtest.Farm, site *auditSite) {
	a := mustAudit(t, f, fmt.Sprintf(`{"url": %q, "cache": "warm", "device": "desktop", %s}`, site.Page, auditUnthrottled))
	if loads, styles := len(site.requests("/third")), len(site.requests("/style.css")); loads != 2 || styles != 1 {
		t.Errorf("the page ran %d times and fetched its style sheet %d times", loads, styles)
	}
	if m := a.Metadata; m.Cache != "warm" || m.Device != "desktop" || m.FormFactor != "desktop" {
		t.Errorf("metadata: %+v", m)
	}
}

// auditEval runs an expression in a session's page.
func auditEval(t *testing.T, f *farmtest.Farm, id, expression string) string {
	t.Helper()
	_, body := f.Request(http.MethodPost, "/v1/sessions/"+id+"/steps", fmt.Sprintf(`{"steps": [{"action": "eval", "value": %q}]}`, expression))
	var reply struct{ Results []struct{ Value any } }
	if err := json.Unmarshal([]byte(body), &reply); err != nil || len(reply.Results) != 1 {
		t.Fatalf("%s: %s", expression, body)
	}
	return fmt.Sprint(reply.Results[0].Value)
}

func testAuditSession(t *testing.T, f *farmtest.Farm, site *auditSite) {
	s := f.Lease(fmt.Sprintf(`{"url": %q, "device": "tablet", "custom_network": {"latency": 200}}`, site.Page))
	auditEval(t, f, s.ID, `(document.cookie = "login=ada", localStorage.stored = "yes", window.marker = "kept")`)
	loggedIn := func(how string) {
		t.Helper()
		page, ran := site.requests("/page.html"), site.requests("/third")
		if cookie, query := page[len(page)-1].Header.Get("Cookie"), ran[len(ran)-1].URL.RawQuery; cookie != "login=ada" || !strings.Contains(query, "stored=yes") {
			t.Errorf("%s, the page got the cookie %q and saw %s", how, cookie, query)
		}
	}

	a := mustAudit(t, f, fmt.Sprintf(`{"session_id": %q, "runs": 2}`, s.ID))
	loggedIn("in the session")
	if m := a.Metadata; m.URL != site.Page || m.Device != "tablet" || m.Conditions.CPU.Rate != 1 || a.Report.Metric("ttfb").Spread.Min < 200 {
		t.Errorf("it was not measured under the session's conditions: %+v", m)
	}
	auditFiles(t, f, a, "html", "trace", "har")
	if got := auditEval(t, f, s.ID, `window.marker + localStorage.visits`); got != "kept1" {
		t.Errorf("the session's page now has %q", got)
	}
	if list, err := f.Sessions(t.Context(), farm.ListRequest{State: "all", Limit: 1}); err != nil || list.Sessions[0].ID != s.ID {
		t.Errorf("the audit took a lease of its own: %+v, %v", list, err)
	}

	state, err := f.SaveState(t.Context(), s.ID, farm.SaveStateRequest{})
	farmtest.Must(t, err)
	_, err = f.Release(t.Context(), s.ID)
	farmtest.Must(t, err)
	mustAudit(t, f, fmt.Sprintf(`{"url": %q, "state_id": %q, %s}`, site.Page, state.ID, auditUnthrottled))
	loggedIn("with state_id")
	if _, err := tryAudit(t, f, fmt.Sprintf(`{"session_id": %q}`, s.ID)); !farm.HasCode(err, "session_ended") {
		t.Errorf("an ended session: %v", err)
	}
}

func testAuditLighthouse(t *testing.T, f *farmtest.Farm, site *auditSite) {
	const secret = "hush-77c1"
	a := mustAudit(t, f, fmt.Sprintf(`{"url": %q, "engine": "lighthouse", "cpu_rate": 1, "headers": {"X-Pass": %q}}`, site.Page, secret))
	if m := a.Metadata; m.Engine != "lighthouse" || !strings.HasPrefix(m.LighthouseVersion, "13.") || m.Device != "mobile" || a.Report.Score == nil {
		t.Errorf("metadata: %+v", m)
	}
	if fcp := a.Report.Metric("fcp").Value; fcp == nil || *fcp < 1100 || site.requests("/third")[0].FormValue("width") != "412" {
		t.Errorf("the page did not load under the lease's conditions: %+v", a.Report.Metrics)
	}
	if site.requests("/page.html")[0].Header.Get("X-Pass") != secret {
		t.Error("the site did not get the header")
	}
	for kind, text := range auditFiles(t, f, a, "html", "trace", "har", "lighthouse_json", "lighthouse_html") {
		if strings.Contains(text, secret) || !strings.Contains(text, "style.css") {
			t.Errorf("the %s shows a header's value, or lacks the style sheet", kind)
		}
	}
	if _, err := tryAudit(t, f, fmt.Sprintf(`{"url": "%s/missing", "engine": "lighthouse", "timeout_s": 5, %s}`, site.URL, auditUnthrottled)); !farm.HasCode(err, "http_error") {
		t.Errorf("a 404: %v", err)
	}
}

func testAuditBadPages(t *testing.T, f *farmtest.Farm, site *auditSite) {
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	farmtest.Must(t, err)
	farmtest.Must(t, closed.Close())
	site.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	for url, code := range map[string]string{site.URL + "/missing": "http_error", site.URL + "/loop": "redirect_loop", "http://" + closed.Addr().String(): "connection_refused"} {
		resp, body := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": %q, "runs": 3, "wait_s": 110, %s}`, url, auditUnthrottled))
		if resp.StatusCode != http.StatusUnprocessableEntity || !strings.Contains(body, `"error":"`+code+`"`) {
			t.Errorf("%s: %s %s", url, resp.Status, body)
		}
	}
	if n := len(site.requests("/missing")); n != 1 {
		t.Errorf("a page that failed was loaded %d times", n)
	}
	_, body := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": "%s/missing", "wait_s": 0, %s}`, site.URL, auditUnthrottled))
	a, err := f.Audit(t.Context(), decodeAudit(t, body).ID, farm.AuditQuery{WaitS: new(110.0)})
	if err != nil || a.State != farm.JobFailed || a.Failure.Code != "http_error" || a.Report != nil {
		t.Errorf("reading a failed audit: %+v, %v", a, err)
	}
}

func testAuditBadInput(t *testing.T, f *farmtest.Farm, site *auditSite) {
	newest := func() string {
		_, body := f.Request(http.MethodGet, "/v1/sessions?state=all&limit=1", "")
		return body
	}
	before := newest()
	for fields, want := range map[string]string{
		`"url": ""`: "url or session_id", `"url": "file:///page.html"`: "invalid_url", `"session_id": "ses_none"`: "session_not_found",
		`URL, "runs": 0`: "from 1 to 25", `URL, "runs": 26`: "from 1 to 25", `URL, "runs": 1.5`: "runs", `URL, "rnus": 2`: "runs",
		`URL, "engine": "psi"`: "lighthouse", `URL, "cache": "hot"`: "warm", `URL, "timeout_s": 181`: "timeout_s", `URL, "wait_s": -1`: "wait_s",
		`URL, "cpu_rate": 7`: "from 1 to 6", `URL, "network": "Slow 5G"`: "unknown network", `URL, "state_id": "st_none"`: "state", `URL, "tab_id": 2`: "session_id",
		`"session_id": "ses_none", "cpu_rate": 2`: "own conditions", `URL, "headers": {"Host": "hush"}`: "Host",
		`URL, "headers": {"A": "hush\n"}`: "value", `URL, "headers": {"A: hush": ""}`: "name", `URL, "headers": {"A": "hush", "a": "hush"}`: "twice",
		`URL, "headers": {"A": ["hush"]}`: "headers", `URL, "headers": "A: hush"`: "headers",
	} {
		resp, body := f.Request(http.MethodPost, "/v1/audits", "{"+strings.Replace(fields, "URL", fmt.Sprintf(`"url": %q`, site.Page), 1)+"}")
		if resp.StatusCode/100 != 4 || !strings.Contains(body, want) || strings.Contains(body, "hush") {
			t.Errorf("%s: %s %s", fields, resp.Status, body)
		}
	}
	for _, id := range []string{"audit_none", "ses_none"} {
		if _, err := f.Audit(t.Context(), id, farm.AuditQuery{}); !farm.HasCode(err, "audit_not_found") {
			t.Errorf("%s: %v", id, err)
		}
	}
	if newest() != before {
		t.Error("a refused audit took a lease")
	}
}

func testAuditMCP(t *testing.T, f *farmtest.Farm, site *auditSite) {
	type merged struct {
		farm.AuditMetadata
		farm.AuditReport
		ID      string `json:"id"`
		JobID   string `json:"job_id"`
		IsError bool
	}
	var got struct {
		ToolBytes                                       int
		Progress                                        []string
		Direct, Job, Polled, OverREST, Nothing, Current merged
	}
	finished := mustAudit(t, f, fmt.Sprintf(`{"url": %q, %s}`, site.Page, auditUnthrottled))
	f.Node(&got, "clients/audit.js", site.Page, finished.ID)
	if got.ToolBytes > 1600 || !slices.Contains(got.Progress, "0/1 loading the page") {
		t.Errorf("the tool takes %d bytes, and its progress was %q", got.ToolBytes, got.Progress)
	}
	for name, r := range map[string]merged{"direct": got.Direct, "polled": got.Polled, "over REST": got.OverREST, "current page": got.Current} {
		if r.URL != site.Page || r.Score == nil || len(r.Metrics) != 7 || len(r.Artifacts) != 3 || !strings.HasPrefix(r.Artifacts[0].URL, f.URL()) {
			t.Errorf("%s: %+v", name, r)
		}
	}
	if got.Job.JobID != got.Polled.ID || got.Current.Device != "desktop" || !got.Nothing.IsError {
		t.Errorf("the job %q gave %q; the session was audited as %q; no arguments gave %+v", got.Job.JobID, got.Polled.ID, got.Current.Device, got.Nothing)
	}
}

func TestAuditSurvivesItsWorker(t *testing.T) {
	f, site := farmtest.API(t), newAuditSite(t)
	var loads atomic.Int32
	interrupted := make(chan struct{})
	site.HandleFunc("/stall", func(w http.ResponseWriter, r *http.Request) {
		if loads.Add(1) == 2 {
			close(interrupted)
			<-r.Context().Done()
		}
		http.ServeFile(w, r, "testdata/audit/page.html")
	})
	_, body := f.Request(http.MethodPost, "/v1/audits", fmt.Sprintf(`{"url": "%s/stall", "runs": 2, "wait_s": 0, %s}`, site.URL, auditUnthrottled))
	a := decodeAudit(t, body)
	if a.State != farm.JobQueued {
		t.Fatalf("with no worker: %s", body)
	}
	first := f.Worker()
	select {
	case <-interrupted:
	case <-time.After(farmtest.Patience):
		t.Fatal("the second run never began")
	}
	first.Kill()
	f.Worker()

	a, err := f.Audit(t.Context(), a.ID, farm.AuditQuery{WaitS: new(farmtest.Patience.Seconds())})
	if err != nil || a.State != farm.JobDone || a.Metadata.Runs != 2 {
		t.Fatalf("%+v, %+v, %v", a, a.Progress, err)
	}
	auditFiles(t, f, a, "html", "trace", "har")
	farmtest.Eventually(t, func() error {
		list, err := f.Sessions(t.Context(), farm.ListRequest{})
		if err == nil && len(list.Sessions) > 0 {
			err = fmt.Errorf("the dead worker's lease is still %s", list.Sessions[0].State)
		}
		return err
	})
}
