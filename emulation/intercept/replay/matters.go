package replay

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"slowlane/internal/weburl"
)

// Sizes that tell an acknowledgement from content, and a tracker from a host that the page is made of.
const (
	maxTrifle    = 256
	minSubstance = 20 << 10
)

func (p *Player) isThirdParty(req *http.Request) bool {
	return weburl.Domain(addressOf(req)) != weburl.Domain(p.recording.Page)
}

// isCode reports a script, a style sheet or a font. Chrome says what a request is for only to secure origins.
func isCode(req *http.Request) bool {
	return slices.Contains([]string{"script", "style", "font", "worker"}, req.Header.Get("Sec-Fetch-Dest")) ||
		slices.Contains([]string{".js", ".mjs", ".css", ".woff", ".woff2"}, path.Ext(req.URL.Path))
}

// isBeacon reports a request whose answer the page cannot read.
func isBeacon(req *http.Request) bool {
	return req.Method == http.MethodPost && req.Header.Get("Sec-Fetch-Mode") == "no-cors"
}

// anyWillDo reports whether a recorded answer for the same path serves a request that asks for something else,
// as a tracker's does.
func (p *Player) anyWillDo(req *http.Request, e *Entry) bool {
	trifle := len(e.Body) <= maxTrifle && e.Status >= http.StatusOK && e.Status < http.StatusMultipleChoices
	if p.isThirdParty(req) {
		return trifle || isCode(req)
	}
	return isBeacon(req) || trifle && !e.Open && (len(e.Body) == 0 || e.Type() == "image/gif")
}

// matters reports whether the page may be another one without a request.
func (p *Player) matters(req *http.Request) bool {
	switch {
	case isBeacon(req), strings.Contains(req.Header.Get("Sec-Purpose"), "prefetch"), strings.Contains(path.Base(req.URL.Path), "favicon"):
		return false
	case p.isThirdParty(req):
		return isCode(req) || p.weight[weburl.OriginOf(req.URL)] >= minSubstance
	}
	return true
}
