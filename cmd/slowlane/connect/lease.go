package connect

import (
	"cmp"
	"context"
	"errors"
	"log"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/internal/wait"
)

const (
	// defaultIdle ends a session whose control connection has gone silent without closing, as when this machine
	// loses its network. One that closes ends it at once.
	defaultIdle = 2 * time.Minute
	// queuedNoteAfter is how long a wait for a browser lasts before it is worth a note.
	queuedNoteAfter = 2 * time.Second
)

// opener opens sessions, all from one request.
type opener struct {
	farm    *client.Client
	request farm.OpenRequest
	notes   *log.Logger
	opened  atomic.Int64

	mu sync.Mutex
	// hits are those of the rules, in all the sessions that have been released.
	hits []farm.RuleHits
}

// newOpener fails at once if the farm is away, or would refuse this token or these conditions.
func newOpener(ctx context.Context, o Options) (*opener, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := o.Client.CheckCDP(ctx, o.Request.Conditions); err != nil {
		return nil, err
	}
	presets, err := o.Client.Presets(ctx)
	if err != nil {
		return nil, err
	}
	request := o.Request
	request.TTLS = cmp.Or(request.TTLS, &presets.MaxTTLS)
	request.IdleS = cmp.Or(request.IdleS, new(defaultIdle.Seconds()))
	request.WaitS = new(0.0) // The control connection waits, and takes the session with it if it is cut.
	return &opener{farm: o.Client, request: request, notes: o.Notes}, nil
}

// lease is a ready session.
type lease struct {
	*opener
	id        string
	control   *control
	downloads *downloads
	// life ends when the control connection does.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
	// closedByClient is set when a client has sent Browser.close.
	closedByClient atomic.Bool
}

// open waits in the farm's queue for as long as ctx lasts. The caller releases the lease.
func (o *opener) open(ctx context.Context) (*lease, error) {
	// This call is not given up halfway, which could leave a session whose id nobody knows.
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	session, err := o.farm.Open(asking, o.request)
	if err != nil {
		return nil, err
	}
	l := &lease{opener: o, id: session.ID}
	l.life, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err := l.start(ctx); err != nil {
		l.release()
		return nil, err
	}
	o.opened.Add(1)
	return l, nil
}

func (l *lease) start(ctx context.Context) error {
	waiting, ready := context.WithCancel(ctx)
	l.running.Go(func() { l.noteQueue(waiting) })
	socket, err := l.farm.DialCDP(ctx, l.id, true)
	ready()
	if err != nil {
		return err
	}
	l.control = newControl(l.life, socket)
	l.downloads = newDownloads(l.control, l.notes)
	l.running.Go(func() { l.end(l.control.read(l.downloads.onEvent)) })
	l.running.Go(func() { l.downloads.copyAll(l.life) })
	l.running.Go(l.keepAwake)
	if err := l.downloads.listen(ctx); err != nil {
		return err
	}
	session, err := l.farm.Session(ctx, l.id)
	for _, warning := range []string{session.Warning, session.Emulation.Warning} {
		if warning != "" {
			l.notes.Printf("session %s: %s", l.id, warning)
		}
	}
	return err
}

// noteQueue says why the session is waiting, unless ctx ends first.
func (l *lease) noteQueue(ctx context.Context) {
	if !wait.Sleep(ctx, queuedNoteAfter) {
		return
	}
	if s, err := l.farm.Session(ctx, l.id); err == nil && s.State == farm.StateQueued {
		l.notes.Printf("session %s is queued at %d, waiting for %s", l.id, s.QueuePosition, s.WaitingFor)
	}
}

// keepAwake sends a command several times in each idle period.
func (l *lease) keepAwake() {
	for wait.Sleep(l.life, cmp.Or(farm.Seconds(*l.request.IdleS), defaultIdle)/6) {
		if err := l.ping(l.life); err != nil {
			l.end(err)
		}
	}
}

// lost says why the session has ended, unless it has not or a client has closed it. It asks the browser, since a
// client may hear of the end before the control connection does.
func (l *lease) lost() error {
	ctx, cancel := context.WithTimeout(l.life, 2*time.Second)
	defer cancel()
	if l.closedByClient.Load() || l.ping(ctx) == nil {
		return nil
	}
	<-ctx.Done()
	if l.life.Err() == nil { // It is only slow.
		return nil
	}
	return l.whyEnded()
}

func (l *lease) ping(ctx context.Context) error {
	return l.control.call(ctx, "Browser.getVersion", nil, nil)
}

// whyEnded explains the end of life.
func (l *lease) whyEnded() error {
	cause := context.Cause(l.life)
	if closed, ok := errors.AsType[websocket.CloseError](cause); ok {
		if reason, ended := strings.CutPrefix(closed.Reason, "session ended: "); ended {
			return endedError(l.id, reason)
		}
	}
	ctx, cancel := wait.CleanupContext(l.life)
	defer cancel()
	session, err := l.farm.Session(ctx, l.id)
	if err != nil {
		return farm.At(err, "session %s is cut off", l.id)
	}
	if session.State == farm.StateEnded {
		return endedError(l.id, session.EndReason)
	}
	return farm.Errorf(http.StatusBadGateway, farm.CodeLeaseUnreachable, "the connection to session %s broke: %v", l.id, cause).
		WithHint("Run slowlane connect again.")
}

func endedError(id, reason string) error {
	if reason == farm.EndExpired {
		return farm.ErrEnded(id, reason).WithHint("--ttl-s bounds its life, and so does the farm's --max-ttl, or the token's.")
	}
	return farm.ErrEnded(id, reason).WithHint("Run slowlane connect again for a new one.")
}

// release ends the session, and returns when all that worked on it has stopped.
func (l *lease) release() {
	ctx, cancel := wait.CleanupContext(l.life)
	defer cancel()
	l.countHits(ctx)
	_, _ = l.farm.Release(ctx, l.id) // If this fails, the session ends with its control connection.
	l.end(errStopping)
	l.running.Wait()
}

func (l *lease) countHits(ctx context.Context) {
	if len(l.request.Rules) == 0 {
		return
	}
	if reply, err := l.farm.Rules(ctx, l.id); err == nil { // A session that has ended tells nothing.
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hits = farm.AddHits(l.hits, reply.Rules)
	}
}

// noteIdleRules is called when all sessions have been released.
func (o *opener) noteIdleRules() {
	for _, warning := range farm.IdleRules(o.hits) {
		o.notes.Print(warning)
	}
}
