package sweep

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/internal/redact"
)

const (
	// runIdle ends a lease whose runner has died, and frees its share for the next try.
	runIdle = 10 * time.Second
	// idlePerUser is added for each further browser of a load step: the first waits for the last to start.
	idlePerUser = 5 * time.Second
	// runSlack is what a run may take beyond its loads.
	runSlack = 5 * time.Minute
)

// load is what one browser of a turn gave.
type load struct {
	worker string
	audit  *farm.AuditRun
	err    error
}

func (l load) contended() bool { return l.err == nil && l.audit.Metadata.Fidelity.Contended() }

// lost reports a failure of the farm's. Any other is the page's or the plan's, and would only come again.
func (l load) lost() bool {
	return l.err != nil && (farm.AsError(l.err).Status >= http.StatusInternalServerError || farm.HasCode(l.err, "session_ended"))
}

// measure fills loads, each on a fresh browser with its own CPU share. Its error means that they got none.
func (r *Runner) measure(ctx context.Context, g *grid, at spot, loads []load, minShare float64) error {
	life := min(2*time.Duration(g.TimeoutS)*time.Second+runSlack, r.MaxTTL)
	idle := min(runIdle+time.Duration(len(loads)-1)*idlePerUser, farm.DefaultIdle)
	leases, err := r.lease(ctx, len(loads), minShare, farm.OpenRequest{
		Conditions: g.Columns[at.column].Conditions, StateID: g.StateID, ReserveCPU: true, TTLS: new(life.Seconds()), IdleS: new(idle.Seconds()),
	})
	if err != nil {
		return err
	}
	req := farm.SweepRunRequest{
		RunRequest: farm.RunRequest{
			URL: cmp.Or(g.WholeURLs[g.url(at)], g.url(at)), Cache: g.Cache, Headers: g.Headers, HeaderHosts: g.HeaderHosts,
			Expect: cmp.Or(g.Expect, g.WholeExpect), TimeoutS: g.TimeoutS, OwnLease: true,
		},
		Steps: g.Steps, Filmstrip: g.audited(at), Hold: len(leases) > 1,
	}
	ctx, cancel := context.WithTimeout(ctx, life) // a frozen agent would not end itself
	defer cancel()
	var running, arming sync.WaitGroup
	arming.Add(len(leases))
	for i, lease := range leases {
		ctx, finished := context.WithCancel(ctx)
		running.Go(func() {
			defer func() { _, _ = r.End(ctx, lease.ID, farm.EndReleased) }() // it goes idle if this fails
			defer finished()
			l := load{worker: lease.Worker, audit: &farm.AuditRun{}}
			if l.err = r.Explain(ctx, lease, lease.Agent.Call(ctx, farm.AgentSweepRun, req, l.audit)); l.err == nil {
				r.CountRun(ctx, l.audit.Metadata.Fidelity)
				lease.WarnOfLogin(l.audit)
				if final := &l.audit.Metadata.FinalURL; redact.Text(*final) == redact.Text(req.URL) {
					*final = g.url(at) // with the mark that tells it from pages like it
				}
			}
			l.err = lease.ExplainLogin(l.err)
			loads[i] = l
		})
		if req.Hold { // A browser that fails here fails its run too, and holds up no other.
			running.Go(func() {
				_ = lease.Agent.Call(ctx, farm.AgentSweepArmed, struct{}{}, nil)
				arming.Done()
				arming.Wait()
				_ = lease.Agent.Call(ctx, farm.AgentSweepStart, struct{}{}, nil)
			})
		}
	}
	running.Wait()
	return nil
}

func (r *Runner) lease(ctx context.Context, n int, minShare float64, req farm.OpenRequest) ([]*farm.Record, error) {
	if n > 1 {
		// On a farm that has shrunk, the step would wait in the queue for ever.
		if err := r.CheckGroup(ctx, req, n); err != nil {
			return nil, err
		}
		return r.LeaseGroup(ctx, req, n)
	}
	lease, err := r.LeaseRun(ctx, req, minShare)
	return []*farm.Record{lease}, err
}
