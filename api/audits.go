package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

func (s *Server) auditRoutes() {
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/audits", ID: "startAudit", Summary: "Audit a URL or a session's page; 202 if it goes on after wait_s",
		Statuses: []int{http.StatusOK, http.StatusAccepted}, Idempotent: true, MaxBody: farm.MaxSiteBody, Large: []string{"rules", "ca_cert", "steps"},
	}, func(c echo.Context, req farm.StartAuditRequest) (farm.Audit, error) {
		audit, err := s.farm.Audits.Start(c.Request().Context(), req, idempotencyKey(c))
		if err != nil {
			return audit, err
		}
		c.Response().Header().Set("Location", "/v1/audits/"+audit.ID)
		if !audit.Finished() {
			setStatus(c, http.StatusAccepted)
		}
		return audit, nil
	})
	route(s, operation{Method: http.MethodGet, Path: "/v1/audits", ID: "listAudits", Summary: "List audits, newest first"},
		func(c echo.Context, req farm.PageRequest) (farm.AuditList, error) {
			return s.farm.Audits.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: "/v1/audits/{id}", ID: "getAudit", Summary: "Read an audit's progress, report or failure"},
		func(c echo.Context, query farm.AuditQuery) (farm.Audit, error) {
			return s.farm.Audits.Get(c.Request().Context(), c.Param("id"), query)
		})
	route(s, operation{Method: http.MethodDelete, Path: "/v1/audits/{id}", ID: "cancelAudit", Summary: "Stop an audit that has not finished"},
		func(c echo.Context, _ none) (farm.Audit, error) {
			return s.farm.Audits.Cancel(c.Request().Context(), c.Param("id"))
		})
}
