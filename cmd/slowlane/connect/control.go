package connect

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// callTimeout bounds each call on the farm that does not wait in its queue.
const callTimeout = 2 * time.Minute

// control is this process's own CDP connection to a lease. Each connection to the port has at most one call on it.
type control struct {
	life   context.Context
	socket *websocket.Conn

	mu      sync.Mutex
	lastID  int64
	waiting map[int64]chan<- message
}

func newControl(life context.Context, socket *websocket.Conn) *control {
	socket.SetReadLimit(maxReply)
	return &control{life: life, socket: socket, waiting: map[int64]chan<- message{}}
}

// read hands out answers and events until life or the connection ends. onEvent must not wait.
func (c *control) read(onEvent func(message)) error {
	defer func() { _ = c.socket.CloseNow() }()
	for {
		_, data, err := c.socket.Read(c.life)
		if err != nil {
			return err
		}
		var m message
		if err := json.Unmarshal(data, &m); err != nil {
			return err
		}
		if m.ID == nil {
			onEvent(m)
		} else if caller := c.forget(*m.ID); caller != nil {
			caller <- m
		}
	}
}

// call sends a command, and decodes its answer into result unless that is nil. A refusal is a *protocolError.
func (c *control) call(ctx context.Context, method string, params, result any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answered := make(chan message, 1)
	id := c.expect(answered)
	defer c.forget(id)
	// A write that is given up closes the socket, so one caller's leaving must not end it.
	writing, written := context.WithTimeout(c.life, callTimeout)
	defer written()
	if err := c.socket.Write(writing, websocket.MessageText, encode(message{ID: &id, Method: method, Params: encode(params)})); err != nil {
		return err
	}
	select {
	case m := <-answered:
		if m.Error != nil {
			return m.Error
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.life.Done():
		return context.Cause(c.life)
	}
}

func (c *control) expect(answered chan<- message) (id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.waiting[c.lastID] = answered
	return c.lastID
}

// forget returns the channel of the call with this id, or nil if it has been given up.
func (c *control) forget(id int64) chan<- message {
	c.mu.Lock()
	defer c.mu.Unlock()
	answered := c.waiting[id]
	delete(c.waiting, id)
	return answered
}
