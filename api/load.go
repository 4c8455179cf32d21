package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/access"
)

// What one token may have under way at one replica. Its rate alone bounds none of
// it, as a call may last for hours. The admin has no such limits.
const (
	// maxOpenCalls comes on top of the token's quotas of sessions, each of which may hold a connection.
	maxOpenCalls = 1000
	// maxOpenBodyBytes bounds the bodies in memory, and maxOpenUploadBytes the files on their way to the disk.
	maxOpenBodyBytes   = 256 << 20
	maxOpenUploadBytes = 1 << 30

	maxBatch = 32
	// maxMCPBody is what the MCP handler takes too: a 32 MiB upload as base64.
	maxMCPBody = farm.MaxUploadBytes * 3 / 2
)

// load is an amount of open calls.
type load struct{ calls, bodyBytes, uploadBytes int }

// loads holds the load of each token that has a call open.
type loads struct {
	most load

	mu   sync.Mutex
	open map[loadKey]*load
}

// loadKey counts viewers apart, as the rate does. holder is a token, or the session of a key that the admin was shown.
type loadKey struct {
	holder  string
	viewers bool
}

func newLoads() *loads {
	return &loads{most: load{maxOpenCalls, maxOpenBodyBytes, maxOpenUploadBytes}, open: map[loadKey]*load{}}
}

func errTooManyCalls(format string, args ...any) error {
	return farm.Errorf(http.StatusTooManyRequests, farm.CodeTooManyCalls, format, args...).WithHint("Try again when some of them have ended, under a new key if this call had one.")
}

// enter counts c's request, and its body as that is read, until leave is called.
func (l *loads) enter(c echo.Context, who access.Caller) (leave func(), err error) {
	if who.Admin() {
		return func() {}, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := loadKey{cmp.Or(who.TokenID, who.Session), who.ViewOnly}
	held := cmp.Or(l.open[key], &load{})
	if held.calls >= l.most.calls+who.Quotas.Sessions+who.Quotas.Queued {
		return nil, errTooManyCalls("this token has %d calls open", held.calls)
	}
	held.calls++
	l.open[key] = held
	body := &countedBody{ReadCloser: c.Request().Body, mu: &l.mu, total: &held.bodyBytes, most: l.most.bodyBytes}
	if c.Path() == artifactsPath {
		body.total, body.most = &held.uploadBytes, l.most.uploadBytes
	}
	c.Request().Body = body
	c.SetRequest(c.Request().WithContext(access.WithMeter(c.Request().Context(), func(bytes int) error { return l.hold(key, bytes) })))
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		*body.total -= body.counted
		held.calls--
		l.keep(key, held)
	}, nil
}

// hold counts with the bodies what a token's work keeps in memory, which may outlast its call.
func (l *loads) hold(key loadKey, bytes int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := cmp.Or(l.open[key], &load{})
	if bytes > 0 && held.bodyBytes+bytes > l.most.bodyBytes {
		return errTooManyCalls("this token's open calls, with the files and sitemaps that they name, are over %d MiB together", l.most.bodyBytes>>20)
	}
	held.bodyBytes += bytes
	l.keep(key, held)
	return nil
}

// keep needs mu.
func (l *loads) keep(key loadKey, held *load) {
	l.open[key] = held
	if held.calls == 0 && held.bodyBytes == 0 {
		delete(l.open, key)
	}
}

// countedBody adds what is read to a total that mu guards, and fails if that would pass most.
type countedBody struct {
	io.ReadCloser
	mu            *sync.Mutex
	total         *int
	counted, most int
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	if *b.total+n > b.most {
		*b.total, b.counted = *b.total-b.counted, 0 // at once, so that the other calls can finish
		return 0, errTooManyCalls("the bodies of this token's open calls are over %d MiB together", b.most>>20)
	}
	*b.total, b.counted = *b.total+n, b.counted+n
	return n, err
}

// batchCounted charges a token for each message of a JSON-RPC batch, which older revisions of MCP allow.
func (s *Server) batchCounted(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		who := access.CallerOf(c.Request().Context())
		if who.Admin() || c.Request().Method != http.MethodPost {
			return next(c)
		}
		body, err := readBody(c, maxMCPBody)
		if err != nil {
			return err
		}
		messages, err := batchSize(body)
		if err != nil {
			return err
		}
		for range messages - 1 { // The request has paid for the first.
			if err := s.spend(c, who); err != nil {
				return err
			}
		}
		c.Request().Body = io.NopCloser(bytes.NewReader(body))
		return next(c)
	}
}

// batchSize is 0 for what is no batch.
func batchSize(body []byte) (messages int, err error) {
	dec := json.NewDecoder(bytes.NewReader(body))
	if first, _ := dec.Token(); first != json.Delim('[') {
		return 0, nil
	}
	for ; dec.More(); messages++ {
		if messages == maxBatch {
			return 0, farm.Invalid("the batch has more than %d messages", maxBatch).WithHint("Send fewer at once.")
		}
		if err := dec.Decode(new(json.RawMessage)); err != nil {
			return 0, farm.Errorf(http.StatusBadRequest, farm.CodeInvalidJSON, "the batch is not JSON: %v", err).WithHint("Send a list of messages.")
		}
	}
	return messages, nil
}
