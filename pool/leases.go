package pool

import (
	"context"
	"errors"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/session"
	"slowlane/internal/wait"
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
	r, err := w.custody.Read(ctx, id)
	if err != nil || !w.custody.IsToStart(r) {
		w.letGo(id)
		return
	}
	wanted, stop := w.while(ctx, id, w.custody.IsToStart)
	lease, reply, err := w.lease(wanted, r)
	stop()

	storeCtx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	switch {
	case err == nil:
		if ready := w.custody.Started(storeCtx, id, lease, reply, w.Info().Index); ready != nil {
			took := ready.ReadyAt.Sub(ready.CreatedAt).Round(time.Millisecond)
			w.log.Info("session ready", "session", id, "after", took, "conditions", ready.Emulation.String())
			w.background.Go(func() { w.watch(ready) })
			return
		}
		w.browsers.discard(lease.ID)
	case ctx.Err() != nil: // This worker is closing.
		w.custody.HandBack(storeCtx, id)
	case mayWaitLonger(r, err):
		w.custody.WaitForRoom(storeCtx, id)
	default:
		w.custody.FailedToStart(storeCtx, id, err)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		w.log.Warn("session did not start", "session", id, "error", err)
	}
	w.letGo(id)
	w.Sessions.Admit(ctx)
}

// while returns a context that ends when the session's record changes so that holds is false.
func (w *Worker) while(ctx context.Context, id string, holds func(*session.Record) bool) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	changed, unwatch := w.custody.Watch(id)
	w.background.Go(func() {
		defer unwatch()
		for ctx.Err() == nil {
			select {
			case <-changed:
			case <-time.After(time.Second):
			case <-ctx.Done():
				return
			}
			if r, err := w.custody.Read(ctx, id); err == nil && !holds(r) {
				cancel()
			}
		}
	})
	return ctx, cancel
}

// lease gives r a browser. If it fails, no browser is left over.
func (w *Worker) lease(ctx context.Context, r *session.Record) (_ agent.Ref, reply agent.LeaseReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, agent.StartTimeout+w.browsers.pendingFor())
	defer cancel()
	req, err := w.custody.LeaseRequest(ctx, r)
	if err != nil {
		return agent.Ref{}, reply, err
	}
	// A warm browser may have died a moment ago, and all its neighbours with it.
	for try := 0; ; try++ {
		var b *browser
		if b, req.Host.Index, err = w.browserFor(ctx, r); err == nil {
			if req.Host, err = w.tune(ctx, b.ref, req.Host, req.Conditions); err == nil {
				reply, err = w.custody.Lease(ctx, r, b.ref, req)
			}
			if err == nil {
				return b.ref, reply, nil
			}
			w.browsers.discard(b.ref.ID)
		}
		if died := errors.Is(err, agent.ErrUnreachable) || farm.HasCode(err, farm.CodeSessionEnded); !died || try > w.Warm {
			return agent.Ref{}, reply, err
		}
	}
}

// watch follows a ready session that is held, until it ends, passes to another
// worker, or this one closes.
func (w *Worker) watch(r *session.Record) {
	defer w.letGo(r.ID)
	ctx, cancel := context.WithCancel(w.running)
	defer cancel()
	ended := make(chan string, 1)
	w.background.Go(func() { ended <- w.followAgent(ctx, r) })
	changed, stop := w.custody.Watch(r.ID)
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
		now, err := w.custody.Review(ctx, r.ID, reason, fate)
		switch {
		case err == nil && now.State == farm.StateEnded:
			w.log.Info("session ended", "session", r.ID, "reason", now.EndReason)
			if reason != "" || now.EndReason != farm.EndReleased { // Else whoever released it has done so.
				w.Sessions.Admit(ctx)
			}
			if reason == "" { // Let it close its clients' sockets properly.
				select {
				case <-ended:
				case <-time.After(2 * time.Second):
				}
			}
			w.browsers.discard(r.Agent.ID)
			return
		case farm.HasCode(err, farm.CodeSessionNotFound):
			w.browsers.discard(r.Agent.ID)
			return
		case err == nil && now.Worker != w.info.ID:
			w.browsers.own(r.Agent.ID, false)
			return
		}
	}
}

// followAgent copies the agent's news into the record, and returns why the lease ended.
func (w *Worker) followAgent(ctx context.Context, r *session.Record) (reason string) {
	known, heard := r.AgentSeq, time.Now()
	for ctx.Err() == nil {
		status, err := check(ctx, r.Agent, known)
		switch {
		case err != nil:
			if ctx.Err() == nil && (!running(ctx, w.Driver, r.Agent.ID) || time.Since(heard) > agent.SilentFor) {
				return farm.EndLost
			}
			wait.Sleep(ctx, 200*time.Millisecond)
			continue
		case status.EndReason != "":
			return status.EndReason
		case status.Seq > known:
			if _, err := w.Sessions.Learn(ctx, r.ID, status); err == nil {
				known = status.Seq
			}
			wait.Sleep(ctx, 100*time.Millisecond) // A page that churns frames must not churn Redis.
		}
		heard = time.Now()
	}
	return ""
}
