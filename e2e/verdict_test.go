package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	ft "slowlane/internal/farmtest"
)

// membersSite has a page behind a login, one that moved, one that fails at times and one without its script.
func membersSite(t *testing.T) (site *auditSite, signedIn *atomic.Bool) {
	site, signedIn = newAuditSite(t), new(atomic.Bool)
	page := func(path, html string) {
		site.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html>"+html) })
	}
	page("/gate", "<h1>Sign in</h1><form><input name=name><input type=password></form>")
	page("/scriptless", "<h1>Teas</h1><script src=/gone.js></script>")
	site.Handle("/moved", http.RedirectHandler("/page.html", http.StatusMovedPermanently))
	site.HandleFunc("/members", func(w http.ResponseWriter, r *http.Request) {
		if !signedIn.Load() {
			http.Redirect(w, r, "/gate", http.StatusFound)
		}
		_, _ = io.WriteString(w, "<!doctype html><h1>Your orders</h1>")
	})
	var visits atomic.Int32
	site.HandleFunc("/moody", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader([]int{http.StatusOK, http.StatusBadGateway}[visits.Add(1)%3/2])
		_, _ = io.WriteString(w, "<!doctype html><h1>Maybe</h1>")
	})
	return site, signedIn
}

func TestAGatePassesOnlyWhatItChecked(t *testing.T) {
	f, dir := ft.Up(t), t.TempDir()
	site, signedIn := membersSite(t)
	want := func(r ft.Result, code int, says ...string) {
		t.Helper()
		for _, text := range says {
			if r.Code != code || !strings.Contains(r.Stdout, text) {
				t.Errorf("want exit code %d and %q, got %d:\n%s%s", code, text, r.Code, r.Stdout, r.Stderr)
			}
		}
	}
	write := func(name, text string) string {
		ft.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	sweep := func(out, path string, runs int, rest string) ft.Result {
		plan := fmt.Sprintf("urls: [%s%s]\nnetwork: No Throttle\ncpu_rate: 1\nretries: 0\nruns: %d\n%s", site.URL, path, runs, rest)
		return f.CLI("sweep", write("plan.yaml", plan), "--out", filepath.Join(dir, out))
	}
	audit := func(path string, flags ...string) ft.Result {
		return f.CLI(append([]string{"audit", site.URL + path, "--network", "No Throttle", "--cpu-rate", "1"}, flags...)...)
	}

	want(sweep("head", "/members", 1, ""), 1, "wrong_page", "/members → /gate")
	signedIn.Store(true)
	want(sweep("base", "/members", 1, "expect: {text: your orders}"), 0, "Passed")
	want(f.CLI("compare", filepath.Join(dir, "base"), filepath.Join(dir, "head")), 1, "Failed: wrong_page")
	want(sweep("other", "/members", 1, "expect: {selector: table}"), 1, "wrong_page")

	want(sweep("moody", "/moody", 3, ""), 1, "1 of 3 runs failed", "502")
	if junit, err := os.ReadFile(filepath.Join(dir, "moody", "junit.xml")); err != nil || !strings.Contains(string(junit), `errors="1"`) {
		t.Errorf("JUnit says %s, %v", junit, err)
	}
	want(sweep("other", "/page.html", 1, "budgets: [{url: /Page, lcp: 60000}]"), 1, "/Page matches no cell")
	write("budget.json", `[{"path": "/spare", "timings": [{"metric": "interactive", "budget": 1}]},
		{"path": "/page", "options": {"firstPartyHostnames": ["cdn.example"]}, "resourceCounts": [{"resourceType": "third-party", "budget": 0}],
		 "timings": [{"metric": "max-potential-fid", "budget": 60000}], "resourceSizes": [{"resourceType": "media", "budget": 0}]}]`)
	if r := sweep("other", "/moved", 1, "budgets_file: budget.json"); strings.Contains(r.Stdout, "FID") || strings.Contains(r.Stdout, "media") {
		t.Errorf("limits that hold were missed:\n%s", r.Stdout)
	} else {
		want(r, 1, "third party requests", "/moved → /page.html")
	}

	want(audit("/scriptless", "--budget", "lcp=60000"), 1, "!! broken_page", "gone.js (status 404)", "Budget FAILED")
	want(audit("/scriptless", "--expect-allow-failed", "/gone.js"), 0, "Score")
}

func TestAnExpiredLoginSaysSo(t *testing.T) {
	f := ft.Up(t)
	site, _ := membersSite(t)
	_, body := f.Request(http.MethodPost, "/v1/states",
		`{"cookies": [{"name": "sid", "value": "1", "domain": "127.0.0.1", "path": "/", "expires": 1600000000}], "origins": []}`)
	const says = "cookies have all expired"
	_, id, _ := strings.Cut(body, `"state_id":"`)
	id, _, _ = strings.Cut(id, `"`)
	if !strings.Contains(body, says) {
		t.Fatalf("the import says %s", body)
	}
	if s := f.Lease(`{"state_id": "` + id + `"}`); !strings.Contains(s.Warning, says) {
		t.Errorf("the session says %q", s.Warning)
	}
	a := mustAudit(t, f, fmt.Sprintf(`{"url": "%s/members", "state_id": %q, %s}`, site.URL, id, auditUnthrottled))
	if len(a.Report.Problems) != 1 || !strings.Contains(fmt.Sprint(a.Report.Warnings), says) {
		t.Errorf("the audit has %v and %q", a.Report.Problems, a.Report.Warnings)
	}
}

func TestAnAgentKeepsItsConditions(t *testing.T) {
	ft.Up(t).Node(nil, "clients/conditions.js", serveLeaseSite(t)+"/page.html")
}
