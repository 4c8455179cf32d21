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

func TestTheCIRecipeFailsOnARegression(t *testing.T) {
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
	write("gate.sh", comparingBlock(t, "# gate.sh"))
	gate := func(bin string, env ...string) ft.Result {
		env = append(append(env, f.Env()...), "PATH="+bin+":"+os.Getenv("PATH"))
		return ft.Run(t, env, "sh", "-c", `cd "$0" && sh gate.sh "$1" "$2"`, dir, site(0), site(3*time.Second)+"/")
	}

	t.Run("the documented plans are valid", func(t *testing.T) {
		for _, plan := range []string{comparingBlock(t, "urls:"), "urls: [https://shop.example/]\n" + comparingBlock(t, "budgets:")} {
			if r := f.CLI("sweep", write("documented.yaml", strings.ReplaceAll(plan, "https://shop.example", site(0))), "--dry-run"); r.Code != 0 {
				t.Errorf("%s\n%+v", plan, r)
			}
		}
	})

	// It has no budget, so only the comparison can fail the gate.
	write("plan.yaml", "urls: [https://shop.example/]\nnetworks: [No Throttle]\ncpu_rates: [1]\nruns: 4\nretries: 0\naudits: none\n")
	r := gate(filepath.Dir(ft.Binary()))
	if !regexp.MustCompile(`LCP .* regressed`).MatchString(r.Stdout) || r.Code != 1 {
		t.Fatalf("the gate on a slower site: %+v", r)
	}
	for name, want := range map[string]string{"html": "regressed", "md": "### Failed", "json": `"passed": false`, "xml": "<failure"} {
		if data, _ := os.ReadFile(filepath.Join(dir, "perf", "comparison."+name)); !strings.Contains(string(data), want) {
			t.Errorf("comparison.%s lacks %q", name, want)
		}
	}
	base, head := filepath.Join(dir, "kept", "base"), filepath.Join(dir, "kept", "head", "results.json")
	ft.Must(t, os.Rename(filepath.Join(dir, "perf"), filepath.Join(dir, "kept")))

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

	// Two real sweeps of one site may differ by chance, so this slowlane replays the base for both.
	t.Run("without a regression the budgets decide", func(t *testing.T) {
		replay := write("replay/slowlane", "#!/bin/sh\n"+`[ "$1" = sweep ] || exec "$SLOWLANE_BIN" "$@"`+"\n"+`mkdir -p perf && cp -R kept/base "$6" && exit "$SWEEP_CODE"`)
		for code, variable := range []string{"SWEEP_CODE=0", "SWEEP_CODE=1"} {
			if r := gate(filepath.Dir(replay), variable); r.Code != code || !strings.Contains(r.Stdout, "Passed: No regression") {
				t.Errorf("with %s: %+v", variable, r)
			}
		}
	})
}
