package api

import (
	"errors"
	"net/http"
	"reflect"

	"github.com/labstack/echo/v4"

	"slowlane/api/cdp"
	"slowlane/farm"
	"slowlane/farm/agent"
)

func (s *Server) tunnelRoutes() {
	const tunnel = "/v1/tunnels/{id}"
	route(s, operation{
		Method: http.MethodPost, Path: "/v1/tunnels", ID: "openTunnel", Summary: "Offer some ports of your own localhost to your leases",
		Statuses: []int{http.StatusCreated}, Idempotent: true,
	}, func(c echo.Context, req farm.OpenTunnelRequest) (farm.Tunnel, error) {
		return s.farm.Tunnels.Open(c.Request().Context(), req, idempotencyKey(c))
	})
	route(s, operation{Method: http.MethodGet, Path: tunnel, ID: "readTunnel", Summary: "Keep a tunnel alive, and learn of the sessions that use it"},
		func(c echo.Context, query farm.TunnelQuery) (farm.Tunnel, error) {
			return s.farm.Tunnels.Read(c.Request().Context(), c.Param("id"), query)
		})
	route(s, operation{Method: http.MethodDelete, Path: tunnel, ID: "closeTunnel", Summary: "Close a tunnel"},
		func(c echo.Context, _ none) (deleted, error) {
			return deleted{c.Param("id")}, s.farm.Tunnels.Close(c.Request().Context(), c.Param("id"))
		})
	rawRoute(s, operation{
		Method: http.MethodGet, Path: tunnel + "/sessions/{session_id}", ID: "serveTunnel", Statuses: []int{http.StatusSwitchingProtocols},
		Summary: "A WebSocket that carries one session's connections to the tunnel's holder",
	}, reflect.TypeFor[none](), nil, s.serveTunnel)
}

// serveTunnel joins a tunnel's holder to a lease agent. As for raw CDP, it copies bytes and parses nothing.
func (s *Server) serveTunnel(c echo.Context) error {
	r := c.Request()
	lease, err := s.farm.Tunnels.Lease(r.Context(), c.Param("id"), c.Param("session_id"))
	if err != nil {
		return err
	}
	if !c.IsWebSocket() || r.Header.Get("Sec-WebSocket-Key") == "" {
		return farm.Errorf(http.StatusUpgradeRequired, farm.CodeUpgradeRequired, "this address is a WebSocket").WithHint("Hold a tunnel with --tunnel, or with the Go client.")
	}
	resp, err := agent.Tunnel.Dial(r.Context(), lease, agent.None{}, r.Header.Get("Sec-WebSocket-Key"))
	if errors.Is(err, agent.ErrUnreachable) { // Most likely it has just ended.
		return farm.Errorf(http.StatusConflict, farm.CodeSessionNotReady, "the session's browser does not answer").WithHint("Ask again.")
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	return cdp.Relay(c.Response(), r, resp, "Sec-WebSocket-Accept: "+resp.Header.Get("Sec-WebSocket-Accept"))
}
