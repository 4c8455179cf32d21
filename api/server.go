// Package api serves the farm over HTTP: REST, MCP and raw CDP. It keeps no
// state, so any replica serves any call.
//
// Requests on every interface are read by farm.Decode, so that their errors
// match. huma turns the same Go types into OpenAPI.
package api

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/labstack/echo/v4"

	"slowlane/api/mcp"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/service"
)

const mcpPath = "/mcp"

// Config describes the API.
type Config struct {
	Service *service.Farm
	// Token is the admin's. Without one, anyone is the admin, and only requests
	// that are addressed to loopback, and come from no other site, are served.
	Token string
}

// Server is the API as an http.Handler.
type Server struct {
	*echo.Echo
	farm    *service.Farm
	token   string
	openAPI *huma.OpenAPI
	// rules are by method and path. They are fixed once New returns.
	rules map[string]rule
	// home serves / to a browser, with no token.
	home     echo.HandlerFunc
	loads    *loads
	refusals refusals
	guesses  guesses
}

// New builds the routes.
func New(c Config) *Server {
	s := &Server{Echo: echo.New(), farm: c.Service, token: c.Token, openAPI: newOpenAPI(), rules: map[string]rule{}, loads: newLoads()}
	s.HTTPErrorHandler = s.writeError
	s.Use(s.logged, s.addressed, s.authorized)
	s.farmRoutes()
	s.tokenRoutes()
	s.sessionRoutes()
	s.tunnelRoutes()
	s.stepRoutes()
	s.observeRoutes()
	s.artifactRoutes()
	s.stateRoutes()
	s.liveRoutes()
	s.verifyRoutes()
	s.auditRoutes()
	s.sweepRoutes()
	s.recordingRoutes()
	s.experimentRoutes()
	s.monitorRoutes()
	s.forkRoutes()
	s.metricsRoutes()
	s.cdpRoutes()
	s.webRoutes()
	// An MCP client that meets a 401 looks here for OAuth, and would take another 401 for a farm that has it.
	s.handle(http.MethodGet, "/.well-known/*", byAnyone, func(echo.Context) error { return echo.ErrNotFound })
	tools := echo.WrapHandler(mcp.Handler(c.Service, c.Token))
	s.Match([]string{http.MethodPost, http.MethodGet, http.MethodDelete}, mcpPath, tools, s.batchCounted)
	return s
}

type probe struct {
	Status string `json:"status"`
}

func (s *Server) farmRoutes() {
	route(s, operation{Method: http.MethodGet, Path: "/healthz", ID: "alive", Access: byAnyone, Summary: "Whether this process is alive"},
		func(echo.Context, none) (probe, error) { return probe{"ok"}, nil })
	route(s, operation{Method: http.MethodGet, Path: "/readyz", ID: "ready", Access: byAnyone, Summary: "Whether what this process stands on is fit for use, and it is not draining"},
		func(c echo.Context, in readiness) (probe, error) {
			return probe{"ok"}, in.check(c.Request().Context(), s.farm)
		})
	route(s, operation{Method: http.MethodGet, Path: "/v1/health", ID: "health", Summary: "Workers, the CPU ledger, the queue and each session's conditions"},
		func(c echo.Context, _ none) (farm.Health, error) {
			return s.farm.Sessions.Health(c.Request().Context())
		})
	route(s, operation{Method: http.MethodGet, Path: "/v1/presets", ID: "presets", Summary: "Networks, devices and CPU tiers, with their numbers", Access: byViewKey},
		func(c echo.Context, _ none) (farm.Presets, error) {
			presets := s.farm.Sessions.Presets()
			presets.MaxTTLS = s.farm.Sessions.LongestTTL(c.Request().Context()).Seconds()
			return presets, nil
		})
	s.GET("/openapi.json", func(c echo.Context) error { return c.JSON(http.StatusOK, s.openAPI) })
}

// logged writes a line for each request, and turns a panic into an error. The
// query is left out: it may hold a token or a key.
func (s *Server) logged(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) (err error) {
		start := time.Now()
		defer func() {
			if p := recover(); p != nil {
				if p == http.ErrAbortHandler { //nolint:errorlint // a panic's value
					panic(p)
				}
				err = farm.Errorf(http.StatusInternalServerError, farm.CodeInternal, "the call panicked: %v", p).WithHint("This is a bug in Slowlane.")
			}
			log := s.farm.Logger.Debug
			if err != nil {
				c.Error(err)
				if c.Response().Status >= http.StatusInternalServerError && c.Request().Context().Err() == nil {
					log = s.farm.Logger.With("error", err).Warn
				} else if c.IsWebSocket() && c.Response().Status == http.StatusBadRequest {
					// Puppeteer shows its user the status alone. The message stays out, as it may quote the query.
					log = s.farm.Logger.With("error", asError(err, c).Code).Info
				}
			}
			log("request", "method", c.Request().Method, "path", c.Request().URL.Path, "status", c.Response().Status, "took", time.Since(start))
			err = nil
		}()
		c.Response().Header().Set("X-Content-Type-Options", "nosniff")
		return next(c)
	}
}

// addressed notes the address that the client used, for the links in the reply.
func (s *Server) addressed(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		r := c.Request()
		first := func(header string) string {
			value, _, _ := strings.Cut(r.Header.Get(header), ",")
			return strings.TrimSpace(value)
		}
		scheme := "http"
		if proto := first("X-Forwarded-Proto"); r.TLS != nil || proto == "https" || proto == "wss" {
			scheme = "https"
		}
		c.SetRequest(r.WithContext(access.WithBaseURL(r.Context(), scheme+"://"+cmp.Or(first("X-Forwarded-Host"), r.Host))))
		return next(c)
	}
}

// asError is farm.AsError that knows the router's errors too.
func asError(err error, c echo.Context) *farm.Error {
	if routing, ok := errors.AsType[*echo.HTTPError](err); ok {
		code := strings.ReplaceAll(strings.ToLower(http.StatusText(routing.Code)), " ", "_")
		hint, path := "/openapi.json lists the routes.", c.Request().URL.Path
		if strings.HasSuffix(path, "/playwright") { // as in browserless
			hint = "Use Playwright's chromium.connectOverCDP, with the path /chromium."
		}
		return farm.Errorf(routing.Code, code, "there is no %s %.200s", c.Request().Method, path).WithHint("%s", hint)
	}
	return farm.AsError(err)
}

func (s *Server) writeError(err error, c echo.Context) {
	if c.Response().Committed {
		return
	}
	e := asError(err, c)
	switch {
	case e.Status == http.StatusTooManyRequests || e.Code == farm.CodeDraining:
		c.Response().Header().Set("Retry-After", cmp.Or(c.Response().Header().Get("Retry-After"), "5"))
	case e.Status == http.StatusUnauthorized:
		challenge := `Bearer realm="slowlane"` // RFC 6750 names an error only to a request that brought a token.
		if c.Request().Header.Get("Authorization") != "" {
			challenge += `, error="invalid_token"`
		}
		c.Response().Header().Set("WWW-Authenticate", challenge)
	}
	_ = writeJSON(c, cmp.Or(e.Status, http.StatusInternalServerError), e)
}
