package api

import (
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"slowlane/api/cdp"
	"slowlane/farm"
)

const sessionSocketPath = "/devtools/browser/:id"

var (
	leasingPaths   = []string{"/", "/chromium", "/chromium/", "/chrome", "/chrome/"}
	discoveryPaths = []string{"/json/version", "/json/version/"}
)

// takesQueryToken is true where clients can give nothing but a URL.
func takesQueryToken(path string) bool {
	return slices.Contains(leasingPaths, path) || slices.Contains(discoveryPaths, path) || path == sessionSocketPath
}

// wantsHome tells a browser that opens / from a CDP client and from one that wants JSON.
func (s *Server) wantsHome(c echo.Context) bool {
	r := c.Request()
	return s.home != nil && r.Method == http.MethodGet && c.Path() == "/" && !c.IsWebSocket() && strings.Contains(r.Header.Get("Accept"), "text/html")
}

func (s *Server) cdpRoutes() {
	s.handle(http.MethodGet, sessionSocketPath, bySessionKey, func(c echo.Context) error { return cdp.Connect(s.farm, c.Response(), c.Request(), c.Param("id")) })
	for _, path := range leasingPaths {
		s.GET(path, func(c echo.Context) error {
			c.Response().Header().Add("Vary", "Accept")
			if s.wantsHome(c) {
				return s.home(c)
			}
			if path == "/" && !c.IsWebSocket() {
				base := s.farm.Address.BaseURL(c.Request().Context())
				return writeJSON(c, http.StatusOK, map[string]string{
					"name": "slowlane", "version": farm.Version, "openapi": base + "/openapi.json", "mcp": base + "/mcp", "health": base + "/v1/health",
				})
			}
			return cdp.Lease(s.farm, c.Response(), c.Request(), func(id string) { c.Set("target", id) })
		})
	}
	for _, path := range discoveryPaths {
		s.GET(path, func(c echo.Context) error {
			version, err := cdp.Discover(s.farm, c.Request())
			if err != nil {
				return err
			}
			return writeJSON(c, http.StatusOK, version)
		})
	}
}
