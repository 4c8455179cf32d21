package audit

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/network"

	"slowlane/browser/observe"
	"slowlane/browser/sourcemap"
)

// maxKeptBodies bounds the bodies that are kept of a load, and again of its steps, for when the tab has moved on.
const maxKeptBodies = 64 << 20

// recording is the answers that a run's page has got, in order.
type recording struct {
	answers []*answer
}

type answer struct {
	observe.Request
	body func(context.Context) ([]byte, error)
	used bool
}

// add takes the requests that a recorder has seen answered. A script may have left the page without reading its answer.
func (r *recording) add(recorder *observe.Recorder) {
	requests, _ := recorded(recorder)
	for _, q := range requests {
		if whole := q.Done() && q.Failure == ""; (whole || byScript(&q) && q.Status != 0) && q.Type != network.ResourceTypeMedia && overNetwork(&q) {
			r.answers = append(r.answers, &answer{Request: q, body: func(ctx context.Context) ([]byte, error) { return recorder.Body(ctx, q.ID) }})
		}
	}
}

// rewind makes every answer the next in its turn again.
func (r *recording) rewind() {
	for _, a := range r.answers {
		a.used = false
	}
}

// keepBodies copies the bodies out of the page, which drops them when it navigates. Images come last.
func (r *recording) keepBodies(ctx context.Context) {
	room := int64(maxKeptBodies)
	for _, images := range []bool{false, true} {
		for _, a := range r.answers {
			if (a.Type == network.ResourceTypeImage) == images && a.BodyBytes > 0 && a.BodyBytes <= room {
				body, err := a.body(ctx)
				a.body, room = func(context.Context) ([]byte, error) { return body, err }, room-int64(len(body))
			}
		}
	}
}

// bodyOf returns an answer's body. Chrome keeps none for an answer from its cache, once the page has moved on, so
// that of an earlier answer from the same address stands in.
func (r *recording) bodyOf(ctx context.Context, a *answer) ([]byte, error) {
	body, err := a.body(ctx)
	for _, other := range slices.Backward(r.answers) {
		if len(body) > 0 || a.Cache == "" && a.Status != http.StatusNotModified {
			break
		}
		if other != a && other.URL == a.URL && other.Method == a.Method {
			body, err = other.body(ctx)
		}
	}
	return body, err
}

// firstHop is the address at which the request with an id began.
func (r *recording) firstHop(id string) string {
	if i := slices.IndexFunc(r.answers, func(a *answer) bool { return string(a.ChromeID) == id }); i >= 0 {
		return r.answers[i].URL
	}
	return ""
}

// answerTo picks among the answers for a method and a path, or gives nil. A query or a body may hold a time or a
// random number, so they need not match, but those that do come first. Among equals each is used in its turn.
func (r *recording) answerTo(method, url, postData string) (best *answer) {
	path, _, _ := strings.Cut(url, "?")
	bestFit := 0
	for _, a := range r.answers {
		if own, _, _ := strings.Cut(a.URL, "?"); a.Method != method || own != path {
			continue
		}
		fit := 1
		for i, same := range []bool{!a.used, string(a.PostData) == postData, a.URL == url} {
			if same {
				fit += 1 << i
			}
		}
		if fit > bestFit || fit == bestFit && a.used {
			best, bestFit = a, fit
		}
	}
	if best != nil {
		best.used = true
	}
	return best
}

// script finds the last script that V8 may know by an address.
func (r *recording) script(address string) (sourcemap.Served, bool) {
	for i, a := range slices.Backward(r.answers) {
		if a.IsScript(address) {
			body := func(ctx context.Context) ([]byte, error) { return r.bodyOf(ctx, a) }
			return sourcemap.Served{ID: i, URL: a.URL, MapHeader: a.MapHeader(), Body: body}, true
		}
	}
	return sourcemap.Served{}, false
}
