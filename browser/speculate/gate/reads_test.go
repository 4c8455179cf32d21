package gate

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/browser/observe"
	"slowlane/browser/speculate/cache"
	"slowlane/farm"
)

const lasting = "max-age=600"

func text(t *testing.T, tab *chrome.Target, path string) string {
	t.Helper()
	return ct.Eval[string](t, tab, fmt.Sprintf(`fetch(%q).then(r => r.text())`, path))
}

func (r *rig) testCache(t *testing.T) {
	r.page("/c/", `<link rel="icon" href="data:,"><script src="seed.js"></script><script src="latin.js"></script>`, "Content-Type", "text/html", "Cache-Control", "no-store")
	r.page("/c/seed.js", `self.seeded = "é"`, "Content-Type", "text/javascript; charset=utf-8", "Cache-Control", lasting)
	r.page("/c/latin.js", "self.latin = '\xe9'", "Content-Type", "text/javascript; charset=iso-8859-1", "Cache-Control", lasting)
	r.page("/c/cookie", "x", "Cache-Control", lasting, "Set-Cookie", "given=1; Path=/c/cookie")
	r.page("/c/plain", "x", "Cache-Control", lasting)
	r.page("/c/cart", "x", "Cache-Control", "public, "+lasting)
	r.site.Mux.HandleFunc("/c/varies", func(w http.ResponseWriter, q *http.Request) {
		w.Header().Set("Cache-Control", "public, "+lasting)
		w.Header().Set("Vary", "Cookie")
		fmt.Fprint(w, q.Header.Get("Cookie"))
	})
	var bodies atomic.Int32
	r.site.Mux.HandleFunc("/c/checked", func(w http.ResponseWriter, q *http.Request) {
		w.Header().Set("Cache-Control", "public, no-cache")
		w.Header().Set("ETag", `"1"`)
		if q.Header.Get("If-None-Match") == `"1"` && q.Header.Get("Cookie") != "" {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		fmt.Fprint(w, "body ", bodies.Add(1))
	})
	release := make(chan struct{})
	r.site.Mux.HandleFunc("/c/slow/", func(w http.ResponseWriter, q *http.Request) {
		w.Header().Set("Cache-Control", lasting)
		w.Header().Set("Content-Type", "text/javascript")
		w.Header().Set("Content-Encoding", "gzip")
		w.(http.Flusher).Flush()
		select {
		case <-release:
		case <-q.Context().Done():
		}
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, `self.slow = "`+strings.Repeat("x", 100_000)+`".length`)
		_ = z.Close()
	})
	home := r.site.SecureURL + "/c/"
	r.start(t, home)
	s := r.scope(t, "")
	var gates []*Gate
	var tabs []*chrome.Target
	for range 3 {
		g, tab := r.branch(t, s, "")
		ct.Navigate(t, tab, home)
		gates, tabs = append(gates, g), append(tabs, tab)
		want(t, "the scripts", ct.Eval[string](t, tab, "seeded + latin"), "éé")
	}
	want(t, "loads of a page that may not be stored", r.site.Reads("/c/"), 3)
	want(t, "loads of what the parent had", r.site.Reads("/c/seed.js"), 0)
	want(t, "loads of what the parent could not hand over unchanged", r.site.Reads("/c/latin.js"), 1)

	for i, tab := range tabs {
		text(t, tab, "cookie")
		eventually(t, "nobody to wait for what sets a cookie", func() bool {
			q := cache.Request{URL: home + "cookie", Kind: cache.Data}
			first, _ := s.network.cache.Join(q)
			second, leads := s.network.cache.Join(q)
			first.Land()
			second.Land()
			return leads
		})
		text(t, tab, "plain")
		cookie := []string{"a=1", "a=2", "a=1"}[i]
		ct.Eval[any](t, tab, fmt.Sprintf("document.cookie = %q", cookie))
		want(t, "what varies by cookie", text(t, tab, "varies"), cookie)
		want(t, "what must be confirmed", text(t, tab, "checked"), "body 1")
	}
	for path, n := range map[string]int{"cookie": 3, "plain": 1, "varies": 2, "checked": 3} {
		want(t, "loads of "+path, r.site.Reads("/c/"+path), n)
	}

	// All three ask at once, and the first is closed while the others wait for it.
	const load = `self.loaded = new Promise(done => Object.assign(document.head.appendChild(document.createElement("script")), {onload: done, src: "slow/a.js"})); 0`
	for i, tab := range tabs {
		before := gates[i].Report().Requests
		ct.Eval[any](t, tab, load)
		eventually(t, "the request", func() bool { return gates[i].Report().Requests > before && r.site.Reads("/c/slow/a.js") == 1 })
	}
	gates[0].Close()
	eventually(t, "another to take over", func() bool { return r.site.Reads("/c/slow/a.js") == 2 })
	close(release)
	ct.Eval[any](t, r.parent, `fetch("seed.js", {method: "POST"})`)
	g, replay := r.commit(t, s)
	requests, _ := r.Recorder.Requests()
	g.AnswerOnce(requests[slices.IndexFunc(requests, func(q observe.Request) bool { return q.URL == home })], []byte("<title>Kept</title>"))
	ct.Navigate(t, replay, home)
	want(t, "the page that was given once", ct.Eval[string](t, replay, "document.title"), "Kept")
	ct.Must(t, g.Open(ct.Context(t)))
	ct.Eval[any](t, replay, load)
	for _, tab := range append(tabs[1:], replay) {
		want(t, "the slow script", ct.Eval[int](t, tab, "loaded.then(() => slow)"), 100_000)
	}
	want(t, "loads of the slow script", r.site.Reads("/c/slow/a.js"), 2)
	text(t, tabs[1], "cart")
	text(t, replay, "cart")
	want(t, "loads of the cart", r.site.Reads("/c/cart"), 1)
	ct.Eval[any](t, replay, `fetch("plain", {method: "POST"})`)
	text(t, replay, "cart")
	want(t, "loads after a write to another URL", r.site.Reads("/c/cart"), 2)
	text(t, replay, "plain")
	want(t, "loads after a write to the URL", r.site.Reads("/c/plain"), 2)
	text(t, replay, "seed.js")
	want(t, "loads after the parent's write to the URL", r.site.Reads("/c/seed.js"), 1)
	ct.Must(t, r.Browser.CloseTab(ct.Context(t), replay))
	if traffic := s.Traffic(); traffic.Seeded != 1 || traffic.CacheHits < 10 || traffic.CacheBytes < 200_000 || traffic.CacheMisses < 10 {
		t.Errorf("the traffic is %+v", traffic)
	}

	for i, c := range []struct {
		scope    *Scope
		identity string
	}{{s, "someone else"}, {r.scope(t, `{"cache": false}`), ""}} {
		_, tab := r.branch(t, c.scope, c.identity)
		ct.Navigate(t, tab, home)
		want(t, "loads for another identity, then with no cache", r.site.Reads("/c/seed.js"), i+2)
	}
}

func (r *rig) testPrefetch(t *testing.T) {
	page := func(path, body string) {
		r.page(path, `<link rel="icon" href="data:,">`+body, "Content-Type", "text/html", "Cache-Control", "private, "+lasting)
	}
	page("/p/{$}", `<a id="one" href="one">One</a> <a href="out">Log out</a> <a href="listed">Listed</a> <a href="other">Other</a>`)
	page("/p/one", `<script src="one.js"></script><a href="two#top">Two</a>`)
	page("/p/two", "two")
	r.page("/p/one.js", "self.one = 1", "Content-Type", "text/javascript", "Cache-Control", lasting)
	r.start(t, r.site.URL+"/p/")
	ct.Eval[any](t, r.parent, `document.cookie = "user=1; Path=/p/"`)
	click := func(targets ...string) (steps []farm.Step) {
		for _, target := range targets {
			steps = append(steps, farm.Step{Action: "click", Target: target})
		}
		return steps
	}

	want(t, "a prefetcher that is off", r.scope(t, `{"prefetch": {"off": true}}`).prefetcher == nil, true)
	s, before := r.scope(t, `{"writes": {"unsafe_gets": ["/p/listed"]}, "prefetch": {"rate_per_s": 50}}`), r.Browser.Proxy().Traffic()
	s.PrefetchSteps(click("#one", `link "Two"`), click(`link "Log out"`), click(`link "Listed"`))
	eventually(t, "the prefetches", func() bool { return s.Traffic().Prefetched == 3 })
	want(t, "prefetches go through the link", r.Browser.Proxy().Traffic().Down > before.Down, true)
	_, tab := r.branch(t, s, "")
	ct.Navigate(t, tab, r.site.URL+"/p/")
	ct.Eval[any](t, tab, `document.cookie = "user=1; Path=/p/"`)
	ct.Navigate(t, tab, r.site.URL+"/p/one")
	want(t, "the prefetched script", ct.Eval[int](t, tab, "self.one"), 1)
	for path, n := range map[string]int{"one": 1, "one.js": 1, "two": 1, "out": 0, "listed": 0, "other": 0} {
		want(t, "loads of "+path, r.site.Reads("/p/"+path), n)
	}
	if traffic := s.Traffic(); traffic.PrefetchUsed != 2 || traffic.PrefetchRefused != 2 || traffic.PrefetchBytes == 0 {
		t.Errorf("the traffic is %+v", traffic)
	}
}
