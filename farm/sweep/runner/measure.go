package runner

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/audit"
	"slowlane/farm/session"
	"slowlane/internal/redact"
)

const (
	// runIdle ends a lease whose runner has died, and frees its share for the next try.
	runIdle = 10 * time.Second
	// idlePerUser is added for each further browser of a load step: the first waits for the last to start.
	idlePerUser = 5 * time.Second
)

func isContended(l audit.Load) bool { return l.Err == nil && l.Run.Metadata.Fidelity.Contended() }

// isStarved reports a contended load that may go better next time, as one through a slow tunnel would not.
func isStarved(l audit.Load) bool {
	return isContended(l) && cmp.Or(l.Run.Metadata.Tunnel, &farm.TunnelReport{}).AddedMS == 0
}

// isLost reports a failure of the farm's. Any other is the page's or the plan's, and would only come again.
func isLost(l audit.Load) bool {
	return l.Err != nil && (farm.AsError(l.Err).Status >= http.StatusInternalServerError || farm.HasCode(l.Err, farm.CodeSessionEnded))
}

// measure takes the loads of one turn. Its error means that they got no browsers.
func (w *Worker) measure(ctx context.Context, g *grid, at spot, minShare float64) ([]audit.Load, error) {
	users := g.Users[at.step]
	browsers := audit.Browsers{
		Count: users, Conditions: g.Columns[at.column].Conditions, StateID: g.StateID, TunnelID: g.TunnelID, MinShare: minShare, HasSteps: len(g.Steps) > 0,
		Timeout: time.Duration(g.TimeoutS) * time.Second,
		Idle:    min(runIdle+time.Duration(users-1)*idlePerUser, farm.DefaultIdle),
	}
	req := agent.SweepRunRequest{
		RunRequest: agent.RunRequest{
			URL: cmp.Or(g.WholeURLs[g.url(at)], g.url(at)), Cache: g.Cache, Site: g.Site,
			Expect: cmp.Or(g.Expect, g.WholeExpect), Steps: g.Steps, TimeoutS: g.TimeoutS, OwnLease: true,
		},
		Filmstrip: g.audited(at), Hold: users > 1,
	}
	var starting, arming sync.WaitGroup
	defer starting.Wait()
	arming.Add(users)
	return w.Runner.Run(ctx, browsers, func(lease *session.Record) (*farm.AuditRun, error) {
		ctx, cancel := context.WithTimeout(ctx, w.Runner.Life(browsers)) // a frozen agent would not end itself
		defer cancel()
		if req.Hold {
			starting.Go(func() { startTogether(ctx, lease.Agent, &arming) })
		}
		run, err := audit.Measure(ctx, w.Runner, lease, agent.SweepRun, req)
		if err == nil && redact.Text(run.Metadata.FinalURL) == redact.Text(req.URL) {
			run.Metadata.FinalURL = g.url(at) // with the mark that tells it from pages like it
		}
		return run, err
	})
}

// startTogether lets a held run load once all of its load step are prepared. A browser that fails here
// fails its run too, and holds up no other.
func startTogether(ctx context.Context, lease agent.Ref, arming *sync.WaitGroup) {
	_, _ = agent.SweepArmed.Call(ctx, lease, agent.None{})
	arming.Done()
	arming.Wait()
	_, _ = agent.SweepStart.Call(ctx, lease, agent.None{})
}
