package lab_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/experiment"
	"slowlane/farm/job"
	"slowlane/farm/sweep"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
	"slowlane/internal/simfarm/simtest"
)

const har = `{"log": {"entries": [{"request": {"method": "GET", "url": "https://shop.example/"},
	"response": {"status": 200, "content": {"mimeType": "text/html", "text": "<h1>Ann's orders</h1>"}}}]}}`

func requestOn(ctx context.Context, t *testing.T, node *simfarm.Node, fields string) (req experiment.Request) {
	recorded, err := node.Recorder.Vault.Import(ctx, []byte(har), "")
	ft.Must(t, err)
	ft.Must(t, farm.Decode([]byte(`{"recording_id": "`+recorded.ID+`", `+fields+`}`), &req))
	return req
}

const ownRule = `"rules": [{"match": "/", "replace": [{"find": "orders", "with": "orders"}]}]`

// awaitTidy waits until an experiment has left nothing but so many files.
func awaitTidy(t *testing.T, node *simfarm.Node, files int) {
	ft.Eventually(t, func() error {
		sweeps, _ := node.Sweeps.List(t.Context(), farm.PageRequest{})
		if kept, _ := node.Files.List(t.Context(), farm.ListArtifactsRequest{}); len(sweeps.Sweeps) > 0 || len(kept.Artifacts) != files {
			text, _ := json.Marshal([]any{sweeps, kept})
			return errors.New(string(text))
		}
		return nil
	})
}

func TestAnExperimentOutlivesItsWorkerAndIsStoredEncrypted(t *testing.T) {
	node, ann := simtest.Idle(t), simtest.As(t, "ann")
	req := requestOn(ann, t, node, ownRule+`, "wait_s": 0`)
	e, err := node.Lab.Start(ann, req, "")
	ft.Must(t, err)
	// A worker has died in the middle of its sweep.
	_, err = node.Jobs.Store.UpdateJob(ann, e.ID, func(j *job.Record) bool { j.State, j.Attempts = farm.JobRunning, 1; return true })
	ft.Must(t, err)
	_, err = node.Sweeps.Start(ann, sweep.Plan{URLs: []string{"https://shop.example/left"}, Runs: new(500), Audits: sweep.AuditsNone}, e.ID+" 1 each")
	ft.Must(t, err)
	_, err = node.Jobs.Store.UpdateJob(ann, e.ID, func(j *job.Record) bool { j.SeenAt = j.SeenAt.Add(-2 * job.Lapse); return true })
	ft.Must(t, err)
	ft.Must(t, node.Work(t.Context(), "host", 2, func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		run := simfarm.Load(v, 1000)
		run.Report.Replay = &farm.ReplayReport{Exact: 1}
		return run, nil
	}))
	e, err = node.Lab.Get(ann, e.ID, farm.AuditQuery{WaitS: new(200.0)})
	if err != nil || len(e.Experiments) != 1 || e.Experiments[0].Outcome != experiment.Unchanged || e.Report == nil {
		t.Fatalf("it gave %+v, %+v and %v", e, e.Failure, err)
	}
	if stored, _ := node.Jobs.Store.Job(ann, e.ID); len(stored.Result) > 0 {
		t.Errorf("its result is stored as %s", stored.Result)
	}
	_, err = node.Lab.Get(simtest.As(t, "bob"), e.ID, farm.AuditQuery{})
	simtest.Refused(t, err, farm.CodeExperimentNotFound)
	awaitTidy(t, node, 2)
}

func TestCancellingOrRevokingStopsAnExperimentAndLeavesNothing(t *testing.T) {
	measuring := make(chan struct{}, 100)
	node := simtest.Working(t, func(ctx context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		if v.Look {
			measuring <- struct{}{}
			<-ctx.Done()
		}
		return simfarm.Load(v, 1000), nil
	})
	ann := access.WithCaller(t.Context(), access.Caller{Owner: "ann", TokenID: "tok_1"})
	req := requestOn(ann, t, node, ownRule+`, "wait_s": 0`)
	e, err := node.Lab.Start(ann, req, "")
	ft.Must(t, err)
	<-measuring
	e, err = node.Lab.Cancel(ann, e.ID)
	ft.Must(t, err)
	simtest.Refused(t, e.Failure, farm.CodeCancelled)
	awaitTidy(t, node, 1)

	e, err = node.Lab.Start(ann, req, "")
	ft.Must(t, err)
	if ended, err := node.Jobs.EndBegunBy(t.Context(), farm.Token{ID: "tok_1", Owner: "ann"}); ended != 1 || err != nil {
		t.Errorf("revoking ended %d, with %v", ended, err)
	}
	e, _ = node.Lab.Get(ann, e.ID, farm.AuditQuery{})
	simtest.Refused(t, e.Failure, farm.CodeTokenRevoked)
}

func TestWhatCannotBeTriedIsRefusedAtOnce(t *testing.T) {
	node := simtest.Idle(t)
	for fields, says := range map[string]string{
		`"only": ["defer"]`:                            "no change",
		`"metric": "score"`:                            "neither a time",
		`"metric": "orders.duration"`:                  "step",
		`"runs": 3`:                                    "from 10 to 100",
		`"changes": [{"id": "../x", "rules": []}]`:     "no id",
		`"changes": [{"id": "compress", "rules": []}]`: "one that is found",
		`"url": "https://other.example/"`:              "another site",
	} {
		if _, err := node.Lab.Start(t.Context(), requestOn(t.Context(), t, node, fields), ""); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v", fields, err)
		}
	}
}

func TestAStoredResultOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/result_v1.json")
	ft.Must(t, err)
	e := simtest.Idle(t).Lab.View(t.Context(), &job.Record{State: farm.JobDone, Result: data})
	if trial := e.Experiments[0]; *trial.SavingMS != 875 || !strings.HasSuffix(trial.Files[0].URL, trial.Files[0].ArtifactID) || e.Replay.Exact != 5 {
		t.Errorf("it reads as %+v", e)
	}
}
