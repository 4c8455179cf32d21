package session

import (
	"context"
	"errors"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/files"
	"slowlane/internal/wait"
)

// Explain turns the silence of r's agent into the reason for it. Other errors pass.
func (m *Manager) Explain(ctx context.Context, r *Record, err error) error {
	if !errors.Is(err, agent.ErrUnreachable) {
		return err
	}
	// The lease has most likely just ended, and its record is about to say why.
	now, readErr := wait.Until(ctx, m.Store, r.ID, 3*time.Second, func() (*Record, bool, error) {
		now, err := m.record(ctx, r.ID)
		return now, err == nil && now.State == farm.StateEnded, err
	})
	if readErr == nil && now.State == farm.StateEnded {
		return now.usable()
	}
	m.Logger.Warn("a lease agent does not answer", "session", r.ID, "error", err)
	return farm.Errorf(http.StatusBadGateway, farm.CodeLeaseUnreachable, "the browser of session %s does not answer", r.ID).
		WithHint("Try again, or open a new session.")
}

// Call calls a route of r's agent. If that is gone, the error says why.
func Call[In, Out any](ctx context.Context, m *Manager, r *Record, route agent.Route[In, Out], in In) (Out, error) {
	out, err := route.Call(ctx, r.Agent, in)
	return out, m.Explain(ctx, r, err)
}

// WatchFiles stores each file of a ready session as soon as it is made. It returns at once.
func (m *Manager) WatchFiles(ctx context.Context, r *Record) { m.Files.Watch(ctx, r.lease()) }

// CollectFiles stores the files that wait in a ready session's lease.
func (m *Manager) CollectFiles(ctx context.Context, r *Record) error {
	return m.Explain(ctx, r, m.Files.Collect(ctx, r.lease()))
}

func (r *Record) lease() files.Lease {
	return files.Lease{SessionID: r.ID, Agent: r.Agent, Owner: r.Caller}
}

// Learn copies into a session's record what its agent says, and returns the record.
func (m *Manager) Learn(ctx context.Context, id string, status agent.Status) (*Record, error) {
	return m.Store.UpdateSession(ctx, id, func(r *Record) bool { return r.learn(status) })
}

// SupplyMaps gives a ready session's lease some artifacts as its source maps. With none it keeps those that it has.
func (m *Manager) SupplyMaps(ctx context.Context, r *Record, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return m.Explain(ctx, r, m.Files.SendSourceMaps(ctx, r.Agent, ids))
}

// finishVideos has a session's videos made ready to be collected. A frozen agent does not hold that up for long.
func (m *Manager) finishVideos(ctx context.Context, r *Record) {
	if r.Request.Video {
		ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
		defer cancel()
		_, _ = agent.FinishVideos.Call(ctx, r.Agent, agent.None{}) // It tries again as it ends.
	}
}
