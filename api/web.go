package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/api/web"
)

func (s *Server) webRoutes() {
	s.home = func(c echo.Context) error {
		web.Home(c.Response(), c.Request())
		return nil
	}
	s.handle(http.MethodGet, "/live/:id", byAnyone, func(c echo.Context) error {
		web.Live(c.Response(), c.Request())
		return nil
	})
	s.handle(http.MethodGet, "/assets/:version/*", byAnyone, func(c echo.Context) error {
		if !web.Asset(c.Response(), c.Request(), c.Param("version"), c.Param("*")) {
			return echo.ErrNotFound
		}
		return nil
	})
}
