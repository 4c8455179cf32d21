package client

import (
	"context"
	"net/http"
	"net/url"

	"slowlane/farm"
)

// CreateToken makes a token, whose secret is in this reply alone. It takes the admin's token.
func (c *Client) CreateToken(ctx context.Context, req farm.TokenRequest) (farm.NewToken, error) {
	return call[farm.NewToken](ctx, c, http.MethodPost, "/v1/tokens", req)
}

// Tokens reads a page of tokens, newest first. It takes the admin's token.
func (c *Client) Tokens(ctx context.Context, req farm.ListTokensRequest) (farm.TokenList, error) {
	return call[farm.TokenList](ctx, c, http.MethodGet, "/v1/tokens", req)
}

// RevokeToken stops the token with this id or secret, and ends its open connections. It takes the admin's token.
func (c *Client) RevokeToken(ctx context.Context, id string, req farm.RevokeRequest) (farm.RevokedToken, error) {
	if own := farm.TokenIDOf(id); own != "" {
		id = own // a secret stays out of URLs
	}
	return call[farm.RevokedToken](ctx, c, http.MethodDelete, "/v1/tokens/"+url.PathEscape(id), req)
}

// Activity reads a page of who did what, newest first. It takes the admin's token.
func (c *Client) Activity(ctx context.Context, req farm.ActivityRequest) (farm.ActivityList, error) {
	return call[farm.ActivityList](ctx, c, http.MethodGet, "/v1/activity", req)
}

// Whoami reads the owner, grants and quotas of the client's own token.
func (c *Client) Whoami(ctx context.Context) (farm.Whoami, error) {
	return call[farm.Whoami](ctx, c, http.MethodGet, "/v1/whoami", nil)
}
