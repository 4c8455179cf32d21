package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/coder/websocket"

	"slowlane/emulation"
	"slowlane/farm"
)

// CheckCDP fails as opening a session with these conditions and connecting to it would, but leases nothing.
func (c *Client) CheckCDP(ctx context.Context, conditions emulation.Conditions) error {
	_, err := call[struct{}](ctx, c, http.MethodGet, "/json/version", conditions)
	return err
}

// DialCDP opens a raw CDP connection to a session, and waits for one that is queued. With own, the session
// ends when this connection does, or is given up. The caller closes it.
func (c *Client) DialCDP(ctx context.Context, id string, own bool) (*websocket.Conn, error) {
	address := c.base + "/devtools/browser/" + url.PathEscape(id)
	if own {
		address += "?own=true"
	}
	socket, resp, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: c.http})
	switch {
	case err == nil:
		return socket, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case resp != nil && resp.StatusCode >= http.StatusBadRequest:
		return nil, farm.ReadError(resp)
	}
	return nil, farm.Errorf(http.StatusBadGateway, farm.CodeFarmUnreachable, "no WebSocket opens at %s: %v", c.base, err).
		WithHint("Check that the farm is up, and that a proxy in front of it passes WebSockets.")
}
