package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"slowlane/farm"
)

func statePath(id string) string { return "/v1/states/" + url.PathEscape(id) }

// SaveState keeps a session's cookies and storage, for OpenRequest.StateID.
func (c *Client) SaveState(ctx context.Context, id string, req farm.SaveStateRequest) (farm.SavedState, error) {
	return call[farm.SavedState](ctx, c, http.MethodPost, sessionPath(id)+"/state", req)
}

// ImportState keeps the state in a file that ExportState or Playwright wrote.
func (c *Client) ImportState(ctx context.Context, req farm.SaveStateRequest, file io.Reader) (farm.SavedState, error) {
	return postFile[farm.SavedState](ctx, c, "/v1/states", req, "application/json", file)
}

// ExportState downloads a state as Playwright's storageState JSON. The caller closes it.
func (c *Client) ExportState(ctx context.Context, stateID string) (io.ReadCloser, error) {
	return c.getFile(ctx, statePath(stateID))
}

// States reads a page of saved states, newest first.
func (c *Client) States(ctx context.Context, req farm.PageRequest) (farm.SavedStateList, error) {
	return call[farm.SavedStateList](ctx, c, http.MethodGet, "/v1/states", req)
}

// DeleteState removes a saved state.
func (c *Client) DeleteState(ctx context.Context, stateID string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, statePath(stateID), nil)
	return err
}
