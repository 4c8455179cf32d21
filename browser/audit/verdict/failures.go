package verdict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
	"slowlane/internal/weburl"
)

// maxNamed bounds the failed requests that a report names as problems, and in its warning.
const maxNamed = 5

// failure is a request that failed, with all the hops of its redirects.
type failure struct {
	hops []observe.Request
	why  string
}

func (f failure) last() observe.Request { return f.hops[len(f.hops)-1] }

func (f failure) String() string { return fmt.Sprintf("%s (%s)", Bare(f.hops[0].URL), f.why) }

// failures sorts the failed requests into those that break the page and the rest.
func (e Evidence) failures(allowed farm.RequestPatterns) (broken, others []failure) {
	chains := map[network.RequestID][]observe.Request{}
	var order []network.RequestID
	for _, q := range e.Requests {
		if chains[q.ChromeID] == nil {
			order = append(order, q.ChromeID)
		}
		chains[q.ChromeID] = append(chains[q.ChromeID], q)
	}
	settled := map[string]bool{} // URLs whose last try has been seen
	for _, id := range slices.Backward(order) {
		f := failure{hops: chains[id]}
		first := f.hops[0]
		f.why = e.whyFailed(f.hops)
		if f.why == "" && first.Canceled || settled[Bare(first.URL)] && isCode(first) {
			continue
		}
		settled[Bare(first.URL)] = true
		excused := slices.ContainsFunc(f.hops, func(q observe.Request) bool { return allowed.Match(q.Method, q.URL) })
		switch {
		case f.why == "" || excused || e.beside(first):
		case isCode(first) && slices.ContainsFunc(f.hops, e.own):
			broken = append(broken, f)
		case !strings.HasPrefix(f.last().Failure, chrome.NetDenied): // those have a warning of their own
			others = append(others, f)
		}
	}
	slices.Reverse(broken)
	slices.Reverse(others)
	return broken, others
}

// whyFailed is empty for a request that did not fail.
func (e Evidence) whyFailed(hops []observe.Request) string {
	q := hops[len(hops)-1]
	switch {
	case q.Status >= 400: // Chrome then cancels a script or style sheet
		return fmt.Sprintf("status %d", q.Status)
	case isCode(q) && q.MimeType == "text/html" && looksLikeCode(hops):
		return "answered with an HTML page"
	case q.Failure != "" && !q.Canceled:
		return q.Failure
	case isCode(q) && slices.Contains(e.Refused, hops[0].URL):
		return "refused by the browser: check its type, its integrity hash and what it imports"
	case isCode(q) && slices.ContainsFunc(e.Errors, func(t Thrown) bool { return t.Unparsed == hops[0].URL || t.Unparsed == q.URL }):
		return "it has a syntax error"
	}
	return ""
}

func isCode(q observe.Request) bool {
	return q.Type == network.ResourceTypeScript || q.Type == network.ResourceTypeStylesheet
}

// looksLikeCode tells a file that a server answered with its index or sign-in page from a script that a
// program writes, such as /config.php, which often has the type of HTML and runs all the same.
func looksLikeCode(hops []observe.Request) bool {
	path, _, _ := strings.Cut(hops[0].URL, "?")
	return len(hops) > 1 || slices.ContainsFunc([]string{".js", ".mjs", ".css"}, func(ext string) bool { return strings.HasSuffix(path, ext) })
}

func (e Evidence) own(q observe.Request) bool {
	site := weburl.Domain(q.URL)
	return site != "" && (site == weburl.Domain(e.Shown) || site == weburl.Domain(e.Asked))
}

// beside reports a request that says nothing of the page that the tab shows.
func (e Evidence) beside(q observe.Request) bool {
	earlier := q.FrameID == e.Document.FrameID && q.LoaderID != "" && q.LoaderID != e.Document.LoaderID
	return q.Navigation || earlier || strings.HasSuffix(q.URL, "/favicon.ico")
}

func brokenPage(broken []failure) (problems []farm.Problem) {
	for i, f := range broken[:min(len(broken), maxNamed)] {
		kind := "script"
		if f.hops[0].Type == network.ResourceTypeStylesheet {
			kind = "style sheet"
		}
		message := fmt.Sprintf("the page's own %s failed: %s", kind, f)
		if more := len(broken) - maxNamed; more > 0 && i == maxNamed-1 {
			message += fmt.Sprintf(", and so did %d more", more)
		}
		problems = append(problems, farm.Problem{
			Code: farm.ProblemBrokenPage, Message: message, URL: f.hops[0].URL,
			Hint: "Mend the file. If the page is whole without it, name it in expect.allow_failed.",
		})
	}
	return problems
}

// Some names the first few of a list.
func Some[T any](all []T) string {
	var names []string
	for _, one := range all[:min(len(all), maxNamed)] {
		names = append(names, fmt.Sprint(one))
	}
	if more := len(all) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
