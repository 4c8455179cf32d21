package api

import (
	"cmp"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/agent"
)

const (
	forksPath  = "/v1/sessions/{id}/forks"
	forkPath   = forksPath + "/{fork}"
	branchPath = forkPath + "/branches/{branch}"

	maxForkBody = farm.MaxUploadBytes * 3 / 2 // base64, and the rest of the steps
)

func forkRef(c echo.Context) agent.ForkRef {
	return agent.ForkRef{ForkID: c.Param("fork"), BranchID: c.Param("branch")}
}

func (s *Server) forkRoutes() {
	route(s, operation{
		Method: http.MethodPost, Path: forksPath, ID: "fork", Summary: "Try several paths from the page at once, with no write leaving; 422 if it was to commit and has not",
		Statuses: []int{http.StatusCreated, farm.StepFailed}, Idempotent: true, MaxBody: maxForkBody,
	}, func(c echo.Context, req farm.ForkRequest) (farm.Fork, error) {
		req.RequestKey = cmp.Or(req.RequestKey, idempotencyKey(c))
		return failingWith422[farm.Fork](c)(s.farm.Drive.Fork(c.Request().Context(), c.Param("id"), req))
	})
	// Not by the view key: a branch holds its steps' results and a snapshot, of pages that were never on the screen.
	route(s, operation{
		Method: http.MethodGet, Path: forksPath, ID: "listForks", Access: bySessionKey, Summary: "List a session's open and recent forks, newest first",
	}, func(c echo.Context, req farm.ShowForkRequest) (farm.ForkList, error) {
		return s.farm.Drive.Forks(c.Request().Context(), c.Param("id"), req)
	})
	route(s, operation{Method: http.MethodGet, Path: forkPath, ID: "getFork", Access: bySessionKey, Summary: "Read a fork and its branches"},
		func(c echo.Context, req farm.ShowForkRequest) (farm.Fork, error) {
			return s.farm.Drive.ShowFork(c.Request().Context(), c.Param("id"), c.Param("fork"), req)
		})
	route(s, operation{
		Method: http.MethodPost, Path: forkPath + "/commit", ID: "commitFork", Summary: "Replay a branch for real, at most once; 422 if the replay diverges",
		Statuses: []int{http.StatusOK, farm.StepFailed},
	}, func(c echo.Context, req farm.CommitRequest) (farm.CommitReply, error) {
		return failingWith422[farm.CommitReply](c)(s.farm.Drive.Commit(c.Request().Context(), c.Param("id"), c.Param("fork"), req))
	})
	route(s, operation{Method: http.MethodDelete, Path: forkPath, ID: "discardFork", Summary: "Close a fork's branches and erase its snapshot"},
		func(c echo.Context, _ none) (farm.Fork, error) {
			return s.farm.Drive.Discard(c.Request().Context(), c.Param("id"), forkRef(c))
		})
	s.branchRoutes()
}

func (s *Server) branchRoutes() {
	route(s, operation{
		Method: http.MethodPost, Path: branchPath + "/steps", ID: "runBranchSteps", Summary: "Give a branch more steps; 422 if one fails",
		Statuses: []int{http.StatusOK, farm.StepFailed}, Idempotent: true, MaxBody: maxForkBody,
	}, func(c echo.Context, req farm.StepsRequest) (farm.BranchStepsReply, error) {
		req.RequestKey = cmp.Or(req.RequestKey, idempotencyKey(c))
		return failingWith422[farm.BranchStepsReply](c)(s.farm.Drive.BranchSteps(c.Request().Context(), c.Param("id"), forkRef(c), req))
	})
	route(s, operation{
		Method: http.MethodPost, Path: branchPath + "/forks", ID: "forkBranch", Summary: "Fork a branch again; the new branches join its fork",
		Statuses: []int{http.StatusCreated, farm.StepFailed}, Idempotent: true, MaxBody: maxForkBody,
	}, func(c echo.Context, req farm.ForkRound) (farm.Fork, error) {
		req.RequestKey = cmp.Or(req.RequestKey, idempotencyKey(c))
		return failingWith422[farm.Fork](c)(s.farm.Drive.ForkBranch(c.Request().Context(), c.Param("id"), forkRef(c), req))
	})
	const path = branchPath + "/observe/{what}"
	rawRoute(s, operation{
		Method: http.MethodGet, Path: path, ID: "observeBranch", Summary: "Observe a branch as one would a session",
	}, reflect.TypeFor[farm.ObserveOptions](), reflect.TypeFor[farm.Observation](), s.observeBranch)
	s.openAPI.Paths[path].Get.Responses["200"].Content["image/*"] = &huma.MediaType{}
}

func (s *Server) observeBranch(c echo.Context) error {
	req := farm.ObserveRequest{What: c.Param("what")}
	if err := farm.DecodeQuery(c.QueryParams(), &req.ObserveOptions); err != nil {
		return err
	}
	reply, err := s.farm.Drive.ObserveBranch(c.Request().Context(), c.Param("id"), forkRef(c), req)
	if err != nil {
		return err
	}
	return writeObservation(c, reply)
}
