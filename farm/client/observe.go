package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"slowlane/farm"
)

// Observe reads one page of an observation, such as "snapshot" or "logs".
func (c *Client) Observe(ctx context.Context, id, what string, options farm.ObserveOptions) (farm.Observation, error) {
	asJSON := &Client{c.base, &http.Client{Transport: acceptJSON{c.http.Transport}}}
	return call[farm.Observation](ctx, asJSON, http.MethodGet, sessionPath(id)+"/observe/"+url.PathEscape(what), options)
}

// acceptJSON asks for a screenshot as JSON and not as the bare image.
type acceptJSON struct{ http.RoundTripper }

func (a acceptJSON) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Accept", "application/json")
	return a.RoundTripper.RoundTrip(r)
}

// postFile is call for a route that takes a file, and its fields in the query.
func postFile[Out any](ctx context.Context, c *Client, path string, fields any, contentType string, content io.Reader) (out Out, err error) {
	object, err := json.Marshal(fields)
	if err != nil {
		return out, err
	}
	resp, err := c.send(ctx, http.MethodPost, path+query(object), contentType, content)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&out); err != nil {
		return out, fmt.Errorf("reading the reply of %s: %w", c.base, err)
	}
	return out, nil
}

func (c *Client) getFile(ctx context.Context, path string) (io.ReadCloser, error) {
	resp, err := c.send(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func artifactPath(id string) string { return "/v1/artifacts/" + url.PathEscape(id) }

// Artifact downloads an artifact. The caller closes it.
func (c *Client) Artifact(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.getFile(ctx, artifactPath(id))
}

// Artifacts reads a page of artifacts, newest first.
func (c *Client) Artifacts(ctx context.Context, req farm.ListArtifactsRequest) (farm.ArtifactList, error) {
	return call[farm.ArtifactList](ctx, c, http.MethodGet, "/v1/artifacts", req)
}

// Upload stores a file as an artifact. With no contentType, its name decides.
func (c *Client) Upload(ctx context.Context, req farm.UploadRequest, contentType string, content io.Reader) (farm.Artifact, error) {
	return postFile[farm.Artifact](ctx, c, "/v1/artifacts", req, contentType, content)
}

// DeleteArtifact removes an artifact.
func (c *Client) DeleteArtifact(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, artifactPath(id), nil)
	return err
}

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
