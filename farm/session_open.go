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
		err = CheckPageURL(req.URL)
	}
	var loginWarning string
	if err == nil && req.StateID != "" {
		loginWarning, err = s.CheckState(ctx, req.StateID)
	}
	if err != nil {
		return nil, err
	}
	now := Now()
	return &Record{
		Format: plainFormat, ID: NewID("ses"), Key: rand.Text(), Request: req, MaxCPURate: s.MaxCPURate, State: StateQueued,
		CreatedAt: now, StartBy: now.Add(s.QueueTimeout), Emulation: profile.Report(), Caller: CallerOf(ctx), LoginWarning: loginWarning,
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

// Lease waits as long as the queue allows for a ready session. The caller ends it with End.
func (s *Service) Lease(ctx context.Context, req OpenRequest) (*Record, error) {
	r, err := s.newSession(ctx, req)
	if err != nil {
		return nil, err
	}
	return s.awaitLease(ctx, r)
}

// LeaseRun is Lease for a measurement of the farm's own, which is charged at least minShare cores.
func (s *Service) LeaseRun(ctx context.Context, req OpenRequest, minShare float64) (*Record, error) {
	r, err := s.newRecord(ctx, req)
	if err != nil {
		return nil, err
	}
	r.Run, r.MinShare = true, minShare
	return s.awaitLease(ctx, r)
}

func (s *Service) awaitLease(ctx context.Context, r *Record) (_ *Record, err error) {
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
	if err := s.sealURL(r); err != nil {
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
