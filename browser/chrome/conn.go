package chrome

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/chromedp"
)

// Limits of the connection to Chrome.
const (
	// MaxCommand is the largest message that Chrome is sent. Chrome closes its
	// pipe, and so exits, on one that fills its 100 MiB buffer.
	MaxCommand = 99 << 20
	// maxUnsent bounds the commands that wait for a Chrome that is not reading.
	maxUnsent = 16384
)

// Why a command got no answer.
var (
	ErrClosed   = errors.New("the browser has exited")
	ErrDetached = errors.New("the tab, frame or worker is gone")
	ErrCrashed  = errors.New("the tab has crashed")
)

// outgoing is one message for Chrome. written, if set, is closed once it is sent.
type outgoing struct {
	data    []byte
	written chan struct{}
}

// conn multiplexes Chrome's one debugging pipe between our own sessions and
// those of raw clients. Chrome handles messages in the order in which they are
// queued here, whoever sent them.
//
// It frames the pipe itself, rather than through chromedp.PipeConn, so that a
// raw client's messages pass without being decoded. chromedp would also drop
// those of sessions that it did not attach.
type conn struct {
	out   chan outgoing
	done  chan struct{}
	root  *Session
	trace func(direction string, message []byte)

	mu       sync.Mutex
	lastID   int64
	pending  map[int64]*Pending
	sessions map[string]*Session
	taps     map[string]func([]byte)
	closed   bool
}

func newConn(trace func(string, []byte)) *conn {
	c := &conn{
		out: make(chan outgoing, maxUnsent), done: make(chan struct{}), trace: trace,
		pending: map[int64]*Pending{}, sessions: map[string]*Session{}, taps: map[string]func([]byte){},
	}
	c.root = c.session("")
	return c
}

func (c *conn) writeLoop(w io.Writer) {
	for {
		select {
		case m := <-c.out:
			if c.trace != nil {
				c.trace("->", m.data)
			}
			// A failed write means that Chrome is gone, which readLoop reports.
			_, _ = w.Write(append(m.data, 0))
			if m.written != nil {
				close(m.written)
			}
		case <-c.done:
			return
		}
	}
}

// readLoop delivers messages until the pipe ends, then fails all that waits.
func (c *conn) readLoop(r io.Reader) {
	br := bufio.NewReaderSize(r, 64<<10)
	for {
		message, err := br.ReadBytes(0)
		if err != nil {
			break
		}
		c.deliver(message[:len(message)-1])
	}
	c.mu.Lock()
	c.closed = true
	sessions := c.sessions
	c.sessions = map[string]*Session{}
	c.mu.Unlock()
	for _, s := range sessions {
		s.end(ErrClosed)
	}
	close(c.done)
}

// SplitSession returns the session id of a message from Chrome, which writes
// it last, and the offset of the comma before it. Without one, it returns "", -1.
func SplitSession(message []byte) (id string, at int) {
	const key = `,"sessionId":"`
	tail := max(0, len(message)-128)
	i := bytes.LastIndex(message[tail:], []byte(key))
	if i < 0 {
		return "", -1
	}
	value, ok := bytes.CutSuffix(message[tail+i+len(key):], []byte(`"}`))
	if !ok || bytes.IndexByte(value, '"') >= 0 {
		return "", -1
	}
	return string(value), tail + i
}

func (c *conn) deliver(data []byte) {
	if c.trace != nil {
		c.trace("<-", data)
	}
	id, _ := SplitSession(data)
	c.mu.Lock()
	tap, session := c.taps[id], c.sessions[id]
	c.mu.Unlock()
	if tap != nil {
		tap(data)
		return
	}
	var m cdproto.Message
	if session == nil || jsonv2.Unmarshal(data, &m, chromedp.DefaultUnmarshalOptions) != nil {
		return
	}
	if m.Method != "" {
		session.dispatch(string(m.Method), m.Params)
		return
	}
	if p := c.take(m.ID); p != nil && m.Error != nil {
		p.finish(nil, fmt.Errorf("%s: %w", p.method, m.Error))
	} else if p != nil {
		p.finish(m.Result, nil)
	}
}

// take removes a command from those that wait for an answer.
func (c *conn) take(id int64) *Pending {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pending[id]
	delete(c.pending, id)
	return p
}

// session starts to deliver the messages of a session that we attached.
func (c *conn) session(id string) *Session {
	s := &Session{id: id, conn: c, done: make(chan struct{}), handlers: map[string][]*handler{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions[id] = s
	return s
}

func (c *conn) enqueue(m outgoing) error {
	if len(m.data) > MaxCommand {
		return fmt.Errorf("a command of %d bytes is over Chrome's limit of %d", len(m.data), MaxCommand)
	}
	select {
	case c.out <- m:
		return nil
	default:
		return fmt.Errorf("the browser has not read its last %d commands", maxUnsent)
	}
}

// Tap hands every message of a session that a raw client owns to receive, on
// the goroutine that reads from Chrome. A nil receive removes the tap.
func (b *Browser) Tap(sessionID string, receive func(message []byte)) {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	if receive == nil {
		delete(b.conn.taps, sessionID)
	} else {
		b.conn.taps[sessionID] = receive
	}
}

// Forward queues a whole message for a tapped session. The channel is closed
// once Chrome has taken it; that may never happen if Done is closed first.
func (b *Browser) Forward(message []byte) (<-chan struct{}, error) {
	written := make(chan struct{})
	return written, b.conn.enqueue(outgoing{message, written})
}
