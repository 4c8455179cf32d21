package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

func (s *Server) verifyRoutes() {
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/sessions/{id}/emulation/verify", ID: "verifyEmulation", Access: bySessionKey,
		Summary: "Measure the slowdown, bandwidth and latency that the session really gets",
	}, func(c echo.Context, _ none) (farm.Verification, error) {
		return s.farm.Drive.Verify(c.Request().Context(), c.Param("id"))
	})
}
