package intercept

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"slowlane/emulation/intercept/coding"
	"slowlane/emulation/link"
	"slowlane/farm"
)

func TestEachActionDoesWhatItSays(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol string) {
		s := serve(t, protocol, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Old", "1")
			fmt.Fprint(w, "hello")
		})
		shop := s.as("shop.example")
		r := newRig(t, shop, trusting(`"rules": [
			{"match": "/blocked*", "block": true}, {"match": "/hung", "hang": true}, {"match": "/slow", "delay_ms": 300},
			{"match": "/flaky", "fail_percent": 50}, {"match": "POST /mock", "respond": {"status": 503, "body": "{\"down\": true}"}},
			{"match": "/slow", "set_headers": {"X-New": "2", "X-Old": ""}}, {"match": "/slow", "replace": [{"find": "hello", "with": "bye"}, {"find": "absent"}]},
			{"match": "third-party", "block": true}, {"match": "/never", "block": true}]`))

		if got := r.cause(shop + "/blocked?a=1"); got != "net::ERR_BLOCKED_BY_CLIENT (rules[0] blocks it)" || len(s.requests()) > 0 {
			t.Errorf("block gave %s, and the site got %d requests", got, len(s.requests()))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, shop+"/hung", nil)
		if _, err := r.client.Do(req); ctx.Err() == nil { //nolint:bodyclose // there is none
			t.Errorf("hang gave %v", err)
		}
		began := time.Now()
		if resp, body := r.get(shop + "/slow"); time.Since(began) < 300*time.Millisecond || body != "bye" || resp.Header.Get("X-New") != "2" || resp.Header["X-Old"] != nil {
			t.Errorf("three rules gave %q with %v after %s", body, resp.Header, time.Since(began))
		}
		failed := 0
		for range 40 {
			if _, _, err := r.do(http.MethodGet, shop+"/flaky"); err != nil {
				failed++
			}
		}
		if failed == 0 || failed == 40 {
			t.Errorf("%d of 40 flaky requests failed", failed)
		}
		preflight, _, err := r.do(http.MethodOptions, shop+"/mock", "Origin", "https://app.example", "Access-Control-Request-Method", "POST")
		must(t, err)
		resp, body, err := r.do(http.MethodPost, shop+"/mock", "Origin", "https://app.example")
		must(t, err)
		if resp.StatusCode != http.StatusServiceUnavailable || body != `{"down": true}` || resp.Header.Get("Content-Type") != "application/json" ||
			resp.Header.Get("Access-Control-Allow-Origin") == "" || preflight.Header.Get("Access-Control-Allow-Methods") != "POST" {
			t.Errorf("respond gave %s %v %q, after the preflight %v", resp.Status, resp.Header, body, preflight.Header)
		}
		before := s.connections.Load()
		if got := r.cause(s.as("cdn.example")); !strings.Contains(got, "rules[7]") || s.connections.Load() > before {
			t.Errorf("a third party gave %s, and was called %d times", got, s.connections.Load()-before)
		}

		var hits []int
		for _, h := range r.Hits() {
			hits = append(hits, h.Hits)
		}
		if want := []int{1, 1, 1, 40, 1, 1, 1, 1, 0}; !reflect.DeepEqual(hits, want) || r.Hits()[3].Failed != failed {
			t.Errorf("the hits are %+v, want %v", r.Hits(), want)
		}
		want := []string{"rules[6] (replace /slow) never found the text of replace[1].", "rules[8] (block /never) never matched a request."}
		if got := farm.IdleRules(r.Hits()); !reflect.DeepEqual(got, want) {
			t.Errorf("the idle rules are %q", got)
		}
	})
}

func TestARuleAnswersForAHostThatIsDownAcrossTheLink(t *testing.T) {
	r := newRig(t, "", `{"rules": [{"match": "/mock", "respond": {"body": "`+strings.Repeat("x", 30_000)+`"}}]}`)
	r.link.SetShape(link.Shape{Down: 100_000})
	for _, origin := range []string{"http://api.invalid", "https://api.invalid"} {
		began := time.Now()
		if _, body := r.get(origin + "/mock"); len(body) != 30_000 || time.Since(began) < 300*time.Millisecond {
			t.Errorf("%d bytes came in %s", len(body), time.Since(began))
		}
		if got := r.cause(origin + "/real"); got != "net::ERR_NAME_NOT_RESOLVED" {
			t.Errorf("what no rule answers gave %s", got)
		}
	}
}

func TestReplaceKeepsTheEncodingAndLeavesTheRestByteForByte(t *testing.T) {
	text := []byte(strings.Repeat("let price = 1;\n", 1000))
	s := serve(t, "h2", func(w http.ResponseWriter, r *http.Request) {
		format, _ := coding.Named(r.FormValue("encoding"))
		packed := format.Pack(text)
		w.Header().Set("Content-Encoding", r.FormValue("encoding"))
		w.Header().Set("Content-Type", "text/javascript")
		if r.URL.Path == "/image" {
			w.Header().Set("Content-Type", "image/png")
		}
		_, _ = w.Write(packed)
	})
	r := newRig(t, s.URL, trusting(`"rules": [{"match": "/same", "replace": [{"find": "absent"}]}, {"match": "/*e*i*", "replace": [{"find": "price", "with": "cost"}]},
		{"match": "/image", "replace": [{"find": "price"}]}]`))
	for _, name := range []string{"", "identity", "gzip", "deflate", "br", "zstd"} {
		format, err := coding.Named(name)
		must(t, err)
		resp, body := r.get(s.URL + "/edit?encoding=" + name)
		got, err := format.Unpack([]byte(body))
		must(t, err)
		if !bytes.Equal(got, bytes.ReplaceAll(text, []byte("price"), []byte("cost"))) || resp.Header.Get("Content-Encoding") != name || resp.ContentLength != int64(len(body)) {
			t.Errorf("%q gave %.30q with %v", name, got, resp.Header)
		}
		packed := format.Pack(text)
		for _, path := range []string{"/same", "/image"} {
			if _, body := r.get(s.URL + path + "?encoding=" + name); body != string(packed) {
				t.Errorf("%s in %q was changed", path, name)
			}
		}
	}
	if r.held.Load() != 0 || r.Err() != nil {
		t.Errorf("%d bytes are still held; %v", r.held.Load(), r.Err())
	}
}

func TestABodyThatCannotBeEditedFailsByName(t *testing.T) {
	gzip, _ := coding.Named("gzip")
	bomb := gzip.Pack(make([]byte, coding.MaxBytes+1))
	for encoding, c := range map[string]struct {
		body []byte
		says string
	}{"gzip": {bomb, "over 32 MiB"}, "compress": {[]byte("x"), "its encoding"}, "deflate": {[]byte("not deflate"), "zlib"}} {
		s := serve(t, "http", func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Content-Encoding"], w.Header()["Content-Type"] = []string{encoding}, []string{"text/html"}
			_, _ = w.Write(c.body)
		})
		r := newRig(t, s.URL, `{"rules": [{"match": "/*", "replace": [{"find": "a"}]}]}`)
		if got := r.cause(s.URL + "/"); !strings.Contains(got, c.says) || !farm.HasCode(r.Err(), farm.CodeRuleFailed) {
			t.Errorf("%s gave %s and %v", encoding, got, r.Err())
		}
	}
}

func TestNewRulesReachAConnectionThatPassedAsBytes(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol string) {
		s := serve(t, protocol, hello)
		r := newRig(t, s.URL, trusting(`"hosts": {}`))
		shop, cdn := s.as("shop.example"), s.as("cdn.example")
		r.get(shop)
		r.get(cdn)
		r.link.Cut(r.SetRules([]farm.Rule{{Match: shop + "/*", Respond: &farm.RuleResponse{Body: "ruled"}}}))
		_, body, err := r.do(http.MethodGet, shop)
		if err != nil { // Unlike Chrome, this client may not try again after a reset.
			_, body = r.get(shop)
		}
		r.get(cdn)
		if body != "ruled" || s.connections.Load() != 2 {
			t.Errorf("got %q, and the site has had %d connections", body, s.connections.Load())
		}
		r.SetRules(nil)
		if _, body := r.get(shop); body != "hello" {
			t.Errorf("with no rules got %q", body)
		}
	})
}
