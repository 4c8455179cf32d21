package client

import (
	"context"
	"net/http"

	"slowlane/farm"
)

// Verify measures whether a session's conditions hold. It takes a few seconds.
func (c *Client) Verify(ctx context.Context, id string) (farm.Verification, error) {
	return call[farm.Verification](ctx, c, http.MethodPost, sessionPath(id)+"/emulation/verify", struct{}{})
}
