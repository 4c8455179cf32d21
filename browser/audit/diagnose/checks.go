package diagnose

import (
	"math"
	"net/url"
	"slices"
	"strings"

	"slowlane/browser/audit/grade"
	"slowlane/browser/audit/trace"
	"slowlane/farm"
)

// Below these, waste is not worth a finding. They are Lighthouse's thresholds.
const (
	MinUnusedJS  = 20 * kilobyte
	MinUnusedCSS = 10 * kilobyte

	minImageWaste       = 4 * kilobyte
	minResponsiveWaste  = 12 * kilobyte
	minCompressionWaste = 1400
	minBlockingTime     = 50
	slowServer          = 600
	fastServer          = 100
	// bytesPerPixel is what a well-compressed AVIF photo takes.
	bytesPerPixel = 1.0 / 6
	// connections is how many HTTP/1.1 connections Chrome opens to one origin.
	connections = 6
)

// A check's find returns a finding with no resources if the page passes, and false if the page has
// nothing that the check could judge.
var checks = []struct {
	id   string
	find func(*Load) (o farm.Opportunity, applies bool)
}{
	{farm.FindingRenderBlocking, (*Load).renderBlocking},
	{farm.FindingEarlyScript, (*Load).scriptBeforePaint},
	{farm.FindingHTTP2, (*Load).oldHTTP},
	{farm.FindingCompression, (*Load).uncompressedText},
	{farm.FindingImageSize, func(l *Load) (farm.Opportunity, bool) { return l.imageWaste(l.oversize) }},
	{farm.FindingImageEncoding, func(l *Load) (farm.Opportunity, bool) { return l.imageWaste(badEncoding) }},
	{farm.FindingLazyLCP, (*Load).lazyLargestImage},
	{farm.FindingLateLCP, (*Load).lateLargestImage},
	{farm.FindingRedirects, (*Load).redirects},
	{farm.FindingSlowServer, (*Load).slowServer},
	{farm.FindingUnusedJS, func(l *Load) (farm.Opportunity, bool) { return l.unused(l.UnusedJS, MinUnusedJS) }},
	{farm.FindingUnusedCSS, func(l *Load) (farm.Opportunity, bool) { return l.unused(l.UnusedCSS, MinUnusedCSS) }},
}

func resource(r *Request, savingsMS float64) farm.OpportunityResource {
	return farm.OpportunityResource{URL: r.URL, SavingsMS: savingsMS, SizeKB: r.Transferred / kilobyte, Type: grade.ResourceType(r.Type)}
}

func single(r *Request, savingsMS float64) farm.Opportunity {
	return farm.Opportunity{SavingsMS: savingsMS, Resources: []farm.OpportunityResource{resource(r, savingsMS)}}
}

func (l *Load) blocks(r *Request) bool {
	known := l.Requests[r.ID]
	failed := r.Error != "" || r.Status >= 400 // It needs mending, not deferring.
	return known.Blocking && !failed && known.Frame == l.Frame && r.Start >= l.LastNavigation && r.End <= l.FCP
}

// renderBlocking estimates the saving as the time for which the first paint waited on such resources to
// arrive, and on the scripts among them to run.
func (l *Load) renderBlocking() (o farm.Opportunity, _ bool) {
	var waits []trace.Period
	for _, r := range l.filter(l.blocks) {
		wait, ran := trace.Period{Start: r.Start, End: r.End}, l.BeforePaint[r.URL]
		if r.FromCache {
			wait.End = wait.Start
		}
		if held := wait.End - wait.Start + ran; held >= minBlockingTime {
			o.Resources = append(o.Resources, resource(r, held))
			o.SavingsMS += ran
			waits = append(waits, wait)
		}
	}
	o.SavingsMS = min(o.SavingsMS+busy(waits), l.FCP)
	return o, true
}

// scriptBeforePaint finds the scripts that ran while the screen was still empty. TBT counts none of that time.
func (l *Load) scriptBeforePaint() (farm.Opportunity, bool) {
	o := grade.ScriptBeforePaint(l.BeforePaint)
	for i, script := range o.Resources {
		if _, r := l.fetch(script.URL); r != nil {
			o.Resources[i] = resource(r, script.SavingsMS)
		}
	}
	return o, true
}

// oldHTTP finds origins with enough static resources to queue on HTTP/1.1. A request could save the
// time that it queued, but no more than the answers before it in the queue took to begin.
func (l *Load) oldHTTP() (o farm.Opportunity, _ bool) {
	byOrigin, origins := map[string][]*Request{}, []string{}
	for _, r := range l.filter(func(r *Request) bool {
		static := slices.Contains([]string{"Document", "Script", "Stylesheet", "Image", "Font", "Media"}, r.Type)
		return static && strings.HasPrefix(r.Protocol, "http/") && !r.FromCache && !r.Redirected
	}) {
		if u, err := url.Parse(r.URL); err == nil {
			if byOrigin[u.Host] = append(byOrigin[u.Host], r); len(byOrigin[u.Host]) == connections {
				origins = append(origins, u.Host)
			}
		}
	}
	for _, origin := range origins {
		for i, r := range byOrigin[origin] {
			saving := max(0, min(r.Queued, float64(i/connections)*(r.Response-r.Start-r.Queued)))
			o.Resources = append(o.Resources, resource(r, saving))
			o.SavingsMS = max(o.SavingsMS, saving)
		}
	}
	return o, true
}

// byteWaste makes a finding of the bytes that each request could do without. Time is saved at the rate
// at which this load's bodies arrived, and never more than the requests took.
func (l *Load) byteWaste(waste func(*Request) float64) (o farm.Opportunity) {
	var bytes float64
	var downloads, wasteful []trace.Period
	for _, r := range l.filter(func(r *Request) bool { return r.Response > 0 && !r.FromCache && r.Finished }) {
		bytes += r.Transferred
		downloads = append(downloads, trace.Period{Start: r.Response, End: r.End})
	}
	msPerByte := busy(downloads) / max(bytes, 1)
	for _, r := range l.filter(func(r *Request) bool { return r.Error == "" && r.Status < 400 && !r.FromCache && !r.Redirected }) {
		if wasted := min(waste(r), r.Transferred); wasted > 0 {
			res := resource(r, min(wasted*msPerByte, r.End-r.Start))
			res.SavingsKB = wasted / kilobyte
			o.Resources = append(o.Resources, res)
			o.SavingsMS += res.SavingsMS
			o.SavingsKB += res.SavingsKB
			wasteful = append(wasteful, trace.Period{Start: r.Start, End: r.End})
		}
	}
	o.SavingsMS = min(o.SavingsMS, busy(wasteful))
	return o
}

func atLeast(threshold, waste float64) float64 {
	if waste < threshold {
		return 0
	}
	return waste
}

func (l *Load) uncompressedText() (farm.Opportunity, bool) {
	return l.byteWaste(func(r *Request) float64 {
		if r.Compressed || r.Status == 304 {
			return 0
		}
		return atLeast(minCompressionWaste, min(r.Decoded, r.Transferred)*compressible(r.MIME))
	}), true
}

// compressible is the share that compression typically takes off a type of content.
func compressible(mime string) float64 {
	switch {
	case mime == "text/event-stream":
		return 0
	case mime == "text/css":
		return 0.8
	case mime == "text/html", strings.HasSuffix(mime, "javascript"):
		return 0.67
	case strings.HasPrefix(mime, "text/"), strings.HasSuffix(mime, "json"), strings.HasSuffix(mime, "xml"),
		mime == "application/wasm", mime == "font/ttf", mime == "font/otf":
		return 0.5
	}
	return 0
}

// imageWaste judges each raster image that was painted.
func (l *Load) imageWaste(waste func(r *Request, img trace.Image, bytes float64) float64) (o farm.Opportunity, applies bool) {
	painted := map[*Request]trace.Image{}
	for url, img := range l.Images {
		if _, r := l.fetch(url); r != nil && r.MIME != "image/svg+xml" && img.FilePixels > 0 {
			painted[r] = img
		}
	}
	return l.byteWaste(func(r *Request) float64 {
		img, ok := painted[r]
		if !ok {
			return 0
		}
		return atLeast(minImageWaste, waste(r, img, min(r.Decoded, r.Transferred)))
	}), len(painted) > 0
}

func (l *Load) oversize(_ *Request, img trace.Image, bytes float64) float64 {
	if img.CSS { // a background may be a sprite sheet
		return 0
	}
	waste := bytes * (1 - img.ShownPixels*l.PixelRatio*l.PixelRatio/img.FilePixels)
	if img.Responsive { // a few sizes cannot fit every screen
		return atLeast(minResponsiveWaste, waste)
	}
	return waste
}

func badEncoding(r *Request, img trace.Image, bytes float64) float64 {
	if r.MIME != "image/gif" {
		return bytes - img.FilePixels*bytesPerPixel
	}
	// A large GIF is an animation, and what a video saves on it grows with its size.
	return atLeast(100*kilobyte, bytes) * min(0.95, 0.291*math.Log10(bytes+1)-1.007)
}

// discoveryDelay is how much sooner than it was a request could have begun.
func (l *Load) discoveryDelay(r *Request) float64 {
	if doc := l.Document(); doc != nil {
		return max(0, r.Start-doc.Response)
	}
	return 0
}

func (l *Load) lazyLargestImage() (o farm.Opportunity, applies bool) {
	r, _ := l.largestImage()
	if r != nil && l.LCP.Lazy && !l.Requests[r.ID].Preload {
		o = single(r, l.discoveryDelay(r))
	}
	return o, r != nil
}

func (l *Load) lateLargestImage() (o farm.Opportunity, applies bool) {
	r, _ := l.largestImage()
	doc := l.Document()
	if r == nil || doc == nil {
		return o, false
	}
	known := l.Requests[r.ID]
	if foundIn, _, _ := strings.Cut(known.FoundIn, "#"); !known.Preload && foundIn != doc.URL {
		o = single(r, l.discoveryDelay(r))
	}
	return o, true
}

// redirects lists each address that led to another, by HTTP or from inside a page.
func (l *Load) redirects() (o farm.Opportunity, _ bool) {
	hops := l.documents()
	for i := range max(0, slices.Index(hops, l.Document())) {
		lost := hops[i+1].Start - hops[i].Start
		o.Resources = append(o.Resources, resource(hops[i], lost))
		o.SavingsMS += lost
	}
	return o, true
}

func (l *Load) slowServer() (o farm.Opportunity, applies bool) {
	doc := l.Document()
	if doc == nil || doc.FromCache {
		return o, false
	}
	if wait := doc.ServerWait - l.RoundTrip; wait > slowServer {
		o = single(doc, wait-fastServer)
	}
	return o, true
}

func (l *Load) unused(characters map[string]float64, threshold float64) (farm.Opportunity, bool) {
	return l.byteWaste(func(r *Request) float64 {
		return atLeast(threshold, characters[r.URL]*min(1, r.Transferred/max(r.Decoded, 1)))
	}), characters != nil
}
