package api

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

const (
	liveSocketPath = "/v1/sessions/:id/live"
	// liveKeyProtocol starts the WebSocket subprotocol that carries a key. It is
	// the one header that a browser lets a page set there.
	liveKeyProtocol = "key."
)

// liveKeyRoutes are the routes that a live view's keys open, with the least role that each needs.
var liveKeyRoutes = map[string]farm.LiveRole{
	"GET " + liveSocketPath:                  farm.LiveWatch,
	"GET /v1/presets":                        farm.LiveWatch,
	"GET /v1/sessions/:id":                   farm.LiveWatch,
	"GET /v1/sessions/:id/emulation":         farm.LiveWatch,
	"GET /v1/sessions/:id/observe/:what":     farm.LiveWatch,
	"DELETE /v1/sessions/:id":                farm.LiveSteer,
	"POST /v1/sessions/:id/extend":           farm.LiveSteer,
	"PATCH /v1/sessions/:id/emulation":       farm.LiveSteer,
	"DELETE /v1/sessions/:id/emulation":      farm.LiveSteer,
	"POST /v1/sessions/:id/emulation/verify": farm.LiveSteer,
}

// What a key may observe: the panels of the live view, and no headers, bodies or storage.
var (
	liveKeyKinds   = []string{"vitals", "logs", "errors", "network_waterfall", "actions", "tabs"}
	liveKeyOptions = []string{"tab_id", "query", "after", "max_chars"}
)

var errViewOnly = farm.Errorf(http.StatusForbidden, "view_only", "this key only lets you watch").WithHint("Ask the session's owner for its live_url.")

// byLiveKey reports whether the request carries a live view's key that opens
// its route. If so, it goes on as the session's owner, with the key's role.
func (s *Server) byLiveKey(c echo.Context) (bool, error) {
	r := c.Request()
	needs, listed := liveKeyRoutes[r.Method+" "+c.Path()]
	id, key := cmp.Or(c.Param("id"), r.Header.Get("Slowlane-Session")), liveKeyOf(c)
	if !listed || id == "" || key == "" {
		return false, nil
	}
	ctx, err := s.farm.WithLiveKey(r.Context(), id, key)
	switch role := farm.LiveRoleOf(ctx); {
	case err != nil || role == "":
		return false, err
	case needs == farm.LiveSteer && role != farm.LiveSteer:
		return false, errViewOnly
	}
	if strings.HasSuffix(c.Path(), "/:what") {
		allowed := slices.Contains(liveKeyKinds, c.Param("what"))
		for option := range c.QueryParams() {
			allowed = allowed && slices.Contains(liveKeyOptions, option)
		}
		if !allowed {
			return false, farm.Errorf(http.StatusForbidden, "token_required", "a live view's key observes only %s, with %s",
				strings.Join(liveKeyKinds, ", "), strings.Join(liveKeyOptions, ", ")).WithHint("Use the token that opened the session.")
		}
	}
	c.SetRequest(r.WithContext(ctx))
	return true, nil
}

func liveKeyOf(c echo.Context) string {
	if scheme, key, _ := strings.Cut(c.Request().Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	if c.Path() == liveSocketPath {
		for _, protocol := range offeredProtocols(c.Request()) {
			if key, ok := strings.CutPrefix(protocol, liveKeyProtocol); ok {
				return key
			}
		}
	}
	return ""
}

func offeredProtocols(r *http.Request) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), " "), ",", " "))
}
