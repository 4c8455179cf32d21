package chrome_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation/link"
)

// reachesByUDP reports whether a page's WebRTC or WebTransport gets a packet to a socket of the test.
func reachesByUDP(t *testing.T, name string, flags ...string) bool {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	ct.Must(t, err)
	defer socket.Close()
	proxy, err := link.Listen(link.Options{Closed: true})
	ct.Must(t, err)
	defer proxy.Close()
	proxy.Serve("udp.localhost", http.FileServer(http.Dir("testdata")))
	path, err := chrome.Find(name)
	ct.Must(t, err)
	dir, err := os.MkdirTemp("", "chrome")
	ct.Must(t, err)
	defer os.RemoveAll(dir)
	// With mDNS, WebRTC would announce itself on the machine's real network.
	flags = append(flags, "--disable-features=WebRtcHideLocalIpsWithMdns")
	b, err := chrome.Launch(ct.Context(t), chrome.Options{Path: path, Dir: dir, Proxy: proxy, Flags: flags})
	ct.Must(t, err)
	defer b.Close()

	tab := ct.Tab(t, b)
	ct.Navigate(t, tab, "http://udp.localhost/udp.html")
	tried := tab.Send("Runtime.evaluate", map[string]any{"expression": fmt.Sprintf("tryUDP(%q)", socket.LocalAddr()), "awaitPromise": true})
	ctx, done := ct.Context(t), make(chan error, 1)
	go func() {
		var reply struct {
			Exception map[string]any `json:"exceptionDetails"`
		}
		err := tried.Wait(ctx, &reply)
		if reply.Exception != nil {
			err = fmt.Errorf("the page threw %v", reply.Exception)
		}
		done <- err
		_ = socket.SetDeadline(time.Now().Add(100 * time.Millisecond))
	}()
	if _, _, err := socket.ReadFrom(make([]byte, 2048)); err == nil {
		return true
	}
	ct.Must(t, <-done)
	return false
}

func TestNoUDPGoesRoundTheProxy(t *testing.T) {
	for _, name := range []string{"chromium-headless-shell", "chromium"} {
		if reachesByUDP(t, name) {
			t.Errorf("%s sent UDP", name)
		}
	}
	if !reachesByUDP(t, "chromium-headless-shell", "--force-webrtc-ip-handling-policy=default") {
		t.Error("with the switch undone no packet came either, so this test proves nothing")
	}
}
