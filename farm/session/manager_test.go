package session_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
	"slowlane/internal/simfarm/simtest"
)

func TestASessionIsItsOwnersFromOpenToRelease(t *testing.T) {
	sessions, ann, bob := simtest.Working(t, nil).Sessions, simtest.As(t, "ann"), simtest.As(t, "bob")
	opened, err := sessions.Open(ann, farm.OpenRequest{}, "")
	if err != nil || opened.State != farm.StateReady || opened.Owner != "ann" {
		t.Fatalf("got %+v, %v", opened, err)
	}
	_, err = sessions.Release(bob, opened.ID)
	simtest.Refused(t, err, farm.CodeSessionNotFound)
	if list, err := sessions.List(bob, farm.ListRequest{}); err != nil || len(list.Sessions) > 0 {
		t.Errorf("another owner lists %+v, %v", list, err)
	}

	released, err := sessions.Release(ann, opened.ID)
	if err != nil || released.EndReason != farm.EndReleased || released.CDPURL != "" {
		t.Errorf("got %+v, %v", released, err)
	}
	_, err = sessions.Ready(ann, opened.ID)
	simtest.Refused(t, err, farm.CodeSessionEnded)
	if current, err := sessions.Ledger(ann); err != nil || len(current.Held) > 0 {
		t.Errorf("the ledger still has %+v, %v", current.Held, err)
	}
}

func TestAKeyOpensOneSessionForEachOwner(t *testing.T) {
	sessions, req := simtest.Idle(t).Sessions, farm.OpenRequest{WaitS: new(0.0)}
	open := func(owner string) farm.Session {
		opened, err := sessions.Open(simtest.As(t, owner), req, "key")
		ft.Must(t, err)
		return opened
	}
	first, again, other := open("ann"), open("ann"), open("bob")
	if again.ID != first.ID || other.ID == first.ID || other.QueuePosition != 2 || !strings.Contains(other.WaitingFor, "none is running") {
		t.Errorf("got %+v, %+v and %+v", first, again, other)
	}
	req.ReserveCPU = true
	_, err := sessions.Open(simtest.As(t, "ann"), req, "key")
	simtest.Refused(t, err, farm.CodeKeyReused)
}

func TestAnExtensionCountsOnlyIfTheLeaseTakesIt(t *testing.T) {
	node := simtest.Working(t, nil)
	opened, err := node.Sessions.Open(t.Context(), farm.OpenRequest{}, "")
	ft.Must(t, err)
	aMinute, want := farm.ExtendRequest{TTLS: new(60.0)}, opened.ExpiresAt.Add(time.Minute)
	_, err = node.Sessions.Extend(t.Context(), opened.ID, aMinute)
	ft.Must(t, err)

	_, err = node.Sessions.Extend(t.Context(), opened.ID, farm.ExtendRequest{TTLS: new(farm.DefaultMaxTTL.Seconds())})
	simtest.Refused(t, err, farm.CodeInvalidRequest)
	simfarm.Answer(node, agent.Extend, func(context.Context, agent.ExtendRequest) (agent.None, error) {
		return agent.None{}, context.DeadlineExceeded
	})
	_, err = node.Sessions.Extend(t.Context(), opened.ID, aMinute)
	simtest.Refused(t, err, farm.CodeTimeout)
	if now, err := node.Sessions.Get(t.Context(), opened.ID); err != nil || !now.ExpiresAt.Equal(want) {
		t.Errorf("it expires at %s, want %s; %v", now.ExpiresAt, want, err)
	}
}

func TestALeaseThatCannotStartSaysWhyAndFreesItsSlot(t *testing.T) {
	node := simtest.Working(t, nil)
	simfarm.Answer(node, agent.Lease, func(context.Context, agent.LeaseRequest) (agent.LeaseReply, error) {
		return agent.LeaseReply{}, farm.Errorf(http.StatusBadRequest, farm.CodeGovernorUnavailable, "not here")
	})
	_, err := node.Sessions.Open(t.Context(), farm.OpenRequest{}, "")
	simtest.Refused(t, err, farm.CodeGovernorUnavailable)
	health, healthErr := node.Sessions.Health(t.Context())
	if farm.AsError(err).Status != http.StatusBadRequest || healthErr != nil || health.Queue.Running > 0 {
		t.Errorf("got %+v, and the farm is %+v, %v", err, health, healthErr)
	}
}

func TestOnlyTheFirstHeirAdoptsASession(t *testing.T) {
	sessions := simtest.Working(t, nil).Sessions
	r, err := sessions.Lease(t.Context(), farm.OpenRequest{})
	ft.Must(t, err)
	for _, heir := range []struct{ id, backend, want string }{
		{"stranger", "elsewhere", r.Worker}, {"first", r.Backend, "first"}, {"second", r.Backend, "first"},
	} {
		now, err := sessions.Custody(farm.WorkerInfo{ID: heir.id, Backend: heir.backend}).Adopt(t.Context(), r.Claim())
		if err != nil || now.Worker != heir.want {
			t.Fatalf("after %s it is %+v, %v", heir.id, now, err)
		}
	}
}

func TestAListOfOneStateHasNoEmptyPage(t *testing.T) {
	sessions, ann := simtest.Idle(t).Sessions, simtest.As(t, "ann")
	for i := range 6 {
		opened, err := sessions.Open(ann, farm.OpenRequest{WaitS: new(0.0)}, "")
		if err == nil && i%2 == 0 {
			_, err = sessions.Release(ann, opened.ID)
		}
		ft.Must(t, err)
	}
	for _, ctx := range []context.Context{ann, t.Context()} {
		for state, want := range map[string][]int{farm.StateEnded: {1, 1, 1}, farm.StateQueued: {1, 1, 1}, farm.StateReady: {0}} {
			var sizes []int
			req := farm.ListRequest{State: state, Limit: 1}
			for more := true; more; more = req.Cursor != "" {
				page, err := sessions.List(ctx, req)
				ft.Must(t, err)
				sizes, req.Cursor = append(sizes, len(page.Sessions)), page.Cursor
			}
			if !slices.Equal(sizes, want) {
				t.Errorf("the pages of %s have %v sessions, want %v", state, sizes, want)
			}
		}
	}
}
