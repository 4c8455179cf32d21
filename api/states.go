package api

import (
	"net/http"
	"reflect"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/savedstate"
)

func (s *Server) stateRoutes() {
	const all, one = "/v1/states", "/v1/states/{id}"
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/sessions/{id}/state", ID: "saveState", Summary: "Save a session's cookies and storage",
		Statuses: []int{http.StatusCreated}, Idempotent: true,
	}, func(c echo.Context, req farm.SaveStateRequest) (farm.SavedState, error) {
		return s.farm.Drive.SaveState(c.Request().Context(), c.Param("id"), req, idempotencyKey(c))
	})
	fileRoute(s, operation{Path: all, ID: "importState", Summary: "Import an exported state, or Playwright's storageState JSON"},
		func(c echo.Context, req farm.SaveStateRequest) (farm.SavedState, error) {
			file, err := readBody(c, savedstate.MaxBytes)
			if err != nil {
				return farm.SavedState{}, err
			}
			return s.farm.Logins.Import(c.Request().Context(), req, file, idempotencyKey(c))
		})
	route(s, operation{Method: http.MethodGet, Path: all, ID: "listStates", Summary: "List saved states, newest first"},
		func(c echo.Context, req farm.PageRequest) (farm.SavedStateList, error) {
			return s.farm.Logins.List(c.Request().Context(), req)
		})
	rawRoute(s, operation{Method: http.MethodGet, Path: one, ID: "exportState", Summary: "Export a state as Playwright's storageState JSON", Sensitive: true},
		reflect.TypeFor[none](), nil,
		func(c echo.Context) error {
			file, err := s.farm.Logins.Load(c.Request().Context(), c.Param("id"))
			if err != nil {
				return err
			}
			asAttachment(c, "state.json", "application/json")
			return c.JSONBlob(http.StatusOK, file)
		})
	route(s, operation{Method: http.MethodDelete, Path: one, ID: "deleteState", Summary: "Delete a saved state"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, s.farm.Logins.Delete(c.Request().Context(), c.Param("id"))
		})
}
