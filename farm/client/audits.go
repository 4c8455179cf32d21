package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"slowlane/farm"
)

const (
	// pollSeconds is how long one poll waits, and so how late progress may be.
	pollSeconds = 1.0
	// outage is how long RunAudit bears with a farm that does not answer.
	outage = time.Minute
	// pollWithin is how long a farm may take over a poll before it counts as not answering.
	pollWithin = 10 * time.Second
)

// NoAnswer is the Message of the progress that RunAudit and AwaitSweep report while they cannot reach the farm.
const NoAnswer = "the farm does not answer; still trying"

// poll is a GET that gives up on a farm that hangs.
func poll[Out any](ctx context.Context, c *Client, path string, query any) (Out, error) {
	hung := farm.Errorf(http.StatusBadGateway, farm.CodeFarmUnreachable, "the farm at %s does not answer", c.base).WithHint("Check that it is running.")
	ctx, cancel := context.WithTimeoutCause(ctx, pollWithin, hung)
	defer cancel()
	return call[Out](ctx, c, http.MethodGet, path, query)
}

// StartAudit begins an audit. It may still be going on when req.WaitS has passed.
func (c *Client) StartAudit(ctx context.Context, req farm.StartAuditRequest) (farm.Audit, error) {
	return call[farm.Audit](ctx, c, http.MethodPost, "/v1/audits", req)
}

// Audit reads an audit. One that has failed is no error here: see its Failure.
func (c *Client) Audit(ctx context.Context, id string, query farm.AuditQuery) (farm.Audit, error) {
	return call[farm.Audit](ctx, c, http.MethodGet, "/v1/audits/"+url.PathEscape(id), query)
}

// CancelAudit stops an audit, which then has failed with the code cancelled. One that has finished stays as it is.
func (c *Client) CancelAudit(ctx context.Context, id string) (farm.Audit, error) {
	return call[farm.Audit](ctx, c, http.MethodDelete, "/v1/audits/"+url.PathEscape(id), nil)
}

// RunAudit begins an audit and waits until it is done, also across a restart of the farm. It calls
// progress, unless that is nil, with each change. If ctx ends first, the audit goes on: see CancelAudit.
func (c *Client) RunAudit(ctx context.Context, req farm.StartAuditRequest, progress func(farm.Progress)) (farm.Audit, error) {
	req.WaitS = new(pollSeconds / 4)
	return runJob(ctx, c, "/v1/audits", req, progress, func(a farm.Audit) standing { return standing{a.ID, a.Progress, a.Failure} })
}
