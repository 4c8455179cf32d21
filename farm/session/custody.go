package session

import (
	"context"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/ledger"
)

// Custody is what one worker may do with the sessions that are placed on it.
type Custody struct {
	m      *Manager
	worker farm.WorkerInfo
}

// Custody returns the custody of a worker, whose ID and Backend count.
func (m *Manager) Custody(worker farm.WorkerInfo) Custody { return Custody{m, worker} }

// Read returns a record as it is stored.
func (c Custody) Read(ctx context.Context, id string) (*Record, error) {
	return c.m.Store.Session(ctx, id)
}

// Watch signals when a record may have changed.
func (c Custody) Watch(id string) (changed <-chan struct{}, stop func()) { return c.m.Store.Watch(id) }

// IsToStart reports whether r waits for this worker to give it a browser.
func (c Custody) IsToStart(r *Record) bool {
	return r.State == farm.StateStarting && r.Worker == c.worker.ID
}

// LeaseRequest is what an agent needs to serve r, but for the speed of its host.
func (c Custody) LeaseRequest(ctx context.Context, r *Record) (req agent.LeaseRequest, err error) {
	req = agent.LeaseRequest{
		SessionID: r.ID, Conditions: r.Request.Conditions, TTLS: *r.Request.TTLS, IdleS: *r.Request.IdleS, Video: r.Request.Video,
		Host: emulation.Host{MaxCPURate: r.MaxCPURate}, Egress: c.m.Egress.For(ctx, r.Caller),
	}
	req.URL, err = c.m.firstURL(r)
	if err == nil {
		req.Site, err = c.m.siteOf(r)
	}
	if err == nil && r.Request.TunnelID != "" {
		req.TunnelPorts, err = c.m.Tunnels.Ports(ctx, r.Request.TunnelID, r.Caller)
	}
	if err == nil {
		req.Recording, err = c.m.Recordings.Layers(access.WithCaller(ctx, r.Caller), r.Request.RecordingID)
	}
	if err == nil && r.Request.StateID != "" {
		req.State, err = c.m.Logins.Load(ctx, r.Request.StateID)
	}
	return req, err
}

// Lease hands a session's request to its agent, to which the holder of its tunnel, if it has one, then connects.
func (c Custody) Lease(ctx context.Context, r *Record, to agent.Ref, req agent.LeaseRequest) (agent.LeaseReply, error) {
	if id := r.Request.TunnelID; id != "" {
		if err := c.m.Tunnels.Join(ctx, id, r.ID, to); err != nil {
			return agent.LeaseReply{}, err
		}
	}
	return agent.Lease.Call(ctx, to, req)
}

// whileStarting changes a record that is still this worker's to start, and returns it as it then is.
func (c Custody) whileStarting(ctx context.Context, id string, change func(*Record)) (*Record, error) {
	return c.m.Store.UpdateSession(ctx, id, func(r *Record) bool {
		if !c.IsToStart(r) {
			return false
		}
		change(r)
		return true
	})
}

// NoteDelay shows on a starting session what holds up its browser.
func (c Custody) NoteDelay(ctx context.Context, id, delay string) {
	_, _ = c.whileStarting(ctx, id, func(r *Record) { r.Delay = delay }) // It starts or fails without the note too.
}

// Started gives a session its lease. It returns nil if the session did not take it, having ended or moved meanwhile.
func (c Custody) Started(ctx context.Context, id string, lease agent.Ref, reply agent.LeaseReply, hostIndex float64) *Record {
	r, err := c.whileStarting(ctx, id, func(r *Record) { r.markReady(lease, reply, hostIndex) })
	if err != nil || r.State != farm.StateReady || r.Agent.ID != lease.ID {
		return nil
	}
	if r.Request.Video { // Its caller may never be heard of again.
		c.m.WatchFiles(ctx, r)
	}
	return r
}

// The next three report a start that gave no browser. If one is not stored, the session stays to be started,
// and its worker tries again when it tidies.

// FailedToStart ends a session with the error of its start.
func (c Custody) FailedToStart(ctx context.Context, id string, cause error) {
	_, _ = c.whileStarting(ctx, id, func(r *Record) { r.failStart(cause) })
}

// HandBack queues a session again, as this worker is stopping.
func (c Custody) HandBack(ctx context.Context, id string) {
	_, _ = c.whileStarting(ctx, id, (*Record).requeue)
}

// WaitForRoom queues a session again, as the cluster is full.
func (c Custody) WaitForRoom(ctx context.Context, id string) {
	_, _ = c.whileStarting(ctx, id, (*Record).waitForRoom)
}

// Review ends a ready session if its lease has ended for reason, or it is past its deadline, and returns the
// record. fate is set if a cluster took the lease away.
func (c Custody) Review(ctx context.Context, id, reason string, fate *farm.Error) (*Record, error) {
	return c.m.Store.UpdateSession(ctx, id, func(r *Record) bool { return r.endWithLease(reason, fate) })
}

// Adopt takes over a session from the dead worker that its claim names, and returns the record. One that is
// this worker's, or that another has adopted first, stays as it is.
func (c Custody) Adopt(ctx context.Context, claim ledger.Claim) (*Record, error) {
	return c.m.Store.UpdateSession(ctx, claim.ID, func(r *Record) bool {
		orphaned := claim.Worker != c.worker.ID && r.Worker == claim.Worker
		return orphaned && r.passTo(c.worker)
	})
}
