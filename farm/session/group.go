package session

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/internal/wait"
)

var errGroupReady = errors.New("the whole group is ready")

// CheckGroup refuses n leases at once that the farm's workers could not hold
// even if they were idle. With no worker there is nothing to judge by.
func (m *Manager) CheckGroup(ctx context.Context, req farm.OpenRequest, n int) error {
	r, err := m.newRecord(ctx, req)
	if err != nil {
		return err
	}
	refuse := func(format string, args ...any) *farm.Error {
		return farm.Errorf(http.StatusBadRequest, farm.CodeGroupTooLarge, "%d browsers cannot run at once: "+format, append([]any{n}, args...)...)
	}
	if n < 1 || n > farm.MaxGroup {
		return refuse("the limit is %d", farm.MaxGroup).WithHint("Ask for fewer.")
	}
	if quota := r.Caller.Quotas.Sessions; quota > 0 && n > quota {
		return refuse("this token's quota is %d", quota).WithHint("Ask for fewer, or ask the admin for a larger quota.")
	}
	current, err := m.Store.Ledger(ctx)
	if err != nil || n == 1 || len(current.Workers) == 0 {
		return err
	}
	fit, lacksCPU := ledger.Capacity(current.Workers, r.Claim(), n)
	if fit == n {
		return nil
	}
	hint := "Ask for fewer, add workers, or raise their --slots."
	if lacksCPU {
		hint = "Ask for fewer, or add hosts. A lease needs the least CPU under cpu_engine governor, at a high rate."
	}
	return refuse("the farm's %d workers have the slots and the CPU for %d under these conditions", len(current.Workers), fit).WithHint("%s", hint)
}

// LeaseGroup takes n leases for a measurement. They are placed all at once, so
// none holds a share while another waits for one. The caller ends each with End.
func (m *Manager) LeaseGroup(ctx context.Context, req farm.OpenRequest, n int) ([]*Record, error) {
	records, group := make([]*Record, n), farm.NewID("grp")
	for i := range records {
		r, err := m.newRecord(ctx, req)
		if err != nil {
			return nil, err
		}
		r.Run, r.Group, r.GroupSize, records[i] = true, group, n, r
	}
	all, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var starting atomic.Int64
	starting.Store(int64(n))
	var waiting sync.WaitGroup
	for i, r := range records {
		waiting.Go(func() {
			ready, err := m.enqueue(all, r, -1, false)
			if err == nil {
				records[i], err = ready, ready.usable()
			}
			if err == nil && starting.Add(-1) == 0 {
				err = errGroupReady
			}
			if err == nil { // If it ends while others start, the group can never be whole.
				_, err = wait.Until(all, m.Store, r.ID, -1, func() (*Record, bool, error) {
					_, err := m.Ready(all, r.ID)
					return nil, false, err
				})
			}
			fail(err)
		})
	}
	waiting.Wait()
	if err := context.Cause(all); !errors.Is(err, errGroupReady) {
		for _, r := range records {
			_, _ = m.End(ctx, r.ID, farm.EndReleased) // its deadlines end it if this fails
		}
		return nil, err
	}
	return records, nil
}
