package prefetch

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"slowlane/browser/speculate/cache"
	"slowlane/emulation"
	"slowlane/emulation/link"
	"slowlane/farm"
)

type site struct {
	*Prefetcher
	url, other string

	mu    sync.Mutex
	asked []string
}

// newSite serves a robots.txt, or for "" fails to.
func newSite(t *testing.T, robots string, ratePerS float64) *site {
	s := &site{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.asked = append(s.asked, strings.TrimPrefix(r.Method+" "+r.URL.Path, "GET "))
		s.mu.Unlock()
		w.Header().Set("Cache-Control", "max-age=60")
		switch {
		case r.URL.Path == "/robots.txt" && robots == "":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/robots.txt":
			fmt.Fprint(w, robots)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/account/logout", http.StatusFound)
		case r.URL.Path == "/light":
			w.Header().Set("Vary", "Sec-Purpose")
			fmt.Fprint(w, "for ", r.Header.Get("Sec-Purpose"))
		case r.URL.Path == "/away":
			http.Redirect(w, r, s.other+"/elsewhere", http.StatusFound)
		default:
			fmt.Fprint(w, "<!doctype html>")
		}
	}))
	t.Cleanup(server.Close)
	proxy, err := link.Listen(link.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = proxy.Close() })
	s.url, s.other = server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	s.Prefetcher = New(Options{
		Cache: cache.New(cache.DefaultSize), Robots: &Robots{}, Proxy: proxy.Addr(), Origins: []string{s.url}, RatePerS: ratePerS,
		Header:  func(context.Context, *url.URL) (http.Header, error) { return http.Header{}, nil },
		Forbids: func(*url.URL) bool { return false }, Seed: func(context.Context, cache.Request) {},
		Renew:    func(context.Context, string, []*http.Cookie) {},
		Throttle: func() emulation.Network { return emulation.Network{} },
	})
	t.Cleanup(s.Close)
	return s
}

// fetch returns all that the server has been asked for once the paths are dealt with.
func (s *site) fetch(t *testing.T, paths ...string) string {
	for _, path := range paths {
		s.Add(s.url + path)
	}
	if err := s.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(s.asked)), " ")
}

func TestWhatIsLeftAlone(t *testing.T) {
	const robots = "User-agent: *\nDisallow: /private\nAllow: /private/open\n"
	for name, text := range map[string]string{"plain": robots, "as Windows saves it": "\uFEFF" + strings.ReplaceAll(strings.ToLower(robots), "\n", " \r\n\r\n")} {
		s := newSite(t, text, 1000)
		s.Add(s.other + "/foreign")
		got := s.fetch(t, "/a", "/a#again", "/private/b", "/private/open", "/logOut", "/item?do=DELETE_all", "/moved", "/away")
		if want := "/a /away /moved /private/open /robots.txt"; got != want || s.Counts().Refused != 6 || s.Counts().Stored != 2 {
			t.Errorf("%s: asked for %s, want %s; %+v", name, got, want, s.Counts())
		}
	}
	if got := newSite(t, "", 1000).fetch(t, "/a"); got != "/robots.txt" {
		t.Errorf("without a readable robots.txt it asked for %s", got)
	}
}

func TestAnAnswerForPrefetchersIsNotServedToBranches(t *testing.T) {
	s := newSite(t, "\n", 1000)
	s.fetch(t, "/a", "/light")
	for path, want := range map[string]bool{"/a": true, "/light": false} {
		if _, fresh := s.Cache.Get(cache.Request{URL: s.url + path, Kind: cache.Document}, time.Now()); fresh != want {
			t.Errorf("%s is served: %v", path, fresh)
		}
	}
}

func TestPace(t *testing.T) {
	for name, s := range map[string]*site{"rate": newSite(t, "\n", 20), "Crawl-delay": newSite(t, "User-agent: slowlane\nCrawl-delay: 0.05\n", 1000)} {
		start := time.Now()
		if got := s.fetch(t, "/1", "/2", "/3", "/4", "/5"); strings.Count(got, "/") != 6 || time.Since(start) < 190*time.Millisecond {
			t.Errorf("%s: %s took %v", name, got, time.Since(start))
		}
	}
}

func TestPause(t *testing.T) {
	paused := newSite(t, "\n", 1000)
	paused.Pause(true)
	paused.Add(paused.url + "/a")
	newSite(t, "\n", 20).fetch(t, "/1", "/2", "/3") // Another does more meanwhile.
	if bytes := paused.Counts().Bytes; bytes != 0 {
		t.Errorf("%d bytes passed in the pause", bytes)
	}
	paused.Pause(false)
	if got := paused.fetch(t); got != "/a /robots.txt" {
		t.Errorf("after the pause it asked for %s", got)
	}
}

var shop, _ = url.Parse("https://shop.example/list")

func TestWhereAClickLeads(t *testing.T) {
	page := Parse(shop, []byte(`<base href="/en/"><a href="a"> Blue
		<b id="b">coat</b></a> <a href="HTTPS://Shop.example:443"><img alt="Home"></a> <a href="x" id="x" data-method="put">X</a>
		<a href="y">Sign&nbsp;Out</a> <a href="#top" id="top">Top</a> <a href="javascript:go()" id="js">Go</a> <button id="menu"></button>
		<a href="i" id="asks" onclick="return confirm('Sure?')">✕</a> <a href="j" id="titled" title="Delete">✕</a> <a href="k" id="hx" hx-post="k">Go</a>`))
	for target, want := range map[string]string{
		`link "Blue coat"`: "https://shop.example/en/a", "#b": "https://shop.example/en/a", `link "Home"`: "https://shop.example/",
		"#x": "action", `a[href="y"]`: "action", "#top": "", "#js": "", "#menu": "", "e12": "", "[[": "",
		"https://shop.example/en/a#more": "https://shop.example/en/a", "https://shop.example/en/x": "action", "https://shop.example/en/y": "action",
		"https://shop.example/en/unseen": "", "#asks": "action", "#titled": "action", "#hx": "action",
	} {
		got := ""
		if to, acts, _ := page.next([]farm.Step{{Action: "hover", Target: "#b"}, {Action: "click", Target: target}}); acts {
			got = "action"
		} else if to != nil {
			got = to.String()
		}
		if got != want {
			t.Errorf("%s leads to %q, want %q", target, got, want)
		}
	}
}

func FuzzOnlyWebURLs(f *testing.F) {
	f.Add(`<base href="file:///"><a href="x">x</a><script src="//u:p@h/"></script>`, "a")
	f.Fuzz(func(t *testing.T, source, target string) {
		page := Parse(shop, []byte(source))
		to, _, _ := page.next([]farm.Step{{Action: "click", Target: target}})
		for _, u := range append(page.assets(true), to) {
			if u != nil && (u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.Fragment != "") {
				t.Errorf("it would fetch %s", u)
			}
		}
	})
}
