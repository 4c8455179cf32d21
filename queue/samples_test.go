package queue

import (
	"context"
	"encoding/json"
	"testing"

	"slowlane/farm"
	"slowlane/farm/job"
	"slowlane/farm/service"
	ft "slowlane/internal/farmtest"
)

// The sample is the job of an audit that a real farm ran.
func TestAnAuditOfFormat1StillOpens(t *testing.T) {
	const id = "audit_7nggthnk242wbtyz"
	store, services := open(t, ft.StartRedis(t).URL)
	ft.Must(t, store.redis.HSet(t.Context(), keyJob+id, "data", sampleFile(t, "audit_v1.json")).Err())
	a, err := services.Audits.Get(t.Context(), id, farm.AuditQuery{})
	if err != nil || a.Report == nil {
		t.Fatalf("got %+v, %v", a, err)
	}
	if m := a.Metadata; m.Conditions.String() != "mobile, 4x CPU (cdp), Slow 4G (cdp)" || m.Fidelity.Status != "contended" {
		t.Errorf("the metadata are %+v", m)
	}
	r, lcp := a.Report, a.Report.Metric(farm.MetricLCP)
	if *r.Score != 100 || *lcp.Value != 1312 || lcp.Phases.TTFB != 577 || r.Opportunities[0].Resources[0].SavingsMS != 601 || len(r.Artifacts) != 4 {
		t.Errorf("the report is %+v", r)
	}
}

// The sample is the hashes of a real farm whose one slot was taken while another session waited.
func TestALedgerOfFormat1StillOpens(t *testing.T) {
	const worker, waiting = "wrk_xdlxlkdcqsxt3mki", "ses_hvjar3wurgd356gw"
	ctx := t.Context()
	store, _ := open(t, ft.StartRedis(t).URL)
	var hashes map[string]map[string]json.RawMessage
	ft.Must(t, json.Unmarshal(sampleFile(t, "ledger_v1.json"), &hashes))
	for name, entries := range hashes {
		for id, entry := range entries {
			ft.Must(t, store.redis.HSet(ctx, "slowlane:"+name, id, []byte(entry)).Err())
		}
	}
	ft.Must(t, store.redis.Set(ctx, "slowlane:beat:"+worker, "", 0).Err())
	ft.Must(t, store.redis.Do(ctx, "ZADD", "slowlane:line", 1, waiting).Err())

	ledger, err := store.Ledger(ctx)
	if err != nil || len(ledger.Workers) != 1 || len(ledger.Waiting) != 1 {
		t.Fatalf("got %+v, %v", ledger, err)
	}
	if host := ledger.Host("vm"); host.Cores != 2 || host.Charged != 0.5 || ledger.Leased(worker) != 1 || ledger.Workers[0].Slots != 1 {
		t.Errorf("the host is %+v in %+v", host, ledger)
	}
	if claim := ledger.Waiting[0]; claim.ID != waiting || *claim.CPU.CPURate != 2 {
		t.Errorf("the waiting claim is %+v", claim)
	}
}

func TestTheSealedPartsOfFormat2StillOpen(t *testing.T) {
	const session, audit = "ses_dxl3kkvokw7zmcbi", "audit_lcac23dcturwk6fk"
	const address = "http://ann:madeUp7@shop.example/?token=madeUp8"
	ctx := t.Context()
	store, _ := open(t, ft.StartRedis(t).URL)
	// The key that sealed them is no longer the first.
	services := service.New(service.Config{Store: store, SealKeys: []string{"a newer key", "the key of the sample"}})
	defer services.Close()
	ft.Must(t, store.redis.HSet(ctx, keySession+session, "rev", 1, "data", sampleFile(t, "session_v2.json")).Err())
	ft.Must(t, store.redis.HSet(ctx, keyJob+audit, "rev", 1, "data", sampleFile(t, "job_v2.json")).Err())

	record, err := store.Session(ctx, session)
	ft.Must(t, err)
	if got, err := services.Sessions.Custody(farm.WorkerInfo{}).LeaseRequest(ctx, record); err != nil || got.URL != address {
		t.Errorf("the session starts on %q, %v", got.URL, err)
	}
	ft.Must(t, store.redis.HSet(ctx, keySession+session, "data", sampleFile(t, "session_v2_site.json")).Err())
	record, err = store.Session(ctx, session)
	ft.Must(t, err)
	if got, err := services.Sessions.Custody(farm.WorkerInfo{}).LeaseRequest(ctx, record); err != nil || got.Site.Auth.Password != "madeUp6" || !got.Site.Rules[0].Block {
		t.Errorf("the session's site is %+v, %v", got.Site, err)
	}
	var request farm.StartAuditRequest
	ft.Must(t, services.Jobs.Run(ctx, audit, map[string]job.Func{"audit": func(_ context.Context, j *job.Record) (any, error) {
		return nil, json.Unmarshal(j.Request, &request)
	}}))
	if request.URL != address || request.Headers["Authorization"] != "Bearer madeUp9" {
		t.Errorf("the audit is of %+v", request)
	}
}
