package farm

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ThirdParties is the match of a rule for every request to another site than the page's.
const ThirdParties = "third-party"

// Limits of rules.
const (
	maxRules        = 200
	maxRuleBytes    = 2 << 20
	maxReplacements = 100
	maxRuleDelayMS  = 600_000
	// MaxSiteBody bounds a call that has SiteOptions, whose text JSON may spell at twice its length.
	MaxSiteBody = 8 << 20
)

// Rule changes what becomes of the requests that it matches. It has one action.
type Rule struct {
	Match       string            `json:"match" doc:"A pattern such as https://ads.example/* or POST /api/*, or third-party"`
	Block       bool              `json:"block,omitempty" doc:"true fails the request at once"`
	Hang        bool              `json:"hang,omitempty" doc:"true never answers it"`
	DelayMS     *float64          `json:"delay_ms,omitempty" doc:"Milliseconds that its server takes longer, up to 600000"`
	FailPercent *float64          `json:"fail_percent,omitempty" doc:"The chance that it fails, from 0 to 100"`
	Respond     *RuleResponse     `json:"respond,omitempty" doc:"An answer in the server's place: status, headers and body"`
	Replace     []Replacement     `json:"replace,omitempty" doc:"Edits of the response's text, each with find and with; at most 100"`
	SetHeaders  map[string]string `json:"set_headers,omitempty" doc:"Headers to set on the response; an empty value removes one"`
}

// RuleResponse is an answer that a rule gives.
type RuleResponse struct {
	Status      int               `json:"status,omitempty" doc:"From 200 to 599; 200 by default"`
	ContentType string            `json:"content_type,omitempty" doc:"By default it follows from the URL, or else from the body"`
	Headers     map[string]string `json:"headers,omitempty" doc:"Its headers"`
	Body        string            `json:"body,omitempty" doc:"Its text; write JSON as a string"`
	BodyBase64  []byte            `json:"body_base64,omitempty" doc:"Its bytes, in place of body"`
}

// Replacement changes every place at which a text stands.
type Replacement struct {
	Find string `json:"find" doc:"The exact text"`
	With string `json:"with" doc:"What takes its place"`
}

// actions lists those that r has.
func (r Rule) actions() []string {
	given := map[string]bool{
		"block": r.Block, "hang": r.Hang, "delay_ms": r.DelayMS != nil, "fail_percent": r.FailPercent != nil,
		"respond": r.Respond != nil, "replace": len(r.Replace) > 0, "set_headers": len(r.SetHeaders) > 0,
	}
	maps.DeleteFunc(given, func(_ string, has bool) bool { return !has })
	return slices.Sorted(maps.Keys(given))
}

// Action names the action of a rule that has passed its check.
func (r Rule) Action() string { return strings.Join(r.actions(), ", ") }

// ForThirdParties reports whether r's match is ThirdParties, and so no pattern.
func (r Rule) ForThirdParties() bool {
	return strings.EqualFold(strings.TrimSpace(r.Match), ThirdParties)
}

// steeringHeaders can lead a page to a script, or let one run that otherwise would not.
var steeringHeaders = []string{
	"location", "refresh", "link", "content-type", "content-disposition", "x-content-type-options", "content-security-policy",
	"service-worker-allowed", "speculation-rules", "set-cookie",
}

// MayAddScript reports whether r could put a script into a page. Any body could: pages show what they fetch as HTML.
func (r Rule) MayAddScript() bool {
	response := cmp.Or(r.Respond, &RuleResponse{})
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.SetHeaders)), maps.Keys(response.Headers))
	return len(r.Replace)+len(response.Body)+len(response.BodyBase64) > 0 ||
		slices.ContainsFunc(names, func(name string) bool { return slices.Contains(steeringHeaders, strings.ToLower(name)) })
}

func invalidRule(format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, CodeInvalidRule, format, args...)
}

// CheckRules refuses rules that cannot be followed. Its errors begin with the rule's place.
func CheckRules(rules []Rule) error {
	if data, _ := marshal(rules); len(rules) > maxRules || len(data) > maxRuleBytes { // they came from JSON
		return invalidRule("rules: they are at most %d, and %d MiB together", maxRules, maxRuleBytes>>20).
			WithHint("Let * stand for what patterns differ in, and edit a large file with replace.")
	}
	for i, r := range rules {
		if err := r.check(); err != nil {
			return At(err, "rules[%d]", i)
		}
	}
	return nil
}

func (r Rule) check() error {
	if _, err := ParseRequestPattern(r.Match); err != nil && !r.ForThirdParties() {
		return invalidRule("its match %v", err).WithHint("%s Or write %s.", AsError(err).Hint, ThirdParties)
	}
	delay, chance := *cmp.Or(r.DelayMS, new(0.0)), *cmp.Or(r.FailPercent, new(0.0))
	switch actions := r.actions(); {
	case len(actions) == 0:
		return invalidRule("it has no action").WithHint("Give one of block, hang, delay_ms, fail_percent, respond, replace and set_headers.")
	case len(actions) > 1:
		return invalidRule("a rule has one action, and this has %s", strings.Join(actions, " and ")).WithHint("Write a rule for each, with the same match.")
	case !(delay >= 0 && delay <= maxRuleDelayMS):
		return invalidRule("delay_ms must be from 0 to %d, not %g", maxRuleDelayMS, delay).WithHint("For no answer at all, use hang.")
	case !(chance >= 0 && chance <= 100):
		return invalidRule("fail_percent must be from 0 to 100, not %g", chance).WithHint("50 fails about every other request.")
	case len(r.Replace) > maxReplacements || slices.ContainsFunc(r.Replace, func(edit Replacement) bool { return edit.Find == "" }):
		return invalidRule("replace takes at most %d entries, each with a text to find", maxReplacements).WithHint(`Write [{"find": "old", "with": "new"}].`)
	case r.Respond != nil:
		return r.Respond.check()
	}
	return checkResponseHeaders(r.SetHeaders, "content-encoding")
}

func (r *RuleResponse) check() error {
	hasBody := len(r.Body)+len(r.BodyBase64) > 0
	switch {
	case r.Status != 0 && (r.Status < 200 || r.Status > 599):
		return invalidRule("respond.status must be from 200 to 599, not %d", r.Status).WithHint("Leave it out for 200.")
	case r.Body != "" && len(r.BodyBase64) > 0:
		return invalidRule("respond has both body and body_base64").WithHint("Give one of the two.")
	case hasBody && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified):
		return invalidRule("a response with the status %d has no body", r.Status).WithHint("Leave the body out, or give another status.")
	}
	return cmp.Or(checkResponseHeaders(r.Headers), checkResponseHeaders(map[string]string{"Content-Type": r.ContentType}))
}

// checkResponseHeaders refuses headers that are malformed, that frame a message, or that are among fixed.
func checkResponseHeaders(headers map[string]string, fixed ...string) error {
	fixed = append(fixed, "connection", "content-length", "keep-alive", "trailer", "transfer-encoding", "upgrade")
	for name, value := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return invalidRule("a header has a name or a value that HTTP does not allow").WithHint("A name has no spaces or colons, and a value no line breaks.")
		}
		if slices.Contains(fixed, strings.ToLower(name)) {
			return invalidRule("the header %.100q follows from the body or the connection", name).WithHint("Leave it out.")
		}
	}
	return nil
}

// RulesRequest replaces a session's rules.
type RulesRequest struct {
	Rules []Rule `json:"rules" doc:"All of the session's rules from now on; [] for none"`
}

// RulesReply tells what a session's rules have done since they were set.
type RulesReply struct {
	Rules    []RuleHits    `json:"rules"`
	Warnings []string      `json:"warnings,omitempty" doc:"The rules that have had no effect so far"`
	Replay   *ReplayReport `json:"replay,omitempty" doc:"On a recording: how the session's requests have matched"`
}

// RuleHits counts what one rule did.
type RuleHits struct {
	Match    string `json:"match"`
	Action   string `json:"action" enum:"block,hang,delay_ms,fail_percent,respond,replace,set_headers"`
	Hits     int    `json:"hits" doc:"The requests that it matched"`
	Failed   int    `json:"failed,omitempty" doc:"With fail_percent: those of them that it failed"`
	Replaced []int  `json:"replaced,omitempty" doc:"With replace: how often each entry's text was found"`
}

// AddHits returns the sum of two counts of the same rules, of which either may be nil.
func AddHits(total, more []RuleHits) []RuleHits {
	if len(total) != len(more) {
		return slices.Clone(slices.MaxFunc([][]RuleHits{total, more}, func(a, b []RuleHits) int { return len(a) - len(b) }))
	}
	total = slices.Clone(total)
	for i, h := range more {
		sum := &total[i]
		sum.Hits, sum.Failed, sum.Replaced = sum.Hits+h.Hits, sum.Failed+h.Failed, slices.Clone(sum.Replaced)
		for j := range min(len(h.Replaced), len(sum.Replaced)) {
			sum.Replaced[j] += h.Replaced[j]
		}
	}
	return total
}

// IdleRules names the rules that had no effect, so that nobody takes a result for theirs.
func IdleRules(all []RuleHits) (warnings []string) {
	for i, h := range all {
		name := fmt.Sprintf("rules[%d] (%s %.200s)", i, h.Action, h.Match)
		if unfound := slices.Index(h.Replaced, 0); h.Hits == 0 {
			warnings = append(warnings, name+" never matched a request.")
		} else if unfound >= 0 {
			warnings = append(warnings, fmt.Sprintf("%s never found the text of replace[%d].", name, unfound))
		}
	}
	return warnings
}
