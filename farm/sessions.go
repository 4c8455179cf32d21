package farm

import (
	"cmp"
	"context"
	"net/http"
	"time"
)

// ErrNoSession is the error for a session that does not exist, or is another owner's.
func ErrNoSession(id string) *Error {
	return Errorf(http.StatusNotFound, "session_not_found", "there is no session %.80q", id).
		WithHint("List the sessions, or open a new one. An ended session is forgotten after a day, unless --session-retention says otherwise.")
}

// record reads one of the caller's sessions, and ends it first if it is past a deadline.
func (s *Service) record(ctx context.Context, id string) (*Record, error) {
	r, err := s.Store.Session(ctx, id)
	if HasCode(err, "session_not_found") || err == nil && !CallerOf(ctx).seesPartOf(r.Caller.Owner, r.ID) {
		return nil, ErrNoSession(id)
	}
	if err != nil {
		return nil, err
	}
	return s.Settle(ctx, r)
}

// Settle records the end of a session that is past a deadline. The lease ends
// itself on time; this keeps the record true when no worker is there to do so.
func (s *Service) Settle(ctx context.Context, r *Record) (*Record, error) {
	if r.Overdue(time.Now()) == "" {
		return r, nil
	}
	return s.Store.UpdateSession(ctx, r.ID, func(r *Record) bool {
		reason := r.Overdue(time.Now())
		return reason != "" && r.End(reason)
	})
}

// usable says why calls cannot reach r's browser, or is nil.
func (r *Record) usable() error {
	switch r.State {
	case StateReady:
		return nil
	case StateEnded:
		if r.Failure != nil {
			return ErrEnded(r.ID, r.EndReason+": "+r.Failure.Message)
		}
		return ErrEnded(r.ID, r.EndReason)
	}
	return Errorf(http.StatusConflict, "session_not_ready", "session %s is still %s", r.ID, r.State).
		WithHint("Poll the session until its state is ready.")
}

// ErrEnded is the error for a call on a session that has ended.
func ErrEnded(id, reason string) *Error {
	return Errorf(http.StatusGone, "session_ended", "session %s has ended: %s", id, reason).WithHint("Open a new session.")
}

// Ready returns the record of a session whose browser can be called.
func (s *Service) Ready(ctx context.Context, id string) (*Record, error) {
	r, err := s.record(ctx, id)
	if err != nil {
		return nil, err
	}
	return r, r.usable()
}

// Get returns one session, ended ones too.
func (s *Service) Get(ctx context.Context, id string) (Session, error) {
	r, err := s.record(ctx, id)
	if err != nil {
		return Session{}, err
	}
	return s.view(ctx, r), nil
}

// Release ends a session and returns once its browser is gone. Releasing an
// ended session changes nothing.
func (s *Service) Release(ctx context.Context, id string) (Session, error) {
	r, err := s.End(ctx, id, EndReleased)
	if err != nil {
		return Session{}, err
	}
	return s.view(ctx, r), nil
}

// End is Release with a reason. It runs to its end also when ctx has ended.
func (s *Service) End(ctx context.Context, id, reason string) (*Record, error) {
	ctx, cancel := lastly(ctx)
	defer cancel()
	r, err := s.record(ctx, id)
	if err != nil {
		return nil, err
	}
	if r.State == StateReady {
		s.beforeEnd(ctx, r)
	}
	var ended bool
	if r, err = s.Store.UpdateSession(ctx, id, func(r *Record) bool { ended = r.End(reason); return ended }); err != nil || !ended {
		return r, err
	}
	if r.Agent.ID != "" {
		callCtx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		// If the agent does not answer, its worker sees the record and kills it.
		_ = r.Agent.Call(callCtx, AgentEnd, AgentEndRequest{Reason: reason}, nil)
	}
	s.Admit(ctx)
	return r, nil
}

// Disconnected ends a session that was leased for one socket, which has closed. If the lease
// closed it, as it does when it expires, that is the reason.
func (s *Service) Disconnected(ctx context.Context, r *Record) {
	ctx, cancel := lastly(ctx)
	defer cancel()
	asking, done := context.WithTimeout(ctx, 3*time.Second)
	defer done()
	var reason string
	_ = s.Explain(asking, r, r.Agent.Call(asking, AgentEnding, struct{}{}, &reason)) // If it is gone, this waits for its worker's word.
	_, _ = s.End(ctx, r.ID, cmp.Or(reason, EndDisconnected))
}

// EndAll ends every session of the farm, for as long as the store answers.
func (s *Service) EndAll(ctx context.Context, reason string) {
	ctx, cancel := lastly(ctx)
	defer cancel()
	for {
		records, _, err := s.Store.Sessions(ctx, false, "", maxPage)
		if err != nil || len(records) == 0 {
			return
		}
		for _, r := range records {
			_, _ = s.End(ctx, r.ID, reason)
		}
	}
}

// Extend adds to a ready session's life.
func (s *Service) Extend(ctx context.Context, id string, req ExtendRequest) (Session, error) {
	r, err := s.Ready(ctx, id)
	if err != nil {
		return Session{}, err
	}
	longest := s.LongestTTL(ctx)
	if err := duration("ttl_s", &req.TTLS, DefaultTTL, time.Second, longest, maxTTLHint); err != nil {
		return Session{}, err
	}
	added := Seconds(*req.TTLS)
	var refusal error
	r, err = s.Store.UpdateSession(ctx, r.ID, func(r *Record) bool {
		left := longest - r.ExpiresAt.Sub(r.ReadyAt)
		if refusal = r.usable(); refusal == nil && added > left {
			refusal = Invalid("a session lives at most %g s, so this one can be extended by at most %g s", longest.Seconds(), max(0, left.Seconds())).
				WithHint("Ask for less, or raise the farm's --max-ttl, or the token's.")
		}
		r.ExpiresAt = r.ExpiresAt.Add(added)
		return refusal == nil
	})
	if err = cmp.Or(err, refusal); err != nil {
		return Session{}, err
	}
	if err := s.Call(ctx, id, AgentExtend, AgentExtendRequest{TTLS: r.ExpiresAt.Sub(r.ReadyAt).Seconds()}, nil); err != nil {
		ctx, cancel := lastly(ctx)
		defer cancel()
		_, _ = s.Store.UpdateSession(ctx, id, func(r *Record) bool { r.ExpiresAt = r.ExpiresAt.Add(-added); return true })
		return Session{}, err
	}
	return s.view(ctx, r), nil
}
