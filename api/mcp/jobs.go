package mcp

import (
	"context"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/job"
	"slowlane/farm/service"
)

// pollFor is how long one poll waits for its job.
const pollFor = 35 * time.Second

func stillRunning(j *job.Record) (*sdk.CallToolResult, error) {
	return reply(struct {
		JobID    string        `json:"job_id"`
		State    string        `json:"state"`
		Progress farm.Progress `json:"progress,omitzero"`
		Hint     string        `json:"hint"`
	}{j.ID, j.State, j.Progress, `It goes on. Get the result with observe({"what": "job", "job_id": "` + j.ID + `"}).`}, nil)
}

// pollJob waits a while for a job, and answers as the call that started it would have.
func pollJob(ctx context.Context, s *service.Farm, id string) (*sdk.CallToolResult, error) {
	if id == "" {
		return nil, farm.Invalid("job_id is missing").WithHint("A call that takes long answers with one.")
	}
	j, err := s.Jobs.Await(ctx, id, pollFor)
	switch {
	case err != nil:
		return nil, err
	case !j.Finished():
		return stillRunning(j)
	case j.Kind != callJob:
		return durableJobReply(ctx, s, j)
	}
	var result sdk.CallToolResult
	err = j.Outcome(&result)
	return &result, err
}
