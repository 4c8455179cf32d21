package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/client"
	"slowlane/farm/service"
	"slowlane/internal/jsonsize"
)

// A call over HTTP stops when its client hangs up, or sends notifications/cancelled to any replica. The
// SDK does neither for a server without sessions, so this file reads each message's head before it does.

// clientHeader tells one client's request ids from another's. Nothing is kept under it.
const clientHeader = "Mcp-Session-Id"

// callMeta is the member of _meta in which the stdio bridge names a call, since the SDK keeps its id from it.
const callMeta = "slowlane/call"

// sessionless is the revision of MCP from which a client cancels only by hanging up, and has no clientHeader.
const sessionless = "2026-07-28"

// head is what cancelling needs of a JSON-RPC message.
type head struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		RequestID json.RawMessage            `json:"requestId"`
		Meta      map[string]json.RawMessage `json:"_meta"`
	} `json:"params"`
}

// headsOf reads one message or a batch. The SDK answers for what is neither.
func headsOf(body []byte) []head {
	var batch []head
	if json.Unmarshal(body, &batch) == nil {
		return batch
	}
	var one head
	_ = json.Unmarshal(body, &one)
	return []head{one}
}

// requestKey holds the context of the HTTP request that carries a call.
type requestKey struct{}

func cancellable(s *service.Farm, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
		if err != nil {
			status := http.StatusBadRequest
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
				status = http.StatusRequestEntityTooLarge
			}
			http.Error(w, err.Error(), status)
			return
		}
		if jsonsize.Values(body, farm.MaxValues) > farm.MaxValues {
			http.Error(w, farm.ErrTooManyValues.Message, http.StatusRequestEntityTooLarge)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		signalOf := func(id json.RawMessage) string {
			return farm.KeyedID("cancel", access.CallerOf(r.Context()).TokenID+" "+r.Header.Get(clientHeader)+" "+string(id))
		}
		var watching sync.WaitGroup
		defer watching.Wait()
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		for _, m := range headsOf(body) {
			switch m.Method {
			case "initialize":
				w.Header().Set(clientHeader, rand.Text())
			case "notifications/cancelled":
				if err := s.Signals.Signal(ctx, signalOf(m.Params.RequestID)); err != nil {
					http.Error(w, err.Error(), http.StatusServiceUnavailable)
					return
				}
			case "tools/call":
				if named := m.Params.Meta[callMeta]; named != nil {
					m.ID = named
				} else if r.Header.Get("Mcp-Protocol-Version") >= sessionless {
					continue
				}
				cancelled, stop := s.Signals.Watch(signalOf(m.ID))
				watching.Go(func() {
					defer stop()
					select {
					case <-cancelled:
						cancel(farm.ErrCancelled)
					case <-ctx.Done():
					}
				})
			}
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), requestKey{}, ctx)))
	})
}

// withRequest ends a call with its HTTP request, and for the same cause.
func withRequest(ctx context.Context) (_ context.Context, stop func()) {
	request := ctx.Value(requestKey{}).(context.Context)
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(request, func() { cancel(context.Cause(request)) })
	return ctx, func() {
		unwatch()
		cancel(nil)
	}
}

// cancelWithin is how long the bridge gives a farm to stop a call, before it hangs up.
const cancelWithin = 2 * time.Second

// callUpstream passes a call on to the farm. If ctx ends it says so there, since hanging up would not
// stop a call that has a key.
func callUpstream(ctx context.Context, c *client.Client, upstream *sdk.ClientSession, params *sdk.CallToolParams) (*sdk.CallToolResult, error) {
	name := farm.NewID("call")
	if params.Meta == nil {
		params.Meta = sdk.Meta{}
	}
	params.Meta[callMeta] = name
	calling, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		time.AfterFunc(cancelWithin, hangUp)
		notice := fmt.Sprintf(`{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": %q}}`, name)
		if response, err := send(calling, c, http.MethodPost, c.URL()+"/mcp", notice); err == nil {
			_ = response.Body.Close()
		}
	})()
	return upstream.CallTool(calling, params)
}

// send makes a request that the farm's client has no method for.
func send(ctx context.Context, c *client.Client, method, address, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	response, err := c.HTTP().Do(req)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the farm answered %s", response.Status)
	}
	return response, err
}
