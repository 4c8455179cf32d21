package api

import (
	"encoding/base64"
	"encoding/json"
	"mime"
	"net/http"
	"reflect"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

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
			return s.farm.Files.Upload(r.Context(), req, contentType, idempotencyKey(c), r.Body)
		})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listArtifacts", Summary: "List artifacts, newest first"},
		func(c echo.Context, req farm.ListArtifactsRequest) (farm.ArtifactList, error) {
			return s.farm.Files.List(c.Request().Context(), req)
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one, ID: "getArtifact", Summary: "Download an artifact", Access: bySessionKey, Sensitive: true},
		reflect.TypeFor[none](), nil,
		func(c echo.Context) error {
			file, content, err := s.farm.Files.Open(c.Request().Context(), c.Param("id"))
			if err != nil {
				return err
			}
			defer content.Close()
			file.URL = ""                      // It may hold a key.
			described, _ := json.Marshal(file) // plain data
			c.Response().Header().Set(farm.ArtifactHeader, base64.StdEncoding.EncodeToString(described))
			asAttachment(c, file.Name, file.ContentType)
			http.ServeContent(c.Response(), c.Request(), "", file.CreatedAt, content)
			return nil
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "deleteArtifact", Summary: "Remove an artifact"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, s.farm.Files.Delete(c.Request().Context(), c.Param("id"))
		})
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
