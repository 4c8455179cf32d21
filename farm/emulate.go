package farm

import (
	"context"
	"fmt"

	"slowlane/emulation"
)

// TabRequest names one tab, or without it the whole lease.
type TabRequest struct {
	TabID *int `json:"tab_id,omitempty" doc:"One tab; tabs are numbered from 1"`
}

// Emulation reads back the conditions in force.
func (s *Service) Emulation(ctx context.Context, id string, req TabRequest) (report emulation.Report, err error) {
	err = s.Call(ctx, id, AgentEmulation, req, &report)
	return report, err
}

// Emulate changes or resets conditions, and charges the ledger for the result.
func (s *Service) Emulate(ctx context.Context, id string, change emulation.Change) (emulation.Report, error) {
	before, err := s.Ready(ctx, id)
	if err != nil {
		return emulation.Report{}, err
	}
	if !change.Reset {
		if err := CallerOf(ctx).CheckConditions(change.Conditions); err != nil {
			return emulation.Report{}, err
		}
	}
	var reply AgentEmulateReply
	if err := before.Agent.Call(ctx, AgentEmulate, change, &reply); err != nil {
		return emulation.Report{}, s.Explain(ctx, before, err)
	}
	// The change is made. If the record cannot follow now, the worker brings it up to date.
	if after, err := s.Store.UpdateSession(ctx, id, func(r *Record) bool { return r.Learn(reply.Status) }); err == nil {
		if after.Share < before.Share {
			s.Admit(ctx)
		} else if after.Share > before.Share {
			s.warnOfOverload(ctx, after.Host, &reply.Report)
		}
	}
	return reply.Report, nil
}

func (s *Service) warnOfOverload(ctx context.Context, host string, report *emulation.Report) {
	ledger, err := s.Store.Ledger(ctx)
	if load := ledger.Host(host); err == nil && load.Cores > 0 && load.Leases > 1 && load.Charged > load.Cores+slack {
		report.Warn(fmt.Sprintf(
			"this does not fit: the host's leases now need %.3g of its %g cores, so timings may be too slow; cpu_engine governor needs the least",
			load.Charged, load.Cores))
	}
}
