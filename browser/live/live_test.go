package live

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/input"
	"github.com/coder/websocket"
	"pgregory.net/rapid"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/browser/interact"
	"slowlane/emulation"
	"slowlane/farm"
)

func TestViewerGetsOnlyTheNewestFrameAndOwesAtMostAWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := newViewer()
		var newest, lastSent, owed int
		t.Repeat(map[string]func(*rapid.T){
			"paint": func(*rapid.T) { newest++; v.offer(nil, []byte(strconv.Itoa(newest))) },
			"ack":   func(*rapid.T) { owed = max(0, owed-1); v.acknowledged() },
			"send": func(t *rapid.T) {
				_, data := v.next()
				if due := newest > lastSent && owed < window; due != (data != nil) || due && string(data) != strconv.Itoa(newest) {
					t.Fatalf("got frame %q; the newest is %d, the last sent %d, and %d are owed", data, newest, lastSent, owed)
				} else if due {
					lastSent, owed = newest, owed+1
				}
			},
		})
	})
}

func TestOnlyNavigationsAreOvertaken(t *testing.T) {
	var list errands
	var ran []string
	agentDone := make(chan struct{})
	add := func(name string) error {
		return list.add(t.Context(), name[0] == '+', func(ctx context.Context) {
			select {
			case <-agentDone:
				if ctx.Err() == nil {
					ran = append(ran, name)
				}
			case <-ctx.Done():
			}
		})
	}
	for _, name := range []string{"a", "+1", "+2", "b", "c"} {
		chrometest.Must(t, add(name))
	}
	if !list.changingTabs() {
		t.Error("it does not know that the tabs will change")
	}
	close(agentDone)
	<-list[len(list)-1].done
	if !slices.Equal(ran, []string{"+1", "+2", "c"}) || list.changingTabs() {
		t.Errorf("these ran: %v", ran)
	}

	agentDone = make(chan struct{})
	defer list.abandon()
	for range maxErrands {
		chrometest.Must(t, add("+"))
	}
	if err := add("+"); !farm.HasCode(err, "page_busy") {
		t.Errorf("one too many gave %v", err)
	}
}

func TestChromeCastsOnlyWhileSomebodyWatches(t *testing.T) {
	var mu sync.Mutex
	var casting []bool // after each command that starts or stops it
	path, err := chrome.Find("")
	chrometest.Must(t, err)
	ctx := chrometest.Context(t)
	b, err := chrome.Launch(ctx, chrome.Options{Path: path, Dir: t.TempDir(), Trace: func(_ string, message []byte) {
		mu.Lock()
		defer mu.Unlock()
		if starts := bytes.Contains(message, []byte("Page.startScreencast")); starts || bytes.Contains(message, []byte("Page.stopScreencast")) {
			casting = append(casting, starts)
		}
	}})
	chrometest.Must(t, err)
	defer b.Close()
	history := func() []bool {
		chrometest.Must(t, chrometest.Tab(t, b).Flush(ctx))
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(casting)
	}
	emulator := emulate.New(b, nil)
	defer emulator.Close()
	driver := interact.New(b, interact.Options{Dir: t.TempDir(), Conditions: func(*chrome.Target) emulation.Profile { return emulation.None() }})
	defer driver.Close()
	stage := New(Options{Browser: b, Emulator: emulator, Driver: func() Driver { return driver }})
	var serving sync.WaitGroup
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer serving.Done()
		if err := stage.Serve(context.WithoutCancel(ctx), w, r, r.URL.Path == "/steer"); err != nil {
			w.WriteHeader(farm.AsError(err).Status)
		}
	}))
	defer server.Close()

	if got := history(); len(got) > 0 {
		t.Fatalf("before any viewer: %v", got)
	}
	for _, viewers := range []int{1, farm.MaxViewers} { // The second round finds the stage as new.
		var sockets []*websocket.Conn
		for range viewers {
			serving.Add(1)
			socket, _, err := websocket.Dial(ctx, server.URL, nil)
			for kind := websocket.MessageText; err == nil && kind != websocket.MessageBinary; {
				kind, _, err = socket.Read(ctx)
			}
			chrometest.Must(t, err)
			sockets = append(sockets, socket)
		}
		if viewers == farm.MaxViewers {
			serving.Add(1)
			if _, resp, err := websocket.Dial(ctx, server.URL, nil); err == nil || resp.StatusCode != http.StatusTooManyRequests {
				t.Fatalf("one viewer too many got %v", err)
			}
			serving.Add(1)
			owner, _, err := websocket.Dial(ctx, server.URL+"/steer", nil)
			if err != nil {
				t.Fatalf("those who only watch have locked out one who steers: %v", err)
			}
			sockets = append(sockets, owner)
		}
		for _, socket := range sockets {
			_ = socket.CloseNow()
		}
		serving.Wait()
		if got := history(); !slices.Contains(got, true) || got[len(got)-1] {
			t.Fatalf("after %d viewers have left: %v", viewers, got)
		}
	}
}

// sentParams is a chrome.Sender that keeps a command's parameters as Chrome would read them.
type sentParams map[string]any

func (p sentParams) Send(_ string, params any) *chrome.Pending {
	data, _ := jsonv2.Marshal(params)
	_ = json.Unmarshal(data, &p) // On an error p stays empty, which the test refuses.
	return nil
}

// FuzzInput holds that whatever passes the check becomes a command with its points on the screen.
func FuzzInput(f *testing.F) {
	for _, seed := range []string{
		`{"type":"mouse","action":"down","x":0.5,"y":1,"button":"right","clicks":2}`, `{"type":"wheel","delta_y":-3e9}`, `{"type":"text","text":"é"}`,
		`{"type":"touch","action":"move","points":[{"x":1,"id":2},{"y":0.25}]}`, `{"type":"key","action":"down","key_code":65,"text":"a"}`, `{"type":"mouse","action":"move","x":-1}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var in farm.LiveInput
		if farm.Decode(data, &in) != nil || in.Check() != nil || !slices.Contains([]string{"mouse", "wheel", "touch", "key", "text"}, in.Type) {
			return
		}
		h := &hands{keys: map[int]input.DispatchKeyEventParams{}}
		p := sentParams{}
		h.send(p, screen{Width: 400, Height: 800, Zoom: 0.5}, in)
		if kind, _ := p["type"].(string); kind == "" && in.Type != "text" {
			t.Fatalf("%s became %v", data, p)
		}
		points, _ := p["touchPoints"].([]any)
		for _, entry := range append(points, map[string]any(p)) {
			point := entry.(map[string]any)
			x, _ := point["x"].(float64)
			y, _ := point["y"].(float64)
			if !(x >= 0 && x <= 800 && y >= 0 && y <= 1600) {
				t.Fatalf("%s became %v", data, p)
			}
		}
	})
}
