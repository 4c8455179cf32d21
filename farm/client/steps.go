package client

import (
	"context"
	"net/http"

	"slowlane/farm"
)

// Steps acts on a session's page. When a step fails, the error says which and
// why, and the reply still holds what the steps before it gave and changed.
func (c *Client) Steps(ctx context.Context, id string, req farm.StepsRequest) (farm.StepsReply, error) {
	lenient := &Client{base: c.base, http: &http.Client{Transport: failedStepIsAReply{c.http.Transport}}}
	reply, err := call[farm.StepsReply](ctx, lenient, http.MethodPost, sessionPath(id)+"/steps", req)
	if err != nil {
		return reply, err
	}
	return reply, reply.Err()
}

// failedStepIsAReply has the answer to a failed step decoded whole, and not as a refusal.
type failedStepIsAReply struct{ http.RoundTripper }

func (t failedStepIsAReply) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(r)
	if err == nil && resp.StatusCode == farm.StepFailed {
		resp.StatusCode = http.StatusOK
	}
	return resp, err
}
