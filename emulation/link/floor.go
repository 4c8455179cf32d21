package link

import (
	"context"
	"encoding/binary"
	"net"
	"regexp"
	"strconv"
	"sync"
	"time"
)

// This file gives Shape.Floor to the requests that Chrome's own throttle misses. The proxy cannot read
// TLS, so it holds every answer unless it is told that Chrome is holding one from the same server.

// Cover says that Chrome itself delays a request to a host, with its port unless that is 80 or 443.
// Until release is called, the proxy holds nothing from there: a connection may carry many requests at once.
func (p *Proxy) Cover(authority string) (release func()) { return p.count(p.covered, authority) }

// Expose says that a request to a host is under way that Chrome does not delay. Until release is called,
// no Cover counts there. That adds nothing to Chrome's latency, which is a least time too.
func (p *Proxy) Expose(authority string) (release func()) { return p.count(p.exposed, authority) }

// count adds one to a host's number until release is called.
func (p *Proxy) count(open map[target]int, authority string) (release func()) {
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host, port = authority, "80"
	}
	number, _ := strconv.ParseUint(port, 10, 16)
	server := target{canonical(host), uint16(number)}.authority()
	p.mu.Lock()
	defer p.mu.Unlock()
	open[server]++
	p.noteRecount()
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		open[server]--
		if open[server] == 0 {
			delete(open, server)
		}
		p.noteRecount()
	})
}

// noteRecount wakes the answers that are held. The caller holds mu.
func (p *Proxy) noteRecount() {
	close(p.recounted)
	p.recounted = make(chan struct{})
}

// authority drops what a Host header may leave out.
func (t target) authority() target {
	if t.port == 80 || t.port == 443 {
		t.port = 0
	}
	return t
}

// exchange follows the requests of one circuit.
type exchange struct {
	proxy   *Proxy
	server  target
	spotter           // owned by the reader of the client
	asked   time.Time // when the last request that is still to be held was sent; guarded by Proxy.mu
}

func (x *exchange) noteSent(data []byte) {
	if x.hasRequest(data) {
		x.proxy.mu.Lock()
		defer x.proxy.mu.Unlock()
		x.asked = time.Now()
	}
}

// holdAnswer waits until the last request has taken the floor's time.
func (x *exchange) holdAnswer(ctx context.Context) {
	for p := x.proxy; ctx.Err() == nil; {
		p.mu.Lock()
		left, changed, recounted := p.shape.Floor-time.Since(x.asked), p.changed, p.recounted
		free := x.asked.IsZero() || left <= 0 || p.covered[x.server] > 0 && p.exposed[x.server] == 0
		if free {
			x.asked = time.Time{}
		}
		p.mu.Unlock()
		if free {
			return
		}
		select {
		case <-time.After(left):
		case <-changed:
		case <-recounted:
		case <-ctx.Done():
		}
	}
}

// tapped is a connection that shows what was read from it to a function, before its reader gets it.
type tapped struct {
	net.Conn
	see func([]byte)
}

func (c tapped) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		c.see(b[:n])
	}
	return n, err
}

// What tells a request from the rest of TLS.
const (
	recordHandshake, recordData = 22, 23
	recordHeader                = 5
	// maxControlRecord is the size of HTTP/2's largest routine frame, a ping, once it is encrypted.
	maxControlRecord = 42
)

var requestLine = regexp.MustCompile(`^[A-Z]{3,12} /`)

// spotter finds the requests in what a client sends, in plain HTTP or in TLS.
type spotter struct {
	begun, secure bool
	header        []byte // the part of a record's header that has come
	skip          int    // what is left of the current record
}

func (s *spotter) hasRequest(data []byte) (found bool) {
	if !s.begun {
		s.begun, s.secure = true, data[0] == recordHandshake
	}
	if !s.secure {
		return requestLine.Match(data)
	}
	for len(data) > 0 {
		skipped := min(s.skip, len(data))
		s.skip, data = s.skip-skipped, data[skipped:]
		taken := min(recordHeader-len(s.header), len(data))
		s.header, data = append(s.header, data[:taken]...), data[taken:]
		if len(s.header) == recordHeader {
			s.skip = int(binary.BigEndian.Uint16(s.header[3:]))
			found = found || s.header[0] == recordData && s.skip > maxControlRecord
			s.header = s.header[:0]
		}
	}
	return found
}
