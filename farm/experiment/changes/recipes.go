package changes

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// The changes that take all blocking scripts, and all blocking style sheets, out of the first paint's way.
const DeferScripts, InlineCSS = "defer-scripts", "inline-css"

// Kinds lists what the ids of found changes are, or begin with before a colon.
func Kinds() []string {
	return []string{
		DeferScripts, "defer-script", InlineCSS, "defer-css", "eager-lcp-image", "preload-lcp-image", "optimize-images", "compress", "minify",
		"preconnect", "font-display", "reserve-space", "drop",
	}
}

// Found lists the changes that apply to the page.
func (s *Site) Found() []*Change {
	all := slices.Concat(s.deferScripts(), []*Change{
		s.inlineCSS(), s.deferCSS(), s.eagerImage(), s.preloadImage(), s.optimizeImages(), s.compress(), s.minify(),
		s.preconnect(), s.fontDisplay(), s.reserveSpace(),
	}, s.dropThirdParties())
	for _, c := range all {
		c.Metric = cmp.Or(c.Metric, farm.MetricLCP)
	}
	return slices.DeleteFunc(all, (*Change).isEmpty)
}

var unfitForID = regexp.MustCompile(`[^\w.-]+`)

// idOf is the id of a change of some kind to one thing.
func idOf(kind, thing string) string {
	return fmt.Sprintf("%s:%.50s", kind, unfitForID.ReplaceAllString(thing, "_"))
}

// names lists the first few files of some tags.
func (s *Site) names(tags []tag) string {
	const most = 3
	var names []string
	for _, t := range tags[:min(len(tags), most)] {
		names = append(names, path.Base(s.path(s.fileOf(t))))
	}
	if len(tags) > most {
		names = append(names, fmt.Sprintf("and %d more", len(tags)-most))
	}
	return strings.Join(names, ", ")
}

// deferScripts tries all scripts that stop the parser before the largest paint. If the page needs one of them
// early, that breaks it, so the slowest is also tried alone.
func (s *Site) deferScripts() []*Change {
	var blocking []tag
	for _, t := range s.tags {
		isClassic := t.get("type") == "" || strings.Contains(strings.ToLower(t.get("type")), "javascript")
		if t.name != "script" || !isClassic || t.has("async") || t.has("defer") {
			continue
		}
		if q, loaded := s.request(s.fileOf(t)); loaded && q.EndMS <= s.largestPaint() {
			blocking = append(blocking, t)
		}
	}
	deferring := func(id string, tags []tag) *Change {
		c := &Change{ID: id, Title: "Defer " + s.names(tags)}
		for _, t := range tags {
			c.edits = append(c.edits, s.adding(t, "defer"))
		}
		return c
	}
	all := []*Change{deferring(DeferScripts, blocking)}
	if len(blocking) > 1 {
		cost := func(t tag) float64 {
			q, _ := s.request(s.fileOf(t))
			ran := slices.DeleteFunc(slices.Clone(s.found(farm.FindingEarlyScript)), func(r farm.OpportunityResource) bool { return s.named(r.URL) != s.fileOf(t) })
			return q.EndMS + append(ran, farm.OpportunityResource{})[0].SavingsMS
		}
		slowest := slices.MaxFunc(blocking, func(a, b tag) int { return cmp.Compare(cost(a), cost(b)) })
		all = append(all, deferring(idOf("defer-script", path.Base(s.path(s.fileOf(slowest)))), []tag{slowest}))
	}
	return all
}

func (s *Site) eagerImage() *Change {
	c := &Change{ID: "eager-lcp-image"}
	for _, r := range s.found(farm.FindingLazyLCP) {
		f := s.named(r.URL)
		if i := slices.IndexFunc(s.tags, func(t tag) bool { return t.is("loading", "lazy") && s.shows(t, f) }); i >= 0 {
			c.Title, c.edits = "Load "+path.Base(s.path(f))+" eagerly", []edit{s.removing(s.tags[i], "loading")}
			if !s.tags[i].has("fetchpriority") {
				c.edits = append(c.edits, s.adding(s.tags[i], `fetchpriority="high"`))
			}
		}
	}
	return c
}

func (s *Site) preloadImage() *Change {
	c := &Change{ID: "preload-lcp-image"}
	late := s.found(farm.FindingLateLCP)
	if s.eagerImage().isEmpty() { // Its tag is not in the page's own HTML.
		late = slices.Concat(late, s.found(farm.FindingLazyLCP))
	}
	for _, r := range late {
		if f := s.named(r.URL); f != nil {
			c.Title = "Preload " + path.Base(s.path(f))
			c.edits = []edit{s.hinting(`<link rel="preload" as="image" href="` + html.EscapeString(s.refer(f.address)) + `" fetchpriority="high">`)}
		}
	}
	return c
}

// preconnect is for the origins that the largest paint may wait for, and that the page's HTML does not name.
func (s *Site) preconnect() *Change {
	const most = 3
	c, seen := &Change{ID: "preconnect"}, map[string]bool{weburl.Origin(s.page.URL): true, "": true}
	for _, t := range s.tags {
		if t.name == "script" || t.name == "img" || t.name == "link" && !t.is("rel", "dns-prefetch") && !t.is("rel", "canonical") {
			seen[weburl.Origin(s.resolve(t.get("src")+t.get("href")))] = true
		}
	}
	var hosts []string
	for _, q := range s.audit.Waterfall {
		origin, f := weburl.Origin(q.URL), s.named(q.URL)
		if seen[origin] || f == nil || q.EndMS > s.largestPaint() || len(hosts) == most {
			continue
		}
		line := `<link rel="preconnect" href="` + html.EscapeString(origin) + `">`
		if f.RequestHeader.Get("Origin") != "" && f.RequestHeader.Get("Cookie") == "" { // Requests without cookies have connections of their own.
			line = strings.TrimSuffix(line, ">") + " crossorigin>"
		}
		c.edits, hosts, seen[origin] = append(c.edits, s.hinting(line)), append(hosts, f.address.Host), true
	}
	c.Title = "Connect early to " + strings.Join(hosts, ", ")
	return c
}

var (
	fontFace    = regexp.MustCompile(`(?i)@font-face\s*\{[^}]*`)
	fontDisplay = regexp.MustCompile(`(?i)font-display\s*:\s*(\w+)`)
)

func (s *Site) fontDisplay() *Change {
	c := &Change{ID: "font-display", Title: "Show text before its fonts have come"}
	if s.audit.Report.PageStats.ResourceCounts.Font == 0 {
		return c
	}
	for _, f := range s.files {
		if f != s.page && (f.Type() != "text/css" || !s.isOwn(f.URL)) {
			continue
		}
		for _, rule := range fontFace.FindAllIndex(f.content, -1) {
			text := f.content[rule[0]:rule[1]]
			if own := fontDisplay.FindSubmatchIndex(text); own == nil {
				at := rule[0] + slices.Index(text, '{') + 1
				c.edits = append(c.edits, edit{f, at, at, " font-display: swap;"})
			} else if value := strings.ToLower(string(text[own[2]:own[3]])); value == "block" || value == "auto" {
				c.edits = append(c.edits, edit{f, rule[0] + own[2], rule[0] + own[3], "swap"})
			}
		}
	}
	return c
}

// dropThirdParties tries the page without each other site: without its tags, or if it has none, without its requests.
func (s *Site) dropThirdParties() (all []*Change) {
	origins, sizes := map[string]map[string]bool{}, map[string]int{}
	for _, e := range s.recording.Entries {
		if domain := weburl.Domain(e.URL); !s.isOwn(e.URL) && e.URL != s.recording.Page {
			if origins[domain] == nil {
				origins[domain] = map[string]bool{}
			}
			origins[domain][weburl.Origin(e.URL)], sizes[domain] = true, sizes[domain]+len(e.Body)
		}
	}
	for _, domain := range slices.SortedFunc(maps.Keys(origins), func(a, b string) int { return cmp.Or(sizes[b]-sizes[a], strings.Compare(a, b)) }) {
		c := &Change{ID: idOf("drop", domain), Title: "Drop " + domain}
		for _, t := range s.tags {
			loads := t.name == "script" || t.name == "iframe" || t.name == "img" || t.name == "link" && t.is("rel", "stylesheet")
			if loads && weburl.Domain(s.resolve(t.get("src")+t.get("href"))) == domain {
				c.edits = append(c.edits, edit{s.page, t.start, t.close, ""})
			}
		}
		if len(c.edits) == 0 {
			c.notes = []string{"Remove the code that loads from " + domain + ". The page's HTML has no tag for it."}
			for _, origin := range slices.Sorted(maps.Keys(origins[domain])) {
				c.Rules = append(c.Rules, farm.Rule{Match: origin + "/*", Block: true})
			}
		}
		all = append(all, c)
	}
	return all
}
