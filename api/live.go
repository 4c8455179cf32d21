package api

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"

	"slowlane/farm"
)

func (s *Server) liveRoutes() {
	rawRoute(s, operation{
		Method: http.MethodGet, Path: "/v1/sessions/{id}/live", ID: "watchSession", Access: byViewKey, Statuses: []int{http.StatusSwitchingProtocols},
		Summary: "A WebSocket that sends the screen as JPEGs with LiveEvent messages, and takes LiveInput messages",
	}, reflect.TypeFor[none](), reflect.TypeFor[farm.LiveEvent](), s.watch)
	s.openAPI.Components.Schemas.Schema(reflect.TypeFor[farm.LiveInput](), true, "")
}

// watch joins a viewer to its lease agent. As for raw CDP, it copies bytes and parses nothing.
func (s *Server) watch(c echo.Context) error {
	r, ctx := c.Request(), c.Request().Context()
	session, err := s.farm.Ready(ctx, c.Param("id"))
	if err != nil {
		return err
	}
	if !c.IsWebSocket() || r.Header.Get("Sec-WebSocket-Key") == "" {
		return farm.Errorf(http.StatusUpgradeRequired, "upgrade_required", "this address is a WebSocket").WithHint("Open the session's live_url in a browser.")
	}
	steer := !farm.CallerOf(ctx).ViewOnly
	resp, err := session.Agent.Do(ctx, http.MethodGet, farm.AgentLive+"?steer="+strconv.FormatBool(steer), http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {r.Header.Get("Sec-WebSocket-Key")},
	}, nil)
	if err != nil {
		return s.farm.Explain(ctx, session, err)
	}
	defer resp.Body.Close()
	agent, upgraded := resp.Body.(io.ReadWriter)
	if !upgraded {
		return fmt.Errorf("the lease agent answered a WebSocket handshake with %s", resp.Status)
	}
	if steer {
		s.farm.WatchFiles(ctx, session) // A click may download.
	}
	client, buffered, err := http.NewResponseController(c.Response()).Hijack()
	if err != nil {
		return err
	}
	// From here on no error may be written: the viewer reads frames, not HTTP.
	defer client.Close()
	_ = client.SetDeadline(time.Time{})
	_, _ = fmt.Fprintf(client, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
		resp.Header.Get("Sec-WebSocket-Accept"))
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(agent, buffered)
		_ = resp.Body.Close()
	}()
	_, _ = io.Copy(client, agent)
	_, _ = client.Close(), resp.Body.Close()
	<-sent
	return nil
}
