package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ft "slowlane/internal/farmtest"
)

// journeyApp is a minified React app behind a login, which guards its source map too.
type journeyApp struct {
	*httptest.Server
	// dir has app.js and app.js.map.
	dir string
	// ordersMS is how long its list of orders takes.
	ordersMS atomic.Int64
	logins   atomic.Int64
	// instead answers some paths in place of the build.
	instead sync.Map
}

func serveJourneyApp(t *testing.T) *journeyApp {
	a := &journeyApp{dir: t.TempDir()}
	r := ft.Run(t, nil, filepath.Join(ft.Root(), "node_modules/.bin/esbuild"), "testdata/journey/src/main.jsx",
		"--bundle", "--minify", "--sourcemap", "--jsx=automatic", "--outfile="+filepath.Join(a.dir, "app.js"))
	wantExit(t, r, 0, "")
	a.Server = httptest.NewServer(a)
	t.Cleanup(a.Close)
	return a
}

func (a *journeyApp) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if handler, set := a.instead.Load(r.URL.Path); set {
		handler.(http.HandlerFunc)(w, r)
		return
	}
	_, anonymous := r.Cookie("login")
	switch path := r.URL.Path; {
	case path == "/api/login":
		a.logins.Add(1)
		http.SetCookie(w, &http.Cookie{Name: "login", Value: "yes", Path: "/", HttpOnly: true})
	case anonymous != nil && (path == "/api/orders" || path == "/app.js.map"):
		w.WriteHeader(http.StatusUnauthorized)
	case path == "/api/orders":
		time.Sleep(time.Duration(a.ordersMS.Load()) * time.Millisecond)
		fmt.Fprint(w, "[1, 2, 3]")
	case path == "/api/slow":
		time.Sleep(1500 * time.Millisecond)
	case strings.HasPrefix(path, "/app.js"):
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFile(w, r, filepath.Join(a.dir, path))
	case path == "/steps.html":
		http.ServeFile(w, r, "testdata/journey/steps.html")
	case path == "/missing":
		http.Error(w, "No such page", http.StatusNotFound)
	default:
		fmt.Fprint(w, `<!doctype html><meta name="viewport" content="width=device-width"><link rel="icon" href="data:,"><div id="app"></div><script src="/app.js"></script>`)
	}
}

// answer serves a path by handler until the test ends.
func (a *journeyApp) answer(t *testing.T, path string, handler http.HandlerFunc) {
	a.instead.Store(path, handler)
	t.Cleanup(func() { a.instead.Delete(path) })
}

// serveScript serves the bundle with another end in place of its map's comment, and with headers as names and values in turn.
func (a *journeyApp) serveScript(t *testing.T, start, end string, headers ...string) {
	code, _, _ := bytes.Cut(mustGet(os.ReadFile(filepath.Join(a.dir, "app.js")))(t), []byte("//# sourceMappingURL"))
	a.answer(t, "/app.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		fmt.Fprint(w, start, string(code), end)
	})
}
