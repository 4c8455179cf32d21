package lighthouse

import (
	"cmp"
	"slices"
	"strings"

	"slowlane/browser/audit/grade"
	"slowlane/farm"
)

// Lighthouse 13 replaced audits with insights of other names and shapes. Late 12s have both, and there
// the old audit is read, as it is what their own report shows.
var renderBlockingAudits = []string{"render-blocking-resources", "render-blocking-insight"}

func (r *result) opportunities() (all []farm.Opportunity) {
	for _, finding := range []struct {
		id string
		farm.Opportunity
	}{
		{farm.FindingRenderBlocking, r.table(renderBlockingAudits...)},
		{farm.FindingHTTP2, r.table("uses-http2", "modern-http-insight")},
		{farm.FindingCompression, r.compression()},
		{farm.FindingImageSize, r.images(true, "uses-responsive-images")},
		{farm.FindingImageEncoding, r.images(false, "modern-image-formats", "uses-optimized-images")},
		{farm.FindingLazyLCP, r.largestImage("lcp-lazy-loaded", "eagerlyLoaded")},
		{farm.FindingLateLCP, r.largestImage("prioritize-lcp-image", "requestDiscoverable")},
		{farm.FindingRedirects, r.redirects()},
		{farm.FindingSlowServer, r.table("server-response-time")},
		{farm.FindingUnusedJS, r.table("unused-javascript")},
		{farm.FindingUnusedCSS, r.table("unused-css-rules")},
	} {
		finding.ID = finding.id
		if len(finding.Resources) > 0 {
			all = append(all, finding.Opportunity)
		}
	}
	return all
}

func (a *audit) failed() bool { return a.Score != nil && *a.Score < grade.Passing }

// saving is what mending the audit would take off the paint that gains most.
func (a *audit) saving() float64 { return max(a.Savings["FCP"], a.Savings["LCP"]) }

// table makes a finding of an audit that lists resources, unless it passed.
func (r *result) table(ids ...string) farm.Opportunity {
	a := r.audit(ids...)
	if !a.failed() {
		return farm.Opportunity{}
	}
	return r.finding(a.saving(), a.Details.Items)
}

// finding shares a saving among rows by their wasted bytes, where they have no time of their own.
func (r *result) finding(savingsMS float64, rows []details) farm.Opportunity {
	o := farm.Opportunity{SavingsMS: savingsMS}
	for _, row := range rows {
		o.SavingsKB += row.WastedBytes / kilobyte
	}
	for _, row := range rows {
		req, _ := r.request(row.URL)
		resource := farm.OpportunityResource{
			URL: row.URL, SavingsMS: row.WastedMS, SavingsKB: row.WastedBytes / kilobyte,
			SizeKB: req.Bytes / kilobyte, Type: grade.ResourceType(req.Type),
		}
		if row.WastedMS == 0 && o.SavingsKB > 0 {
			resource.SavingsMS = savingsMS * resource.SavingsKB / o.SavingsKB
		} else if len(rows) == 1 {
			resource.SavingsMS = cmp.Or(row.WastedMS, savingsMS)
		}
		o.Resources = append(o.Resources, resource)
	}
	return o
}

func (r *result) has(id string) bool {
	_, ok := r.Audits[id]
	return ok
}

// compression covers only the document in 13, which gives its waste in bytes alone.
func (r *result) compression() farm.Opportunity {
	if r.has("uses-text-compression") {
		return r.table("uses-text-compression")
	}
	d := r.audit("document-latency-insight").Details
	if c, ok := d.Checklist["usesCompression"]; !ok || c.Passed || d.Debug == nil {
		return farm.Opportunity{}
	}
	doc := r.document()
	share := min(1, d.Debug.Uncompressed/max(doc.Bytes, 1))
	return r.finding(share*max(0, doc.End-doc.Response), []details{{URL: doc.URL, WastedBytes: d.Debug.Uncompressed}})
}

// images reads the first of the old audits that failed, or the one side of the insight that joined them.
func (r *result) images(size bool, ids ...string) (o farm.Opportunity) {
	if r.has(ids[0]) {
		if i := slices.IndexFunc(ids, func(id string) bool { return r.audit(id).failed() }); i >= 0 {
			o = r.table(ids[i])
		}
		return o
	}
	insight := r.audit("image-delivery-insight")
	var rows []details
	var ours, all float64
	for _, image := range insight.Details.Items {
		row := details{URL: image.URL}
		for _, fix := range image.SubItems.rows() {
			all += fix.WastedBytes
			if strings.Contains(fix.Reason, "responsive images") == size {
				row.WastedBytes += fix.WastedBytes
			}
		}
		ours += row.WastedBytes
		if row.WastedBytes > 0 {
			rows = append(rows, row)
		}
	}
	return r.finding(insight.saving()*ours/max(all, 1), rows)
}

// largestImage reads an old audit of the LCP image, or the line of the insight that replaced it.
func (r *result) largestImage(id, line string) farm.Opportunity {
	a := r.audit(id, "lcp-discovery-insight")
	failed := a.failed()
	if !r.has(id) {
		c, ok := a.Details.find(func(d *details) bool { return d.Type == "checklist" }).Checklist[line]
		failed = ok && !c.Passed
	}
	if !failed {
		return farm.Opportunity{}
	}
	return r.finding(a.saving(), []details{{URL: r.observed.LCP.URL}})
}

func (r *result) redirects() farm.Opportunity {
	o := r.table("redirects")
	o.Resources = o.Resources[:max(0, len(o.Resources)-1)] // the last row is where they led
	return o
}
