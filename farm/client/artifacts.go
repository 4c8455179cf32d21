package client

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"

	"slowlane/farm"
)

func artifactPath(id string) string { return "/v1/artifacts/" + url.PathEscape(id) }

// Artifact downloads an artifact. The caller closes it.
func (c *Client) Artifact(ctx context.Context, id string) (io.ReadCloser, error) {
	return c.getFile(ctx, artifactPath(id))
}

// NamedArtifact is Artifact, with the artifact's file name.
func (c *Client) NamedArtifact(ctx context.Context, id string) (name string, content io.ReadCloser, err error) {
	resp, err := c.send(ctx, http.MethodGet, artifactPath(id), "", nil)
	if err != nil {
		return "", nil, err
	}
	_, disposition, _ := mime.ParseMediaType(resp.Header.Get("Content-Disposition")) // without one, it has no name
	return disposition["filename"], resp.Body, nil
}

// OpenArtifact is Artifact, with the artifact's description.
func (c *Client) OpenArtifact(ctx context.Context, id string) (a farm.Artifact, content io.ReadCloser, err error) {
	resp, err := c.send(ctx, http.MethodGet, artifactPath(id), "", nil)
	if err != nil {
		return a, nil, err
	}
	described, err := base64.StdEncoding.DecodeString(resp.Header.Get(farm.ArtifactHeader))
	if err = cmp.Or(err, json.Unmarshal(described, &a)); err != nil {
		_ = resp.Body.Close()
		return a, nil, fmt.Errorf("%s does not describe its artifacts, and may be of an older release: %w", c.base, err)
	}
	return a, resp.Body, nil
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
