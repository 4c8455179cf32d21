package proof

import (
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"time"
)

// netPongBytes is the size of the reply to a ping.
const netPongBytes = len("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nAccess-Control-Allow-Origin: *\r\nTiming-Allow-Origin: *\r\n\r\n")

// netServer is the far end of net.js.
type netServer struct {
	mu   sync.Mutex
	seen netRecord
}

// netRecord is what a netServer saw.
type netRecord struct {
	requests  int
	pingBytes int // the size of a ping's request
	up        []netMark
}

func (s *netServer) record() netRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.seen
	seen.up = slices.Clone(seen.up)
	return seen
}

func (s *netServer) note(change func(*netRecord)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.seen)
}

func (s *netServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.note(func(seen *netRecord) { seen.requests++ })
	w.Header()["Date"] = nil
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Timing-Allow-Origin", "*")
	switch r.URL.Path {
	case "/ping":
		request, _ := httputil.DumpRequest(r, false) // Only reading a body can fail.
		s.note(func(seen *netRecord) { seen.pingBytes = len(request) })
	case "/down":
		s.send(w, r)
	case "/up":
		s.receive(w, r)
	default:
		http.NotFound(w, r)
	}
}

func (s *netServer) send(w http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.FormValue("bytes"))
	if err != nil || left < 0 || left > netMaxBytes {
		http.Error(w, "bytes is out of range", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(left))
	w.Header().Set("Cache-Control", "no-store")
	// Without these Chrome holds back the first kilobyte to guess its type.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	for block := make([]byte, 64<<10); left > 0 && err == nil; left -= len(block) {
		_, err = w.Write(block[:min(left, len(block))])
	}
}

func (s *netServer) receive(w http.ResponseWriter, r *http.Request) {
	body, buf := http.MaxBytesReader(w, r.Body, netMaxBytes), make([]byte, 64<<10)
	for start, total := time.Now(), 0; ; {
		n, err := body.Read(buf)
		total += n
		if n > 0 {
			mark := netMark{time.Since(start).Seconds() * 1000, total}
			s.note(func(seen *netRecord) { seen.up = append(seen.up, mark) })
		}
		if err != nil {
			return
		}
	}
}
