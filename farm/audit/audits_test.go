package audit_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	"slowlane/farm/access"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
	"slowlane/internal/simfarm/simtest"
)

const page = "https://shop.example/"

// visits answers the loads of an audit in turn, each with an LCP or an error.
func visits(outcomes ...any) simfarm.Pages {
	var taken atomic.Int32
	return func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		outcome := outcomes[taken.Add(1)-1]
		if err, failed := outcome.(error); failed {
			return nil, err
		}
		return simfarm.Load(v, float64(outcome.(int))), nil
	}
}

func expectNoLease(t *testing.T, node *simfarm.Node) {
	t.Helper()
	ft.Eventually(t, func() error {
		current, err := node.Sessions.Ledger(t.Context())
		if len(current.Held) > 0 {
			return fmt.Errorf("%+v are held", current.Held)
		}
		return err
	})
}

func TestAnAuditReportsItsMedianRunAndKeepsOnlyThatReport(t *testing.T) {
	node, ann := simtest.Working(t, visits(3000, 1000, 2000)), simtest.As(t, "ann")
	done, err := node.Audits.Start(ann, farm.StartAuditRequest{URL: page, Runs: new(3)}, "")
	ft.Must(t, err)
	lcp := done.Report.Metric(farm.MetricLCP)
	if *lcp.Value != 2000 || lcp.Spread.Max != 3000 || done.Metadata.Conditions.Device != "mobile" {
		t.Errorf("got %+v under %+v", lcp, done.Metadata.Conditions)
	}
	if kept, err := node.Files.List(ann, farm.ListArtifactsRequest{}); err != nil || len(kept.Artifacts) != 1 {
		t.Errorf("the files are %+v, %v", kept, err)
	}
	for owner, want := range map[string]int{"ann": 1, "bob": 0} {
		if list, err := node.Audits.List(simtest.As(t, owner), farm.PageRequest{}); err != nil || len(list.Audits) != want {
			t.Errorf("%s lists %+v, %v", owner, list, err)
		}
	}
	expectNoLease(t, node)
}

func TestALostLeaseIsTakenAgainAndAFailedPageIsNot(t *testing.T) {
	refused := farm.Errorf(http.StatusUnprocessableEntity, farm.CodeConnectionRefused, "it refused")
	node := simtest.Working(t, visits(farm.ErrEnded("ses", farm.EndCrashed), 1000, refused))
	_, err := node.Audits.Start(t.Context(), farm.StartAuditRequest{URL: page, Runs: new(2)}, "")
	if !farm.HasCode(err, farm.CodeConnectionRefused) || !strings.HasPrefix(err.Error(), "run 2 of 2: ") {
		t.Errorf("got %v", err)
	}
	expectNoLease(t, node)
}

func TestCancellingAnAuditEndsItsLease(t *testing.T) {
	loading := make(chan struct{})
	node := simtest.Working(t, func(ctx context.Context, _ simfarm.Visit) (*farm.AuditRun, error) {
		close(loading)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	started, err := node.Audits.Start(t.Context(), farm.StartAuditRequest{URL: page, WaitS: new(0.0)}, "")
	ft.Must(t, err)
	<-loading
	cancelled, err := node.Audits.Cancel(t.Context(), started.ID)
	ft.Must(t, err)
	simtest.Refused(t, cancelled.Failure, farm.CodeCancelled)
	expectNoLease(t, node)
}

func TestAnAuditThatCouldNeverRunIsNotQueued(t *testing.T) {
	audits := simtest.Idle(t).Audits
	for code, req := range map[string]farm.StartAuditRequest{
		farm.CodeInvalidRequest:    {URL: page, Runs: new(0)},
		farm.CodeInvalidURL:        {URL: "file:///etc/passwd"},
		farm.CodeStateNotFound:     {URL: page, StateID: "state_gone"},
		farm.CodeSessionNotFound:   {SessionID: "ses_gone"},
		farm.CodeEmulationDisabled: {URL: page},
	} {
		ctx := access.WithCaller(t.Context(), access.Caller{NoEmulation: code == farm.CodeEmulationDisabled})
		_, err := audits.Start(ctx, req, "")
		simtest.Refused(t, err, code)
	}
	if list, err := audits.List(t.Context(), farm.PageRequest{}); err != nil || len(list.Audits) > 0 {
		t.Errorf("got %+v, %v", list, err)
	}
}
