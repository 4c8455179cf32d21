package client

import (
	"context"
	"net/http"
	"net/url"

	"slowlane/farm"
)

func forkPath(id, forkID string) string { return sessionPath(id) + "/forks/" + url.PathEscape(forkID) }

func branchPath(id, forkID, branchID string) string {
	return forkPath(id, forkID) + "/branches/" + url.PathEscape(branchID)
}

// Fork tries several paths from a session's page at once. No write leaves them. With req.Commit, an error
// that says why the commit did not go through comes with the fork.
func (c *Client) Fork(ctx context.Context, id string, req farm.ForkRequest) (farm.Fork, error) {
	return callForSteps[farm.Fork](ctx, c, sessionPath(id)+"/forks", req)
}

// Forks lists a session's open and recent forks, newest first.
func (c *Client) Forks(ctx context.Context, id string, req farm.ShowForkRequest) (farm.ForkList, error) {
	return call[farm.ForkList](ctx, c, http.MethodGet, sessionPath(id)+"/forks", req)
}

// ShowFork reads one fork.
func (c *Client) ShowFork(ctx context.Context, id, forkID string, req farm.ShowForkRequest) (farm.Fork, error) {
	return call[farm.Fork](ctx, c, http.MethodGet, forkPath(id, forkID), req)
}

// Commit replays a branch for real. It is safe to repeat. When the replay
// diverges, the error names the step and the reply lists the writes that were sent.
func (c *Client) Commit(ctx context.Context, id, forkID string, req farm.CommitRequest) (farm.CommitReply, error) {
	return callForSteps[farm.CommitReply](ctx, c, forkPath(id, forkID)+"/commit", req)
}

// Discard closes a fork's branches and erases its snapshot.
func (c *Client) Discard(ctx context.Context, id, forkID string) (farm.Fork, error) {
	return call[farm.Fork](ctx, c, http.MethodDelete, forkPath(id, forkID), nil)
}

// ForkBranch forks a branch again, and returns its fork with the new branches last.
func (c *Client) ForkBranch(ctx context.Context, id, forkID, branchID string, round farm.ForkRound) (farm.Fork, error) {
	return callForSteps[farm.Fork](ctx, c, branchPath(id, forkID, branchID)+"/forks", round)
}

// BranchSteps is Steps for a branch.
func (c *Client) BranchSteps(ctx context.Context, id, forkID, branchID string, req farm.StepsRequest) (farm.BranchStepsReply, error) {
	return callForSteps[farm.BranchStepsReply](ctx, c, branchPath(id, forkID, branchID)+"/steps", req)
}

// ObserveBranch is Observe for a branch.
func (c *Client) ObserveBranch(ctx context.Context, id, forkID, branchID, what string, options farm.ObserveOptions) (farm.Observation, error) {
	asJSON := &Client{base: c.base, http: &http.Client{Transport: acceptJSON{c.http.Transport}}}
	return call[farm.Observation](ctx, asJSON, http.MethodGet, branchPath(id, forkID, branchID)+"/observe/"+url.PathEscape(what), options)
}

// callForSteps is call for a reply that may hold a failed step.
func callForSteps[Out interface{ Err() error }](ctx context.Context, c *Client, path string, in any) (Out, error) {
	lenient := &Client{base: c.base, http: &http.Client{Transport: failedStepIsAReply{c.http.Transport}}}
	reply, err := call[Out](ctx, lenient, http.MethodPost, path, in)
	if err != nil {
		return reply, err
	}
	return reply, reply.Err()
}
