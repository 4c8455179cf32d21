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
	var reply AgentEmulateReply
	if err := s.Call(ctx, id, AgentEmulate, change, &reply); err != nil {
		return emulation.Report{}, err
	}
	// The change is made. If the record cannot follow now, the worker brings it up to date.
	r, err := s.Store.UpdateSession(ctx, id, func(r *Record) bool { return r.Learn(reply.Status) })
	if err != nil {
		return reply.Report, nil //nolint:nilerr // see above
	}
	if change.Reset || change.CPURate == nil && change.CPUTier == "" && change.CPUEngine == "" {
		s.Admit(ctx)
		return reply.Report, nil
	}
	if ledger, err := s.Store.Ledger(ctx); err == nil {
		if host := ledger.Host(r.Host); host.Leases > 1 && host.Charged > host.Cores+slack {
			reply.Report.Warn(fmt.Sprintf(
				"this does not fit: the host's leases now need %.3g of its %g cores, so timings may be too slow; cpu_engine governor needs the least",
				host.Charged, host.Cores))
		}
	}
	s.Admit(ctx)
	return reply.Report, nil
}
