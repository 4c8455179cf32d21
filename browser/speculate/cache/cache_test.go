package cache

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var noon = time.Date(2030, 1, 11, 12, 0, 0, 0, time.UTC)

func head(lines string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(lines, "|") {
		if name, value, ok := strings.Cut(line, ": "); ok {
			h.Add(name, value)
		}
	}
	return h
}

func TestWhatIsServedAMinuteLater(t *testing.T) {
	const old = "Last-Modified: Tue, 01 Jan 2030 12:00:00 GMT"
	for _, c := range []struct {
		kind                    Kind
		response, first, second string
		want                    string
	}{
		{Asset, "Cache-Control: max-age=61", "", "", "fresh"},
		{Asset, `Cache-Control: Public, MAX-AGE="61"`, "", "", "fresh"},
		{Asset, "Cache-Control: max-age=99999999999999999999", "", "", "fresh"},
		{Asset, "Cache-Control: max-age=60", "", "", "stale"},
		{Asset, "Cache-Control: max-age=90|Age: 30", "", "", "stale"},
		{Asset, "Cache-Control: max-age=90|Date: Fri, 11 Jan 2030 11:59:00 GMT", "", "", "stale"},
		{Asset, "Cache-Control: max-age=90|Date: Mon, 01 Jan 0001 00:00:00 GMT", "", "", "stale"},
		{Asset, "Cache-Control: max-age=-1", "", "", "none"},
		{Asset, "Cache-Control: max-age=90|Cache-Control: no-store", "", "", "none"},
		{Asset, `Cache-Control: x="a, no-store, b", max-age=90`, "", "", "fresh"},
		{Asset, "Cache-Control: no-cache, max-age=90|ETag: 1", "", "", "stale"},
		{Asset, "Cache-Control: s-maxage=90", "", "", "none"},
		{Asset, "Expires: Fri, 11 Jan 2030 12:02:00 GMT", "", "", "fresh"},
		{Asset, "Expires: 0|" + old, "", "", "stale"},
		{Asset, old, "", "", "fresh"},
		{Data, old, "", "", "stale"},
		{Asset, "Cache-Control: max-age=90|Set-Cookie: a=1", "", "", "none"},
		{Data, "Cache-Control: max-age=90|Content-Type: text/event-stream", "", "", "none"},
		{Asset, "Cache-Control: max-age=90|Vary: *", "", "", "none"},
		{Asset, "Cache-Control: max-age=90|Vary: Accept-Encoding", "Accept-Encoding: br", "", "fresh"},
		{Asset, "Cache-Control: max-age=90|Vary: origin, X-Mode", "X-Mode: a", "X-Mode: a", "fresh"},
		{Asset, "Cache-Control: max-age=90|Vary: origin, X-Mode", "X-Mode: a", "X-Mode: b", "none"},
		{Asset, "Cache-Control: max-age=90", "Cookie: a=1", "Cookie: a=2", "fresh"},
		{Asset, "Cache-Control: private, max-age=90", "Cookie: a=1", "Cookie: a=2", "none"},
		{Document, "Cache-Control: max-age=90", "Cookie: a=1", "Cookie: a=2", "none"},
		{Document, "Cache-Control: max-age=90", "Cookie: a=1; b=2", "Cookie: b=2; a=1", "fresh"},
		{Asset, "Cache-Control: public, max-age=90", "Authorization: a", "Authorization: b", "none"},
		{Asset, "Cache-Control: max-age=90", "", "Cache-Control: no-cache", "none"},
		{Asset, "Cache-Control: max-age=90", "", "Range: bytes=0-1", "none"},
	} {
		cache := New(DefaultSize)
		cache.Put(Request{URL: "u", Kind: c.kind, Header: head(c.first)}, Response{Status: 200, Header: head(c.response), Asked: noon}, nil)
		e, fresh := cache.Get(Request{URL: "u", Kind: c.kind, Header: head(c.second)}, noon.Add(time.Minute))
		got := map[bool]string{true: "fresh", false: "stale"}[fresh]
		if e == nil {
			got = "none"
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// A cache may forget, but what it serves is the last that was stored for that very request.
func TestBoundedAndNeverAnothersResponse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(0, 20_000).Draw(t, "size")
		c, last := New(size), map[string]string{}
		pick := func(t *rapid.T) (Request, string) {
			n := rapid.SliceOfN(rapid.IntRange(0, 11), 3, 3).Draw(t, "request")
			r := Request{Identity: fmt.Sprint(n[0] % 2), URL: fmt.Sprint(n[1] % 3), Header: head(fmt.Sprint("X: ", n[2]))}
			return r, fmt.Sprint(r)
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				r, name := pick(t)
				last[name] = name + strings.Repeat(".", rapid.IntRange(0, 3000).Draw(t, "length"))
				stored := c.Put(r, Response{200, head("Cache-Control: max-age=9|Vary: X"), []byte(last[name]), noon}, nil)
				if _, fresh := c.Get(r, noon); fresh != stored || size > 4000 && !stored {
					t.Fatalf("stored: %v, fresh: %v", stored, fresh)
				}
			},
			"get": func(t *rapid.T) {
				r, name := pick(t)
				if e, _ := c.Get(r, noon); e != nil && string(e.Body) != last[name] {
					t.Fatalf("%s got %.60s", name, e.Body)
				}
			},
			"forget": func(t *rapid.T) {
				r, name := pick(t)
				c.Forget(r.Identity, r.URL, noon.Add(1))
				delete(last, name)
			},
			"": func(t *rapid.T) {
				held := 0
				for _, variants := range c.entries {
					for _, e := range variants {
						held += len(e.Body)
					}
				}
				if held > c.Bytes() || c.Bytes() > size {
					t.Fatalf("%d bytes are held and %d counted, of %d", held, c.Bytes(), size)
				}
			},
		})
	})
}

func TestNobodyWaitsForWhatWillNotBeStored(t *testing.T) {
	c, page := New(DefaultSize), Request{URL: "http://a.example/1", Kind: Document}
	first, _ := c.Join(page)
	if f, leads := c.Join(page); leads || f != first {
		t.Error("the second request does not wait for the first")
	}
	c.Learn(Request{URL: "http://a.example/2", Kind: Document}, Response{Status: 200, Header: head("Cache-Control: no-store")})
	if _, leads := c.Join(page); !leads {
		t.Error("it waits although the origin's pages cannot be stored")
	}
}

func FuzzNoStore(f *testing.F) {
	f.Add("Cache-Control: max-age=5, \"|Age: 1|Vary: ,")
	f.Fuzz(func(t *testing.T, lines string) {
		c, s := New(DefaultSize), Response{Status: 200, Header: head(lines), Asked: noon}
		c.Put(Request{}, s, nil)
		if s.Age(noon) < 0 {
			t.Error("the age is negative")
		}
		s.Header = head(lines + "|Cache-Control: no-store")
		c.Put(Request{}, s, nil)
		if e, _ := c.Get(Request{}, noon); e != nil {
			t.Error("no-store was stored, or left the older response")
		}
	})
}
