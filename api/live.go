package api

import (
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"slowlane/api/cdp"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
)

// liveProtocol is the live view's WebSocket subprotocol. Asking for it is optional.
const liveProtocol = "slowlane.live"

func offeredProtocols(r *http.Request) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), " "), ",", " "))
}

// keyFromProtocol takes the subprotocol key.KEY for the key's header. A web page can
// set no other header on a WebSocket, and proxies write a URL's query to their logs.
func keyFromProtocol(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		offered := offeredProtocols(c.Request())
		for _, protocol := range offered {
			if key, ok := strings.CutPrefix(protocol, "key."); ok && slices.Contains(offered, liveProtocol) {
				c.Request().Header.Set(keyHeader, key)
			}
		}
		return next(c)
	}
}

func (s *Server) liveRoutes() {
	s.Pre(keyFromProtocol)
	const path = "/v1/sessions/{id}/live"
	rawRoute(s, operation{
		Method: http.MethodGet, Path: path, ID: "watchSession", Access: byViewKey, Statuses: []int{http.StatusSwitchingProtocols},
		Summary: "A WebSocket that sends the screen as JPEGs with LiveEvent messages, and takes LiveInput messages",
	}, reflect.TypeFor[none](), reflect.TypeFor[farm.LiveEvent](), s.watch)
	input := s.openAPI.Components.Schemas.Schema(reflect.TypeFor[farm.LiveInput](), true, "")
	s.openAPI.Paths[path].Get.Extensions = map[string]any{"x-websocket-input": input}
}

// watch joins a viewer to its lease agent. As for raw CDP, it copies bytes and parses nothing.
func (s *Server) watch(c echo.Context) error {
	r, ctx := c.Request(), c.Request().Context()
	record, err := s.farm.Sessions.Ready(ctx, c.Param("id"))
	if err != nil {
		return err
	}
	if !c.IsWebSocket() || r.Header.Get("Sec-WebSocket-Key") == "" {
		return farm.Errorf(http.StatusUpgradeRequired, farm.CodeUpgradeRequired, "this address is a WebSocket").WithHint("Open the session's live_url in a browser.")
	}
	steer := !access.CallerOf(ctx).ViewOnly
	resp, err := agent.Live.Dial(ctx, record.Agent, agent.LiveOptions{Steer: steer}, r.Header.Get("Sec-WebSocket-Key"))
	if err != nil {
		return s.farm.Sessions.Explain(ctx, record, err)
	}
	defer resp.Body.Close()
	if steer {
		s.farm.Sessions.WatchFiles(ctx, record) // A click may download.
	}
	headers := []string{"Sec-WebSocket-Accept: " + resp.Header.Get("Sec-WebSocket-Accept")}
	if slices.Contains(offeredProtocols(r), liveProtocol) {
		headers = append(headers, "Sec-WebSocket-Protocol: "+liveProtocol)
	}
	return cdp.Relay(c.Response(), r, resp, headers...)
}
