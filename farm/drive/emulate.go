package drive

import (
	"context"
	"fmt"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/ledger"
	"slowlane/farm/session"
)

// Emulation reads back the conditions in force.
func (c *Controls) Emulation(ctx context.Context, sessionID string, req farm.TabRequest) (emulation.Report, error) {
	report, _, err := call(ctx, c, sessionID, agent.Emulation, req)
	return report, err
}

// Emulate changes or resets conditions, and charges the ledger for the result.
func (c *Controls) Emulate(ctx context.Context, sessionID string, change emulation.Change) (emulation.Report, error) {
	before, err := c.Sessions.Ready(ctx, sessionID)
	if err == nil && !change.Reset {
		err = access.CallerOf(ctx).CheckConditions(change.Conditions)
	}
	if err == nil && change.Outages != nil {
		err = before.Agent.CheckTakesSites()
	}
	if err != nil {
		return emulation.Report{}, err
	}
	reply, err := session.Call(ctx, c.Sessions, before, agent.Emulate, change)
	if err != nil {
		return emulation.Report{}, err
	}
	// The change is made. If the record cannot follow now, the worker brings it up to date.
	if after, err := c.Sessions.Learn(ctx, sessionID, reply.Status); err == nil {
		if after.Share < before.Share {
			c.Sessions.Admit(ctx)
		} else if after.Share > before.Share {
			c.warnOfOverload(ctx, after.Host, &reply.Report)
		}
	}
	return reply.Report, nil
}

func (c *Controls) warnOfOverload(ctx context.Context, host string, report *emulation.Report) {
	current, err := c.Sessions.Ledger(ctx)
	if load := current.Host(host); err == nil && ledger.Overloaded(load) {
		report.Warn(fmt.Sprintf(
			"this does not fit: the host's leases now need %.3g of its %g cores, so timings may be too slow; cpu_engine governor needs the least",
			load.Charged, load.Cores))
	}
}
