package e2e

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/remote"
	"github.com/coder/websocket"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// measured is what a client found on the real page and on the probe page.
type measured struct {
	Title  string  `json:"title"`
	LoadMs float64 `json:"load_ms"`
	WorkMs float64 `json:"work_ms"`
}

func serveLeaseSite(t *testing.T) string {
	server := httptest.NewServer(leaseSite())
	t.Cleanup(server.Close)
	return server.URL
}

func loadWithChromedp(t *testing.T, endpoint, realPage, probePage string) (m measured) {
	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	defer cancel()
	ctx, release := remote.NewAllocator(ctx, endpoint, remote.NoModifyURL)
	defer release()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	var err error
	ft.Must(t, chromedp.Do(ctx, chromedp.Navigate(realPage)))
	m.Title, err = chromedp.Run(ctx, chromedp.Title())
	ft.Must(t, err)
	m.LoadMs, err = chromedp.Run(ctx, chromedp.Evaluate[float64]("performance.getEntriesByType('navigation')[0].loadEventStart"))
	ft.Must(t, err)
	ft.Must(t, chromedp.Do(ctx, chromedp.Navigate(probePage)))
	m.WorkMs, err = chromedp.Run(ctx, chromedp.Evaluate[float64]("workMs()"))
	ft.Must(t, err)
	return m
}

// checkRealClients has three unmodified clients each lease a browser by URL alone.
func checkRealClients(t *testing.T, f *ft.Farm, site string) {
	throttled, best := map[string]measured{}, measured{LoadMs: math.Inf(1), WorkMs: math.Inf(1)}
	for _, client := range []string{"puppeteer", "playwright", "chromedp"} {
		load := func(query string) (m measured) {
			endpoint := leasingURL(f, query)
			if client == "chromedp" {
				return loadWithChromedp(t, endpoint, site+"/reveal/", site+"/page.html")
			}
			if client == "playwright" { // It finds the socket through /json/version/.
				endpoint = f.URL() + "?token=" + ft.Token + query
			}
			f.Node(&m, "clients/load.js", client, endpoint, site+"/reveal/", site+"/page.html")
			return m
		}
		fast, slow := load(""), load("&cpu_rate=4&network=Slow+4G")
		t.Logf("%s: unthrottled %+v, throttled %+v", client, fast, slow)
		// A busy host slows an unthrottled load too, so the best of them all is the baseline.
		throttled[client], best.LoadMs, best.WorkMs = slow, min(best.LoadMs, fast.LoadMs), min(best.WorkMs, fast.WorkMs)
	}
	for client, slow := range throttled {
		// Two round trips of 562 ms, and over 300 KB at 180 KB/s.
		if slow.Title != "reveal.js" || slow.LoadMs < max(2500, best.LoadMs) || slow.WorkMs < 1.5*best.WorkMs {
			t.Errorf("%s was not throttled: %+v, against %+v", client, slow, best)
		}
	}
	awaitNoSessions(t, f)
}

func awaitNoSessions(t *testing.T, f *ft.Farm) {
	t.Helper()
	ft.Eventually(t, func() error {
		h, err := f.Health(t.Context())
		if err == nil && h.Queue.Running+h.Queue.Queued+len(h.Sessions) > 0 {
			err = fmt.Errorf("sessions remain: %+v", h)
		}
		return err
	})
}

func TestRealClients(t *testing.T) {
	f, site := ft.Up(t), serveLeaseSite(t)
	t.Run("lease by URL and are throttled", func(t *testing.T) { checkRealClients(t, f, site) })
	t.Run("MCP sets and resets conditions", func(t *testing.T) {
		temp := ft.TempDir(t)
		f.Node(nil, "clients/configure.js", site+"/page.html", temp)
		ft.Eventually(t, func() error {
			if files, _ := os.ReadDir(temp); len(files)+len(ft.Processes(temp+"/")) > 0 {
				return fmt.Errorf("the private farm left %v and %v", files, ft.Processes(temp+"/"))
			}
			return nil
		})
	})
}

func TestTheLeaseHoldsAgainstItsClients(t *testing.T) {
	for _, chrome := range []string{"chromium-headless-shell", "chromium"} {
		t.Run(chrome, func(t *testing.T) {
			f := ft.Up(t, "--chrome", chrome, "--warm", "0")
			s := f.Lease(`{"viewport": {"width": 500, "height": 600, "touch": true}, "timezone": "Asia/Tokyo", "color_scheme": "dark", "custom_network": {"latency": 300}}`)
			f.Node(nil, "clients/contend.js", s.CDPURL, serveLeaseSite(t)+"/page.html", f.URL()+"/v1/sessions/"+s.ID+"/emulation")
		})
	}
}

func TestNoCommandOfAClientUndoesAConditionByTheWay(t *testing.T) {
	f := ft.Up(t, "--warm", "0")
	s := f.Lease(`{"device": "mobile", "timezone": "Asia/Tokyo", "locale": "de-DE", "color_scheme": "light",
		"geolocation": {"latitude": 35, "longitude": 139}, "custom_network": {"latency": 200}}`)
	f.Node(nil, "clients/side-effects.js", s.CDPURL, serveLeaseSite(t)+"/page.html")
}

func TestGoingBackWorksInEveryClient(t *testing.T) {
	f := ft.Up(t, "--warm", "0")
	s, page := f.Lease(`{}`), serveLeaseSite(t)+"/page.html"
	f.Node(nil, "clients/back.js", s.CDPURL, page)

	ctx, cancel := context.WithTimeout(t.Context(), ft.Patience)
	defer cancel()
	ctx, release := remote.NewAllocator(ctx, leasingURL(f, ""), remote.NoModifyURL)
	defer release()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	ft.Must(t, chromedp.Do(ctx, chromedp.Navigate(page), chromedp.Sleep(time.Second), chromedp.Navigate(page+"?next"), chromedp.NavigateBack()))

	reply, err := f.Steps(t.Context(), f.Lease(`{}`).ID, farm.StepsRequest{Steps: []farm.Step{
		{Action: "navigate", Value: farm.StepValue(page)}, {Action: "eval", Value: "firstFetchMs.then(() => { onpageshow = (e) => (document.title = `restored ${e.persisted}`) })"},
		{Action: "navigate", Value: farm.StepValue(page + "?next")}, {Action: "back"},
	}})
	if err != nil || !strings.Contains(fmt.Sprintf("%+v", reply), "restored true") {
		t.Errorf("going back by a step: %+v, %v", reply, err)
	}
}

func TestRawCDP(t *testing.T) {
	f := ft.Up(t, ft.RoomForRaces()...)
	t.Run("90 MB passes both ways", func(t *testing.T) {
		big := strings.Repeat("x", 90e6)
		if got, _ := dialCDP(t, leasingURL(f, "")).eval(`"` + big + `"`).(string); got != big {
			t.Errorf("got %d bytes back", len(got))
		}
	})
	t.Run("the first tab is slowed, and charged, once it is used", func(t *testing.T) {
		const rounds = `[1, 2, 3, 4, 5].map(() => { const t = performance.now(); let x = 1;
			for (let i = 0; i < 8e6; i++) x = (x * 31 + i) % 1000003; return performance.now() - t + (x < 0) })`
		// Chrome's throttle is a thread, and lets a round through while that waits for a core.
		const best, middle = "Math.min(..." + rounds + ")", rounds + ".sort((a, b) => a - b)[2]"
		awaitCharge := func(cores float64) {
			ft.Eventually(t, func() error {
				if h, err := f.Health(t.Context()); err != nil || h.Hosts[0].Charged != cores {
					return fmt.Errorf("want %g cores in %+v: %w", cores, h.Hosts, err)
				}
				return nil
			})
		}
		fast := dialCDP(t, leasingURL(f, ""))
		fastMs := fast.eval(best).(float64)
		ft.Must(t, fast.CloseNow())
		slow := dialCDP(t, leasingURL(f, "&cpu_rate=6&cpu_engine=cdp"))
		slow.call("Target.createTarget", map[string]any{"url": "about:blank"}, nil)
		awaitCharge(1)
		if slowMs := slow.eval(middle).(float64); slowMs < 2*fastMs {
			t.Errorf("work took %.0f ms at 6x, and %.0f ms at 1x", slowMs, fastMs)
		}
		awaitCharge(2)
	})
	t.Run("browserless's parameters work, and the lease ends with the socket", func(t *testing.T) {
		c := dialCDP(t, strings.Replace(leasingURL(f, "&timeout=70000&trackingId=job-7"), "/chromium", "/", 1))
		s := f.AwaitState(c.lease, farm.StateReady)
		if s.ExpiresAt.Sub(s.ReadyAt).Seconds() != 70 || s.Labels["tracking_id"] != "job-7" {
			t.Errorf("got %+v", s)
		}
		ft.Must(t, c.CloseNow())
		if reason := f.AwaitState(s.ID, farm.StateEnded).EndReason; reason != farm.EndDisconnected {
			t.Errorf("it ended as %s", reason)
		}
	})
	t.Run("a lease that closes its socket keeps its own reason", func(t *testing.T) {
		for query, want := range map[string]string{"&timeout=1000": farm.EndExpired, "&idle_s=1": farm.EndIdle} {
			c := dialCDP(t, leasingURL(f, query))
			for err := error(nil); err == nil; {
				_, _, err = c.Read(t.Context())
			}
			wantEnd(t, f, c.lease, want)
		}
	})
	t.Run("a script made for browserless is told what to change", func(t *testing.T) {
		if resp, _ := f.Request("GET", "/chromium?launch=x", "", "Upgrade", "websocket"); resp.StatusCode != http.StatusBadRequest {
			t.Errorf("launch gave %s", resp.Status)
		}
		f.Process.Await(`error=unknown_field method=GET path=/chromium`)
		for path, want := range map[string]string{"/json/version?launch=x": "launch", "/chromium/playwright": "connectOverCDP"} {
			if _, body := f.Request("GET", path, ""); !strings.Contains(body, want) {
				t.Errorf("%s gave %s", path, body)
			}
		}
	})
	t.Run("bad messages are answered and harm nobody", func(t *testing.T) {
		s := f.Lease(`{}`)
		c, neighbour := dialCDP(t, s.CDPURL), dialCDP(t, s.CDPURL)
		for _, bad := range []string{"{", `{"method": "Page.enable"}`, `{"id": 1}`, `{"id": 1, "method": "Page.enable", "sessionId": "` + neighbour.session + `"}`} {
			ft.Must(t, c.Write(c.ctx, websocket.MessageText, []byte(bad)))
			if _, reply, err := c.Read(c.ctx); err != nil || !strings.Contains(string(reply), `"error"`) {
				t.Errorf("%s: got %s, %v", bad, reply, err)
			}
		}
		_ = c.Write(c.ctx, websocket.MessageText, make([]byte, 101<<20)) // Chrome would exit on this
		_ = c.awaitClose()
		if neighbour.eval("6*7") != 42.0 {
			t.Error("the neighbour was disturbed")
		}
		_, err := f.Release(t.Context(), s.ID)
		ft.Must(t, err)
	})
	t.Run("go-rod's handshake is accepted, and it gets no close frame", func(t *testing.T) {
		s := f.Lease(`{}`)
		host, path, _ := strings.Cut(strings.TrimPrefix(s.CDPURL, "ws://"), "/")
		conn, err := net.Dial("tcp", host)
		ft.Must(t, err)
		defer conn.Close()
		fmt.Fprintf(conn, "GET /%s HTTP/1.1\r\nHost: %s\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Key: nil\r\nSec-WebSocket-Version: 13\r\n\r\n", path, host)
		reply := make([]byte, 1024)
		if n, _ := conn.Read(reply); !strings.Contains(string(reply[:n]), "Sec-WebSocket-Accept: Q67D9eATKx531lK8F7u2rqQNnNI=") {
			t.Fatalf("got %q", reply[:n])
		}
		_, err = f.Release(t.Context(), s.ID)
		if n, _ := conn.Read(reply); err != nil || n > 0 {
			t.Errorf("at the end it got %q, %v", reply[:n], err)
		}
	})
	t.Run("discovery follows the proxy in front, and leases nothing", func(t *testing.T) {
		awaitNoSessions(t, f)
		for _, path := range []string{"/json/version", "/json/version/"} {
			_, body := f.Request(http.MethodGet, path+"?network=4G", "", "Host", "lab.example", "X-Forwarded-Proto", "https")
			if !strings.Contains(body, `"webSocketDebuggerUrl":"wss://lab.example/chromium?network=4G"`) {
				t.Errorf("%s: %s", path, body)
			}
		}
		if list, err := f.Sessions(t.Context(), farm.ListRequest{}); err != nil || len(list.Sessions) > 0 {
			t.Errorf("got %+v, %v", list, err)
		}
	})
}
