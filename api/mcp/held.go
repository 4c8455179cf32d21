package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/internal/redact"
)

// held is a session that a stdio process opened.
type held struct {
	id string
	// request would open the session again as the agent has set it up, on a blank page unless it has credentials.
	request farm.OpenRequest
	// tabsDiffer says that the agent gave single tabs conditions of their own.
	tabsDiffer bool
	// implicit says that a call needed the session, and the agent never asked for one.
	implicit bool
	// lost says that it has ended, and not because the agent closed it.
	lost bool
}

// heldSessions are the sessions of one stdio process. The last is the default. A default session
// that is lost stays in the list until another takes its place, so that its conditions are not lost with it.
type heldSessions struct {
	// opening lets concurrent calls share one new session. It is taken before mu.
	opening sync.Mutex

	mu   sync.Mutex
	list []held
	// closed is the default session that the agent closed last, until there is another.
	closed held
}

// lease is the session that a call acts on.
type lease struct {
	id string
	// fresh says that it was opened for this call, in place of replaced if that has an id.
	fresh    bool
	replaced held
	// note tells the agent how a fresh session differs from what it may expect.
	note string
}

// current returns the default session, whose id is "" if there is none.
func (h *heldSessions) current() held {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.list) == 0 {
		return held{}
	}
	return h.list[len(h.list)-1]
}

// lastClosed returns the default session that the agent closed, if it has had none since.
func (h *heldSessions) lastClosed() held {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.closed
}

// ids lists the sessions that may still be open.
func (h *heldSessions) ids() (ids []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.list {
		if !s.lost {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// add makes s the default session.
func (h *heldSessions) add(s held) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// An open that is repeated with its key answers with a session that is held already, and may have changed.
	if i := slices.IndexFunc(h.list, func(old held) bool { return old.id == s.id }); i >= 0 {
		s = h.list[i]
	}
	h.list = append(slices.DeleteFunc(h.list, func(old held) bool { return old.lost || old.id == s.id }), s)
	h.closed = held{}
}

// change applies f to the session with this id, if this process holds it.
func (h *heldSessions) change(id string, f func(*held)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.IndexFunc(h.list, func(s held) bool { return s.id == id }); i >= 0 {
		f(&h.list[i])
	}
}

// remove forgets a session that has been closed.
func (h *heldSessions) remove(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.list) == 1 && h.list[0].id == id {
		h.closed = h.list[0]
	}
	h.list = slices.DeleteFunc(h.list, func(s held) bool { return s.id == id })
}

// ensure returns the default session. It opens one if there is none, or in place of one that is lost.
func (h *heldSessions) ensure(ctx context.Context, c Farm) (lease, error) {
	h.opening.Lock()
	defer h.opening.Unlock()
	old := h.current()
	if old.id != "" && !old.lost {
		return lease{id: old.id}, nil
	}
	old.request.TunnelID = cmp.Or(old.request.TunnelID, c.TunnelID)
	session, err := c.Open(ctx, old.request)
	if farm.HasCode(err, farm.CodeStateNotFound) {
		err = farm.AsError(err).WithHint(`The session that ended was opened with it. session({"action": "open"}) opens one with its conditions and no login.`)
	}
	if err != nil {
		return lease{}, err
	}
	l := lease{id: session.ID, fresh: true, replaced: old}
	if closed := h.lastClosed(); old.lost {
		l.note = replacementNote(old, session)
	} else if closed.hasConditions() {
		l.note = fmt.Sprintf("This call opened session %s with no conditions: the earlier ones ended when session %s was closed.", session.ID, closed.id)
	}
	h.add(held{id: session.ID, request: old.request, implicit: old.implicit || old.id == ""})
	return l, nil
}

// undo releases a fresh session, and puts back the one that it replaced.
func (h *heldSessions) undo(ctx context.Context, c *client.Client, l lease) {
	_, _ = c.Release(ctx, l.id) // it goes idle if this fails
	h.remove(l.id)
	if l.replaced.id != "" {
		h.add(l.replaced)
	}
}

// emulate follows a change of conditions that the farm has made.
func (s *held) emulate(change emulation.Change) {
	switch {
	case change.TabID != nil:
		s.tabsDiffer = true
	case change.Reset:
		s.request.Conditions, s.tabsDiffer = emulation.Conditions{}, false
	default:
		s.request.Conditions = s.request.With(change.Conditions)
	}
}

func (s held) hasConditions() bool { return !s.request.IsZero() || s.tabsDiffer }

func replacementNote(old held, session farm.Session) string {
	note := fmt.Sprintf("Session %s has ended, and its page is gone, with its tabs, refs and cookies. This call opened session %s on %s, with the same conditions (%s)",
		old.id, session.ID, cmp.Or(redact.Text(old.request.URL), "a blank page"), session.Emulation)
	if old.request.StateID != "" {
		note += " and the saved login " + old.request.StateID
	}
	note += "."
	if old.tabsDiffer {
		note += " The conditions of single tabs ended with those tabs."
	}
	if session.Warning != "" {
		note += " " + session.Warning
	}
	return note
}
