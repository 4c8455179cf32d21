package pool

import (
	"context"
	"errors"
	"net/http"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

// hold marks a session as being looked after, and reports whether it was not before.
func (w *Worker) hold(id string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	held := w.leases[id]
	w.leases[id] = true
	return !held
}

func (w *Worker) letGo(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.leases, id)
}

// startSession handles a ticket. A ticket may come twice, or late.
func (w *Worker) startSession(ctx context.Context, id string) {
	if !w.hold(id) {
		return
	}
	ours := func(r *farm.Record) bool { return r.State == farm.StateStarting && r.Worker == w.info.ID }
	r, err := w.Service.Store.Session(ctx, id)
	if err != nil || !ours(r) {
		w.letGo(id)
		return
	}
	wanted, stop := w.while(ctx, id, ours)
	agent, reply, startErr := w.lease(wanted, r)
	stop()
	storeCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	r, err = w.Service.Store.UpdateSession(storeCtx, id, func(r *farm.Record) bool {
		switch {
		case !ours(r):
			return false
		case startErr != nil && ctx.Err() != nil: // This worker is closing.
			requeue(r)
		case mayWaitLonger(r, startErr):
			r.Attempts--
			requeue(r)
		case startErr != nil:
			r.End(farm.EndStartFailed)
			if r.Failure = farm.AsError(startErr); r.Failure.Status < http.StatusInternalServerError {
				r.FailureStatus = r.Failure.Status
			}
		default:
			r.State, r.ReadyAt, r.Agent = farm.StateReady, farm.Now(), agent
			r.ExpiresAt, r.Browser, r.Warning = r.ReadyAt.Add(farm.Seconds(*r.Request.TTLS)), reply.Status.Browser, reply.Warning
			r.Learn(reply.Status)
		}
		return true
	})
	if err == nil && r.State == farm.StateReady && r.Agent.ID == agent.ID {
		w.log.Info("session ready", "session", id, "after", r.ReadyAt.Sub(r.CreatedAt).Round(time.Millisecond), "conditions", r.Emulation.String())
		w.background.Go(func() { w.watch(r) })
		return
	}
	if startErr != nil {
		if !errors.Is(startErr, context.Canceled) {
			w.log.Warn("session did not start", "session", id, "error", startErr)
		}
	} else {
		w.browsers.discard(agent.ID)
	}
	w.letGo(id)
	w.Service.Admit(ctx)
}

// while returns a context that ends when the session's record changes so that holds is false.
func (w *Worker) while(ctx context.Context, id string, holds func(*farm.Record) bool) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	changed, unwatch := w.Service.Store.Watch(id)
	w.background.Go(func() {
		defer unwatch()
		for ctx.Err() == nil {
			select {
			case <-changed:
			case <-time.After(time.Second):
			case <-ctx.Done():
				return
			}
			if r, err := w.Service.Store.Session(ctx, id); err == nil && !holds(r) {
				cancel()
			}
		}
	})
	return ctx, cancel
}

// requeue returns a session whose worker is gone to its place in the queue.
func requeue(r *farm.Record) {
	const maxAttempts = 3
	if r.Attempts >= maxAttempts {
		r.End(farm.EndLost)
		return
	}
	r.State, r.Worker, r.Host, r.Backend, r.Share = farm.StateQueued, "", "", "", 0
}

// lease gives r a browser. If it fails, no browser is left over.
func (w *Worker) lease(ctx context.Context, r *farm.Record) (_ farm.AgentRef, reply farm.AgentLeaseReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, farm.StartTimeout+w.browsers.pendingFor())
	defer cancel()
	req := farm.AgentLeaseRequest{
		SessionID: r.ID, Conditions: r.Request.Conditions, TTLS: *r.Request.TTLS, IdleS: *r.Request.IdleS,
		Host: emulation.Host{MaxCPURate: r.MaxCPURate}, Egress: w.Service.Egress.For(ctx, r.Caller),
	}
	if req.URL, err = w.Service.FirstURL(r); err != nil {
		return farm.AgentRef{}, reply, err
	}
	if id := r.Request.StateID; id != "" {
		if req.State, err = w.Service.LoadState(ctx, id); err != nil {
			return farm.AgentRef{}, reply, err
		}
	}
	// A warm browser may have died a moment ago, and all its neighbours with it.
	for try := 0; ; try++ {
		var b *browser
		if b, req.Host.Index, err = w.browserFor(ctx, r); err == nil {
			if req.Host, err = w.tune(ctx, b.ref, req.Host, req.Conditions); err == nil {
				err = b.ref.Call(ctx, farm.AgentLease, req, &reply)
			}
			if err == nil {
				return b.ref, reply, nil
			}
			w.browsers.discard(b.ref.ID)
		}
		if died := errors.Is(err, farm.ErrAgentUnreachable) || farm.HasCode(err, "session_ended"); !died || try > w.Warm {
			return farm.AgentRef{}, reply, err
		}
	}
}

// watch follows a ready session that is held, until it ends, passes to another
// worker, or this one closes.
func (w *Worker) watch(r *farm.Record) {
	defer w.letGo(r.ID)
	ctx, cancel := context.WithCancel(w.running)
	defer cancel()
	ended := make(chan string, 1)
	w.background.Go(func() { ended <- w.followAgent(ctx, r) })
	changed, stop := w.Service.Store.Watch(r.ID)
	defer stop()

	reason := ""
	var fate *farm.Error
	for {
		select {
		case reason = <-ended:
			fate = w.fate(ctx, r.Agent, reason)
		case <-changed:
		case <-time.After(2 * time.Second):
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return
		}
		now, err := w.Service.Store.UpdateSession(ctx, r.ID, func(r *farm.Record) bool {
			if reason == farm.EndLost && !time.Now().Before(r.ExpiresAt.Add(-time.Second)) {
				return r.End(farm.EndExpired) // It left on time, with nobody there to hear it.
			}
			if fate != nil && r.End(farm.EndLost) {
				r.Failure = fate
				return true
			}
			why := reason
			if why == "" {
				why = r.Overdue(time.Now())
			}
			return why != "" && r.End(why)
		})
		switch {
		case err == nil && now.State == farm.StateEnded:
			w.log.Info("session ended", "session", r.ID, "reason", now.EndReason)
			w.Service.Admit(ctx)
			if reason == "" { // Let it close its clients' sockets properly.
				select {
				case <-ended:
				case <-time.After(2 * time.Second):
				}
			}
			w.browsers.discard(r.Agent.ID)
			return
		case farm.HasCode(err, "session_not_found"):
			w.browsers.discard(r.Agent.ID)
			return
		case err == nil && now.Worker != w.info.ID:
			w.browsers.own(r.Agent.ID, false)
			return
		}
	}
}

// followAgent copies the agent's news into the record, and returns why the lease ended.
func (w *Worker) followAgent(ctx context.Context, r *farm.Record) (reason string) {
	known, heard := r.AgentSeq, time.Now()
	for ctx.Err() == nil {
		status, err := check(ctx, r.Agent, known)
		switch {
		case err != nil:
			if ctx.Err() == nil && (!running(ctx, w.Driver, r.Agent.ID) || time.Since(heard) > farm.SilentFor) {
				return farm.EndLost
			}
			farm.Sleep(ctx, 200*time.Millisecond)
			continue
		case status.EndReason != "":
			return status.EndReason
		case status.Seq > known:
			if _, err := w.Service.Store.UpdateSession(ctx, r.ID, func(r *farm.Record) bool { return r.Learn(status) }); err == nil {
				known = status.Seq
			}
			farm.Sleep(ctx, 100*time.Millisecond) // A page that churns frames must not churn Redis.
		}
		heard = time.Now()
	}
	return ""
}
