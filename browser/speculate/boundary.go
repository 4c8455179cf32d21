package speculate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/browser/speculate/gate"
	"slowlane/browser/state"
	"slowlane/farm"
	"slowlane/farm/savedstate"
	"slowlane/internal/weburl"
)

const (
	blank = "about:blank"
	// captureWithin bounds a snapshot, which a busy page or an open transaction can hold up.
	captureWithin = time.Minute
	// maxDocument is the largest document that a snapshot keeps.
	maxDocument = 8 << 20
)

// boundary is the snapshot of a page from which branches start. It does not change.
type boundary struct {
	url    string
	moment moment
	state  *savedstate.State
	// entered holds the form values, the focus and the scroll positions, as boundary.js writes them.
	entered string
	// lines are the text of the DOM, to tell when a restored page differs.
	lines []string
	// failed holds the URLs that did not load for the forked page either.
	failed []string
	// document and its body stand in for the server's answer; body is nil if they may not.
	document observe.Request
	body     []byte
	// earlier are the writes that the page has made, and that a commit must not make again.
	earlier earlierWrites
	// lastRequest is the ID of the last request that the snapshot knows of.
	lastRequest int
}

// moment is the same for two snapshots of one document between which no step has acted on it.
type moment struct {
	document cdp.LoaderID
	url      string
	lastStep int
}

func originOf(url string) string { return cmp.Or(weburl.Origin(url), blank) }

func errUnforkable(code, format string, a ...any) *farm.Error {
	return farm.Errorf(http.StatusConflict, code, format, a...)
}

// capture takes a snapshot of p, whose scripts notice nothing of it. Warnings name what was left out.
func capture(ctx context.Context, keeper *state.Keeper, p page, tab *chrome.Target) (b *boundary, warnings []string, err error) {
	tree, err := tab.FrameTree(ctx)
	if err != nil {
		return nil, nil, err
	}
	top := tree.Frame
	b = &boundary{url: top.URL + top.Fragment}
	if top.UnreachableURL != "" || b.url != blank && farm.CheckURL(b.url) != nil {
		return nil, nil, errUnforkable(farm.CodePageNotForkable, "the tab shows no web page: %.200s", cmp.Or(top.UnreachableURL, b.url)).
			WithHint("Navigate to one first.")
	}
	requests, _ := p.observer.Network().Requests()
	for _, q := range requests {
		b.lastRequest = q.ID
		if string(q.ChromeID) == string(top.LoaderID) {
			b.document = q // the last hop of a redirect
		}
	}
	if method := b.document.Method; method != "" && method != http.MethodGet {
		return nil, nil, errUnforkable(farm.CodePageReachedByPost, "the page was reached by %s, and loading it again would repeat that", method).
			WithHint("Fork before the form is sent, or navigate to a page that a GET gives.")
	}
	if b.document.Method == "" && b.url != blank {
		warnings = append(warnings, "the request for this page is no longer on record; branches load it by GET")
	}
	var shown struct {
		Entered, Charset string
		Lines            []string
		LeftOut          int
	}
	if err := callBoundary(ctx, tab, "capture", nil, &shown); err != nil {
		return nil, nil, err
	}
	b.entered, b.lines = shown.Entered, shown.Lines
	if shown.LeftOut > 0 {
		warnings = append(warnings, fmt.Sprintf("%d form values were too large to copy", shown.LeftOut))
	}
	var more []string
	if b.state, more, err = keeper.CaptureInPlace(ctx, tab); errors.Is(err, savedstate.ErrTooLarge) {
		return nil, nil, savedstate.Refusal(err)
	} else if err != nil {
		return nil, nil, err
	}
	for _, q := range requests {
		if q.LoaderID == b.document.LoaderID && q.Failure != "" {
			b.failed = append(b.failed, q.URL)
		}
	}
	later := slices.DeleteFunc(requests, func(q observe.Request) bool { return q.ID <= b.document.ID || reads(q) })
	actions, _ := p.driver.Unmasked()
	b.moment = moment{document: top.LoaderID, url: b.url}
	for _, a := range actions {
		if a.TabID == tab.TabID && a.Action != farm.ActionWait {
			b.moment.lastStep = a.Seq
		}
	}
	b.earlier = sortWrites(b.document, later, actions)
	// Chrome gives a document's body as UTF-8, whatever it was sent in.
	if len(later) == 0 && shown.Charset == "UTF-8" && b.document.URL == top.URL {
		b.keepDocument(ctx, p, tab)
	}
	if b.body == nil && gate.PlainlyActs(b.url) {
		warnings = append(warnings, "the page's own address looks like an action, and each branch asks the server for it again")
	}
	return b, append(warnings, more...), nil
}

func reads(q observe.Request) bool {
	return (q.Method == http.MethodGet || q.Method == http.MethodHead) && !gate.PlainlyActs(q.URL) || q.Method == http.MethodOptions
}

// keepDocument keeps the page's HTML where the back button would use it again,
// and the cookies are still those that it was made for.
func (b *boundary) keepDocument(ctx context.Context, p page, tab *chrome.Target) {
	q := &b.document
	if q.Status != http.StatusOK || !q.Done() || q.Failure != "" || q.BodyBytes > maxDocument {
		return
	}
	cookies := map[string]string{}
	sent, _ := http.ParseCookie(q.RequestHeaders.Get("Cookie"))
	for _, c := range sent {
		cookies[c.Name] = c.Value
	}
	var headers observe.Headers
	for _, h := range q.ResponseHeaders {
		switch name := strings.ToLower(h.Name); {
		case name == "cache-control" && strings.Contains(strings.ToLower(h.Value), "no-store"), name == "clear-site-data":
			return
		case name == "set-cookie": // The snapshot has it already.
			if c, err := http.ParseSetCookie(h.Value); err == nil {
				cookies[c.Name] = c.Value
			}
		default:
			headers = append(headers, h)
		}
	}
	if !hasExactCookies(ctx, tab, q.URL, cookies) {
		return
	}
	if body, err := p.observer.Network().Body(ctx, q.ID); err == nil && len(body) > 0 {
		q.ResponseHeaders, b.body = headers, body
	}
}

// hasExactCookies reports whether a request to url would now carry these cookies, and no others.
func hasExactCookies(ctx context.Context, tab *chrome.Target, url string, want map[string]string) bool {
	now, err := cdp.Call(ctx, tab, network.GetCookies, network.GetCookiesParams{URLs: []string{url}})
	differs := func(c *network.Cookie) bool { return want[c.Name] != strings.Trim(c.Value, `"`) }
	return err == nil && len(now.Cookies) == len(want) && !slices.ContainsFunc(now.Cookies, differs)
}
