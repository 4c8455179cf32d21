// Package verdict decides whether a load showed the page that was asked for, and showed it whole. A
// sign-in wall or a page without its script is fast, and must not pass for the real one. It does no I/O.
package verdict

import (
	"cmp"
	_ "embed"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"slowlane/browser/observe"
	"slowlane/farm"
	"slowlane/internal/clip"
	"slowlane/internal/weburl"
)

// maxQuoted bounds what a message quotes of a page.
const maxQuoted = 200

// PlaceholderScript is an expression that gives Evidence.Placeholder.
//
//go:embed placeholder.js
var PlaceholderScript string

// Thrown is an uncaught error.
type Thrown struct {
	// Place is where it was thrown, in words; Line and Column count from 0.
	Text, Place  string
	Script       string
	Line, Column int
	// Unparsed is the URL of the script, if the error says that it is not JavaScript.
	Unparsed string
}

// Evidence is what was seen of a load once it had ended.
type Evidence struct {
	// Asked is the URL that the run was given, and Shown the address of the tab.
	Asked, Shown string
	// Document is the request for what the tab shows, and Requests are all of the load's, in order.
	Document observe.Request
	Requests []observe.Request
	// Refused lists the scripts and style sheets that the page got an error event for.
	Refused []string
	// Errors are the page's uncaught errors.
	Errors []Thrown
	// Placeholder is all that the page shows, if that only says that it is loading.
	Placeholder string
	// Looks describe the top document, and then its frames. There are none if the page did not answer.
	Looks []Look
	// HasText and HasSelector say whether the page shows what Expect names.
	HasText, HasSelector bool
}

// Judge lists what makes the load's numbers those of another page, and what is only worth knowing.
func Judge(e Evidence, expect farm.Expect) (problems []farm.Problem, warnings []string) {
	if wrong, ok := e.wrongPage(expect); ok {
		wrong.Code, wrong.URL = farm.ProblemWrongPage, e.Shown
		problems = append(problems, wrong)
	}
	broken, others := e.failures(farm.ParseRequestPatterns(expect.AllowFailed))
	problems = append(problems, brokenPage(broken)...)
	if len(broken) == 0 && len(e.Errors) > 0 && e.Placeholder != "" {
		problems = append(problems, e.crashed())
	}
	if len(others) > 0 {
		warnings = append(warnings, someFailed(others))
	}
	if len(e.Errors) > 0 {
		warnings = append(warnings, Uncaught(e.Errors))
	}
	return problems, warnings
}

// JudgeStep is Judge for the requests of a step. A page that it led to must have been there.
func JudgeStep(name string, e Evidence, expect farm.Expect) (problems []farm.Problem, warnings []string) {
	for _, q := range e.Requests {
		if q.Navigation && !q.Canceled {
			e.Document = q
		}
	}
	allowed := farm.ParseRequestPatterns(expect.AllowFailed)
	broken, others := e.failures(allowed)
	problems = brokenPage(broken)
	page := failure{hops: []observe.Request{e.Document}}
	if page.why = e.whyFailed(page.hops); page.why != "" && e.Document.Status != cmp.Or(expect.Status, -1) && !allowed.Match(e.Document.Method, e.Document.URL) {
		problems = append(problems, farm.Problem{
			Code: farm.ProblemBrokenPage, URL: e.Document.URL, Message: "the page did not load: " + page.String(),
			Hint: "If that is as it should be, name it in expect.allow_failed.",
		})
	}
	for i := range problems {
		problems[i].Message = "in " + name + ", " + problems[i].Message
	}
	if len(others) > 0 {
		warnings = []string{"In " + name + ", " + someFailed(others)}
	}
	return problems, warnings
}

func someFailed(requests []failure) string {
	return fmt.Sprintf("%s failed: %s.", english.Plural(len(requests), "request", ""), Some(requests))
}

// Uncaught is the warning for errors, of which there is at least one.
func Uncaught(all []Thrown) string {
	return fmt.Sprintf("The page had %s. The first was: %s", english.Plural(len(all), "uncaught error", ""), all[0])
}

func (t Thrown) String() string {
	if t.Place == "" {
		return clip.End(t.Text, maxQuoted)
	}
	return clip.End(t.Text, maxQuoted) + " (" + clip.Middle(t.Place, maxQuoted) + ")"
}

// wrongPage gives the plainest reason why this is not the page that was asked for.
func (e Evidence) wrongPage(expect farm.Expect) (farm.Problem, bool) {
	shown, standIn := Bare(e.Shown), e.standIn(expect)
	namesSite := expect.URL != "" && !strings.HasPrefix(expect.URL, "/")
	var message, hint string
	switch {
	case expect.URL != "" && !expect.MatchesURL(e.Shown):
		message, hint = fmt.Sprintf("the load ended on %s, and expect.url is %.200s", shown, expect.URL), hintLogin
	case e.ledToSignIn(expect):
		message = "the load ended on a sign-in page, " + shown
		hint = hintLogin + " If this is the right page, set expect.selector to its field or button, such as input[type=password]."
		if e.moved() {
			hint = hintLogin + " To measure the sign-in page itself, ask for its own URL, or name it in expect.url."
		}
	case weburl.Domain(e.Shown) != weburl.Domain(e.Asked) && !namesSite:
		message, hint = "the load ended on another site, "+shown, hintLogin+" If that site is the right one, give its whole URL in expect.url."
	case standIn != "":
		message = fmt.Sprintf("the load ended on %s, %s", standIn, shown)
		hint = "Pass the state_id or headers that get past it. If this is the right page, name its words in expect.text."
	case expect.Status != 0 && e.status() != expect.Status:
		message, hint = fmt.Sprintf("%s answered with status %d, and expect.status is %d", shown, e.status(), expect.Status), hintLook
	case expect.Text != "" && !e.HasText:
		message, hint = fmt.Sprintf("%s did not show the text %.200q when it had gone quiet", shown, expect.Text), hintLook
	case expect.Selector != "" && !e.HasSelector:
		message, hint = fmt.Sprintf("%s shows no element that matches %.200q", shown, expect.Selector), hintLook
	}
	return farm.Problem{Message: message, Hint: hint}, message != ""
}

const (
	hintLogin = "If the page needs a login, pass state_id or headers."
	hintLook  = "Open the page in a session to see what it shows."
)

// crashed is the problem of a page whose script stopped before it had drawn anything.
func (e Evidence) crashed() farm.Problem {
	return farm.Problem{
		Code: farm.ProblemBrokenPage, URL: e.Shown, Hint: hintLook,
		Message: fmt.Sprintf("the page shows only %q, after an uncaught error: %s", e.Placeholder, e.Errors[0]),
	}
}

// status is the document's. A cached copy that the server confirmed counts as the copy.
func (e Evidence) status() int {
	if e.Document.Status == 304 {
		return 200
	}
	return e.Document.Status
}

// Bare shortens an address for a message. Queries are left out, since they often hold tokens.
func Bare(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return clip.End(address, maxQuoted)
}
