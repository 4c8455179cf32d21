package main

import (
	"embed"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
)

//go:embed site
var siteFiles embed.FS

// mark is how much of a transfer had arrived at a time.
type mark struct {
	Ms    float64 `json:"ms"`
	Bytes float64 `json:"bytes"`
}

// site is the server of one lease, on a real loopback socket.
type site struct {
	*httptest.Server

	mu      sync.Mutex
	uploads [][]mark
}

func newSite() *site {
	s := new(site)
	files, _ := fs.Sub(siteFiles, "site") // The name is valid.
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(files))
	mux.HandleFunc("/small", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("close") {
			w.Header().Set("Connection", "close")
		}
		_, _ = io.WriteString(w, "ok")
	})
	mux.HandleFunc("/down", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Cache-Control", "no-store")
		for block := make([]byte, 64<<10); ; {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	mux.HandleFunc("/up", s.receive)
	mux.HandleFunc("/echo", echo)
	s.Server = httptest.NewServer(mux)
	return s
}

// at returns the site's origin under another name.
func (s *site) at(host string) string { return strings.Replace(s.URL, "127.0.0.1", host, 1) }

func (s *site) receive(_ http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	i := len(s.uploads)
	s.uploads = append(s.uploads, nil)
	s.mu.Unlock()
	for start, total, buf := time.Now(), 0, make([]byte, 64<<10); ; {
		n, err := r.Body.Read(buf)
		if err != nil {
			return
		}
		total += n
		s.mu.Lock()
		s.uploads[i] = append(s.uploads[i], mark{time.Since(start).Seconds() * 1000, float64(total)})
		s.mu.Unlock()
	}
}

// marks returns each upload's marks since the last call.
func (s *site) marks() [][]mark {
	s.mu.Lock()
	defer s.mu.Unlock()
	marks := s.uploads
	s.uploads = make([][]mark, len(marks))
	return marks
}

func echo(w http.ResponseWriter, r *http.Request) {
	c, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = c.CloseNow() }()
	for {
		kind, message, err := c.Read(r.Context())
		if err != nil || c.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
