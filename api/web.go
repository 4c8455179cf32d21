package api

import (
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"
)

const (
	livePagePath = "/live/:id"
	webFilesPath = "/web/:version/*"
)

// isWebPage reports whether the request is for the web page or one of its
// files. They are the same on every farm, so anyone may have them.
func isWebPage(c echo.Context) bool {
	r := c.Request()
	if r.Method != http.MethodGet {
		return false
	}
	return c.Path() == livePagePath || c.Path() == webFilesPath ||
		c.Path() == "/" && !c.IsWebSocket() && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// serveWebPage answers a request for which isWebPage is true.
func (s *Server) serveWebPage(echo.Context) error { return echo.ErrNotFound }

func (s *Server) webRoutes() {}
