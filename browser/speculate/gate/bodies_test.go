package gate

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	ct "slowlane/browser/chrome/chrometest"
	"slowlane/browser/speculate/cache"
)

func (r *rig) testUnsized(t *testing.T) {
	r.site.Mux.HandleFunc("/u/{kind}", func(w http.ResponseWriter, q *http.Request) {
		w.Header().Set("Cache-Control", lasting)
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		kind, body := q.PathValue("kind"), `<link rel="icon" href="data:,"><title>é</title>`
		switch kind {
		case "endless":
			_, _ = io.WriteString(w, strings.Repeat("x", cache.MaxBody+1))
			w.(http.Flusher).Flush()
			<-q.Context().Done()
			return
		case "expands":
			body = strings.Repeat("x", cache.MaxBody+1)
		case "latin":
			w.Header().Set("Content-Type", "text/plain; charset=iso-8859-1")
			body = "\xe9"
		}
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, body)
		_ = z.Close()
	})
	r.start(t, r.site.URL+"/")
	s := r.scope(t, "")
	const read = `fetch(%q).then(async (r) => {
		let n = 0;
		for await (const part of r.body) if ((n += part.length) > %d) break;
		return n;
	})`
	for range 2 {
		_, tab := r.branch(t, s, "")
		ct.Navigate(t, tab, r.site.URL+"/u/page")
		want(t, "the title", ct.Eval[string](t, tab, "document.title"), "é")
		want(t, "a small body", strings.HasSuffix(text(t, tab, "data"), "é</title>"), true)
		for path, n := range map[string]int{"endless": cache.MaxBody + 1, "expands": cache.MaxBody + 1, "latin": 1} {
			want(t, "bytes of "+path, ct.Eval[int](t, tab, fmt.Sprintf(read, path, cache.MaxBody)), n)
		}
	}
	for path, n := range map[string]int{"page": 1, "data": 1, "endless": 2, "expands": 2} {
		want(t, "loads of "+path, r.site.Reads("/u/"+path), n)
	}
}
