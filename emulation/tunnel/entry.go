package tunnel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"slowlane/emulation/egress"
	"slowlane/emulation/link"
)

// returnWithin is how long a connection waits for a caller who has dropped out, as when an API restarts.
const returnWithin = 5 * time.Second

// ErrDown is the error of a connection for which the tunnel is not there.
var ErrDown error = &link.TunnelError{Problem: "the tunnel to the caller's machine is closed"}

// Entry is the lease's end, and a link.Router. It leads the ports that it was opened for to the caller, and
// all else to the next router. It may be used concurrently.
type Entry struct {
	next link.Router
	// dials counts the connections that were asked of the tunnel.
	dials atomic.Int64

	mu       sync.Mutex
	ports    []int
	line     *line         // the last that was attached
	attached chan struct{} // closed and replaced with each
}

// NewEntry returns one with no ports.
func NewEntry(next link.Router) *Entry { return &Entry{next: next, attached: make(chan struct{})} }

// line is one connection to the caller.
type line struct {
	*yamux.Session
	received atomic.Int64
	// shortest is the best round trip so far.
	shortest atomic.Int64
	// listening has the ports whose last connection was made.
	listening sync.Map
}

// counted adds what is read to a total.
type counted struct {
	io.ReadWriteCloser
	total *atomic.Int64
}

func (c counted) Read(b []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(b)
	c.total.Add(int64(n))
	return n, err
}

// Attach takes conn for the way to the caller, in place of any other, until it or ctx ends. It closes conn.
func (e *Entry) Attach(ctx context.Context, conn io.ReadWriteCloser) (err error) {
	l := &line{}
	if l.Session, err = yamux.Client(counted{conn, &l.received}, muxConfig()); err != nil {
		return err
	}
	defer l.Close()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	for range 3 {
		if _, err := l.ping(); err != nil {
			return err
		}
	}
	e.mu.Lock()
	old := e.line
	e.line = l
	close(e.attached)
	e.attached = make(chan struct{})
	e.mu.Unlock()
	if old != nil {
		_ = old.Close()
	}
	<-l.CloseChan()
	return nil
}

func (l *line) ping() (time.Duration, error) {
	took, err := l.Ping()
	if best := l.shortest.Load(); err == nil && (best == 0 || int64(took) < best) {
		l.shortest.Store(int64(took))
	}
	return took, err
}

// await returns the line once it is up, or ErrDown.
func (e *Entry) await(ctx context.Context, patience time.Duration) (*line, error) {
	for timeout := time.After(patience); ; {
		e.mu.Lock()
		l, attached := e.line, e.attached
		e.mu.Unlock()
		if l != nil && !l.IsClosed() {
			return l, nil
		}
		select {
		case <-attached:
		case <-timeout:
			return nil, ErrDown
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Open leads ports to the caller from now on, and waits for the caller to attach.
func (e *Entry) Open(ctx context.Context, ports []int, patience time.Duration) error {
	e.mu.Lock()
	e.ports = ports
	e.mu.Unlock()
	l, err := e.await(ctx, patience)
	if err != nil {
		return err
	}
	// See dial: a page's first connection is then as quick as the rest.
	var probes sync.WaitGroup
	defer probes.Wait()
	for _, port := range ports {
		probes.Go(func() {
			if conn, err := l.dial(ctx, uint16(port)); err == nil {
				_ = conn.Close()
			}
		})
	}
	return nil
}

// IsOpen reports whether the lease has a tunnel, be it up or down.
func (e *Entry) IsOpen() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.ports) > 0
}

// IsLocal reports whether a host is one of the names under which a tunnel's ports are found.
func IsLocal(host string) bool {
	return egress.IsLocalName(host) || slices.Contains([]string{"127.0.0.1", "::1", "0.0.0.0"}, host)
}

// Route implements link.Router.
func (e *Entry) Route(ctx context.Context, host string, port uint16) (link.Route, error) {
	e.mu.Lock()
	ours := IsLocal(host) && slices.Contains(e.ports, int(port))
	e.mu.Unlock()
	if !ours {
		return e.next.Route(ctx, host, port)
	}
	e.dials.Add(1)
	l, err := e.await(ctx, returnWithin)
	if err != nil {
		return link.Route{}, err
	}
	return link.Route{
		Detour: time.Duration(l.shortest.Load()),
		Dial:   func(ctx context.Context) (net.Conn, error) { return l.dial(ctx, port) },
	}, nil
}

// dial waits for the caller's answer only if the port's last connection failed. Else connecting would cost
// the tunnel's round trip, which no conditions could take in.
func (l *line) dial(ctx context.Context, port uint16) (net.Conn, error) {
	opened, err := l.OpenStream()
	if err != nil {
		return nil, ErrDown
	}
	s := &stream{Stream: opened, line: l, port: port}
	if _, err := s.Write(binary.BigEndian.AppendUint16(nil, port)); err != nil {
		return nil, ErrDown
	}
	if _, known := l.listening.Load(port); known {
		return s, nil
	}
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	if err := s.readAnswer(); err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// stream is a connection through the tunnel.
type stream struct {
	*yamux.Stream
	line     *line
	port     uint16
	answered bool // owned by the reader
}

func (s *stream) readAnswer() error {
	var answer [1]byte
	if _, err := io.ReadFull(s.Stream, answer[:]); err != nil {
		return ErrDown
	}
	s.answered = true
	if answer[0] == connected {
		s.line.listening.Store(s.port, true)
		return nil
	}
	s.line.listening.Delete(s.port)
	if answer[0] == refused {
		return &link.TunnelError{Refused: true, Problem: fmt.Sprintf("nothing listens on port %d of the machine that opened the tunnel", s.port)}
	}
	return &link.TunnelError{Problem: fmt.Sprintf("the machine that opened the tunnel does not offer port %d", s.port)}
}

func (s *stream) Read(b []byte) (int, error) {
	if !s.answered {
		if err := s.readAnswer(); err != nil {
			return 0, err
		}
	}
	n, err := s.Stream.Read(b)
	if errors.Is(err, io.EOF) && s.line.IsClosed() { // Half an answer must not pass for the whole.
		err = ErrDown
	}
	return n, err
}

func (s *stream) Close() error {
	_ = s.SetDeadline(time.Now()) // Else a read would go on.
	return s.Stream.Close()
}
