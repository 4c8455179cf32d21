package gate

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"

	"slowlane/browser/chrome"
	"slowlane/browser/speculate/cache"
)

// stallWithin is how long others wait for a body of which the page gets nothing more.
const stallWithin = 10 * time.Second

var errNoCopy = errors.New("the page has no whole copy of the body")

// delivery is how much of a response its page has received. Its fields are guarded by the Network's mu.
type delivery struct {
	bytes int64          // decoded
	to    *chrome.Target // set once the body is whole
	moved chan struct{}  // holds a token after a change
}

// isSized reports whether a response's head tells how large its decoded body is.
func isSized(h http.Header) bool {
	return h.Get("Content-Length") != "" && h.Get("Content-Encoding")+h.Get("Transfer-Encoding") == ""
}

// passAndCopy lets a response go on to its page, and returns its body. Chrome hands a paused
// response over whole or not at all, so one of unknown size goes first, and is measured on its way.
func (n *Network) passAndCopy(r *request, m *miss, h http.Header) ([]byte, error) {
	if isSized(h) {
		defer n.pass(r)
		return n.pausedBody(m, r.ID)
	}
	n.pass(r)
	return n.deliveredBody(m)
}

// pausedBody waits for a whole body. Chrome takes no other command for the request meanwhile,
// so an abandoned miss waits on, although nobody waits for it.
func (n *Network) pausedBody(m *miss, id string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(n.life, missWithin)
	defer cancel()
	if m.life.Err() != nil {
		return nil, m.life.Err()
	}
	got, err := cdp.Call(ctx, n.Browser.Root(), fetch.GetResponseBody, fetch.GetResponseBodyParams{RequestID: fetch.RequestID(id)})
	return got.Body, err
}

// deliveredBody waits until the page has the whole body, and takes it from there unless it is too large.
func (n *Network) deliveredBody(m *miss) ([]byte, error) {
	var d delivery
	for d.to == nil {
		select {
		case <-m.delivery.moved:
		case <-time.After(stallWithin):
			return nil, errNoCopy
		case <-m.life.Done():
			return nil, m.life.Err()
		}
		n.mu.Lock()
		d = m.delivery
		n.mu.Unlock()
		if d.bytes > cache.MaxBody {
			return nil, errNoCopy
		}
	}
	ctx, cancel := context.WithTimeout(m.life, seedWithin)
	defer cancel()
	got, err := cdp.Call(ctx, d.to, network.GetResponseBody, network.GetResponseBodyParams{RequestID: network.RequestID(m.networkID)})
	// Chrome hands text over as UTF-8 without a BOM. If that changed it, its length has changed too.
	if err != nil || int64(len(got.Body)) != d.bytes {
		return nil, cmp.Or(err, errNoCopy)
	}
	return got.Body, nil
}

// delivered notes that a page has received more of a response. wholeIn is nil until that is all of it.
func (n *Network) delivered(networkID string, bytes int64, wholeIn *chrome.Target) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.misses {
		if d := &m.delivery; m.networkID == networkID {
			d.bytes, d.to = d.bytes+bytes, cmp.Or(wholeIn, d.to)
			if len(d.moved) == 0 {
				d.moved <- struct{}{}
			}
		}
	}
}
