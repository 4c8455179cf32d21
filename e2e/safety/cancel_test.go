package safety

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	ft "slowlane/internal/farmtest"
)

// postMCP returns the whole reply, or nothing if ctx ends first.
func postMCP(ctx context.Context, farmURL, client, message string) (reply string, header http.Header) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, farmURL+"/mcp", strings.NewReader(message))
	req.Header = http.Header{
		"Authorization": {"Bearer " + ft.Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Protocol-Version": {"2025-11-25"}, "Mcp-Session-Id": {client},
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", nil
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body), response.Header
}

func TestACancelledCallDoesNothingMore(t *testing.T) {
	f, s := ft.API(t), serve(t, shopPages)
	f.Worker()
	first := f.URL()
	f.Serve("api")
	session := f.Lease(fmt.Sprintf(`{"url": %q}`, s.URL))
	_, header := postMCP(t.Context(), first, "", initialize)
	client := header.Get("Mcp-Session-Id")
	stdio := startAgent(t, f.Env()...)

	const pause = 3 * time.Second
	for i, c := range []struct {
		name, key string
		overStdio bool
		cancel    func(id int, hangUp func())
		goesOn    bool
	}{
		{name: "on-another-replica", cancel: func(id int, _ func()) { postMCP(t.Context(), f.URL(), client, cancellation(id)) }},
		{name: "with-a-key", key: "a", cancel: func(id int, _ func()) { postMCP(t.Context(), f.URL(), client, cancellation(id)) }},
		{name: "by-hanging-up", cancel: func(_ int, hangUp func()) { hangUp() }},
		{name: "over-stdio", key: "b", overStdio: true, cancel: func(id int, _ func()) { stdio.send(cancellation(id)) }},
		{name: "by-another-client", goesOn: true, cancel: func(id int, _ func()) { postMCP(t.Context(), f.URL(), "other", cancellation(id)) }},
		{name: "hanging-up-with-a-key", key: "c", goesOn: true, cancel: func(_ int, hangUp func()) { hangUp() }},
	} {
		id := i + 1
		message := toolCall(id, "interact", fmt.Sprintf(`{"session_id": %q, "request_key": %q, "steps": [{"action": "eval", "value": "void fetch('/began/%s')"}, `+
			`{"action": "wait", "value": "%d"}, {"action": "eval", "value": "void fetch('/order/%[3]s')"}]}`, session.ID, c.key, c.name, pause.Milliseconds()))
		ctx, hangUp := context.WithCancel(t.Context())
		var calling sync.WaitGroup
		if c.overStdio {
			stdio.send(message)
		} else {
			calling.Go(func() { postMCP(ctx, first, client, message) })
		}
		s.await(t, "/began/"+c.name)
		c.cancel(id, hangUp)
		// Calls take turns, so this one ends after the other has, in whichever way.
		f.Request("POST", "/v1/sessions/"+session.ID+"/steps", `{"steps": [{"action": "eval", "value": "fetch('/').then(() => 0)"}]}`)
		if s.saw("/order/"+c.name) != c.goesOn {
			t.Errorf("%s: the order was placed: %v", c.name, !c.goesOn)
		}
		hangUp()
		calling.Wait()
	}
}

func TestInterruptingAnAuditStopsItOnTheFarm(t *testing.T) {
	f, s := ft.Up(t), serve(t, nil)
	command := ft.Start(t, f.Env(), ft.Binary(), "audit", s.URL+"/never", "--timeout-s", "180")
	s.await(t, "/never")
	command.Stop()
	if _, list := f.Request("GET", "/v1/audits", ""); !strings.Contains(list, `"error":"cancelled"`) {
		t.Fatalf("the audits are %s", list)
	}
	ft.Eventually(t, func() error {
		if health, err := f.Health(t.Context()); err != nil || health.Queue.Running > 0 {
			return fmt.Errorf("its browser goes on: %w", err)
		}
		return nil
	})
}
