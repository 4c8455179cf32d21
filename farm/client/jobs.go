package client

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"slowlane/farm"
	"slowlane/internal/wait"
)

// standing is what all durable jobs say of themselves. progress is nil once one has finished.
type standing struct {
	id       string
	progress *farm.Progress
	failure  *farm.Error
}

// runJob posts a request that asks for a short wait, and polls its job until that has finished, also across a
// restart of the farm. It calls progress, unless that is nil, with each change.
func runJob[T any](ctx context.Context, c *Client, path string, req any, progress func(farm.Progress), standingOf func(T) standing) (T, error) {
	// The reply is awaited even if ctx ends meanwhile, since only it has the id to cancel.
	starting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })()
	job, err := call[T](starting, c, http.MethodPost, path, req)
	now, told := standingOf(job), farm.Progress{}
	for answered := time.Now(); err == nil && now.progress != nil; {
		if progress != nil && *now.progress != told {
			told = *now.progress
			progress(told)
		}
		next, pollErr := poll[T](ctx, c, path+"/"+url.PathEscape(now.id), farm.AuditQuery{WaitS: new(pollSeconds)})
		switch {
		case pollErr == nil:
			job, now, answered = next, standingOf(next), time.Now()
		case farm.AsError(pollErr).Status < http.StatusInternalServerError || time.Since(answered) > outage || !wait.Sleep(ctx, time.Second):
			err = pollErr
		default:
			now.progress = &farm.Progress{Done: told.Done, Total: told.Total, Message: NoAnswer}
		}
	}
	if err == nil && now.failure != nil {
		failure := *now.failure
		failure.Status = http.StatusUnprocessableEntity // the request was accepted, and the run failed
		err = &failure
	}
	return job, err
}
