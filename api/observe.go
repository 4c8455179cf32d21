package api

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

func (s *Server) observeRoutes() {
	const path = "/v1/sessions/{id}/observe/{what}"
	rawRoute(s, operation{
		Method: http.MethodGet, Path: path, ID: "observe", Summary: "Read the page, or what the session has recorded; a screenshot is the image itself unless JSON is accepted",
		Access: byViewKey,
	}, reflect.TypeFor[farm.ObserveOptions](), reflect.TypeFor[farm.Observation](), s.observe)
	described := s.openAPI.Paths[path].Get
	described.Responses["200"].Content["image/*"] = &huma.MediaType{}
	what := &huma.Schema{Type: huma.TypeString}
	for _, kind := range farm.ObserveKinds() {
		what.Enum = append(what.Enum, kind)
	}
	described.Parameters[1].Schema = what

}

func (s *Server) observe(c echo.Context) error {
	req := farm.ObserveRequest{What: c.Param("what")}
	if err := farm.DecodeQuery(c.QueryParams(), &req.ObserveOptions); err != nil {
		return err
	}
	reply, err := s.farm.Drive.Observe(c.Request().Context(), c.Param("id"), req)
	if err != nil {
		return err
	}
	return writeObservation(c, reply)
}

// writeObservation answers a screenshot as the image itself, unless JSON is accepted.
func writeObservation(c echo.Context, reply *farm.Observation) error {
	c.Response().Header().Set("Cache-Control", "no-store")
	if reply.Image == nil || strings.HasPrefix(c.Request().Header.Get("Accept"), "application/json") {
		return writeJSON(c, http.StatusOK, reply)
	}
	if reply.Cursor != "" {
		c.Response().Header().Set("Slowlane-Cursor", reply.Cursor)
	}
	c.Response().Header().Set("Slowlane-Scale", fmt.Sprint(reply.Image.Scale))
	return c.Blob(http.StatusOK, reply.Image.ContentType, reply.Image.Data)
}
