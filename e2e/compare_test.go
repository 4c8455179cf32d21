package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/wait"
)

// comparingBlock returns the block of docs/comparing.md that starts with the given text.
func comparingBlock(t *testing.T, start string) string {
	page, err := os.ReadFile(filepath.Join(ft.Root(), "docs", "comparing.md"))
	ft.Must(t, err)
	block := regexp.MustCompile("(?s)```\\w+\n(" + regexp.QuoteMeta(start) + ".*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/comparing.md has no block that starts with %q", start)
	}
	return string(block[1])
}

func TestComparingTwoSweeps(t *testing.T) {
	f, dir := ft.Up(t), ft.TempDir(t)
	site := func(delay time.Duration) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			wait.Sleep(r.Context(), delay)
			_, _ = io.WriteString(w, `<!doctype html><link rel="icon" href="data:,"><h1>Shop</h1>`)
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	write := func(name, content string) string {
		path := filepath.Join(dir, name)
		ft.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		ft.Must(t, os.WriteFile(path, []byte(content), 0o700))
		return path
	}

	t.Run("the documented budgets are valid", func(t *testing.T) {
		plan := "urls: [" + site(0) + "]\n" + comparingBlock(t, "budgets:")
		if r := f.CLI("sweep", write("documented.yaml", plan), "--dry-run"); r.Code != 0 {
			t.Errorf("%s\n%+v", plan, r)
		}
	})

	base, head := filepath.Join(dir, "base"), filepath.Join(dir, "head", "results.json")
	for out, delay := range map[string]time.Duration{base: 0, filepath.Dir(head): 3 * time.Second} {
		plan := write("plan.yaml", "urls: ["+site(delay)+"]\nnetworks: [No Throttle]\ncpu_rates: [1]\nruns: 4\nretries: 0\naudits: none\n")
		wantExit(t, f.CLI("sweep", plan, "--out", out), 0, "Passed")
	}
	r := f.CLI("compare", base, head, "--strict", "--out", filepath.Join(dir, "perf"))
	if !regexp.MustCompile(`LCP .* regressed`).MatchString(r.Stdout) || r.Code != 1 {
		t.Fatalf("a slower site gave %+v", r)
	}
	for name, want := range map[string]string{"html": "regressed", "md": "### Failed", "json": `"passed": false`, "xml": "<failure"} {
		if data, _ := os.ReadFile(filepath.Join(dir, "perf", "comparison."+name)); !strings.Contains(string(data), want) {
			t.Errorf("comparison.%s lacks %q", name, want)
		}
	}

	t.Run("ids give what files give", func(t *testing.T) {
		byFile := f.CLI("compare", base, head, "--json")
		var c results.Comparison
		ft.Must(t, json.Unmarshal([]byte(byFile.Stdout), &c))
		if byID := f.CLI("compare", c.Base.ID, c.Head.ID, "--json"); byID != byFile || byID.Code != 1 {
			t.Errorf("by id %+v\nby file %+v", byID, byFile)
		}
	})

	t.Run("the other way round it is an improvement, unless the slow side was starved", func(t *testing.T) {
		r := f.CLI("compare", head, base, "--metrics", "lcp", "--json")
		var c results.Comparison
		ft.Must(t, json.Unmarshal([]byte(r.Stdout), &c))
		if r.Code != 0 || len(c.Changes) != 1 {
			t.Fatalf("want exit code 0 and one change: %+v", r)
		}
		lcp := c.Changes[0]
		starved := lcp.Outcome == results.Noise && strings.Contains(lcp.Reason, "contended")
		if lcp.Outcome != results.Improved && !starved {
			t.Errorf("LCP is %s: %s", lcp.Outcome, lcp.Reason)
		}
	})

	t.Run("exit codes", func(t *testing.T) {
		for _, c := range []struct {
			args []string
			code int
			says string
		}{
			{[]string{base, head, "--metrics", "LCP", "--min-effect", "lcp=600000", "--format", "md"}, 0, "### Passed"},
			{[]string{base, base}, 0, "Passed: No regression"},
			{[]string{base, head, "--alpha", "0.001"}, 1, "Worse, with too few runs"},
			{[]string{base, base, "--alpha", "0.001"}, 0, "Too few runs"},
			{[]string{base, base, "--alpha", "0.001", "--strict"}, 1, "at least 7 valid runs"},
			{[]string{base, head, "--min-effect", "5"}, 2, "5%"},
			{[]string{base, head, "--format", "htm"}, 2, `Did you mean "html"`},
			{[]string{base, filepath.Join(dir, "plan.yaml")}, 2, "plan.yaml: these are not a sweep's results"},
			{[]string{base, "missing.json"}, 2, "no such file"},
			{[]string{base, "sweep_missing"}, 2, "sweep_missing"},
		} {
			if r := f.CLI(append([]string{"compare"}, c.args...)...); r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.says) {
				t.Errorf("compare %q: %+v, want exit code %d and %q", c.args, r, c.code, c.says)
			}
		}
	})
}
