package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/wait"
)

// sweepOutage is how long AwaitSweep bears with a farm that does not answer.
const sweepOutage = 5 * time.Minute

func sweepPath(id string) string { return "/v1/sweeps/" + url.PathEscape(id) }

// StartSweep begins a sweep, or with plan.DryRun only counts its runs. sweep.LoadPlan reads a plan from a file.
func (c *Client) StartSweep(ctx context.Context, plan sweep.Plan) (sweep.Sweep, error) {
	return call[sweep.Sweep](ctx, c, http.MethodPost, "/v1/sweeps", plan)
}

// Sweep reads a sweep's progress.
func (c *Client) Sweep(ctx context.Context, id string, query sweep.Query) (sweep.Sweep, error) {
	return call[sweep.Sweep](ctx, c, http.MethodGet, sweepPath(id), query)
}

// Sweeps reads a page of the sweeps.
func (c *Client) Sweeps(ctx context.Context, page farm.PageRequest) (sweep.SweepList, error) {
	return call[sweep.SweepList](ctx, c, http.MethodGet, "/v1/sweeps", page)
}

// CancelSweep stops a sweep.
func (c *Client) CancelSweep(ctx context.Context, id string, req sweep.CancelRequest) (sweep.Sweep, error) {
	return call[sweep.Sweep](ctx, c, http.MethodDelete, sweepPath(id), req)
}

// AwaitSweep waits until a sweep has ended, also across a restart of the farm. It calls progress, unless
// that is nil, about once a second. If ctx ends first, the sweep goes on.
func (c *Client) AwaitSweep(ctx context.Context, id string, progress func(sweep.Sweep)) (sweep.Sweep, error) {
	s, err := c.Sweep(ctx, id, sweep.Query{})
	for answered := time.Now(); err == nil && !s.Ended(); {
		if progress != nil {
			progress(s)
		}
		asked := time.Now()
		next, pollErr := poll[sweep.Sweep](ctx, c, sweepPath(id), sweep.Query{WaitS: pollSeconds})
		if pollErr == nil {
			if s, answered = next, time.Now(); !s.Ended() { // a server that is stopping does not wait
				wait.Sleep(ctx, farm.Seconds(pollSeconds)-time.Since(asked))
			}
			continue
		}
		status := farm.AsError(pollErr).Status
		if status < http.StatusInternalServerError && status != http.StatusTooManyRequests || time.Since(answered) > sweepOutage || !wait.Sleep(ctx, time.Second) {
			err = pollErr
		} else if status != http.StatusTooManyRequests {
			s.Progress.Message = NoAnswer
		}
	}
	return s, err
}

// SweepReport downloads a sweep's report so far, in a format such as html or markdown. The caller closes it.
func (c *Client) SweepReport(ctx context.Context, id, format string) (io.ReadCloser, error) {
	return c.getFile(ctx, sweepPath(id)+"/report?format="+url.QueryEscape(format))
}

// SweepResults reads the runs that a sweep has recorded so far, with their statistics and verdicts.
func (c *Client) SweepResults(ctx context.Context, id string) (*results.Results, error) {
	content, err := c.SweepReport(ctx, id, "json")
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return results.Read(content)
}
