package farm

import (
	"context"
	"errors"
	"net/http"
)

// ErrCancelled is the failure of work that its caller has stopped. As the cause of a call's context it
// also stops the work that would go on for a caller who had only hung up.
var ErrCancelled = Errorf(http.StatusConflict, "cancelled", "it was cancelled").WithHint("Part of it may have happened. To run it again, use a new key.")

// Cancelled reports whether the caller under ctx has asked for its call to stop.
func Cancelled(ctx context.Context) bool { return errors.Is(context.Cause(ctx), ErrCancelled) }

// cancelJob ends a job that has not finished. Whoever runs it sees that, and stops.
func (s *Service) cancelJob(ctx context.Context, id string) (*Job, error) {
	ctx, cancel := lastly(ctx)
	defer cancel()
	return s.Store.UpdateJob(ctx, id, func(j *Job) bool {
		if j.Finished() {
			return false
		}
		j.finish(nil, ErrCancelled)
		return true
	})
}

// cancelWithCall ends the job that a call has started, if the call was cancelled.
func (s *Service) cancelWithCall(ctx context.Context, id string) {
	if !Cancelled(ctx) {
		return
	}
	if _, err := s.cancelJob(ctx, id); err != nil {
		s.Logger.Warn("a job was not cancelled", "job", id, "error", err)
	}
}

// untilFinished calls stop as soon as a job is finished in the store, unless ctx ends first.
func (s *Service) untilFinished(ctx context.Context, id string, stop func()) {
	_, _ = await(ctx, s, id, -1, func() (struct{}, bool, error) {
		j, err := s.Store.Job(ctx, id)
		finished := err == nil && j.Finished()
		if finished {
			stop()
		}
		return struct{}{}, finished, nil
	})
}
