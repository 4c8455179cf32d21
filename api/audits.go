package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/auditreport"
)

func (s *Server) auditRoutes() {
	auditor := farm.Auditor{Service: s.farm, HTML: auditreport.HTML}
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/audits", ID: "startAudit", Summary: "Audit a URL or a session's page; 202 if it goes on after wait_s",
		Statuses: []int{http.StatusOK, http.StatusAccepted}, Idempotent: true,
	}, func(c echo.Context, req farm.StartAuditRequest) (farm.Audit, error) {
		audit, err := auditor.Start(c.Request().Context(), req, idempotencyKey(c))
		if err != nil {
			return audit, err
		}
		if c.Response().Header().Set("Location", "/v1/audits/"+audit.ID); !audit.Finished() {
			setStatus(c, http.StatusAccepted)
		}
		return audit, nil
	})
	route(s, operation{Method: http.MethodGet, Path: "/v1/audits/{id}", ID: "getAudit", Summary: "Read an audit's progress, report or failure"},
		func(c echo.Context, query farm.AuditQuery) (farm.Audit, error) {
			return auditor.Audit(c.Request().Context(), c.Param("id"), query)
		})
	route(s, operation{Method: http.MethodDelete, Path: "/v1/audits/{id}", ID: "cancelAudit", Summary: "Stop an audit that has not finished"},
		func(c echo.Context, _ none) (farm.Audit, error) {
			return auditor.Cancel(c.Request().Context(), c.Param("id"))
		})
}
