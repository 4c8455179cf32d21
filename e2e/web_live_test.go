package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image/jpeg"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/remote"
	"github.com/coder/websocket"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// watcher is a client of the live view's WebSocket, written from its documentation.
type watcher struct {
	*websocket.Conn
	t      *testing.T
	ctx    context.Context
	frames int
}

func liveSocketOf(link string) string {
	return strings.NewReplacer("http://", "ws://", "/live/", "/v1/sessions/", "#", "/live?").Replace(link)
}

func watchLive(t *testing.T, link string) *watcher {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, liveSocketOf(link), nil)
	ft.Must(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(-1)
	return &watcher{Conn: conn, t: t, ctx: ctx}
}

func (w *watcher) send(message string) {
	w.t.Helper()
	ft.Must(w.t, w.Write(w.ctx, websocket.MessageText, []byte(message)))
}

// next returns an event, or for a frame an event of the type "green" or "frame". It sends no ack.
func (w *watcher) next() (e farm.LiveEvent) {
	w.t.Helper()
	kind, data, err := w.Read(w.ctx)
	ft.Must(w.t, err)
	if kind == websocket.MessageText {
		ft.Must(w.t, json.Unmarshal(data, &e))
		return e
	}
	w.frames++
	picture, err := jpeg.Decode(bytes.NewReader(data))
	ft.Must(w.t, err)
	if r, g, _, _ := picture.At(picture.Bounds().Dx()/2, picture.Bounds().Dy()/2).RGBA(); r < 0x2800 && g > 0x9600 {
		return farm.LiveEvent{Type: "green"}
	}
	return farm.LiveEvent{Type: "frame"}
}

func (w *watcher) until(eventType string) farm.LiveEvent {
	w.t.Helper()
	for {
		if e := w.next(); e.Type == eventType {
			return e
		}
	}
}

func (w *watcher) untilTitle(title string) {
	w.t.Helper()
	for {
		for _, tab := range w.until("state").State.Tabs {
			if tab.Current && strings.Contains(tab.Title, title) {
				return
			}
		}
	}
}

func testLiveSocket(t *testing.T, f *ft.Farm) {
	site := httptest.NewServer(http.FileServer(http.Dir("testdata/web")))
	t.Cleanup(site.Close)
	s := f.Lease(`{"url": "` + site.URL + `/clock.html"}`)
	eval := func(t *testing.T, script string) string {
		t.Helper()
		reply, err := f.Steps(t.Context(), s.ID, farm.StepsRequest{Steps: []farm.Step{{Action: "eval", Value: farm.StepValue(script)}}, Snapshot: "none"})
		ft.Must(t, errors.Join(err, reply.Err()))
		return fmt.Sprint(reply.Results[0].Value)
	}

	t.Run("a slow viewer holds nothing up, and gets the newest frame", func(t *testing.T) {
		slow, fast := watchLive(t, s.ViewURL), watchLive(t, s.ViewURL)
		slow.until("frame")
		eval(t, "void animate(30)")
		ackUntilGreen := func(w *watcher) {
			for e := w.next(); e.Type != "green"; e = w.next() {
				if e.Type == "frame" {
					w.send(`{"type": "ack"}`)
				}
			}
		}
		ackUntilGreen(fast)
		slow.send(`{"type": "ack"}`)
		// Chrome may deliver an older frame last, until the cast settles, so one ack is not always enough.
		ackUntilGreen(slow)
		if slow.frames > 5 {
			t.Errorf("the slow viewer got %d frames, and the fast one %d", slow.frames, fast.frames)
		}
	})

	t.Run("a view key does not steer", func(t *testing.T) {
		eval(t, `void (window.seen = [], ["mousedown", "mouseup", "keydown", "keyup"].forEach((type) => addEventListener(type, () => seen.push(type))))`)
		viewer := watchLive(t, s.ViewURL)
		for _, input := range []string{
			`{"type": "mouse", "action": "down", "x": 0.5, "y": 0.5}`, `{"type": "key", "action": "down", "key": "a"}`, `{"type": "text", "text": "a"}`,
			`{"type": "navigate", "url": "` + site.URL + `/shop.html"}`, `{"type": "reload"}`, `{"type": "tab_close", "tab_id": 1}`, `{"type": "dialog", "action": "accept"}`,
		} {
			viewer.send(input)
			if viewer.until("error").Error.Code != "view_only" {
				t.Errorf("%s was not refused as view_only", input)
			}
		}
		if seen := eval(t, "seen.length"); seen != "0" {
			t.Errorf("the page saw %s events", seen)
		}
		for _, link := range []string{s.ViewURL + "x", strings.Split(s.LiveURL, "=")[0] + "="} {
			if _, resp, err := websocket.Dial(t.Context(), liveSocketOf(link), nil); err == nil || resp.StatusCode != http.StatusUnauthorized {
				t.Errorf("a wrong key gave %v", err)
			}
		}
	})

	t.Run("bad input is named, and what a viewer held is let go", func(t *testing.T) {
		w := watchLive(t, s.LiveURL)
		w.until("green")
		for input, want := range map[string]string{
			`{"type": "navigate", "url": "file:///etc/hostname"}`: "http(s)", `{"type": "navigate", "url": "javascript:1"}`: "http(s)",
			`{"type": "mouse", "action": "down", "x": 1.5}`: "off the screen", `{"type": "mouse"}`: "action of mouse", `{"type": "touch", "action": "down"}`: "0 points",
			`{"type": "shake"}`: "shake", `{"type": "text", "txet": "a"}`: "txet", `{"type": "tab", "tab_id": 9}`: "no tab 9", `[`: "JSON",
		} {
			w.send(input)
			if e := w.until("error").Error; !strings.Contains(e.Message, want) || e.Hint == "" {
				t.Errorf("%s gave %+v", input, e)
			}
		}
		w.send(`{"type": "mouse", "action": "down", "x": 0.5, "y": 0.5}`)
		w.send(`{"type": "key", "action": "down", "key": "Shift", "code": "ShiftLeft", "key_code": 16}`)
		ft.Must(t, w.Close(websocket.StatusNormalClosure, ""))
		ft.Eventually(t, func() error {
			if seen := eval(t, "seen.toSorted().join()"); !strings.Contains(seen, "keydown,keyup,mousedown,mouseup") {
				return fmt.Errorf("the page saw %s", seen)
			}
			return nil
		})
	})

	t.Run("it follows the active tab, and ends with the reason", func(t *testing.T) {
		w := watchLive(t, s.ViewURL)
		w.untilTitle("Clock")
		_, err := f.Steps(t.Context(), s.ID, farm.StepsRequest{Steps: []farm.Step{{Action: "tab_new", Value: farm.StepValue(site.URL + "/shop.html")}}})
		ft.Must(t, err)
		w.untilTitle("Fernweh")
		f.Request(http.MethodDelete, "/v1/sessions/"+s.ID, "")
		for err == nil {
			_, _, err = w.Read(w.ctx)
		}
		if closed, _ := errors.AsType[websocket.CloseError](err); closed.Reason != "session ended: released" {
			t.Errorf("the socket ended with %v", err)
		}
	})

	t.Run("it follows a raw client, and watching is activity", func(t *testing.T) {
		const idle = 3 * time.Second
		s := f.Lease(fmt.Sprintf(`{"idle_s": %g}`, idle.Seconds()))
		w := watchLive(t, s.ViewURL)
		ctx, release := remote.NewAllocator(w.ctx, s.CDPURL, remote.NoModifyURL)
		defer release()
		ctx, closeTab := chromedp.NewContext(ctx)
		defer closeTab()
		ft.Must(t, chromedp.Do(ctx, chromedp.Navigate(site.URL+"/shop.html")))
		w.untilTitle("Fernweh")
		time.Sleep(idle + time.Second) // What is tested is that nothing happens.
		f.AwaitState(s.ID, farm.StateReady)
		_ = w.CloseNow()
		if ended := f.AwaitState(s.ID, farm.StateEnded); ended.EndReason != farm.EndIdle {
			t.Errorf("unwatched, the session ended as %s", ended.EndReason)
		}
	})
}

func testAuditList(t *testing.T, f *ft.Farm) {
	site := httptest.NewServer(http.FileServer(http.Dir("testdata/web")))
	defer site.Close()
	call := func(token, method, path, body string, out any) {
		t.Helper()
		resp, reply := f.Request(method, path, body, "Authorization", "Bearer "+token, "Idempotency-Key", body)
		if err := json.Unmarshal([]byte(reply), out); err != nil || resp.StatusCode >= http.StatusBadRequest {
			t.Fatalf("%s %s gave %s: %s", method, path, resp.Status, reply)
		}
	}
	var ours, theirs struct{ Token string }
	call(ft.Token, http.MethodPost, "/v1/tokens", `{"owner": "ours"}`, &ours)
	call(ft.Token, http.MethodPost, "/v1/tokens", `{"owner": "theirs"}`, &theirs)
	var audit farm.Audit
	for range 2 { // The second is a retry, and must not be listed.
		call(ours.Token, http.MethodPost, "/v1/audits", `{"url": "`+site.URL+`/shop.html", "network": "No Throttle", "cpu_rate": 1, "wait_s": 100}`, &audit)
	}
	for token, want := range map[string]int{ours.Token: 1, theirs.Token: 0, ft.Token: 1} {
		var list farm.AuditList
		path := map[bool]string{true: "/v1/audits?limit=1", false: "/v1/audits"}[token == ft.Token]
		call(token, http.MethodGet, path, "", &list)
		if len(list.Audits) != want {
			t.Errorf("a list has %+v, not %d audits", list.Audits, want)
		}
		for _, a := range list.Audits {
			if a.ID != audit.ID || a.Owner != "ours" || a.Score == nil || *a.Score != *audit.Report.Score || a.Metrics["lcp"] == nil || a.URL != site.URL+"/shop.html" {
				t.Errorf("the list has %+v", a)
			}
		}
	}
}
