package intercept

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/internal/wait"
	"slowlane/internal/weburl"
)

// rule is a farm.Rule at work.
type rule struct {
	farm.Rule
	name       string
	thirdParty bool
	pattern    farm.RequestPattern // unless thirdParty

	mu   sync.Mutex
	hits farm.RuleHits
}

// compile takes rules that have passed their check.
func compile(rules []farm.Rule) (compiled []*rule) {
	for i, r := range rules {
		pattern, _ := farm.ParseRequestPattern(r.Match)
		compiled = append(compiled, &rule{
			Rule: r, name: fmt.Sprintf("rules[%d]", i), thirdParty: r.ForThirdParties(), pattern: pattern,
			hits: farm.RuleHits{Match: r.Match, Action: r.Action(), Replaced: make([]int, len(r.Replace))},
		})
	}
	return compiled
}

func (r *rule) count(change func(*farm.RuleHits)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.hits)
}

func (r *rule) counts() farm.RuleHits {
	r.mu.Lock()
	defer r.mu.Unlock()
	hits := r.hits
	hits.Replaced = slices.Clone(hits.Replaced)
	return hits
}

// mayMatch is true of every origin for third parties, since a tab may move to another site at any time.
func (r *rule) mayMatch(o origin) bool {
	requests, _ := r.pattern.Reaches(o.url())
	sockets, _ := r.pattern.Reaches(o.socketURL())
	return r.thirdParty || requests || sockets
}

// standsIn reports whether a request that matches never reaches its server.
func (r *rule) standsIn() bool { return r.Block || r.Hang || r.Respond != nil }

func (r *rule) answersAll(o origin) bool {
	_, every := r.pattern.Reaches(o.url())
	return r.standsIn() && !r.thirdParty && every
}

// isThirdParty reports whether a host is of another site than every page.
func (i *Interceptor) isThirdParty(p *plan, place farm.Place) bool {
	pages, domain := i.Pages(), weburl.Domain(origin{Place: place}.url().String())
	for _, s := range p.sites {
		pages = append(pages, s.Page)
	}
	return !slices.ContainsFunc(pages, func(page string) bool { return weburl.Domain(page) == domain })
}

// isGoneThirdParty reports whether a rule answers for a host, which then need not learn of the page.
func (i *Interceptor) isGoneThirdParty(p *plan, place farm.Place) bool {
	return slices.ContainsFunc(p.rules, func(r *rule) bool { return r.thirdParty && r.standsIn() }) && i.isThirdParty(p, place)
}

func (x *exchange) matches(p *plan, r *rule, method string) bool {
	if !r.thirdParty {
		return r.pattern.Matches(method, x.url)
	}
	if !x.isThirdParty(p, x.origin.Place) {
		return false
	}
	if x.r.Header.Get("Upgrade-Insecure-Requests") != "" { // a navigation, which may be a tab's own
		x.CatchUp(x.r.Context())
	}
	return x.isThirdParty(p, x.origin.Place)
}

// applyRules follows the matching rules in their order, until one ends the request. It reports whether the
// request goes on to the site.
func (x *exchange) applyRules() bool {
	p, ctx := x.plan.Load(), x.r.Context()
	if method := x.r.Header.Get("Access-Control-Request-Method"); method != "" && x.r.Method == http.MethodOptions {
		return x.applyToPreflight(p, method)
	}
	var matching []*rule
	for _, r := range p.rules {
		if x.matches(p, r, x.r.Method) {
			matching = append(matching, r)
		}
	}
	// A response is edited wherever its editors stand in the list, and whoever gives it.
	x.editors = slices.DeleteFunc(slices.Clone(matching), func(r *rule) bool { return len(r.Replace)+len(r.SetHeaders) == 0 })
	var floor time.Duration
	if x.Floor != nil {
		floor = x.Floor()
	}
	for _, r := range matching {
		if slices.Contains(x.editors, r) {
			continue
		}
		r.count(func(h *farm.RuleHits) { h.Hits++ })
		switch {
		case r.DelayMS != nil:
			wait.Sleep(ctx, farm.Millis(*r.DelayMS)+floor)
			floor = 0
			continue
		case r.FailPercent != nil && rand.Float64()*100 >= *r.FailPercent:
			continue
		}
		wait.Sleep(ctx, x.detour) // which the link has taken off its delay
		x.answer(r)
		return false
	}
	return true
}

// answer ends a request as a rule says.
func (x *exchange) answer(r *rule) {
	switch {
	case r.Respond != nil:
		x.forward(respondWith{r.Respond})
	case r.Hang:
		x.awaitHangUp()
	case r.Block:
		x.refuse(withCause(NetRule, r.name+" blocks it"))
	default:
		r.count(func(h *farm.RuleHits) { h.Failed++ })
		x.refuse(withCause(NetRule, r.name+" failed it by chance"))
	}
}

func (x *exchange) awaitHangUp() {
	_, _ = io.Copy(io.Discard, x.r.Body) // Only then does net/http watch the connection.
	<-x.r.Context().Done()
	panic(http.ErrAbortHandler)
}

// applyToPreflight lets a CORS request through to the rule that will answer it. A preflight is no hit.
func (x *exchange) applyToPreflight(p *plan, method string) bool {
	if !slices.ContainsFunc(p.rules, func(r *rule) bool { return r.standsIn() && x.matches(p, r, method) }) {
		return true
	}
	wait.Sleep(x.r.Context(), x.detour)
	allowOrigin(x.w.Header(), x.r)
	x.w.Header().Set("Access-Control-Allow-Methods", method)
	x.w.Header().Set("Access-Control-Allow-Headers", x.r.Header.Get("Access-Control-Request-Headers"))
	x.w.Header().Set("Access-Control-Max-Age", "0") // The rule may be taken away.
	x.w.WriteHeader(http.StatusNoContent)
	return false
}

func allowOrigin(h http.Header, r *http.Request) {
	if from := r.Header.Get("Origin"); from != "" {
		h.Set("Access-Control-Allow-Origin", from)
		h.Set("Access-Control-Allow-Credentials", "true")
	}
}

// respondWith stands in for a site.
type respondWith struct{ *farm.RuleResponse }

func (s respondWith) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body) // An upload takes its time all the same.
	}
	body, header := append([]byte(s.Body), s.BodyBase64...), http.Header{}
	header.Set("Content-Type", cmp.Or(s.ContentType, typeOf(r.URL.Path, body)))
	allowOrigin(header, r)
	setHeaders(header, s.Headers)
	resp := &http.Response{StatusCode: cmp.Or(s.Status, http.StatusOK), Header: header, Request: r}
	setBody(resp, body)
	return resp, nil
}

func typeOf(urlPath string, body []byte) string {
	if byName := mime.TypeByExtension(path.Ext(urlPath)); byName != "" {
		return byName
	}
	if json.Valid(body) {
		return "application/json"
	}
	return http.DetectContentType(body)
}

func setHeaders(h http.Header, values map[string]string) {
	for name, value := range values {
		h.Set(name, value)
		if value == "" {
			h.Del(name)
		}
	}
}

func setBody(resp *http.Response, body []byte) {
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
}
