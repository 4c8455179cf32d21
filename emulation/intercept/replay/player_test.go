package replay

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const shop = "https://shop.example"

// requestOf reads "METHOD URL BODY". A URL may be a path of the shop.
func requestOf(text string) *http.Request {
	parts := append(strings.SplitN(text, " ", 3), "")
	if parts[1][0] == '/' {
		parts[1] = shop + parts[1]
	}
	req, _ := http.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])) //nolint:noctx // it goes nowhere
	if strings.Contains(parts[2], "=") {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return req
}

// playerOf answers each request with its number.
func playerOf(requests ...string) *Player {
	r := &Recording{Page: shop + "/", StartedAt: time.Now()}
	for i, text := range requests {
		req := requestOf(text)
		posted, _ := io.ReadAll(req.Body)
		r.Entries = append(r.Entries, &Entry{Method: req.Method, URL: addressOf(req), RequestHeader: req.Header, Posted: posted, Status: 200, Body: []byte(strconv.Itoa(i))})
	}
	return NewPlayer(r)
}

func ask(p *Player, text string) string {
	resp, err := p.RoundTrip(requestOf(text))
	if err != nil {
		return "miss"
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func TestWhatMatches(t *testing.T) {
	for _, c := range []struct {
		recorded    []string
		asked, want string
	}{
		{[]string{"GET /a.js?_=1700000000000"}, "GET /a.js?_=1700000000999", "0"},
		{[]string{"GET /a.js?1700000000000"}, "GET /a.js?1700000000999", "0"},
		{[]string{"GET /a?v=0.8372619283746"}, "GET /a?v=0.12938475610293", "0"},
		{[]string{"GET /a?x=k3j4h5g6f7"}, "GET /a?x=zzbqpwmxur", "0"},
		{[]string{"GET /a?n=483920"}, "GET /a?n=91822", "0"},
		{[]string{"GET /a?b=1&c=2"}, "GET /a?c=2&b=1", "0"},
		{[]string{"GET /job/6f1c2a9e-1b2c-4d3e-8f4a-0a1b2c3d4e5f/state"}, "GET /job/00000000-1b2c-4d3e-8f4a-0a1b2c3d4e5f/state", "0"},
		{[]string{"GET /me?token=redacted"}, "GET /me?token=s3cr3t", "0"},
		{[]string{"GET /item?id=1&t=1", "GET /item?id=2&t=2"}, "GET /item?id=2&t=1", "1"},
		{[]string{`POST /graphql {"op":"cart","at":1700000000000}`, `POST /graphql {"op":"user","at":1700000000001}`}, `POST /graphql {"at": 1800000000000, "op": "user"}`, "1"},
		{[]string{"POST /find q=tea&nonce=17", "POST /find q=ale&nonce=18"}, "POST /find q=ale&nonce=99", "1"},
		{[]string{"GET /poll?n=1", "GET /poll?n=2"}, "GET /poll?n=3", "0"},
		{[]string{"GET https://ads.example/tag.js?slot=top"}, "GET https://ads.example/tag.js?slot=side", "0"},

		// Another answer might be right, so none is given.
		{[]string{"GET /item?id=1"}, "GET /item?id=2", "miss"},
		{[]string{"GET /item?product_id=483920"}, "GET /item?product_id=918221", "miss"},
		{[]string{"GET /item?ean=4006381333931"}, "GET /item?ean=5901234123457", "miss"},
		{[]string{"GET /item/4006381333931"}, "GET /item/5901234123457", "miss"},
		{[]string{"GET /user?id=6f1c2a9e-1b2c-4d3e-8f4a-0a1b2c3d4e5f"}, "GET /user?id=00000000-1b2c-4d3e-8f4a-0a1b2c3d4e5f", "miss"},
		{[]string{"GET /item/1"}, "GET /item/2", "miss"},
		{[]string{"GET /list?page=1", "GET /list?page=2"}, "GET /list?page=3", "miss"},
		{[]string{"GET /list?t=news"}, "GET /list?t=sport", "miss"},
		{[]string{"GET /list?tab=customers"}, "GET /list?tab=suppliers", "miss"},
		{[]string{"GET /app.js?v=1"}, "GET /app.js?v=2", "miss"},
		{[]string{"GET /list"}, "GET /list?sold=true", "miss"},
		{[]string{`POST /graphql {"query":"{ cart }"}`}, `POST /graphql {"query":"{ user }"}`, "miss"},
		{[]string{"GET /a"}, "POST /a", "miss"},
		{[]string{"GET /a"}, "GET http://shop.example/a", "miss"},
	} {
		p := playerOf(c.recorded...)
		if got, report := ask(p, c.asked), p.Report(); got != c.want || (got == "miss") != (len(report.Missed) == 1 && report.Missed[0].Matters) {
			t.Errorf("%s on %q gave %s, and %+v", c.asked, c.recorded, got, report)
		}
	}
}

func TestWhatTheSiteGaveThePageIsNotRandom(t *testing.T) {
	const known, other = "6f1c2a9e-1b2c-4d3e-8f4a-0a1b2c3d4e5f", "00000000-1b2c-4d3e-8f4a-0a1b2c3d4e5f"
	for _, form := range []string{"GET /orders/ID/lines", `POST /graphql {"variables":{"order":"ID"}}`, "GET /order?ref=xID"} {
		recorded := strings.Replace(form, "ID", known, 1)
		for listAt, want := range []string{"miss", "0"} { // After the request, the answer only repeats the page's own value.
			requests := []string{recorded, recorded}
			requests[listAt] = "GET /list"
			r := playerOf(requests...).recording
			r.Entries[listAt].Header, r.Entries[listAt].Body = http.Header{"Content-Type": {"application/json"}}, []byte(`["`+known+`", "x`+known+`"]`)
			if got := ask(NewPlayer(r), strings.Replace(form, "ID", other, 1)); got != want {
				t.Errorf("%s with the list at %d gave %s", form, listAt, got)
			}
		}
	}
}

func TestEachPollGetsItsAnswerInTurnAndTheLastStays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		polls, stamped := rapid.IntRange(1, 6).Draw(t, "polls"), rapid.Bool().Draw(t, "stamped")
		address := func(at int) string {
			if stamped {
				return "GET /state?ts=" + strconv.Itoa(at)
			}
			return "GET /state"
		}
		var recorded []string
		for i := range polls {
			recorded = append(recorded, address(1700000000000+i))
		}
		p := playerOf(recorded...)
		for i := range rapid.IntRange(1, 10).Draw(t, "asked") {
			if got := ask(p, address(1800000000000+i)); got != strconv.Itoa(min(i, polls-1)) {
				t.Fatalf("poll %d got answer %s", i, got)
			}
		}
	})
}

func TestAMissMattersUnlessThePageCannotTell(t *testing.T) {
	for text, matters := range map[string]bool{
		"GET /logo.png": true, "GET https://cdn.example/lib.js": true, "GET /favicon.ico": false, "GET https://tracker.example/pixel?u=1": false,
	} {
		p := playerOf()
		if ask(p, text); p.Report().Missed[0].Matters != matters {
			t.Errorf("%s matters: %v", text, !matters)
		}
	}
	p := playerOf()
	for i := range 200 {
		ask(p, "GET https://tracker.example/"+strconv.Itoa(i))
	}
	if ask(p, "GET /api/cart"); len(p.Report().Problems(nil, nil)) != 1 || p.Report().Omitted != 151 {
		t.Errorf("among many that do not matter: %+v", p.Report())
	}
}

func TestDatesAndCallbacksAreThoseOfThisVisit(t *testing.T) {
	then := time.Now().AddDate(-1, 0, 0).UTC()
	p := NewPlayer(&Recording{Page: shop, StartedAt: then, Entries: []*Entry{{
		Method: "GET", URL: shop + "/data?callback=jQuery1234_1", Status: 200, Body: []byte("jQuery1234_1({})"),
		Header: http.Header{"Set-Cookie": {"a=1; Expires=" + then.Add(time.Hour).Format(http.TimeFormat), "b=; expires=Thu, 01 Jan 1970 00:00:00 GMT"}},
	}}})
	resp, err := p.RoundTrip(requestOf("GET /data?callback=jQuery9876_1"))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if cookies := resp.Cookies(); string(body) != "jQuery9876_1({})" || cookies[0].Expires.Before(time.Now()) || cookies[1].Expires.Year() != 1970 {
		t.Errorf("it gave %s with %v", body, cookies)
	}
}

func FuzzMatching(f *testing.F) {
	f.Add("/a?b=1&c", `{"a":[1,{"b":null}]}`, "/a?b=2", "x=1")
	f.Fuzz(func(t *testing.T, address, body, other, otherBody string) {
		q := questionOf("POST", shop+address, http.Header{}, []byte(body))
		if l := q.compare(questionOf("POST", shop+address, http.Header{}, []byte(body)), false); l != (likeness{}) && len(q.fields) < maxFields/2 {
			t.Errorf("a request differs from itself: %+v", l)
		}
		if o := questionOf("POST", shop+other, http.Header{}, []byte(otherBody)); q.compare(o, true) != o.compare(q, true) {
			t.Error("likeness depends on the order")
		}
	})
}
