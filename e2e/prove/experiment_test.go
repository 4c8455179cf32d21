package prove

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/experiment"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/faultsite"
)

func testExperiment(t *testing.T, f *ft.Farm) {
	const waits = 1500
	dir := ft.TempDir(t)
	write(t, dir, "index.html", "<!doctype html>\n<link rel=icon href=data:,>\n<script src=\"stock.js\"></script>\n<h1>Autumn coats and boots</h1>\n<p id=stock></p>\n")
	write(t, dir, "stock.js", `addEventListener("DOMContentLoaded", () => (stock.textContent = "3 left"))`)
	site := httptest.NewServer(faultsite.Delayed(http.FileServer(http.Dir(dir)), func(r *http.Request) time.Duration {
		return time.Duration(strings.Count(r.URL.Path, ".js")) * waits * time.Millisecond
	}))
	defer site.Close()

	// The caller's own change is the faster of the two, and leaves out what the script shows.
	var e experiment.Experiment
	f.Node(&e, "../clients/experiment.js", fmt.Sprintf(`{"url": %q, "network": "No Throttle", "cpu_rate": 1, "wait_s": 900,
		"rules": [{"match": "/", "replace": [{"find": "<script src=\"stock.js\"></script>", "with": ""}]}]}`, site.URL))
	if len(e.Experiments) != 2 {
		t.Fatalf("it gave %+v", e)
	}
	gain, own := e.Experiments[0], e.Experiments[1]
	if gain.ID != "defer-scripts" || gain.Outcome != experiment.Improved || *gain.SavingMS < waits/2 || *gain.CILowMS <= 0 || *gain.CIHighMS < *gain.SavingMS {
		t.Fatalf("the gain is %+v", gain)
	}
	if own.ID != experiment.OwnID || own.Outcome != experiment.Broken || own.SavingMS != nil || !strings.Contains(own.Reason, "1 line is gone") {
		t.Errorf("the change that breaks the page is %+v", own)
	}
	report, err := f.Artifact(t.Context(), e.Report.ArtifactID)
	ft.Must(t, err)
	defer report.Close()
	if html, _ := io.ReadAll(report); !strings.Contains(string(html), `alt="After, at`) || !strings.Contains(string(html), "&lt;script defer") {
		t.Errorf("the report is %.3000s", html)
	}

	write(t, dir, "fix.patch", gain.Patch)
	want(t, ft.Run(t, nil, "sh", "-c", `cd "$0" && git apply fix.patch`, dir), 0)
	fixed := decode[farm.Audit](t, want(t, f.CLI(slices.Concat([]string{"audit", site.URL, "--json", "--expect-text", "3 left"}, quick)...), 0).Stdout)
	if slices.ContainsFunc(fixed.Report.Opportunities, func(o farm.Opportunity) bool { return o.ID == farm.FindingRenderBlocking }) {
		t.Errorf("with its patch the page still has %+v", fixed.Report.Opportunities)
	}
	want(t, f.CLI(slices.Concat([]string{"experiment", "--recording-id", e.RecordingID, "--rules", `{match: /, replace: [{find: "<", with: ""}]}`}, quick)...), 3, "matches twice or more")
}
