package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	ft "slowlane/internal/farmtest"
)

// rawCDP is the smallest CDP client: one command at a time, on the first tab.
type rawCDP struct {
	*websocket.Conn
	t       *testing.T
	ctx     context.Context
	lastID  int
	session string
	// lease is the session's id, as the handshake gave it.
	lease string
}

func dialCDP(t *testing.T, url string) *rawCDP {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	t.Cleanup(cancel)
	conn, resp, err := websocket.Dial(ctx, url, nil)
	ft.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	c := &rawCDP{Conn: conn, t: t, ctx: ctx, lease: resp.Header.Get("Slowlane-Session")}
	var targets struct {
		TargetInfos []struct{ TargetID, Type string }
	}
	c.call("Target.getTargets", nil, &targets)
	for _, target := range targets.TargetInfos {
		if target.Type == "page" && c.session == "" {
			var attached struct{ SessionID string }
			c.call("Target.attachToTarget", map[string]any{"targetId": target.TargetID, "flatten": true}, &attached)
			c.session = attached.SessionID
		}
	}
	return c
}

func (c *rawCDP) call(method string, params, result any) {
	c.t.Helper()
	c.lastID++
	command, err := json.Marshal(map[string]any{"id": c.lastID, "method": method, "params": params, "sessionId": c.session})
	ft.Must(c.t, err)
	ft.Must(c.t, c.Write(c.ctx, websocket.MessageText, command))
	for {
		_, data, err := c.Read(c.ctx)
		ft.Must(c.t, err)
		reply := struct {
			ID            int
			Result, Error any
		}{Result: result}
		ft.Must(c.t, json.Unmarshal(data, &reply))
		if reply.Error != nil {
			c.t.Fatalf("%s: %v", method, reply.Error)
		} else if reply.ID == c.lastID {
			return
		}
	}
}

func (c *rawCDP) eval(expression string) any {
	c.t.Helper()
	var reply struct{ Result struct{ Value any } }
	c.call("Runtime.evaluate", map[string]any{"expression": expression, "awaitPromise": true, "returnByValue": true}, &reply)
	return reply.Result.Value
}

// awaitClose reads until the socket ends, and returns why.
func (c *rawCDP) awaitClose() error {
	for {
		if _, _, err := c.Read(c.ctx); err != nil {
			return err
		}
	}
}

func leasingURL(f *ft.Farm, query string) string {
	return "ws" + strings.TrimPrefix(f.URL(), "http") + "/chromium?token=" + ft.Token + query
}

// leaseSite has a probe page, and reveal.js, which nobody here wrote, under /reveal/.
func leaseSite() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("testdata/lease")))
	mux.HandleFunc("/agent", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.UserAgent()+" "+r.Header.Get("Accept-Language"))
	})
	mux.Handle("/reveal/", http.StripPrefix("/reveal/", http.FileServer(http.Dir("../node_modules/reveal.js"))))
	return mux
}
