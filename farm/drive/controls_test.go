package drive_test

import (
	"context"
	"strings"
	"testing"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
	"slowlane/internal/simfarm/simtest"
)

// driven returns a farm with one of ann's sessions, and the steps that have reached its agent.
func driven(t *testing.T) (node *simfarm.Node, sessionID string, reached <-chan farm.StepsRequest) {
	node = simtest.Working(t, nil)
	steps := make(chan farm.StepsRequest, 10)
	simfarm.Answer(node, agent.Steps, func(_ context.Context, req farm.StepsRequest) (farm.StepsReply, error) {
		steps <- req
		return farm.StepsReply{Title: farm.NewID("reply")}, nil
	})
	opened, err := node.Sessions.Open(simtest.As(t, "ann"), farm.OpenRequest{}, "")
	ft.Must(t, err)
	return node, opened.ID, steps
}

func TestStepsWithAKeyActOnce(t *testing.T) {
	node, id, reached := driven(t)
	req := farm.StepsRequest{Steps: []farm.Step{{Action: farm.ActionReload}}, RequestKey: "key"}
	first, err := node.Drive.Steps(t.Context(), id, req)
	ft.Must(t, err)
	again, err := node.Drive.Steps(t.Context(), id, req)
	if err != nil || again.Title != first.Title || len(reached) != 1 {
		t.Errorf("got %q and %q, %v, from %d calls", first.Title, again.Title, err, len(reached))
	}
}

func TestWhatACallerMayNotDoNeverReachesTheLease(t *testing.T) {
	node, id, reached := driven(t)
	script := farm.StepsRequest{Steps: []farm.Step{{Action: farm.ActionEval, Value: "1"}}}
	limited := access.WithCaller(t.Context(), access.Caller{Owner: "ann", NoEval: true, NoEmulation: true})
	viewer := access.WithCaller(t.Context(), access.Caller{Owner: "ann", Session: id, ViewOnly: true})

	_, err := node.Drive.Steps(limited, id, script)
	simtest.Refused(t, err, farm.CodeEvalDisabled)
	_, err = node.Drive.Steps(simtest.As(t, "bob"), id, script)
	simtest.Refused(t, err, farm.CodeSessionNotFound)
	_, err = node.Drive.Fork(limited, id, farm.ForkRequest{ForkRound: farm.ForkRound{Branches: []farm.BranchRequest{{Steps: script.Steps}}}})
	simtest.Refused(t, err, farm.CodeEvalDisabled)
	_, err = node.Drive.Emulate(limited, id, emulation.Change{Conditions: emulation.Conditions{Network: "Slow 4G"}})
	simtest.Refused(t, err, farm.CodeEmulationDisabled)
	_, err = node.Drive.Observe(viewer, id, farm.ObserveRequest{What: "storage"})
	simtest.Refused(t, err, farm.CodeViewOnly)
	if len(reached) > 0 {
		t.Errorf("the lease got %+v", <-reached)
	}
}

func TestAnUploadStepCarriesItsOwnersArtifact(t *testing.T) {
	node, id, reached := driven(t)
	uploadFrom := func(owner string) error {
		file, err := node.Files.Upload(simtest.As(t, owner), farm.UploadRequest{Name: "a.txt"}, "", "", strings.NewReader("hello"))
		ft.Must(t, err)
		step := farm.Step{Action: farm.ActionUpload, Target: "e1", Files: []farm.UploadFile{{ArtifactID: file.ID}}}
		_, err = node.Drive.Steps(simtest.As(t, "ann"), id, farm.StepsRequest{Steps: []farm.Step{step}})
		return err
	}
	simtest.Refused(t, uploadFrom("bob"), farm.CodeArtifactNotFound)
	ft.Must(t, uploadFrom("ann"))
	if file := (<-reached).Steps[0].Files[0]; file.Name != "a.txt" || string(file.Base64) != "hello" {
		t.Errorf("the lease got %+v", file)
	}
}

func TestAChangeOfConditionsIsChargedToTheLedger(t *testing.T) {
	node, id, _ := driven(t)
	simfarm.Answer(node, agent.Emulate, func(_ context.Context, change emulation.Change) (agent.EmulateReply, error) {
		profile, err := change.Resolve(emulation.Host{})
		return agent.EmulateReply{Report: profile.Report(), Status: agent.Status{Seq: 9, Emulation: profile.Report()}}, err
	})
	spinning := emulation.Conditions{CPURate: new(4.0), CPUEngine: emulation.EngineCDP}
	_, err := node.Drive.Emulate(t.Context(), id, emulation.Change{Conditions: spinning})
	ft.Must(t, err)
	if current, err := node.Sessions.Ledger(t.Context()); err != nil || current.Host("host").Charged != 1 {
		t.Errorf("the host is %+v, %v", current.Host("host"), err)
	}
}

func TestASavedLoginStartsItsOwnersNextSession(t *testing.T) {
	node, id, _ := driven(t)
	simfarm.Answer(node, agent.State, func(context.Context, agent.None) (agent.StateReply, error) {
		return agent.StateReply{State: []byte(`{"version": 1, "cookies": [{"name": "sid", "value": "madeUp", "domain": "shop.example", "expires": -1}]}`)}, nil
	})
	saved, err := node.Drive.SaveState(simtest.As(t, "ann"), id, farm.SaveStateRequest{}, "")
	ft.Must(t, err)
	given := make(chan string, 1)
	simfarm.Answer(node, agent.Lease, func(_ context.Context, req agent.LeaseRequest) (agent.LeaseReply, error) {
		given <- string(req.State)
		return agent.LeaseReply{}, nil
	})
	_, err = node.Sessions.Open(simtest.As(t, "bob"), farm.OpenRequest{StateID: saved.ID}, "")
	simtest.Refused(t, err, farm.CodeStateNotFound)
	_, err = node.Sessions.Open(simtest.As(t, "ann"), farm.OpenRequest{StateID: saved.ID}, "")
	ft.Must(t, err)
	if state := <-given; !strings.Contains(state, "madeUp") {
		t.Errorf("the lease got %s", state)
	}
}
