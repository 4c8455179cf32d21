package api

import (
	"cmp"
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

func (s *Server) stepRoutes() {
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/sessions/{id}/steps", ID: "runSteps", Summary: "Act on a page and see what changed; 422 if a step fails",
		Statuses: []int{http.StatusOK, farm.StepFailed}, Idempotent: true, Access: bySessionKey,
		MaxBody: farm.MaxUploadBytes * 3 / 2, // base64, and the rest of the steps
	}, func(c echo.Context, req farm.StepsRequest) (farm.StepsReply, error) {
		req.RequestKey = cmp.Or(req.RequestKey, idempotencyKey(c))
		return failingWith422[farm.StepsReply](c)(s.farm.Drive.Steps(c.Request().Context(), c.Param("id"), req))
	})
}

// failingWith422 passes a reply on, and sets the status for one that holds a failure.
func failingWith422[Reply interface{ Err() error }](c echo.Context) func(Reply, error) (Reply, error) {
	return func(reply Reply, err error) (Reply, error) {
		if reply.Err() != nil {
			setStatus(c, farm.StepFailed)
		}
		return reply, err
	}
}
