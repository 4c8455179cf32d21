package farm

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"
	"unicode/utf8"

	"slowlane/emulation"
)

// Defaults and limits of sessions.
const (
	DefaultTTL  = 900 * time.Second
	DefaultIdle = 300 * time.Second
	DefaultWait = 25 * time.Second
	MaxWait     = 300 * time.Second
	// StartTimeout bounds launching a browser and setting it up.
	StartTimeout = 90 * time.Second

	maxLabels      = 32
	maxLabelLength = 256
)

// CheckConditions resolves c as far as is possible without a worker.
func (s *Service) CheckConditions(c emulation.Conditions) (emulation.Profile, error) {
	// A tier's rate comes with the worker; any index that is fast enough keeps
	// its warnings out of this check.
	p, err := c.Resolve(emulation.Host{MaxCPURate: s.MaxCPURate, Index: emulation.Tiers()[0].Index})
	if p.CPU.Tier != "" {
		p.CPU.Rate = 1
	}
	return p, err
}

// duration checks an optional field in seconds, and fills it in.
func duration(field string, value **float64, fallback, low, high time.Duration, hint string) error {
	if *value == nil {
		*value = new(min(fallback, high).Seconds())
	}
	if v := **value; v < low.Seconds() || v > high.Seconds() {
		return Invalid("%s must be from %g to %g, not %g", field, low.Seconds(), high.Seconds(), v).WithHint("%s", hint)
	}
	return nil
}

const maxTTLHint = "Give it in seconds. The farm's --max-ttl, or the token's, sets the ceiling."

// newSession is newRecord for a session that a user holds, and so within the
// token's longest TTL. The farm's own leases last as long as their measurement needs.
func (s *Service) newSession(ctx context.Context, req OpenRequest) (*Record, error) {
	if err := duration("ttl_s", &req.TTLS, DefaultTTL, time.Second, s.LongestTTL(ctx), maxTTLHint); err != nil {
		return nil, err
	}
	return s.newRecord(ctx, req)
}

// newRecord checks req and fills in its defaults.
func (s *Service) newRecord(ctx context.Context, req OpenRequest) (*Record, error) {
	profile, err := s.CheckConditions(req.Conditions)
	err = cmp.Or(err, CallerOf(ctx).CheckConditions(req.Conditions),
		duration("ttl_s", &req.TTLS, DefaultTTL, time.Second, s.MaxTTL, maxTTLHint),
		duration("idle_s", &req.IdleS, DefaultIdle, 0, max(s.MaxTTL, DefaultIdle), "Give it in seconds; 0 turns the idle timer off."),
		duration("wait_s", &req.WaitS, DefaultWait, 0, MaxWait, "To wait longer, poll the session."),
		checkLabels(req.Labels))
	if err == nil && req.URL != "" {
		err = CheckURL(req.URL)
	}
	if err == nil && req.StateID != "" {
		_, err = s.LoadState(ctx, req.StateID)
	}
	if err != nil {
		return nil, err
	}
	now := Now()
	return &Record{
		Format: RecordFormat, ID: NewID("ses"), Key: rand.Text(), Request: req, MaxCPURate: s.MaxCPURate, State: StateQueued,
		CreatedAt: now, StartBy: now.Add(s.QueueTimeout), Emulation: profile.Report(), Caller: CallerOf(ctx),
	}, nil
}

func checkLabels(labels map[string]string) error {
	for name, value := range labels {
		if len(labels) > maxLabels || name == "" || max(utf8.RuneCountInString(name), utf8.RuneCountInString(value)) > maxLabelLength {
			return Invalid("labels are at most %d, with names of 1 to %d characters and values no longer", maxLabels, maxLabelLength).
				WithHint("Shorten or drop some.")
		}
	}
	return nil
}

// Open asks for a session and waits for it as long as req says. The session
// that it returns may still be queued. With a key, asking again returns the
// same session.
func (s *Service) Open(ctx context.Context, req OpenRequest, key string) (Session, error) {
	r, err := s.newSession(ctx, req)
	if err != nil {
		return Session{}, err
	}
	if key != "" {
		r.ID = KeyedID("ses", OwnKey(ctx, key))
	}
	if r, err = s.enqueue(ctx, r, Seconds(*r.Request.WaitS), key == ""); err != nil {
		return Session{}, err
	}
	switch r.State {
	case StateReady:
		s.WatchFiles(ctx, r)
	case StateEnded:
		return Session{}, r.usable()
	}
	return s.view(ctx, r), nil
}

// Lease waits as long as the queue allows for a ready session. run marks one
// that the farm takes for a measurement. The caller ends it with End.
func (s *Service) Lease(ctx context.Context, req OpenRequest, run bool) (*Record, error) {
	prepare := s.newSession
	if run {
		prepare = s.newRecord
	}
	r, err := prepare(ctx, req)
	if err != nil {
		return nil, err
	}
	r.Run = run
	if r, err = s.enqueue(ctx, r, -1, true); err != nil {
		return nil, err
	}
	return r, r.usable()
}

// enqueue stores r and waits for it to start. With undo, a caller that gives
// up, and so never learns the id, leaves nothing behind.
func (s *Service) enqueue(ctx context.Context, r *Record, patience time.Duration, undo bool) (*Record, error) {
	if err := s.Accepting(); err != nil && !r.Run {
		return nil, err
	}
	id, asked := r.ID, r.Request
	stored, err := s.Store.CreateSession(context.WithoutCancel(ctx), r, s.QueueLimit)
	if err != nil {
		return nil, err
	}
	if asked.WaitS = stored.Request.WaitS; fingerprint(asked) != fingerprint(stored.Request) {
		return nil, errKeyReused
	}
	s.Admit(ctx)
	r, err = s.awaitStart(ctx, id, patience)
	switch {
	case err != nil && undo:
		_, _ = s.End(ctx, id, EndReleased) // its deadlines end it if this fails
	case err == nil && r.Failure != nil:
		failure := *r.Failure
		failure.Status = cmp.Or(r.FailureStatus, http.StatusServiceUnavailable)
		err = &failure
	case err == nil && r.EndReason == EndQueueTimeout:
		err = Errorf(http.StatusServiceUnavailable, "queue_timeout", "no browser became free within %s", s.QueueTimeout).
			WithHint("/v1/health shows what holds the slots and the CPU. Close sessions, or add a worker.")
	}
	return r, err
}

func (s *Service) awaitStart(ctx context.Context, id string, patience time.Duration) (*Record, error) {
	return await(ctx, s, id, patience, func() (*Record, bool, error) {
		r, err := s.record(ctx, id)
		if heard := ctx.Value(progressKey{}) != nil; heard && err == nil && r.Run && (r.State == StateQueued || r.State == StateStarting && r.Delay != "") {
			ReportProgress(ctx, Progress{Message: "waiting for " + s.view(ctx, r).WaitingFor})
		}
		return r, err == nil && (r.State == StateReady || r.State == StateEnded), err
	})
}

// AwaitReady is Ready, but waits for a session that is queued or starting.
func (s *Service) AwaitReady(ctx context.Context, id string) (*Record, error) {
	r, err := s.awaitStart(ctx, id, -1)
	if err != nil {
		return nil, err
	}
	return r, r.usable()
}

// ErrNoSession is the error for a session that does not exist, or is another owner's.
func ErrNoSession(id string) *Error {
	return Errorf(http.StatusNotFound, "session_not_found", "there is no session %.80q", id).
		WithHint("List the sessions, or open a new one. An ended session is forgotten after a day.")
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
