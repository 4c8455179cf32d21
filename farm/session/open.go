package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/progress"
	"slowlane/farm/seal"
	"slowlane/internal/wait"
)

// LongestTTL is how long a session of the caller under ctx may live.
func (m *Manager) LongestTTL(ctx context.Context) time.Duration {
	return min(m.MaxTTL, cmp.Or(farm.Seconds(access.CallerOf(ctx).Quotas.MaxTTLS), m.MaxTTL))
}

// CheckConditions resolves c as far as is possible without a worker.
func (m *Manager) CheckConditions(c emulation.Conditions) (emulation.Profile, error) {
	// A tier's rate comes with the worker; any index that is fast enough keeps
	// its warnings out of this check.
	p, err := c.Resolve(emulation.Host{MaxCPURate: m.MaxCPURate, Index: emulation.Tiers()[0].Index})
	if p.CPU.Tier != "" {
		p.CPU.Rate = 1
	}
	return p, err
}

// CheckSite refuses what no lease could do, what the caller may not ask for, and a tunnel or a recording that is not its owner's.
func (m *Manager) CheckSite(ctx context.Context, site farm.Site) error {
	caller := access.CallerOf(ctx)
	err := cmp.Or(site.Check(), caller.CheckRules(site.Rules))
	if err == nil && site.TunnelID != "" {
		_, err = m.Tunnels.Ports(ctx, site.TunnelID, caller)
	}
	if err == nil {
		err = m.Recordings.Check(ctx, site.RecordingID)
	}
	return err
}

const maxTTLHint = "Give it in seconds. The farm's --max-ttl, or the token's, sets the ceiling."

// newSession is newRecord for a session that a user holds, and so within the
// token's longest TTL. The farm's own leases last as long as their measurement needs.
func (m *Manager) newSession(ctx context.Context, req farm.OpenRequest) (*Record, error) {
	if err := farm.CheckSeconds("ttl_s", &req.TTLS, farm.DefaultTTL, time.Second, m.LongestTTL(ctx), maxTTLHint); err != nil {
		return nil, err
	}
	return m.newRecord(ctx, req)
}

// newRecord checks req and fills in its defaults.
func (m *Manager) newRecord(ctx context.Context, req farm.OpenRequest) (*Record, error) {
	profile, err := m.CheckConditions(req.Conditions)
	err = cmp.Or(err, access.CallerOf(ctx).CheckConditions(req.Conditions),
		farm.CheckSeconds("ttl_s", &req.TTLS, farm.DefaultTTL, time.Second, m.MaxTTL, maxTTLHint),
		farm.CheckSeconds("idle_s", &req.IdleS, farm.DefaultIdle, 0, max(m.MaxTTL, farm.DefaultIdle), "Give it in seconds; 0 turns the idle timer off."),
		farm.CheckSeconds("wait_s", &req.WaitS, farm.DefaultWait, 0, farm.MaxWait, "To wait longer, poll the session."),
		farm.CheckLabels(req.Labels), m.CheckSite(ctx, req.Site()))
	if err == nil && req.URL != "" {
		err = cmp.Or(farm.CheckPageURL(req.URL), m.Recordings.Check(ctx, req.RecordingID, req.URL))
	}
	if err == nil && req.Video {
		err = m.Files.Check()
	}
	var loginWarning string
	if err == nil && req.StateID != "" {
		loginWarning, err = m.Logins.Check(ctx, req.StateID)
	}
	if err != nil {
		return nil, err
	}
	now := farm.Now()
	return &Record{
		Format: seal.PlainFormat, ID: farm.NewID("ses"), Key: rand.Text(), Request: req, MaxCPURate: m.MaxCPURate, State: farm.StateQueued,
		CreatedAt: now, StartBy: now.Add(m.QueueTimeout), Emulation: profile.Report(), Caller: access.CallerOf(ctx), LoginWarning: loginWarning,
	}, nil
}

// Open asks for a session and waits for it as long as req says. The session
// that it returns may still be queued. With a key, asking again returns the
// same session.
func (m *Manager) Open(ctx context.Context, req farm.OpenRequest, key string) (farm.Session, error) {
	r, err := m.newSession(ctx, req)
	if err != nil {
		return farm.Session{}, err
	}
	if key != "" {
		r.ID = farm.KeyedID("ses", access.OwnKey(ctx, key))
	}
	if r, err = m.enqueue(ctx, r, farm.Seconds(*r.Request.WaitS), key == ""); err != nil {
		return farm.Session{}, err
	}
	switch r.State {
	case farm.StateReady:
		m.WatchFiles(ctx, r)
	case farm.StateEnded:
		return farm.Session{}, r.usable()
	}
	return m.view(ctx, r), nil
}

// Lease waits as long as the queue allows for a ready session. The caller ends it with End.
func (m *Manager) Lease(ctx context.Context, req farm.OpenRequest) (*Record, error) {
	r, err := m.newSession(ctx, req)
	if err != nil {
		return nil, err
	}
	return m.awaitLease(ctx, r)
}

// Placing says how a run's lease is to be placed.
type Placing struct {
	// Need, unless it is 0, is the cores that such a run was seen to need. See ledger.Share.
	Need float64
	// On, if set, is the worker to wait for, as long as that can start browsers.
	On string
}

// LeaseRun is Lease for a measurement of the farm's own.
func (m *Manager) LeaseRun(ctx context.Context, req farm.OpenRequest, placing Placing) (*Record, error) {
	r, err := m.newRecord(ctx, req)
	if err != nil {
		return nil, err
	}
	r.Run, r.Need, r.On = true, placing.Need, placing.On
	return m.awaitLease(ctx, r)
}

func (m *Manager) awaitLease(ctx context.Context, r *Record) (_ *Record, err error) {
	if r, err = m.enqueue(ctx, r, -1, true); err != nil {
		return nil, err
	}
	return r, r.usable()
}

// enqueue stores r and waits for it to start. With undo, a caller that gives
// up, and so never learns the id, leaves nothing behind.
func (m *Manager) enqueue(ctx context.Context, r *Record, patience time.Duration, undo bool) (*Record, error) {
	if err := m.Readiness.Accepting(); err != nil && !r.Run {
		return nil, err
	}
	if err := m.sealSecrets(r); err != nil {
		return nil, err
	}
	id, asked, site := r.ID, r.Request, r.SiteFingerprint
	stored, err := m.Store.CreateSession(context.WithoutCancel(ctx), r, m.QueueLimit)
	if err != nil {
		return nil, err
	}
	asked.WaitS = stored.Request.WaitS
	if farm.Fingerprint(asked) != farm.Fingerprint(stored.Request) || site != stored.SiteFingerprint {
		return nil, farm.ErrKeyReused
	}
	m.Admit(ctx)
	r, err = m.awaitStart(ctx, id, patience)
	switch {
	case err != nil && undo:
		_, _ = m.End(ctx, id, farm.EndReleased) // its deadlines end it if this fails
	case err == nil && r.Failure != nil:
		failure := *r.Failure
		failure.Status = cmp.Or(r.FailureStatus, http.StatusServiceUnavailable)
		err = &failure
	case err == nil && r.EndReason == farm.EndQueueTimeout:
		err = farm.Errorf(http.StatusServiceUnavailable, farm.CodeQueueTimeout, "no browser became free within %s", m.QueueTimeout).
			WithHint("/v1/health shows what holds the slots and the CPU. Close sessions, or add a worker.")
	}
	return r, err
}

func (m *Manager) awaitStart(ctx context.Context, id string, patience time.Duration) (*Record, error) {
	return wait.Until(ctx, m.Store, id, patience, func() (*Record, bool, error) {
		r, err := m.record(ctx, id)
		if err == nil && r.Run && r.isWaiting() && progress.Heard(ctx) {
			progress.Report(ctx, farm.Progress{Message: "waiting for " + m.view(ctx, r).WaitingFor})
		}
		return r, err == nil && (r.State == farm.StateReady || r.State == farm.StateEnded), err
	})
}

// AwaitReady is Ready, but waits for a session that is queued or starting.
func (m *Manager) AwaitReady(ctx context.Context, id string) (*Record, error) {
	r, err := m.awaitStart(ctx, id, -1)
	if err != nil {
		return nil, err
	}
	return r, r.usable()
}

// isWaiting reports whether something that can be named holds r up.
func (r *Record) isWaiting() bool {
	return r.State == farm.StateQueued || r.State == farm.StateStarting && r.Delay != ""
}

// Check refuses a lease for a measurement that LeaseRun would refuse.
func (m *Manager) Check(ctx context.Context, req farm.OpenRequest) error {
	_, err := m.newRecord(ctx, req)
	return err
}
