package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/emulation"
	"slowlane/farm"
)

func (s *Server) sessionRoutes() {
	const session, conditions = "/v1/sessions/{id}", "/v1/sessions/{id}/emulation"
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/sessions", ID: "openSession", Summary: "Lease a fresh Chrome; 202 if it is still queued after wait_s",
		Statuses: []int{http.StatusCreated, http.StatusAccepted}, Idempotent: true, MaxBody: farm.MaxSiteBody, Large: []string{"rules", "ca_cert"},
	}, func(c echo.Context, req farm.OpenRequest) (farm.Session, error) {
		opened, err := s.farm.Sessions.Open(c.Request().Context(), req, idempotencyKey(c))
		if err != nil {
			return opened, err
		}
		c.Response().Header().Set("Location", "/v1/sessions/"+opened.ID)
		if opened.State == farm.StateQueued || opened.State == farm.StateStarting {
			setStatus(c, http.StatusAccepted)
		}
		return opened, nil
	})
	route(s, operation{Method: http.MethodGet, Path: "/v1/sessions", ID: "listSessions", Summary: "List sessions, newest first"},
		func(c echo.Context, req farm.ListRequest) (farm.SessionList, error) {
			return s.farm.Sessions.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: session, ID: "getSession", Access: byViewKey, Summary: "Read a session, also for a day after it has ended"},
		func(c echo.Context, _ none) (farm.Session, error) {
			return s.farm.Sessions.Get(c.Request().Context(), c.Param("id"))
		})
	route(s, operation{Method: http.MethodDelete, Path: session, ID: "releaseSession", Access: bySessionKey, Summary: "End a session"},
		func(c echo.Context, _ none) (farm.Session, error) {
			return s.farm.Sessions.Release(c.Request().Context(), c.Param("id"))
		})
	route(s, operation{Method: http.MethodPost, Path: session + "/extend", ID: "extendSession", Access: bySessionKey, Summary: "Add to a session's life"},
		func(c echo.Context, req farm.ExtendRequest) (farm.Session, error) {
			return s.farm.Sessions.Extend(c.Request().Context(), c.Param("id"), req)
		})

	route(s, operation{Method: http.MethodGet, Path: conditions, ID: "getEmulation", Access: byViewKey, Summary: "Read the conditions in force"},
		func(c echo.Context, req farm.TabRequest) (emulation.Report, error) {
			return s.farm.Drive.Emulation(c.Request().Context(), c.Param("id"), req)
		})
	route(s, operation{Method: http.MethodPatch, Path: conditions, ID: "changeEmulation", Access: bySessionKey, Summary: "Change conditions; an omitted field stays"},
		func(c echo.Context, change emulation.Change) (emulation.Report, error) {
			return s.farm.Drive.Emulate(c.Request().Context(), c.Param("id"), change)
		})
	route(s, operation{Method: http.MethodDelete, Path: conditions, ID: "resetEmulation", Access: bySessionKey, Summary: "Clear every condition"},
		func(c echo.Context, req farm.TabRequest) (emulation.Report, error) {
			return s.farm.Drive.Emulate(c.Request().Context(), c.Param("id"), emulation.Change{Reset: true, TabID: req.TabID})
		})

	route(s, operation{Method: http.MethodGet, Path: session + "/rules", ID: "getRules", Access: bySessionKey, Summary: "Read what each rule has done"},
		func(c echo.Context, _ none) (farm.RulesReply, error) {
			return s.farm.Drive.Rules(c.Request().Context(), c.Param("id"))
		})
	route(s, operation{Method: http.MethodPut, Path: session + "/rules", ID: "setRules", Access: bySessionKey, MaxBody: farm.MaxSiteBody, Summary: "Replace the session's rules"},
		func(c echo.Context, req farm.RulesRequest) (farm.RulesReply, error) {
			return s.farm.Drive.SetRules(c.Request().Context(), c.Param("id"), req)
		})
}
