package farm

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

// MaxGroup is the most browsers that can be reserved together.
const MaxGroup = 128

var errGroupReady = errors.New("the whole group is ready")

// CheckGroup refuses n leases at once that the farm's workers could not hold
// even if they were idle. With no worker there is nothing to judge by.
func (s *Service) CheckGroup(ctx context.Context, req OpenRequest, n int) error {
	r, err := s.newRecord(ctx, req)
	if err != nil {
		return err
	}
	refuse := func(format string, args ...any) *Error {
		return Errorf(http.StatusBadRequest, "group_too_large", "%d browsers cannot run at once: "+format, append([]any{n}, args...)...)
	}
	if n < 1 || n > MaxGroup {
		return refuse("the limit is %d", MaxGroup).WithHint("Ask for fewer.")
	}
	if quota := r.Caller.Quotas.Sessions; quota > 0 && n > quota {
		return refuse("this token's quota is %d", quota).WithHint("Ask for fewer, or ask the admin for a larger quota.")
	}
	ledger, err := s.Store.Ledger(ctx)
	if err != nil || n == 1 || len(ledger.Workers) == 0 {
		return err
	}
	idle := newRoom(ledger.Workers, nil)
	for fit, c := range slices.Repeat([]Claim{r.Claim()}, n) {
		if _, refused := idle.take([]Claim{c}, false, func(string) bool { return false }); refused != nil {
			hint := "Ask for fewer, add workers, or raise their --slots."
			if refused.nearest != "" {
				hint = "Ask for fewer, or add hosts. A lease needs the least CPU under cpu_engine governor, at a high rate."
			}
			return refuse("the farm's %d workers have the slots and the CPU for %d under these conditions", len(ledger.Workers), fit).WithHint("%s", hint)
		}
	}
	return nil
}

// LeaseGroup takes n leases for a measurement. They are placed all at once, so
// none holds a share while another waits for one. The caller ends each with End.
func (s *Service) LeaseGroup(ctx context.Context, req OpenRequest, n int) ([]*Record, error) {
	records, group := make([]*Record, n), NewID("grp")
	for i := range records {
		r, err := s.newRecord(ctx, req)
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
			ready, err := s.enqueue(all, r, -1, false)
			if err == nil {
				records[i], err = ready, ready.usable()
			}
			if err == nil && starting.Add(-1) == 0 {
				err = errGroupReady
			}
			if err == nil { // If it ends while others start, the group can never be whole.
				_, err = await(all, s, r.ID, -1, func() (*Record, bool, error) {
					_, err := s.Ready(all, r.ID)
					return nil, false, err
				})
			}
			fail(err)
		})
	}
	waiting.Wait()
	if err := context.Cause(all); !errors.Is(err, errGroupReady) {
		for _, r := range records {
			_, _ = s.End(ctx, r.ID, EndReleased) // its deadlines end it if this fails
		}
		return nil, err
	}
	return records, nil
}
