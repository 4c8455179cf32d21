package prove

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
)

func testGate(t *testing.T, f *ft.Farm) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved/cart":
			http.Redirect(w, r, "/moved/empty", http.StatusFound)
		case "/pr/app.js":
			time.Sleep(1200 * time.Millisecond)
			fallthrough
		case "/main/app.js", "/moved/app.js":
			w.Header().Set("Content-Type", "text/javascript")
		default:
			fmt.Fprint(w, `<!doctype html><link rel="icon" href="data:,"><script src="app.js"></script><h1>Cart</h1>`)
		}
	}))
	defer site.Close()
	dir := ft.TempDir(t)
	plan := write(t, dir, "plan.yaml", "urls: [/cart]\nnetwork: No Throttle\ncpu_rate: 1\n")
	want(t, f.CLI("compare", site.URL+"/main/", site.URL+"/pr", "--plan", plan, "--out", filepath.Join(dir, "perf")), 1, "regressed", "/pr/app.js waits")

	c := decode[results.Comparison](t, read(t, dir, "perf", "comparison.json"))
	if ch := c.Changes[0]; !c.Paired || c.Pairs > 40 || *ch.CILow <= 0 || *ch.Delta < 600 || ch.Grew[0].Name != site.URL+"/pr/app.js" {
		t.Errorf("after %d pairs it gave %+v", c.Pairs, ch)
	}
	for name, says := range map[string]string{"comparison.md": "### Failed", "comparison.html": "app.js waits", "comparison.xml": "<failure", "report.html": "app.js waits", "junit.xml": "<failure"} {
		if !strings.Contains(read(t, dir, "perf", name), says) {
			t.Errorf("%s lacks %q", name, says)
		}
	}
	if resp, body := f.Request(http.MethodGet, "/v1/sweeps/"+c.Head.ID+"/compare?format=text", ""); resp.StatusCode != http.StatusOK || !strings.Contains(body, "app.js waits") {
		t.Errorf("the API gave %s", body)
	}
	want(t, f.CLI("compare", site.URL+"/main", site.URL+"/moved", "--plan", plan, "--runs", "1"), 1, "wrong_page", "/moved/empty")
	want(t, f.CLI("compare", site.URL, filepath.Join(dir, "perf")), 2, "two http(s) URLs")
	want(t, f.CLI("compare", filepath.Join(dir, "perf"), filepath.Join(dir, "perf"), "--cpu-rate", "2"), 2, "--cpu-rate is for two URLs")
}
