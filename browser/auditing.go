package browser

import (
	"context"

	"slowlane/browser/audit"
	"slowlane/farm/agent"
)

func (a *Agent) auditRoutes() {
	measurer := audit.NewMeasurer(audit.Lease{
		Browser: a.browser, Emulator: a.emulator, Keeper: a.keeper, Monitor: a.monitor, Sites: a.sites,
		Files: a.files, Dir: a.Dir, Lighthouse: a.Lighthouse, Busy: a.clock.busy,
	})
	a.profileRoutes(measurer)
	handle(a, agent.Audit, measurer.Audit)
	handle(a, agent.SweepRun, measurer.SweepRun)
	handle(a, agent.SweepArmed, func(ctx context.Context, _ agent.None) (agent.None, error) {
		return agent.None{}, measurer.AwaitArmed(ctx)
	})
	handle(a, agent.SweepStart, func(context.Context, agent.None) (agent.None, error) {
		measurer.Start()
		return agent.None{}, nil
	})
}
