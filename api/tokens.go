package api

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
	"slowlane/farm/access"
)

func (s *Server) tokenRoutes() {
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/tokens", ID: "createToken", Summary: "Make a token; only this reply holds its secret",
		Statuses: []int{http.StatusCreated}, Idempotent: true, Access: byAdmin,
	}, func(c echo.Context, req farm.TokenRequest) (farm.NewToken, error) {
		made, err := s.farm.Tokens.Create(c.Request().Context(), req, idempotencyKey(c))
		if s.token == "" {
			made.Warning = "this farm has no --token, so a call without any token is the admin's"
		}
		return made, err
	})
	route(s, operation{Method: http.MethodGet, Path: "/v1/tokens", ID: "listTokens", Summary: "List tokens, newest first", Access: byAdmin},
		func(c echo.Context, req farm.ListTokensRequest) (farm.TokenList, error) {
			return s.farm.Tokens.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodDelete, Path: "/v1/tokens/{id}", ID: "revokeToken", Summary: "Revoke a token, and end its open connections", Access: byAdmin},
		func(c echo.Context, req farm.RevokeRequest) (farm.RevokedToken, error) {
			return s.farm.Tokens.Revoke(c.Request().Context(), c.Param("id"), req)
		})
	route(s, operation{Method: http.MethodGet, Path: "/v1/activity", ID: "listActivity", Summary: "Who did what, newest first", Access: byAdmin},
		func(c echo.Context, req farm.ActivityRequest) (farm.ActivityList, error) {
			return s.farm.Activity.List(c.Request().Context(), req)
		})
	route(s, operation{Method: http.MethodGet, Path: "/v1/whoami", ID: "whoami", Summary: "The caller's owner, grants and quotas", Access: byViewKey},
		func(c echo.Context, _ none) (farm.Whoami, error) {
			who, _ := c.Get("identity").(access.Identity)
			reply := who.Whoami()
			reply.Open = s.token == ""
			return reply, nil
		})
}
