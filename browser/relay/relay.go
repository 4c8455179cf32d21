// Package relay lets raw CDP clients share the agent's one pipe to Chrome.
//
// Each client gets a browser session of its own and sees it as the root of its
// connection. Messages pass as they are, but for five things: the Filter
// refuses what would leave the lease, emulation commands go to the emulator, the
// agent's private targets and Chrome's own are hidden, a new target is announced
// only after the lease's conditions are sent to it, and a navigation that fails
// at the proxy gets its cause. The relay also has a few commands of its own,
// which package agent lists.
package relay

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/target"
	"github.com/coder/websocket"

	"slowlane/browser/chrome"
	"slowlane/browser/emulate"
	"slowlane/farm"
)

// MaxClients is how many raw clients one lease serves at once.
const MaxClients = 64

// Limits for one client.
const (
	// maxBacklog is how far a client may fall behind before it is dropped. It is
	// above the 256 MiB of Chrome's largest message.
	maxBacklog  = 320 << 20
	maxInFlight = 10_000
	// keepAlive is well under the idle timeout of common load balancers.
	keepAlive = 20 * time.Second
)

// Options describe one client.
type Options struct {
	Browser  *chrome.Browser
	Emulator *emulate.Emulator
	Filter   Filter
	// Only, if set, is a private context: the client sees its targets and no others.
	// Such a client is a tool of the agent's own, and is not filtered.
	Only cdp.BrowserContextID
	// TextOnly sends no ping and no close frame.
	TextOnly bool
	// Busy is called when the client sends a command, and done when Chrome has answered.
	Busy func() (done func())
	// Close is called in place of the client's Browser.close.
	Close func()
}

type client struct {
	Options
	socket *websocket.Conn
	root   string // the browser session that the client takes for its connection
	drop   context.CancelCauseFunc
	// helpers are the goroutines that Serve waits for.
	helpers sync.WaitGroup
	wake    chan struct{}

	// mu is taken on the goroutine that reads from Chrome: never wait under it.
	mu       sync.Mutex
	sessions map[string]session
	hidden   map[string]bool // ids of targets and sessions that the client must not hear of
	inFlight map[commandID]command
	backlog  []outgoing
	size     int
	gone     bool
}

// session is one that the client holds on a target.
type session struct {
	parent string
	target target.ID
}

type commandID struct {
	session string
	id      int64
}

type command struct {
	method string
	url    string // of a navigation
	done   func()
}

// outgoing is a message for the client. If announces is set, it waits until the
// agent has prepared that target.
type outgoing struct {
	data      []byte
	announces target.ID
}

// Serve upgrades the request and relays until the client leaves or ctx ends.
// The cause of ctx is the reason in the close frame.
func Serve(ctx context.Context, w http.ResponseWriter, r *http.Request, o Options) error {
	if o.Only == "" {
		defer o.Browser.RawClients.Add(-1)
		if o.Browser.RawClients.Add(1) > MaxClients {
			return farm.Errorf(http.StatusTooManyRequests, farm.CodeTooManyClients, "%d raw CDP clients are connected to this session already", MaxClients).
				WithHint("Disconnect one, or open another session.")
		}
	}
	attached, err := cdp.Call(ctx, o.Browser.Root(), target.AttachToBrowserTarget, cdp.Empty{})
	if err != nil {
		return err
	}
	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	c := &client{
		Options: o, root: string(attached.SessionID), drop: drop, wake: make(chan struct{}, 1),
		sessions: map[string]session{}, hidden: map[string]bool{}, inFlight: map[commandID]command{},
	}
	c.track(c.root, session{})
	defer c.leave()

	// The caller has checked the secret, so the Origin does not matter.
	if c.socket, err = websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil {
		return nil // Accept has answered.
	}
	c.socket.SetReadLimit(chrome.MaxCommand - 1024)
	// Ending a read's or write's context would cut the socket without a close frame.
	socketCtx, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	written := make(chan struct{})
	c.helpers.Go(func() { drop(c.readLoop(ctx, socketCtx)) })
	c.helpers.Go(func() { c.pingLoop(ctx, socketCtx) })
	c.helpers.Go(func() {
		defer close(written)
		drop(c.writeLoop(ctx, socketCtx))
	})

	<-ctx.Done()
	defer time.AfterFunc(time.Second, cut).Stop() // for a client that has stopped reading
	<-written
	if reason := context.Cause(ctx).Error(); !o.TextOnly {
		_ = c.socket.Close(websocket.StatusGoingAway, reason[:min(len(reason), 120)])
	}
	_ = c.socket.CloseNow()
	c.helpers.Wait()
	return nil
}

// track starts to relay a session. The caller holds mu, or is alone.
func (c *client) track(id string, s session) {
	c.sessions[id] = s
	c.Browser.Tap(id, c.fromChrome)
}

// untrack forgets a session and those under it. The caller holds mu.
func (c *client) untrack(id string) {
	for child, s := range c.sessions {
		if s.parent == id {
			c.untrack(child)
		}
	}
	if t := c.Browser.Target(c.sessions[id].target); t != nil {
		c.Emulator.Forget(t, id)
	} else if id == c.root {
		c.Emulator.Repair(emulate.SessionLeft)
	}
	for key := range c.inFlight {
		if key.session == id {
			c.answered(key)
		}
	}
	delete(c.sessions, id)
	c.Browser.Tap(id, nil)
}

// leave detaches the client from Chrome, which resumes what it left paused and
// closes the contexts that it made to be disposed with it.
func (c *client) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	// If Chrome is gone or frozen there is nothing to undo.
	_ = chrome.Do(ctx, c.Browser.Root(), target.DetachFromTarget, target.DetachFromTargetParams{SessionID: target.SessionID(c.root)})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gone = true
	c.untrack(c.root)
}

// answered ends a command's time in flight, and returns it. The caller holds mu.
func (c *client) answered(key commandID) command {
	cmd, ok := c.inFlight[key]
	if ok {
		delete(c.inFlight, key)
		cmd.done()
	}
	return cmd
}

// send queues a message for the client. The caller holds mu.
func (c *client) send(m outgoing) {
	c.size += len(m.data)
	if c.size > maxBacklog {
		c.drop(errors.New("the client fell too far behind"))
		return
	}
	c.backlog = append(c.backlog, m)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// writeLoop sends the backlog. When ctx ends it sends what is there, then returns.
func (c *client) writeLoop(ctx, socketCtx context.Context) error {
	for last := false; !last; {
		select {
		case <-c.wake:
		case <-ctx.Done():
			last = true
		}
		c.mu.Lock()
		batch := c.backlog
		c.backlog = nil
		c.mu.Unlock()
		for i, m := range batch {
			if m.announces != "" {
				// It comes within microseconds, unless the target is gone already.
				waitCtx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
				_, _ = c.Browser.AwaitTarget(waitCtx, m.announces)
				cancel()
			}
			if err := c.socket.Write(socketCtx, websocket.MessageText, m.data); err != nil {
				return err
			}
			c.mu.Lock()
			c.size -= len(m.data)
			c.mu.Unlock()
			batch[i] = outgoing{}
		}
	}
	return nil
}

// pingLoop keeps a quiet socket open. It expects no pong: chromedp sends none.
func (c *client) pingLoop(ctx, socketCtx context.Context) {
	for {
		select {
		case <-time.After(keepAlive):
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		quiet := c.size == 0
		if quiet && c.TextOnly {
			c.send(outgoing{data: []byte(`{"method":"Slowlane.keepAlive","params":{}}`)})
		}
		c.mu.Unlock()
		if quiet && !c.TextOnly {
			pingCtx, cancel := context.WithTimeout(socketCtx, 5*time.Second)
			_ = c.socket.Ping(pingCtx)
			cancel()
		}
	}
}
