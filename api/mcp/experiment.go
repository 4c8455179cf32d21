package mcp

import (
	"cmp"
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/job"
	"slowlane/farm/recording"
	"slowlane/farm/service"
)

const (
	experimentTool = "experiment"
	// longestWaitS is what a client that does not give up may ask one call to wait.
	longestWaitS = 1500
)

type experimentArguments struct {
	Action string `json:"action" enum:"run,record,cancel"`
	JobID  string `json:"job_id" doc:"For cancel: what run answered with"`
	experiment.Request
	RequestKey string `json:"request_key" doc:"Asking again with the same key returns the same experiment"`
}

func experimentTools() []tool {
	t := newTool(experimentTool,
		"Prove fixes with no deploy: measures likely changes on a recording of url, and gives each one's saving and patch. Takes minutes, and an audit's fields.",
		shape{
			docs: map[string]string{"wait_s": "Up to 1500", "rules": "A change of your own; see configure"},
			only: map[string]string{"": "action url wait_s rules", "rules": "match"},
		}, runExperiment)
	t.usesSession = func(map[string]any) bool { return false }
	t.polls = func(map[string]any) bool { return true } // It is a durable job.
	return []tool{t}
}

func runExperiment(ctx context.Context, s *service.Farm, in experimentArguments) (*sdk.CallToolResult, error) {
	waitS := min(*cmp.Or(in.WaitS, new(patience.Seconds())), longestWaitS)
	switch cmp.Or(in.Action, "run") {
	case "run":
		in.WaitS = new(min(waitS, 0))
		e, err := s.Lab.Start(ctx, in.Request, in.RequestKey)
		if err == nil {
			e, err = s.Lab.Follow(ctx, e.ID, farm.Seconds(waitS))
		}
		return experimentReply(e, err)
	case "record":
		in.WaitS = new(min(waitS, farm.MaxWait.Seconds()))
		return recordingReply(s.Recorder.Start(ctx, in.Request.Request, in.RequestKey))
	case "cancel":
		return reply(s.Lab.Cancel(ctx, in.JobID))
	}
	return nil, farm.Invalid("unknown action %.80q", in.Action).WithHint("Use run, record or cancel.")
}

func experimentReply(e experiment.Experiment, err error) (*sdk.CallToolResult, error) {
	if err == nil && e.Failure != nil {
		err = e.Failure
	} else if err == nil && !e.Finished() {
		return stillRunning(&job.Record{ID: e.ID, State: e.State, Progress: *e.Progress})
	}
	return reply(e, err)
}

func recordingReply(r recording.Recording, err error) (*sdk.CallToolResult, error) {
	if err == nil && r.Failure != nil {
		err = r.Failure
	} else if err == nil && !r.Finished() {
		return stillRunning(&job.Record{ID: r.ID, State: r.State, Progress: *r.Progress})
	}
	return reply(r, err)
}
