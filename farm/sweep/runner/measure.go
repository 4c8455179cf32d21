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

// measureUnlessLost is measure for a turn that can still be taken.
func (w *Worker) measureUnlessLost(ctx context.Context, k *known, claim Claim, variant int, placing session.Placing) ([]audit.Load, error) {
	if claim.Lost >= maxLosses {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeRunLost, "its worker was lost in each of %d tries", claim.Lost).WithHint("Check the workers' logs and memory.")
	} else if k.unreadable != nil {
		return nil, k.unreadable
	}
	return w.measure(ctx, k.grid, k.spotOf(claim.Turn), variant, placing)
}

// measure takes the loads of one side of a turn. Its error means that they got no browsers.
func (w *Worker) measure(ctx context.Context, g *grid, at spot, variant int, placing session.Placing) ([]audit.Load, error) {
	users := g.Users[at.step]
	address, site := g.side(at, variant)
	basePage, _ := g.side(at, 0)
	browsers := audit.Browsers{
		Count: users, Conditions: g.Columns[at.column].Conditions, StateID: g.StateID, TunnelID: site.TunnelID, RecordingID: site.RecordingID,
		Placing: placing, HasSteps: len(g.Steps) > 0,
		Timeout: time.Duration(g.TimeoutS) * time.Second,
		Idle:    min(runIdle+time.Duration(users-1)*idlePerUser, farm.DefaultIdle),
	}
	req := agent.SweepRunRequest{
		RunRequest: agent.RunRequest{
			URL: address, Cache: g.Cache, Site: site, Expect: cmp.Or(g.Expect, g.WholeExpect), Steps: g.Steps, TimeoutS: g.TimeoutS, OwnLease: true,
		},
		Filmstrip: g.audited(at) || g.keepsOwnFile(at), Hold: users > 1,
		Profile: g.keepsCosts(at) && at.round == 0 && users == 1, Look: g.Trial && at.round < picturedRounds,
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
		if err == nil && address == basePage && redact.Text(run.Metadata.FinalURL) == redact.Text(req.URL) {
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
