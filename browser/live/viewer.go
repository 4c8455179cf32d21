package live

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"slowlane/farm"
	"slowlane/internal/wait"
)

const (
	// window is how many frames a viewer may owe an ack for. Without it, old frames would queue in the network.
	window = 2
	// maxNotes bounds the alerts and errors that wait for a viewer. Later ones are dropped.
	maxNotes = 16
	// A viewer that has vanished must not keep its lease from idling.
	pingEvery  = 15 * time.Second
	pongWithin = 45 * time.Second
)

var errViewOnly = farm.Errorf(http.StatusForbidden, farm.CodeViewOnly, "this link only lets you watch").WithHint("Ask the session's owner for its live_url.")

// viewer is one connection. It holds only the newest of what it has not been sent yet.
type viewer struct {
	wake   chan struct{}
	steers bool

	mu           sync.Mutex
	state, frame []byte
	journey      []byte
	notes        [][]byte
	owed         int
}

func newViewer() *viewer { return &viewer{wake: make(chan struct{}, 1)} }

func (v *viewer) change(alter func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	alter()
	signal(v.wake)
}

func (v *viewer) offer(state, frame []byte) {
	v.change(func() {
		if state != nil {
			v.state = state
		}
		if frame != nil {
			v.frame = frame
		}
	})
}

func (v *viewer) tell(e farm.LiveEvent) {
	v.change(func() {
		if len(v.notes) < maxNotes {
			v.notes = append(v.notes, encode(e))
		}
	})
}

func (v *viewer) refuse(err error) { v.tell(farm.LiveEvent{Type: "error", Error: farm.AsError(err)}) }

func (v *viewer) acknowledged() { v.change(func() { v.owed = max(0, v.owed-1) }) }

// next takes the message that is due, or returns nil.
func (v *viewer) next() (kind websocket.MessageType, data []byte) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.state != nil:
		data, v.state = v.state, nil
	case v.journey != nil:
		data, v.journey = v.journey, nil
	case len(v.notes) > 0:
		data, v.notes = v.notes[0], v.notes[1:]
	case v.frame != nil && v.owed < window:
		data, v.frame, v.owed = v.frame, nil, v.owed+1
		return websocket.MessageBinary, data
	}
	return websocket.MessageText, data
}

// Serve upgrades the request and shows the screen until the viewer leaves or life
// ends. The cause of life is the reason in the close frame.
func (s *Stage) Serve(life context.Context, w http.ResponseWriter, r *http.Request, steer bool) error {
	v := newViewer()
	v.steers = steer
	if err := s.join(v); err != nil {
		return err
	}
	defer s.leave(v)
	// The caller has checked the secret, so the Origin does not matter.
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil // Accept has answered.
	}
	socket.SetReadLimit(farm.MaxLiveMessage)
	ctx, drop := context.WithCancel(life)
	// Ending a read's or write's context would cut the socket without a close frame.
	socketCtx, cut := context.WithCancel(context.WithoutCancel(life))
	defer cut()
	var loops sync.WaitGroup
	for _, loop := range []func(){
		func() { s.read(ctx, socketCtx, socket, v, steer) },
		func() { v.write(ctx, socketCtx, socket) },
		func() { ping(ctx, socket) },
	} {
		loops.Go(func() { loop(); drop() })
	}
	<-ctx.Done()
	drop()
	defer time.AfterFunc(time.Second, cut).Stop() // for a viewer that has stopped reading
	if life.Err() != nil {
		_ = socket.Close(websocket.StatusGoingAway, context.Cause(life).Error())
	}
	_ = socket.CloseNow()
	loops.Wait()
	return nil
}

func (v *viewer) write(ctx, socketCtx context.Context, socket *websocket.Conn) {
	for {
		for kind, data := v.next(); data != nil; kind, data = v.next() {
			if socket.Write(socketCtx, kind, data) != nil {
				return
			}
		}
		select {
		case <-v.wake:
		case <-ctx.Done():
			return
		}
	}
}

func ping(ctx context.Context, socket *websocket.Conn) {
	for wait.Sleep(ctx, pingEvery) {
		waiting, cancel := context.WithTimeout(ctx, pongWithin)
		err := socket.Ping(waiting)
		cancel()
		if err != nil {
			return
		}
	}
}

func (s *Stage) read(ctx, socketCtx context.Context, socket *websocket.Conn, v *viewer, steer bool) {
	h := &hands{Stage: s, viewer: v}
	defer h.letGo()
	for {
		_, data, err := socket.Read(socketCtx)
		if err != nil {
			return
		}
		var in farm.LiveInput
		if err = farm.Decode(data, &in); err == nil {
			err = in.Check()
		}
		switch {
		case err != nil:
		case in.Type == "ack":
			v.acknowledged()
		case !steer:
			err = errViewOnly
		default:
			err = h.do(ctx, in)
		}
		if err != nil {
			v.refuse(err)
		}
	}
}
