package farm

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// MeasuringRules is the version of the rules by which a run is measured. It grows when the same page under the
// same conditions would give other numbers, so that a comparison can say when its two sides differ in this.
// A stored run that names none was measured by version 1.
const MeasuringRules = 2

// The codes of a run's problems.
const (
	// ProblemWrongPage says that the load ended on another site or on a sign-in page, or missed Expect.
	ProblemWrongPage = "wrong_page"
	// ProblemBrokenPage says that a script or style sheet of the page's own site failed.
	ProblemBrokenPage = "broken_page"
)

// Problem says why a run's numbers are not those of the page that was asked for. It fails every gate.
type Problem struct {
	Code    string `json:"code" enum:"wrong_page,broken_page"`
	Message string `json:"message"`
	URL     string `json:"url,omitempty" doc:"The page that the load ended on, or the request that failed"`
	Hint    string `json:"hint,omitempty" doc:"What to do about it"`
}

func (p Problem) String() string { return p.Code + ": " + p.Message }

var numbers = regexp.MustCompile(`\d+`)

// Gist is a message without its numbers, in which the same finding differs from run to run.
func Gist(message string) string { return numbers.ReplaceAllString(message, "0") }

// maxExpectPatterns bounds each list of an Expect.
const maxExpectPatterns = 100

// Expect says what the right page looks like, and which of its requests do not matter.
type Expect struct {
	URL            string   `json:"url,omitempty" doc:"Where the load must end: a whole URL, or a path that starts with /; * stands for any text"`
	Text           string   `json:"text,omitempty" doc:"Text that the page must show, in any case"`
	Selector       string   `json:"selector,omitempty" doc:"A CSS selector that must match a visible element"`
	Status         int      `json:"status,omitempty" doc:"The status that the document must have, such as 404 for an app on a static host"`
	AllowFailed    []string `json:"allow_failed,omitempty" doc:"Patterns of requests that may fail, such as /legacy/*; at most 100"`
	IgnoreRequests []string `json:"ignore_requests,omitempty" doc:"Patterns of requests that a run does not wait for, such as POST /poll; at most 100"`
}

// Check refuses an Expect that can never be judged. A nil one asks for nothing.
func (e *Expect) Check() error {
	switch {
	case e == nil:
		return nil
	case max(len(e.URL), len(e.Selector), len(e.Text)) > maxGoalText:
		return Invalid("expect is too long").WithHint("Its url, text and selector have at most %d bytes each.", maxGoalText)
	case e.Text != "" && strings.TrimSpace(e.Text) == "":
		return Invalid("expect.text is blank").WithHint("Give words that the page is to show.")
	case e.URL != "" && !goalURL.MatchString(e.URL):
		return Invalid("expect.url is %.100q", e.URL).WithHint("Give a whole URL or a path that starts with /, with * for any text: /orders/*.")
	case e.Status != 0 && (e.Status < 200 || e.Status > 599):
		return Invalid("expect.status must be from 200 to 599, not %d", e.Status).WithHint("Give the HTTP status of the page's document.")
	}
	return cmp.Or(checkExpectPatterns("allow_failed", e.AllowFailed), checkExpectPatterns("ignore_requests", e.IgnoreRequests))
}

func checkExpectPatterns(field string, patterns []string) error {
	if len(patterns) > maxExpectPatterns {
		return Invalid("expect.%s has %d patterns, and at most %d are taken", field, len(patterns), maxExpectPatterns).WithHint("Let * stand for what they differ in.")
	}
	for _, pattern := range patterns {
		if _, err := ParseRequestPattern(pattern); err != nil {
			return At(err, "expect.%s", field)
		}
	}
	return nil
}

// MatchesURL reports whether address is where the load must end.
func (e Expect) MatchesURL(address string) bool { return matchesGoalURL(e.URL, address) }

// ContainsWords reports whether a page's text has the words, whatever their case and the space between them.
func ContainsWords(text, words string) bool {
	fold := func(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), " ")) }
	return strings.Contains(fold(text), fold(words))
}

// RequestPatterns is a list of parsed patterns.
type RequestPatterns []RequestPattern

// ParseRequestPatterns reads patterns that have passed their check.
func ParseRequestPatterns(patterns []string) (parsed RequestPatterns) {
	for _, text := range patterns {
		if p, err := ParseRequestPattern(text); err == nil {
			parsed = append(parsed, p)
		}
	}
	return parsed
}

// Match reports whether a request fits any of the patterns.
func (ps RequestPatterns) Match(method, address string) bool {
	if len(ps) == 0 {
		return false
	}
	u, err := url.Parse(address)
	return err == nil && slices.ContainsFunc(ps, func(p RequestPattern) bool { return p.Matches(method, u) })
}
