package safety

import (
	"context"
	"fmt"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// session is one under test. Its calls must succeed.
type session struct {
	t  *testing.T
	f  *ft.Farm
	id string
}

func open(t *testing.T, f *ft.Farm, url string) session {
	s := session{t, f, f.Lease(fmt.Sprintf(`{"url": %q}`, url)).ID}
	t.Cleanup(func() { _, _ = f.Release(context.WithoutCancel(t.Context()), s.id) })
	return s
}

func decode[T any](t *testing.T, format string, args ...any) (v T) {
	t.Helper()
	ft.Must(t, farm.Decode(fmt.Appendf(nil, format, args...), &v))
	return v
}

func (s session) steps(format string, args ...any) farm.StepsReply {
	s.t.Helper()
	reply, err := s.f.Steps(s.t.Context(), s.id, decode[farm.StepsRequest](s.t, `{"steps": [%s]}`, fmt.Sprintf(format, args...)))
	ft.Must(s.t, err)
	ft.Must(s.t, reply.Err())
	return reply
}

func (s session) fork(format string, args ...any) farm.Fork {
	s.t.Helper()
	fork, err := s.f.Fork(s.t.Context(), s.id, decode[farm.ForkRequest](s.t, format, args...))
	ft.Must(s.t, err)
	return fork
}

func (s session) commit(fork farm.Fork, branchID string) farm.CommitReply {
	s.t.Helper()
	reply, err := s.f.Commit(s.t.Context(), s.id, fork.ID, farm.CommitRequest{BranchID: branchID})
	ft.Must(s.t, err)
	return reply
}

func (s session) discard(fork farm.Fork) {
	s.t.Helper()
	_, err := s.f.Discard(s.t.Context(), s.id, fork.ID)
	ft.Must(s.t, err)
}
