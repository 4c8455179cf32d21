package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/budget"
	"slowlane/internal/farmtest"
)

func TestAuditCommandOnAPrivateFarm(t *testing.T) {
	site, temp, dir := newAuditSite(t), farmtest.TempDir(t), t.TempDir()
	audit := func(code int, args ...string) farmtest.Result {
		t.Helper()
		r := farmtest.Run(t, []string{"TMPDIR=" + temp}, farmtest.Binary(), append([]string{"audit", "--network", "No Throttle", "--cpu-rate", "1"}, args...)...)
		if r.Code != code {
			t.Fatalf("%v exited with %d, not %d:\n%s%s", args, r.Code, code, r.Stdout, r.Stderr)
		}
		return r
	}

	headers, out := filepath.Join(dir, "headers"), filepath.Join(dir, "new", "out")
	farmtest.Must(t, os.WriteFile(headers, []byte("\ufeffX-One: 1\r\n\r\nX-Two: a, b\r\n"), 0o600))
	r := audit(0, site.Page, "--json", "--out", out, "--budget", "lcp=60000,score=1", "--header", "@"+headers, "--header", "X-Three: c:d")
	var printed struct {
		farm.AuditResult
		Budgets []budget.Verdict
	}
	farmtest.Must(t, json.Unmarshal([]byte(r.Stdout), &printed))
	if printed.Metadata.URL != site.Page || printed.Report.Score == nil || len(printed.Budgets) != 2 || r.Stderr == "" {
		t.Errorf("it printed %s, and as progress %q", r.Stdout, r.Stderr)
	}
	if h := site.requests("/page.html")[0].Header; h.Get("X-One")+h.Get("X-Two")+h.Get("X-Three") != "1a, bc:d" {
		t.Errorf("the site got %v", h)
	}
	for name, want := range map[string]string{"report.json": r.Stdout, "report.html": "<h2>Filmstrip", "trace.json": "traceEvents", "network.har": "style.css"} {
		if data, err := os.ReadFile(filepath.Join(out, name)); err != nil || !strings.Contains(string(data), want) {
			t.Errorf("%s lacks %.20q: %v", name, want, err)
		}
	}

	r = audit(1, site.Page, "--budget", "lcp=1", "--budget", "cls=0.5")
	for _, want := range []string{"Score ", "Hello <b>", "Budget FAILED: lcp", "Budget met: cls"} {
		if !strings.Contains(r.Stdout, want) || strings.Contains(r.Stdout, "\x1b") {
			t.Errorf("the summary lacks %q, or has the page's escape sequence:\n%q", want, r.Stdout)
		}
	}

	unused := filepath.Join(dir, "unused")
	for _, c := range []struct {
		code int
		says string
		args []string
	}{
		{3, "404", []string{site.URL + "/missing", "--budget", "lcp=1"}},
		{3, "npm install", []string{site.Page, "--engine", "lighthouse", "--lighthouse", dir}},
		{2, "URL to audit is missing", nil},
		{2, "not an http(s) URL", []string{"shop.example"}},
		{2, "names no metric", []string{site.Page, "--budget", "lpc=1"}},
		{2, "0.9 is 90", []string{site.Page, "--budget", "score=0.9"}},
		{2, "expect.url", []string{site.Page, "--expect-url", "cart"}},
		{2, "no colon", []string{site.Page, "--header", "hush"}},
		{2, "from 1 to 25", []string{site.Page, "--runs", "0"}},
		{2, "SLOWLANE_URL", []string{"--session-id", "ses_none"}},
		{2, "--out", []string{site.Page, "--out", headers}},
	} {
		if r := audit(c.code, append([]string{"--out", unused}, c.args...)...); !strings.Contains(r.Stderr, c.says) || strings.Contains(r.Stderr, "hush") {
			t.Errorf("%v: %s", c.args, r.Stderr)
		}
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("the private farms left %v", left)
	}
	if _, err := os.Stat(unused); err == nil {
		t.Error("a failed audit made its --out")
	}
}
