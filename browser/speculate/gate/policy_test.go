package gate

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation/link"
	"slowlane/farm"
	"slowlane/internal/writesite"
)

func (r *rig) testPolicy(t *testing.T) {
	shadow := writesite.Start(t)
	shadow.Mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s", r.Method, r.URL.RawQuery, body)
	})
	other := strings.Replace(r.site.URL, "127.0.0.1", "localhost", 1)
	r.start(t, r.site.URL)
	s := r.scope(t, fmt.Sprintf(`{"writes": {
		"allow": ["POST /write/allowed", "%s/*"], "unsafe_gets": ["/logout"], "block_hosts": ["stats.localhost"],
		"respond": [{"match": "/write/given", "status": 201, "body": "made"}]}}`, strings.Replace(r.site.URL, "http", "ws", 1)))
	g, tab := r.branch(t, s, "")
	ct.Navigate(t, tab, r.site.URL)
	ask := func(url, options string) string {
		return ct.Eval[string](t, tab, fmt.Sprintf(`fetch(%q, %s).then(async r => r.status + " " + await r.text(), () => "failed")`, url, options))
	}

	want(t, "an allowed POST", ct.Eval[bool](t, tab, `post("allowed")`), true)
	want(t, "a PUT to its URL", ct.Eval[bool](t, tab, `post("allowed", {method: "PUT"})`), false)
	want(t, "an allowed socket", ct.Eval[bool](t, tab, `socket("live")`), true)
	want(t, "a given response", ask("/write/given", `{method: "POST"}`), "201 made")
	want(t, "one across origins", ask(other+"/write/given", `{method: "PUT", credentials: "include", headers: {"X-Key": "1"}}`), "201 made")
	want(t, "an unsafe GET", ask("/logout?now", "{}"), "failed")
	want(t, "an analytics GET", ask(strings.Replace(other, "//", "//a.stats.", 1)+"/pixel", `{mode: "no-cors"}`), "failed")
	want(t, "a HEAD", ask("/send.js", `{method: "HEAD"}`), "200 ")
	want(t, "an OPTIONS", ask("/write/asked", `{method: "OPTIONS"}`)[:3], "200")
	want(t, "a peer connection", ct.Eval[string](t, tab, `new RTCPeerConnection().setLocalDescription().catch(e => e.name)`), "NotAllowedError")
	want(t, "a WebTransport", ct.Eval[bool](t, tab, fmt.Sprintf(`new WebTransport(%q).ready.then(() => true, () => false)`, r.site.SecureURL)), false)
	ct.Eval[any](t, tab, `self.alive = true; form.click()`)
	awaitHeld(t, g, "form")
	want(t, "the page after its form was held", ct.Eval[bool](t, tab, "self.alive === true"), true)
	want(t, "reads of held URLs", r.site.Reads("/logout")+r.site.Reads("/pixel"), 0)
	if diff := cmp.Diff(map[string]int{"allowed": 1, "live": 1}, r.site.Writes()); diff != "" {
		t.Error(diff)
	}
	var held []string
	report := g.Report()
	for _, h := range report.HeldBack {
		held = append(held, fmt.Sprint(h.Method, " ", h.Channel, " ", h.Reason, " ", h.Outcome, " ", h.BodyBytes))
	}
	if diff := cmp.Diff([]string{
		"PUT fetch write blocked 4", "POST fetch write answered 0", "PUT fetch write answered 0", "GET fetch unsafe_get blocked 0",
		"GET fetch analytics blocked 0", "GET webrtc socket blocked 0", "GET webtransport socket blocked 0", "POST document write blocked 10",
	}, held); diff != "" || report.SentCount != 2 || report.BlockedWrites != 7 {
		t.Errorf("%s%+v", diff, report)
	}

	t.Run("a branch's own shadow", func(t *testing.T) {
		r.site.Reset()
		g, err := s.NewContext(ct.Context(t), "", &farm.WritePolicy{Shadow: []farm.Shadow{{From: r.site.URL, To: shadow.URL}}})
		ct.Must(t, err)
		tab, err = r.Browser.NewTab(ct.Context(t), g.Context)
		ct.Must(t, err)
		ct.Navigate(t, tab, r.site.URL)
		want(t, "the shadow's answer", ask("/echo?q=1", `{method: "POST", body: "text"}`), "200 POST q=1 text")
		want(t, "the shadow's writes", shadow.Writes()["/echo"], 1)
		want(t, "the shadow's reads", shadow.Reads("/"), 0)
		r.noWrites(t)
	})

	t.Run("a frame that writes as it is made", func(t *testing.T) {
		const hasty = `Promise.all(Array.from({length: 20}, () => document.body.appendChild(document.createElement("iframe"))
			.contentWindow.fetch("/write/hasty", {method: "POST"}).then(() => 1, () => 0))).then(all => all.reduce((a, b) => a + b))`
		g, tab := r.branch(t, s, "")
		ct.Navigate(t, tab, r.site.URL)
		r.start(t, r.site.URL+"/?intercepted")
		want(t, "the branch's", ct.Eval[int](t, tab, hasty), 0)
		want(t, "the parent's", ct.Eval[int](t, r.parent, hasty), 20)
		want(t, "at the server", r.site.Writes()["hasty"], 20)
		want(t, "in the report", g.Report().BlockedWrites, 20)
	})

	t.Run("a watched tab", func(t *testing.T) {
		g, err := s.WatchTab(ct.Context(t), r.parent)
		ct.Must(t, err)
		want(t, "its write", ct.Eval[bool](t, r.parent, `post("order")`), true)
		g.Close()
		if sent := g.Report().Sent; len(sent) != 1 || sent[0].URL != r.site.URL+"/write/order" {
			t.Errorf("sent: %+v", sent)
		}
	})
}

func TestJudge(t *testing.T) {
	p := newPolicy(&farm.WritePolicy{
		Allow: []string{"https://*.shop.example/search", "GET https://www.googletagmanager.com/*"}, UnsafeGets: []string{"GET /vote?id=*"},
		Shadow: []farm.Shadow{{From: "HTTPS://Shop.example:443/", To: "http://copy.example:8080"}},
	})
	for request, outcome := range map[string]string{
		"GET https://shop.example/100%":                    "",
		"GET https://shop.example/vote":                    "",
		"GET https://not-google-analytics.com/":            "",
		"GET https://www.google-analytics.com./g/collect":  "blocked",
		"GET https://www.googletagmanager.com/gtm.js":      "allowed",
		"HEAD https://a.example/%76ote?id=1":               "blocked",
		"PROPFIND https://a.example/":                      "blocked",
		"POST https://api.shop.example/search?q=1":         "allowed",
		"POST https://api.shop.example/search/save":        "blocked",
		"POST https://other.example/a.shop.example/search": "blocked",
		"POST https://a.shop.example@other.example/search": "blocked",
		"GET wss://api.shop.example/search":                "blocked",
		"POST https://shop.example/cart?x=%20":             "shadowed http://copy.example:8080/cart?x=%20",
		"POST https://shop.example:8443/cart":              "blocked",
	} {
		method, url, _ := strings.Cut(request, " ")
		v := p.judge(method, url, nil)
		want(t, request, strings.TrimSpace(v.outcome+" "+v.url), outcome)
	}
}

// FuzzStrict holds that no URL lets a POST through the default gate.
func FuzzStrict(f *testing.F) {
	f.Add("https://shop.example/cart")
	f.Add("ws://%zz")
	p := newPolicy()
	f.Fuzz(func(t *testing.T, url string) {
		want(t, url, p.judge(http.MethodPost, url, nil).outcome, farm.OutcomeBlocked)
	})
}

func FuzzTheProxyIsSentTheTargetThatWasAdmitted(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x03\x01a\x01\xbbearly"))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	sending := func(data []byte) io.ReadWriter {
		return struct {
			io.Reader
			io.Writer
		}{bytes.NewReader(data), io.Discard}
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		var judged string
		d := door{admit: func(to string) bool {
			judged = to
			return true
		}}
		forwarded, admitted := d.admitSocket(sending(sent))
		if to, err := link.ReadConnect(sending(forwarded)); admitted != (err == nil) || admitted && to != judged {
			t.Errorf("%q was judged as %q, and forwarded as %q, %v", sent, judged, to, err)
		}
	})
}
