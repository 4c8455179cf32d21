package chrome

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/chromedp/cdproto"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"
)

// subscriptionBuffer is how far a Subscribe channel may fall behind before
// further events are dropped.
const subscriptionBuffer = 1024

// Session is one of our CDP sessions. It implements cdp.Session, so cdp.Call
// and cdp.Events work on it.
type Session struct {
	id   string
	conn *conn
	done chan struct{}

	mu       sync.Mutex
	handlers map[string][]*handler
	err      error // why the session ended
}

var _ cdp.Session = (*Session)(nil)

type handler struct{ receive func(jsonv2.Value) }

// Pending is a command that has been queued and may not be answered yet.
type Pending struct {
	id      int64
	method  string
	session *Session
	done    chan struct{}
	result  jsonv2.Value
	err     error
}

func (p *Pending) finish(result jsonv2.Value, err error) {
	p.result, p.err = result, err
	close(p.done)
}

// Done is closed when the command has been answered or has failed.
func (p *Pending) Done() <-chan struct{} { return p.done }

// Wait waits for the answer and decodes it into result, unless that is nil.
// An error from Chrome wraps *cdproto.Error.
func (p *Pending) Wait(ctx context.Context, result any) error {
	select {
	case <-p.done:
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", p.method, context.Cause(ctx))
	}
	if p.err != nil || result == nil || len(p.result) == 0 {
		return p.err
	}
	return jsonv2.Unmarshal(p.result, result, chromedp.DefaultUnmarshalOptions)
}

// Send queues a command and returns at once, so it is safe in a handler.
// Commands reach Chrome in the order of the calls.
func (s *Session) Send(method string, params any) *Pending {
	c := s.conn
	p := &Pending{method: method, session: s, done: make(chan struct{})}
	c.mu.Lock()
	if c.closed || c.sessions[s.id] != s {
		err := ErrDetached
		if c.closed {
			err = ErrClosed
		}
		c.mu.Unlock()
		p.finish(nil, err)
		return p
	}
	c.lastID++
	p.id = c.lastID
	c.pending[p.id] = p
	c.mu.Unlock()

	m := cdproto.Message{ID: p.id, SessionID: target.SessionID(s.id), Method: cdproto.MethodType(method)}
	var data []byte
	var err error
	if params != nil {
		m.Params, err = jsonv2.Marshal(params, chromedp.DefaultMarshalOptions)
	}
	if err == nil {
		data, err = jsonv2.Marshal(m, chromedp.DefaultMarshalOptions)
	}
	if err == nil {
		err = c.enqueue(outgoing{data: data})
	}
	if err != nil && c.take(p.id) != nil {
		p.finish(nil, fmt.Errorf("%s: %w", method, err))
	}
	return p
}

// Call sends a command and waits for its answer. Never call it in a handler.
func (s *Session) Call(ctx context.Context, method string, params, result any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	p := s.Send(method, params)
	defer s.conn.take(p.id)
	return p.Wait(ctx, result)
}

// Handle calls receive with the parameters of each such event. All handlers run
// on the one goroutine that reads from Chrome, in the order of arrival, so they
// must not block. They end with the session.
func (s *Session) Handle(method string, receive func(params jsonv2.Value)) (cancel func()) {
	h := &handler{receive}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[method] = append(slices.Clip(s.handlers[method]), h)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handlers[method] = slices.DeleteFunc(slices.Clone(s.handlers[method]), func(o *handler) bool { return o == h })
	}
}

// On is Handle for a typed event. An event that does not decode is skipped.
func On[E any](s *Session, event cdp.Event[E], receive func(E)) (cancel func()) {
	return s.Handle(event.Method, func(params jsonv2.Value) {
		var e E
		if len(params) == 0 || jsonv2.Unmarshal(params, &e, chromedp.DefaultUnmarshalOptions) == nil {
			receive(e)
		}
	})
}

// Subscribe buffers events for a reader on another goroutine. The channel is
// never closed: also watch Done.
func (s *Session) Subscribe(method string) (<-chan jsonv2.Value, func()) {
	events := make(chan jsonv2.Value, subscriptionBuffer)
	return events, s.Handle(method, func(params jsonv2.Value) {
		select {
		case events <- params:
		default:
		}
	})
}

// Done is closed when the session's target, or the browser, is gone.
func (s *Session) Done() <-chan struct{} { return s.done }

func (s *Session) dispatch(method string, params jsonv2.Value) {
	s.mu.Lock()
	handlers := s.handlers[method]
	s.mu.Unlock()
	for _, h := range handlers {
		h.receive(params)
	}
}

// failPending fails the commands that will now never be answered.
func (s *Session) failPending(err error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	for id, p := range s.conn.pending {
		if p.session == s {
			delete(s.conn.pending, id)
			p.finish(nil, err)
		}
	}
}

func (s *Session) end(err error) {
	s.conn.mu.Lock()
	delete(s.conn.sessions, s.id)
	s.conn.mu.Unlock()
	s.failPending(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		close(s.done)
	}
}
