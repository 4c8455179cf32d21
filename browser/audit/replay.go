package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
)

// replayPolicy stops what interception would miss: sockets, workers and other processes' frames.
const replayPolicy = "connect-src http: https: data: blob:; worker-src 'none'; frame-src 'none'"

// pausedRequest is what is read of Fetch.requestPaused.
type pausedRequest struct {
	ID      fetch.RequestID `json:"requestId"`
	Request struct {
		URL    string `json:"url"`
		Method string `json:"method"`
	} `json:"request"`
}

// replayer answers a tab's requests from a recording.
type replayer struct {
	tab      *chrome.Target
	recorder *observe.Recorder
	answers  map[string]observe.Request // by method and URL
	lost     error                      // set if a body that matters was gone
}

// replay loads the recorded page in tab, and returns when its scripts have had the time to do what
// they did in the timed load.
func replay(ctx context.Context, tab *chrome.Target, recorder *observe.Recorder, load *diagnose.Load) error {
	p := &replayer{tab: tab, recorder: recorder, answers: map[string]observe.Request{}}
	requests, _ := recorder.Requests()
	for _, q := range requests {
		if q.Done() && q.Failure == "" && q.Type != network.ResourceTypeMedia {
			p.answers[q.Method+" "+q.URL] = q
		}
	}
	life, stop := watchLife(tab)
	defer stop()
	paused, unsubscribe := tab.Subscribe(fetch.RequestPaused.Method)
	defer unsubscribe()
	tab.EnableNetwork()
	if err := wait(ctx,
		chrome.Send(tab, network.SetBypassServiceWorker, network.SetBypassServiceWorkerParams{Bypass: true}),
		chrome.Send(tab, network.SetCacheDisabled, network.SetCacheDisabledParams{CacheDisabled: true}),
		tab.Send(fetch.CommandEnable, nil),
	); err != nil {
		return err
	}
	navigation := chrome.Send(tab, page.Navigate, page.NavigateParams{URL: load.Document().URL})
	tick := time.NewTicker(pollEvery / 2)
	defer tick.Stop()
	var asking *chrome.Pending // never waited for: the page may itself be waiting for an answer
	for lastRequest := time.Now(); p.lost == nil; {
		select {
		case <-ctx.Done():
			return errors.New("the page did not load a second time")
		case event := <-paused:
			p.answer(ctx, event)
			lastRequest = time.Now()
		case <-tick.C:
			loaded := life().loaded
			if loaded.IsZero() {
				continue
			}
			if asking == nil {
				asking = chrome.Send(tab, runtime.Evaluate, runtime.EvaluateParams{Expression: askActivity, ReturnByValue: new(true)})
			}
			select {
			case <-asking.Done():
			default:
				continue
			}
			var reply struct {
				Result struct {
					Value activity `json:"value"`
				} `json:"result"`
			}
			if err := cmp.Or(navigation.Wait(ctx, nil), asking.Wait(ctx, &reply)); err != nil {
				return err
			}
			ahead, left := reply.Result.Value, lingerFor(load)-time.Since(loaded)
			idle := min(farm.Millis(ahead.Idle), time.Since(lastRequest))
			asking = nil
			if left <= 0 || idle >= 2*pollEvery && farm.Millis(ahead.Next) > left {
				return nil
			}
		}
	}
	return p.lost
}

// lingerFor is how long a page that keeps timers is replayed after its load event: until the last of
// the timed load's scripts and long tasks, within bounds.
func lingerFor(load *diagnose.Load) time.Duration {
	var last float64
	if n := len(load.LongTasks); n > 0 {
		last = load.LongTasks[n-1].End
	}
	for _, q := range load.Network {
		if q.Type == "Script" {
			last = max(last, q.End)
		}
	}
	return min(farm.Millis(max(0, last-load.Loaded))+settleTime, quietWindow)
}

// answer gives a paused request its recorded answer, or fails it.
func (p *replayer) answer(ctx context.Context, event jsonv2.Value) {
	var e pausedRequest
	if jsonv2.Unmarshal(event, &e, jsonv2.AllowInvalidUTF8(true)) != nil {
		return
	}
	q, known := p.answers[e.Request.Method+" "+e.Request.URL]
	var body []byte
	if known && q.RedirectURL == "" && q.BodyBytes > 0 {
		var err error
		if body, err = p.recorder.Body(ctx, q.ID); err != nil && (q.Navigation || q.Type == network.ResourceTypeScript) {
			p.lost = fmt.Errorf("the browser did not keep %.200s", q.URL)
		}
		known = err == nil
	}
	if !known {
		chrome.Send(p.tab, fetch.FailRequest, fetch.FailRequestParams{RequestID: e.ID, ErrorReason: network.ErrorReasonAborted})
		return
	}
	// Chrome kept the body unpacked, and text as UTF-8.
	headers := slices.DeleteFunc(slices.Clone(q.ResponseHeaders), func(h observe.Header) bool {
		return slices.Contains([]string{"content-encoding", "content-length", "content-type", "transfer-encoding"}, strings.ToLower(h.Name))
	})
	headers = append(headers,
		observe.Header{Name: "Content-Type", Value: q.MimeType + "; charset=utf-8"},
		observe.Header{Name: "Content-Security-Policy", Value: replayPolicy})
	if q.MimeType == "application/wasm" { // which may have no parameters
		headers[len(headers)-2].Value = q.MimeType
	}
	if q.Status == 304 {
		q.Status = 200
	}
	chrome.SendResponse(p.tab, fetch.FulfillRequestParams{
		RequestID: e.ID, ResponseCode: int64(q.Status), ResponsePhrase: "Replayed", ResponseHeaders: headers.Entries(), Body: body,
	})
}
