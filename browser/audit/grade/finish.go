package grade

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/internal/clip"
	"slowlane/internal/weburl"
)

// Limits that keep a report to a few KB. Lengths are in characters.
const (
	MaxURL       = 200
	maxSelector  = 200
	maxContent   = 100
	maxListed    = 5 // of long tasks, layout shifts and third parties
	maxWaterfall = 500
)

// Finish completes a run from an engine's raw findings. The engine gives metadata (form_factor picks
// the curves), unrounded metric values or reasons, opportunities with all their resources, diagnostics
// and the whole waterfall. Finish derives scores, severities, third parties, page stats (all but the
// main-thread time) and recommendations, and sorts, rounds and caps everything. It leaves audit_counts
// to the engine, and must be called once.
func Finish(run *farm.AuditRun) {
	r := &run.Report
	site := weburl.Domain(run.Metadata.FinalURL)
	scoreMetrics(r, run.Metadata.FormFactor == "desktop")
	run.Usage = usage(run.Waterfall, site)
	finishRequests(run, site)
	finishOpportunities(r, site)
	finishDiagnostics(&r.Diagnostics, site)
	Advise(r)
}

func thirdParty(rawURL, site string) bool {
	s := weburl.Domain(rawURL)
	return s != "" && s != site
}

// ResourceType maps a resource type of the DevTools protocol to the report's.
func ResourceType(cdpType string) string {
	switch cdpType {
	case "Document":
		return "document"
	case "Script":
		return "js"
	case "Stylesheet":
		return "css"
	case "Image":
		return "img"
	case "Font":
		return "font"
	case "Media":
		return "media"
	}
	return "other"
}

// severity names the weight of a saving, and how many resources a finding of that weight may list.
func severity(savingsMS float64) (name string, resources int) {
	switch {
	case savingsMS > 2000:
		return "critical", 50
	case savingsMS > 1000:
		return "serious", 15
	case savingsMS < 300:
		return "minor", 3
	}
	return "moderate", 10
}

func finishOpportunities(r *farm.AuditReport, site string) {
	r.Opportunities = append([]farm.Opportunity{}, r.Opportunities...) // never null
	for i := range r.Opportunities {
		o := &r.Opportunities[i]
		o.SavingsMS, o.SavingsKB = farm.Round(o.SavingsMS, 0), farm.Round(o.SavingsKB, 1)
		slices.SortStableFunc(o.Resources, func(a, b farm.OpportunityResource) int {
			return cmp.Or(cmp.Compare(b.SavingsMS, a.SavingsMS), cmp.Compare(b.SavingsKB, a.SavingsKB), cmp.Compare(b.SizeKB, a.SizeKB))
		})
		var limit int
		o.Severity, limit = severity(o.SavingsMS)
		o.Omitted += max(0, len(o.Resources)-limit)
		o.Resources = append([]farm.OpportunityResource{}, head(o.Resources, limit)...)
		for j := range o.Resources {
			res := &o.Resources[j]
			res.IsThirdParty = thirdParty(res.URL, site)
			res.URL = clip.End(res.URL, MaxURL)
			res.SavingsMS, res.SizeKB, res.SavingsKB = farm.Round(res.SavingsMS, 0), farm.Round(res.SizeKB, 1), farm.Round(res.SavingsKB, 1)
		}
	}
	slices.SortStableFunc(r.Opportunities, func(a, b farm.Opportunity) int {
		return cmp.Or(cmp.Compare(b.SavingsMS, a.SavingsMS), cmp.Compare(b.SavingsKB, a.SavingsKB))
	})
}

func finishDiagnostics(d *farm.AuditDiagnostics, site string) {
	d.ScriptTimeMS = farm.Round(d.ScriptTimeMS, 0)
	if d.MaxPotentialFIDMS != nil {
		d.MaxPotentialFIDMS = new(farm.Round(*d.MaxPotentialFIDMS, 0))
	}
	slices.SortStableFunc(d.LongTasks, func(a, b farm.ScriptTasks) int { return cmp.Compare(b.BlockingMS, a.BlockingMS) })
	d.LongTasks = head(d.LongTasks, maxListed)
	for i := range d.LongTasks {
		t := &d.LongTasks[i]
		t.IsThirdParty = thirdParty(t.URL, site)
		t.URL = clip.End(t.URL, MaxURL)
		t.TotalMS, t.LongestMS, t.BlockingMS = farm.Round(t.TotalMS, 0), farm.Round(t.LongestMS, 0), farm.Round(t.BlockingMS, 0)
	}
	slices.SortStableFunc(d.LayoutShifts, func(a, b farm.LayoutShift) int { return cmp.Compare(b.Score, a.Score) })
	d.LayoutShifts = head(d.LayoutShifts, maxListed)
	for i := range d.LayoutShifts {
		s := &d.LayoutShifts[i]
		s.Score = farm.Round(s.Score, 3)
		s.Selector, s.CauseSelector = clip.End(s.Selector, maxSelector), clip.End(s.CauseSelector, maxSelector)
		s.CauseURL = clip.End(s.CauseURL, MaxURL)
	}
}

// usage adds up requests by host and type, in order of first use.
func usage(requests []farm.AuditRequest, site string) (totals []farm.HostUsage) {
	index := map[farm.HostUsage]int{}
	for _, req := range requests {
		key := farm.HostUsage{Type: req.Type, IsThirdParty: thirdParty(req.URL, site)}
		if u, err := url.Parse(req.URL); err == nil {
			key.Host = strings.ToLower(u.Hostname())
		}
		i, known := index[key]
		if !known {
			i, index[key] = len(totals), len(totals)
			totals = append(totals, key)
		}
		totals[i].Requests++
		totals[i].SizeKB += req.SizeKB
	}
	return totals
}

// finishRequests derives the page stats from the whole waterfall, then caps it.
func finishRequests(run *farm.AuditRun, site string) {
	stats := farm.PageStats{MainThreadMS: farm.Round(run.Report.PageStats.MainThreadMS, 0), TotalRequests: len(run.Waterfall)}
	parties := map[string]farm.ThirdParty{}
	slices.SortStableFunc(run.Waterfall, func(a, b farm.AuditRequest) int { return cmp.Compare(a.StartMS, b.StartMS) })
	for i := range run.Waterfall {
		req := &run.Waterfall[i]
		stats.TotalSizeKB += req.SizeKB
		count(&stats.ResourceCounts, req.Type)
		if req.IsThirdParty = thirdParty(req.URL, site); req.IsThirdParty {
			domain := weburl.Domain(req.URL)
			p := parties[domain]
			parties[domain] = farm.ThirdParty{Domain: domain, Requests: p.Requests + 1, SizeKB: p.SizeKB + req.SizeKB}
			stats.ThirdPartySizeKB += req.SizeKB
		}
		req.URL, req.SizeKB = clip.End(req.URL, MaxURL), farm.Round(req.SizeKB, 1)
		req.StartMS, req.ResponseMS, req.EndMS = farm.Round(req.StartMS, 0), farm.Round(req.ResponseMS, 0), farm.Round(req.EndMS, 0)
	}
	for _, p := range parties {
		p.SizeKB = farm.Round(p.SizeKB, 1)
		stats.ThirdParties = append(stats.ThirdParties, p)
	}
	slices.SortFunc(stats.ThirdParties, func(a, b farm.ThirdParty) int {
		return cmp.Or(cmp.Compare(b.SizeKB, a.SizeKB), cmp.Compare(a.Domain, b.Domain))
	})
	stats.ThirdParties = head(stats.ThirdParties, maxListed)
	stats.TotalSizeKB, stats.ThirdPartySizeKB = farm.Round(stats.TotalSizeKB, 1), farm.Round(stats.ThirdPartySizeKB, 1)
	run.Report.PageStats, run.Waterfall = stats, head(run.Waterfall, maxWaterfall)
}

func count(c *farm.ResourceCounts, resourceType string) {
	switch resourceType {
	case "js":
		c.JS++
	case "css":
		c.CSS++
	case "img":
		c.Img++
	case "font":
		c.Font++
	case "media":
		c.Media++
	default:
		c.Other++
	}
}

func head[T any](s []T, n int) []T { return s[:min(len(s), n)] }
