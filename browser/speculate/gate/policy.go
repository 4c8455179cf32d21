package gate

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/internal/weburl"
)

// analyticsHosts count visits by GET too, so a branch would be counted as a visitor.
var analyticsHosts = []string{
	"google-analytics.com", "analytics.google.com", "googletagmanager.com", "doubleclick.net", "googleadservices.com", "googlesyndication.com",
	"connect.facebook.net", "bat.bing.com", "clarity.ms", "px.ads.linkedin.com", "snap.licdn.com", "analytics.tiktok.com", "analytics.twitter.com",
	"ads-twitter.com", "ct.pinterest.com", "tr.snapchat.com", "mc.yandex.ru", "hm.baidu.com", "api.segment.io", "cdn.segment.com",
	"api.mixpanel.com", "api-js.mixpanel.com", "api.amplitude.com", "api2.amplitude.com", "heapanalytics.com", "i.posthog.com", "hotjar.io",
	"static.hotjar.com", "script.hotjar.com", "rs.fullstory.com", "edge.fullstory.com", "cloudflareinsights.com", "scorecardresearch.com",
	"quantserve.com", "omtrdc.net", "2o7.net", "demdex.net", "nr-data.net", "ingest.sentry.io", "browser-intake-datadoghq.com",
	"track.hubspot.com", "pixel.wp.com", "stats.wp.com", "criteo.net", "chartbeat.net",
}

// policy is a checked farm.WritePolicy. In each list the first that fits counts.
type policy struct {
	allow, unsafe []farm.RequestPattern
	answers       []answer
	shadows       [][2]string
	hosts         []string
}

type answer struct {
	farm.GivenResponse
	pattern farm.RequestPattern
}

// newPolicy joins policies that have been validated, and may be nil.
func newPolicy(all ...*farm.WritePolicy) *policy {
	p := &policy{hosts: slices.Clone(analyticsHosts)}
	for _, w := range all {
		if w == nil {
			continue
		}
		p.allow, p.unsafe = parseAll(p.allow, w.Allow, farm.ParseRequestPattern), parseAll(p.unsafe, w.UnsafeGets, farm.ParseRequestPattern)
		p.hosts = parseAll(p.hosts, w.BlockHosts, farm.ParseHost)
		for _, r := range w.Respond {
			pattern, _ := farm.ParseRequestPattern(r.Match)
			p.answers = append(p.answers, answer{r, pattern})
		}
		for _, s := range w.Shadow {
			p.shadows = append(p.shadows, [2]string(parseAll(nil, []string{s.From, s.To}, farm.ParseOrigin)))
		}
	}
	return p
}

func parseAll[T any](to []T, texts []string, parse func(string) (T, error)) []T {
	for _, text := range texts {
		value, _ := parse(text)
		to = append(to, value)
	}
	return to
}

// verdict is what to do with a request. The zero value is for a plain read.
type verdict struct {
	reason, outcome string
	answer          farm.GivenResponse
	url             string // where a shadowed request goes
}

func safe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}

func matches(patterns []farm.RequestPattern, method string, u *url.URL) bool {
	return slices.ContainsFunc(patterns, func(p farm.RequestPattern) bool { return p.Matches(method, u) })
}

// parseURL reads a URL of Chrome's, which unlike Go lets a lone % stand.
func parseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil {
		return url.Parse(strings.ReplaceAll(raw, "%", "%25"))
	}
	return u, nil
}

// reason says why a request is not a plain read, or "".
func (p *policy) reason(method string, u *url.URL, header http.Header) string {
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	overridden := slices.ContainsFunc([]string{"X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"}, func(name string) bool {
		return header.Get(name) != "" && !safe(strings.ToUpper(header.Get(name)))
	})
	switch {
	case slices.ContainsFunc(p.hosts, func(h string) bool { return host == h || strings.HasSuffix(host, "."+h) }):
		return farm.ReasonAnalytics
	case u.Scheme == "ws" || u.Scheme == "wss":
		return farm.ReasonSocket
	case !safe(method) || overridden:
		return farm.ReasonWrite
	// A server runs its GET handler for a HEAD.
	case matches(p.unsafe, method, u) || method == http.MethodHead && matches(p.unsafe, http.MethodGet, u),
		method != http.MethodOptions && plainlyActs(u):
		return farm.ReasonUnsafeGet
	}
	return ""
}

func (p *policy) judge(method, rawURL string, header http.Header) verdict {
	u, err := parseURL(rawURL)
	if err != nil {
		return verdict{reason: farm.ReasonWrite, outcome: farm.OutcomeBlocked}
	}
	v := verdict{reason: p.reason(method, u, header), outcome: farm.OutcomeBlocked}
	if v.reason == "" {
		return verdict{}
	}
	if i := slices.IndexFunc(p.answers, func(a answer) bool { return a.pattern.Matches(method, u) }); i >= 0 {
		v.outcome, v.answer = farm.OutcomeAnswered, p.answers[i].GivenResponse
	} else if matches(p.allow, method, u) {
		v.outcome = farm.OutcomeAllowed
	} else if i := slices.IndexFunc(p.shadows, func(s [2]string) bool { return s[0] == weburl.OriginOf(u) }); i >= 0 {
		v.outcome, v.url = farm.OutcomeShadowed, p.shadows[i][1]+u.RequestURI()
	}
	return v
}

// socketOrigins are the patterns of the origins whose WebSockets are allowed.
func (p *policy) socketOrigins() []string {
	origins := []string{}
	for _, pattern := range p.allow {
		if pattern.Socket() {
			origins = append(origins, pattern.Origin())
		}
	}
	return origins
}
