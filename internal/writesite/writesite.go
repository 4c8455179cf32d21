// Package writesite is a site for tests that writes on every channel that a browser has, and
// counts what arrives, over HTTP and HTTPS.
//
// Its page at / has a button #fire that writes on all of Channels, and a button #buy that makes
// one write, on the channel "order". /?fire does what #fire does as it loads. When all has been
// tried, the page shows #fired. #form posts a form in the page itself, on the channel "form".
package writesite

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
)

//go:embed testdata
var files embed.FS

// Channels are those on which #fire writes while the page is open.
var Channels = []string{
	"fetch", "put", "delete", "xhr", "beacon", "keepalive", "ping", "cors", "override", "frame-form", "csp-report", "websocket", "websocket-stream",
	"blank-frame", "frame", "frame-websocket", "cross-frame", "cross-frame-websocket", "popup", "popup-websocket", "noopener", "noopener-websocket",
	"worker", "worker-websocket", "nested-worker", "nested-worker-websocket", "shared-worker", "shared-worker-websocket",
	"service-worker", "service-worker-websocket", "through-service-worker",
}

// ClosingChannels are those on which a page that has fired writes as it is closed or left.
var ClosingChannels = []string{"closing-beacon", "closing-keepalive", "fetch-later"}

// ReportChannel is written by the page /reporting, through the Reporting API. Chrome delivers such
// reports only over HTTPS, and for origins that have the permission background-sync.
const ReportChannel = "reporting"

// Site is one site on two ports. Each is also a second site under the name localhost.
type Site struct {
	// URL is http://127.0.0.1:PORT, and SecureURL is https://127.0.0.1:PORT.
	URL, SecureURL string
	// Mux takes more pages. What they are sent is counted too.
	Mux *http.ServeMux
	// TrustFlag makes a Chrome accept this site's certificate, and no other that it would refuse.
	TrustFlag string

	mu     sync.Mutex
	writes map[string]int
	reads  map[string]int
}

// Start serves the site on loopback until the test ends.
func Start(t testing.TB) *Site {
	s := &Site{Mux: http.NewServeMux(), writes: map[string]int{}, reads: map[string]int{}}
	pages, _ := fs.Sub(files, "testdata")
	s.Mux.Handle("/", http.FileServerFS(pages))
	s.Mux.HandleFunc("/write/", serveWrite)
	s.Mux.HandleFunc("/strict", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "img-src 'none'; report-uri /write/csp-report")
		http.ServeFileFS(w, r, pages, "violation.html")
	})
	s.Mux.HandleFunc("/reporting", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "img-src 'none'; report-to site")
		w.Header().Set("Reporting-Endpoints", `site="/write/`+ReportChannel+`"`)
		http.ServeFileFS(w, r, pages, "violation.html")
	})
	plain, secure := httptest.NewServer(s), httptest.NewUnstartedServer(s)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0) // Chrome drops spare connections.
	secure.StartTLS()
	t.Cleanup(func() {
		for _, server := range []*httptest.Server{plain, secure} {
			server.CloseClientConnections()
			server.Close()
		}
	})
	key := sha256.Sum256(secure.Certificate().RawSubjectPublicKeyInfo)
	s.URL, s.SecureURL, s.TrustFlag = plain.URL, secure.URL, "--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(key[:])
	return s
}

// ServeHTTP counts as a write all that is no GET, HEAD or OPTIONS, and every GET under /write/, a WebSocket's too.
func (s *Site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	channel, isWrite := strings.CutPrefix(r.URL.Path, "/write/")
	s.mu.Lock()
	if r.Method == http.MethodOptions || !isWrite && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		s.reads[r.URL.Path]++
	} else {
		s.writes[channel]++
	}
	s.mu.Unlock()
	s.Mux.ServeHTTP(w, r)
}

func serveWrite(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			_, _, _ = c.Read(r.Context())
			_ = c.Close(websocket.StatusNormalClosure, "")
		}
		return
	}
	for _, name := range []string{"Origin", "Methods", "Headers"} {
		w.Header().Set("Access-Control-Allow-"+name, "*")
	}
	w.Header().Set("Content-Type", "text/html")
	_, _ = w.Write([]byte(`<title>Written</title><p id="written">written</p>`))
}

// Writes counts the writes so far by their channel, or else their path.
func (s *Site) Writes() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.writes)
}

// Reads counts the other requests for a path.
func (s *Site) Reads(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads[path]
}

// Reset sets all counts to 0.
func (s *Site) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.writes)
	clear(s.reads)
}

// Await waits until each of the channels has had a write.
func (s *Site) Await(t testing.TB, channels ...string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		writes := s.Writes()
		missing := slices.DeleteFunc(slices.Clone(channels), func(c string) bool { return writes[c] > 0 })
		if len(missing) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal("no write has come on", missing)
		}
	}
}
