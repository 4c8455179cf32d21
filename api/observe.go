package api

import (
	"mime"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/savedstate"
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

	s.artifactRoutes()
	s.stateRoutes()
}

func (s *Server) observe(c echo.Context) error {
	req := farm.ObserveRequest{What: c.Param("what")}
	if err := farm.DecodeQuery(c.QueryParams(), &req.ObserveOptions); err != nil {
		return err
	}
	reply, err := s.farm.Observe(c.Request().Context(), c.Param("id"), req)
	if err != nil {
		return err
	}
	return writeObservation(c, reply)
}

// fileRoute is route for a POST whose body is a file and whose fields are in the query.
func fileRoute[In, Out any](s *Server, op operation, handle func(echo.Context, In) (Out, error)) {
	op.Method, op.Statuses, op.Idempotent = http.MethodPost, []int{http.StatusCreated}, true
	rawRoute(s, op, nil, reflect.TypeFor[Out](), func(c echo.Context) error {
		var in In
		if err := farm.DecodeQuery(c.QueryParams(), &in); err != nil {
			return err
		}
		if strings.HasPrefix(c.Request().Header.Get("Content-Type"), "multipart/form-data") {
			return farm.Invalid("the body is a form, and must be the file itself").WithHint("With curl, use --data-binary @FILE.")
		}
		out, err := handle(c, in)
		if err != nil {
			return err
		}
		noteReply(c, out)
		return writeJSON(c, http.StatusCreated, out)
	})
	described := s.openAPI.Paths[op.Path].Post
	for _, f := range farm.Fields(reflect.TypeFor[In]()) {
		described.Parameters = append(described.Parameters, &huma.Param{Name: f.Name, In: "query", Description: f.Doc, Schema: &huma.Schema{Type: huma.TypeString}})
	}
}

// deleted answers a DELETE.
type deleted struct {
	ID string `json:"deleted" doc:"The id of what is now gone"`
}

// asAttachment keeps a browser from showing a file, which a site may have
// written, as a page of the farm.
func asAttachment(c echo.Context, name, contentType string) {
	h := c.Response().Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	h.Set("Content-Security-Policy", "sandbox")
	h.Set("Cache-Control", "no-store")
}

const artifactsPath = "/v1/artifacts"

func (s *Server) artifactRoutes() {
	const all, one = artifactsPath, artifactsPath + "/{id}"
	fileRoute(s, operation{Path: all, ID: "uploadArtifact", Summary: "Store the body as a file, for an upload step"},
		func(c echo.Context, req farm.UploadRequest) (farm.Artifact, error) {
			r := c.Request()
			contentType := r.Header.Get("Content-Type")
			if contentType == "application/x-www-form-urlencoded" { // what curl says of any body
				contentType = ""
			}
			return s.farm.Upload(r.Context(), req, contentType, idempotencyKey(c), r.Body)
		})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listArtifacts", Summary: "List artifacts, newest first"},
		func(c echo.Context, req farm.ListArtifactsRequest) (farm.ArtifactList, error) {
			return s.farm.ListArtifacts(c.Request().Context(), req)
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one, ID: "getArtifact", Summary: "Download an artifact", Access: bySessionKey, Sensitive: true},
		reflect.TypeFor[none](), nil,
		func(c echo.Context) error {
			file, content, err := s.farm.OpenArtifact(c.Request().Context(), c.Param("id"))
			if err != nil {
				return err
			}
			defer content.Close()
			asAttachment(c, file.Name, file.ContentType)
			http.ServeContent(c.Response(), c.Request(), "", file.CreatedAt, content)
			return nil
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "deleteArtifact", Summary: "Remove an artifact"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, s.farm.DeleteArtifact(c.Request().Context(), c.Param("id"))
		})
}

func (s *Server) stateRoutes() {
	const all, one = "/v1/states", "/v1/states/{id}"
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/sessions/{id}/state", ID: "saveState", Summary: "Save a session's cookies and storage",
		Statuses: []int{http.StatusCreated}, Idempotent: true,
	}, func(c echo.Context, req farm.SaveStateRequest) (farm.SavedState, error) {
		return s.farm.SaveState(c.Request().Context(), c.Param("id"), req, idempotencyKey(c))
	})
	fileRoute(s, operation{Path: all, ID: "importState", Summary: "Import an exported state, or Playwright's storageState JSON"},
		func(c echo.Context, req farm.SaveStateRequest) (farm.SavedState, error) {
			file, err := readBody(c, savedstate.MaxBytes)
			if err != nil {
				return farm.SavedState{}, err
			}
			return s.farm.ImportState(c.Request().Context(), req, file, idempotencyKey(c))
		})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listStates", Summary: "List saved states, newest first"},
		func(c echo.Context, req farm.PageRequest) (farm.SavedStateList, error) {
			return s.farm.ListStates(c.Request().Context(), req)
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one, ID: "exportState", Summary: "Export a state as Playwright's storageState JSON", Sensitive: true},
		reflect.TypeFor[none](), nil,
		func(c echo.Context) error {
			file, err := s.farm.LoadState(c.Request().Context(), c.Param("id"))
			if err != nil {
				return err
			}
			asAttachment(c, "state.json", "application/json")
			return c.JSONBlob(http.StatusOK, file)
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "deleteState", Summary: "Delete a saved state"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, s.farm.DeleteState(c.Request().Context(), c.Param("id"))
		})
}
