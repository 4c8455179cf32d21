package audit_test

import (
	"fmt"
	"testing"

	"slowlane/browser/audit"
	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

func TestContentInAFrameCountsForLCPAndTBT(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	s.add("app.html", `<img id=hero src="smooth.jpg?w=400&delay=1500" width=400 height=300
		onload="setTimeout(() => { for (const end = Date.now() + 600; Date.now() < end;); }, 200)">`)
	for name, c := range map[string]struct {
		site, style string
		counts      bool
	}{
		"own":     {counts: true},
		"foreign": {site: "{{other}}", counts: true},
		"below":   {site: "{{other}}", style: "margin-top:4000px"},
		"small":   {site: "{{other}}", style: "width:20px;height:20px"},
	} {
		page := s.add(name+".html", fmt.Sprintf(`<h1>A shell around an app</h1><iframe src="%s/app.html" width=500 height=400 style=%q></iframe>`, c.site, c.style))
		run := measure(t, b, audit.Options{URL: page, Lean: true})
		lcp, tbt := run.Report.Metric(farm.MetricLCP), value(t, run, farm.MetricTBT)
		inFrame := lcp.ElementType == "image"
		if inFrame != c.counts || c.counts && (*lcp.Value < 1500 || tbt < 400 || lcp.ElementSelector != "body > img#hero") {
			t.Errorf("%s: LCP %v in %+v, TBT %v", name, *lcp.Value, lcp, tbt)
		}
	}
}
