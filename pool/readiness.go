package pool

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"slowlane/farm"
)

// Ready fails if the driver's back end is away, or the last browser did not start. It starts none
// itself, which would disturb measurements. A cluster that only keeps browsers waiting is no failure.
func (w *Worker) Ready(ctx context.Context) error {
	_, err := w.Driver.Describe(ctx)
	if err == nil {
		err = w.browsers.lastFailure()
	}
	if err == nil || errors.As(err, new(*Delay)) {
		return nil
	}
	w.log.Warn("the worker is not ready", "error", err)
	// Anyone may read this, and what follows the colon may hold addresses and paths.
	cause := farm.AsError(err)
	summary, _, _ := strings.Cut(cause.Message, ": ")
	return farm.Errorf(http.StatusServiceUnavailable, cause.Code, "%s", summary).WithHint("The worker's log and slowlane doctor say more.")
}
