package main

import (
	"bytes"
	"compress/gzip"
	"embed"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const pythonDocs = "/usr/share/doc/python3.11/html"

//go:embed testdata
var files embed.FS

// site is the shop and the docs. Each trial has its own, so that no origin is remembered.
type site struct {
	*httptest.Server
	bytes atomic.Int64 // of bodies

	mu     sync.Mutex
	writes []string
}

func serve() *site {
	s, mux := &site{}, http.NewServeMux()
	s.addShop(mux)
	// Like most static hosts, it gives Last-Modified and leaves the rest to the browser.
	mux.HandleFunc("GET /docs/{file...}", func(w http.ResponseWriter, r *http.Request) {
		name := path.Join(pythonDocs, r.PathValue("file"))
		info, err := os.Stat(name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		s.send(w, r, name, info.ModTime(), func() ([]byte, error) { return os.ReadFile(name) })
	})
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			s.mu.Lock()
			s.writes = append(s.writes, r.URL.Path)
			s.mu.Unlock()
		}
		mux.ServeHTTP(w, r)
	}))
	return s
}

func (s *site) written() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.writes, " ")
}

// bodies keeps each body as it is sent, so that no trial pays for making one that another does not.
var bodies sync.Map

// send serves the body of that name, with text compressed.
func (s *site) send(w http.ResponseWriter, r *http.Request, name string, modified time.Time, build func() ([]byte, error)) {
	kind := mime.TypeByExtension(path.Ext(name))
	text := !strings.HasPrefix(kind, "image/") || strings.Contains(kind, "svg")
	once, _ := bodies.LoadOrStore(name, sync.OnceValues(func() ([]byte, error) {
		data, err := build()
		if err != nil || !text {
			return data, err
		}
		var out bytes.Buffer
		z := gzip.NewWriter(&out)
		_, _ = z.Write(data)
		err = z.Close()
		return out.Bytes(), err
	}))
	body, err := once.(func() ([]byte, error))()
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", kind)
	if text {
		w.Header().Set("Content-Encoding", "gzip")
	}
	http.ServeContent(counting{w, &s.bytes}, r, "", modified, bytes.NewReader(body))
}

type counting struct {
	http.ResponseWriter
	total *atomic.Int64
}

func (c counting) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}
