package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/audit/diagnose"
	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/farm"
	sleep "slowlane/internal/wait"
)

// replayPolicy stops what interception would miss: sockets, workers and other processes' frames.
const replayPolicy = "connect-src http: https: data: blob:; worker-src 'none'; frame-src 'none'"

// pausedRequest is what is read of Fetch.requestPaused.
type pausedRequest struct {
	ID      fetch.RequestID `json:"requestId"`
	Request struct {
		URL      string `json:"url"`
		Method   string `json:"method"`
		PostData string `json:"postData"`
	} `json:"request"`
}

// replayer answers a tab's requests from a recording.
type replayer struct {
	tab     *chrome.Target
	answers *recording
	stop    func()
	// lastRequest is in Unix milliseconds, and lost is set if a body that matters was gone.
	lastRequest atomic.Int64
	lost        atomic.Pointer[error]
}

// startReplay answers until stop is called.
func startReplay(ctx context.Context, tab *chrome.Target, answers *recording) (*replayer, error) {
	ctx, cancel := context.WithCancel(ctx)
	paused, unsubscribe := tab.Subscribe(fetch.RequestPaused.Method)
	var answering sync.WaitGroup
	p := &replayer{tab: tab, answers: answers, stop: func() {
		cancel()
		answering.Wait()
		unsubscribe()
	}}
	answering.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-paused:
				p.answer(ctx, event)
				p.lastRequest.Store(time.Now().UnixMilli())
			}
		}
	})
	tab.EnableNetwork()
	if err := wait(ctx,
		chrome.Send(tab, network.SetBypassServiceWorker, network.SetBypassServiceWorkerParams{Bypass: true}),
		chrome.Send(tab, network.SetCacheDisabled, network.SetCacheDisabledParams{CacheDisabled: true}),
		tab.Send(fetch.CommandEnable, nil),
	); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

// load opens the recorded page, and returns when its scripts have had the time to do what they did in the timed load.
func (p *replayer) load(ctx context.Context, load *diagnose.Load) error {
	life, stop := watchLife(p.tab)
	defer stop()
	// A redirect on the way may have set a cookie that the page reads.
	navigation := chrome.Send(p.tab, page.Navigate, page.NavigateParams{URL: p.answers.firstHop(load.DocumentID)})
	for pause := pollEvery / 4; sleep.Sleep(ctx, pause); {
		if lost := p.lost.Load(); lost != nil {
			return *lost
		}
		loaded := life().loaded
		if loaded.IsZero() {
			continue
		}
		var ahead activity
		if err := cmp.Or(navigation.Wait(ctx, nil), query(ctx, p.tab.MainWorld(), chrome.Script{Expression: askActivity}, &ahead)); err != nil && ctx.Err() == nil {
			return err
		}
		left := lingerFor(load) - time.Since(loaded)
		idle := min(farm.Millis(ahead.Idle), time.Since(time.UnixMilli(p.lastRequest.Load())))
		if ctx.Err() == nil && (left <= 0 || idle >= 2*pollEvery && farm.Millis(ahead.Next) > left) {
			return nil
		}
		pause = soonAfter(2*pollEvery-idle, pollEvery/2)
	}
	return errors.New("the page did not load a second time")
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
	q := p.answers.answerTo(e.Request.Method, e.Request.URL, e.Request.PostData)
	var body []byte
	var err error
	if q != nil && q.RedirectURL == "" && q.BodyBytes > 0 {
		if body, err = p.answers.bodyOf(ctx, q); err != nil && (q.Navigation || q.Type == network.ResourceTypeScript) {
			p.lost.Store(new(fmt.Errorf("the browser did not keep %.200s", q.URL)))
		}
	}
	if q == nil || err != nil {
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
	status := q.Status
	if status == 304 {
		status = 200
	}
	chrome.SendResponse(p.tab, fetch.FulfillRequestParams{
		RequestID: e.ID, ResponseCode: int64(status), ResponsePhrase: "Replayed", ResponseHeaders: headers.Entries(), Body: body,
	})
}
