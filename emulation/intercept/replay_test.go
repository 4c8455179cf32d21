package intercept

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/emulation/intercept/coding"
	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
)

// replaying records what visit asks of a site, and returns a rig that answers from that by way of a HAR.
func replaying(t *testing.T, page string, visit func(*rig)) *rig {
	live, recorder := newRig(t, page, "{}"), replay.NewRecorder(page)
	site := Site{Site: farm.Site{SiteOptions: farm.SiteOptions{CACert: authority.PEM()}}, Page: page}
	must(t, live.Configure(t.Context(), Config{Sites: []Site{site}, Record: recorder}))
	visit(live)
	recorded, err := recorder.Take()
	must(t, err)
	var har bytes.Buffer
	must(t, recorded.WriteHAR(&har, false))
	recorded, _, err = replay.ReadHAR(har.Bytes())
	must(t, err)
	r := newRig(t, page, "{}")
	must(t, r.Configure(t.Context(), Config{Replay: recorded}))
	return r
}

func TestAReplayKeepsTimeProtocolAndEncodingAndCallsNobody(t *testing.T) {
	const serverTime = 200 * time.Millisecond
	inEachProtocol(t, func(t *testing.T, protocol string) {
		t.Parallel()
		brotli, _ := coding.Named("br")
		script := brotli.Pack([]byte(strings.Repeat("let price = 1;\n", 1000)))
		s := serve(t, protocol, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(serverTime)
			if r.URL.Path == "/app.js" {
				w.Header().Set("Content-Encoding", "br")
				w.Header().Set("Content-Type", "text/javascript")
				w.Header().Set("Etag", `"1"`)
				_, _ = w.Write(script)
				return
			}
			fmt.Fprint(w, "<html>the head")
			_ = http.NewResponseController(w).Flush()
			time.Sleep(serverTime)
			fmt.Fprint(w, ", and the rest")
		})
		page := s.as("shop.example")
		var live *http.Response
		r := replaying(t, page, func(r *rig) {
			r.get(page)
			live, _ = r.get(page + "/app.js")
			_, _, _ = r.do(http.MethodGet, "http://gone.invalid/")
		})
		connections, began := s.connections.Load(), time.Now()
		resp, body := r.get(page + "/app.js")
		if took := time.Since(began); took < serverTime || resp.Proto != live.Proto || resp.Header.Get("Content-Encoding") != "br" || len(body) > len(script)+10 {
			t.Errorf("%s gave %d bytes after %v, with %v", resp.Proto, len(body), took, resp.Header)
		}
		began = time.Now()
		if _, body := r.get(page); time.Since(began) < 2*serverTime*9/10 || body != "<html>the head, and the rest" {
			t.Errorf("the streamed page gave %q after %v", body, time.Since(began))
		}
		if resp, _ := r.get(page+"/app.js", "If-None-Match", `"1"`); resp.StatusCode != http.StatusNotModified {
			t.Errorf("a warm cache got %s", resp.Status)
		}
		if _, _, err := r.do(http.MethodGet, "http://gone.invalid/"); err == nil {
			t.Error("a host that was down answers")
		}
		if cause, report := r.cause(page+"/new.js"), r.Replayed(); !strings.Contains(cause, "not in the recording") || report.Exact != 3 || len(report.Missed) != 1 || !report.Missed[0].Matters {
			t.Errorf("a miss gave %q, and %+v", cause, report)
		}
		if s.connections.Load() != connections {
			t.Error("the replay connected to the site")
		}
	})
}

func TestAReplayedSocketAnswersWhenItIsSpokenTo(t *testing.T) {
	s := serve(t, "https", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/" {
			fmt.Fprint(w, "<html>")
			return
		}
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
		if err != nil {
			return
		}
		_ = conn.Write(r.Context(), websocket.MessageText, []byte(strings.Repeat("hello ", 2000)))
		_, asked, _ := conn.Read(r.Context())
		_ = conn.Write(r.Context(), websocket.MessageBinary, append(asked, 0xff))
		_, _, _ = conn.Read(r.Context())
	})
	talk := func(r *rig) {
		r.get(s.URL + "/")
		conn, _, err := websocket.Dial(t.Context(), s.URL+"/live", &websocket.DialOptions{HTTPClient: r.client, CompressionMode: websocket.CompressionContextTakeover}) //nolint:bodyclose // Dial closes it
		must(t, err)
		defer conn.Close(websocket.StatusNormalClosure, "")
		_, greeting, err := conn.Read(t.Context())
		must(t, err)
		must(t, conn.Write(t.Context(), websocket.MessageText, []byte("stock")))
		kind, answer, err := conn.Reader(t.Context())
		must(t, err)
		if data, _ := io.ReadAll(answer); len(greeting) != 12000 || kind != websocket.MessageBinary || string(data) != "stock\xff" {
			t.Errorf("it said %.20q, and then %v %q", greeting, kind, data)
		}
	}
	r := replaying(t, s.URL, talk)
	asked := len(s.requests())
	if talk(r); len(s.requests()) != asked {
		t.Error("the replay asked the site")
	}
}
