package farm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"time"

	"slowlane/farm/artifact"
)

// Artifact is a file that outlives its session.
type Artifact struct {
	ID          string    `json:"id"`
	Kind        string    `json:"kind" doc:"Such as har, pdf, trace, download, body or upload"`
	Name        string    `json:"name"`
	ContentType string    `json:"content_type"`
	Bytes       int64     `json:"bytes"`
	URL         string    `json:"url,omitempty" doc:"Where to GET it, with the same token"`
	SessionID   string    `json:"session_id,omitempty"`
	Owner       string    `json:"owner,omitempty" doc:"Whose it is; absent for the admin"`
	CreatedAt   time.Time `json:"created_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
}

func (a *Artifact) String() string {
	return strings.TrimSpace(fmt.Sprintf("%q, %d bytes, artifact_id=%s %s", a.Name, a.Bytes, a.ID, a.URL))
}

// ArtifactList is a page of artifacts, newest first.
type ArtifactList struct {
	Artifacts []Artifact `json:"artifacts"`
	Cursor    string     `json:"cursor,omitempty" doc:"Present when there are more"`
}

// ListArtifactsRequest selects a page of artifacts.
type ListArtifactsRequest struct {
	SessionID string `json:"session_id,omitempty" doc:"Only the files of this session, which may have ended"`
	PageRequest
}

// UploadRequest describes a file that is sent to the artifact store.
type UploadRequest struct {
	Name      string `json:"name,omitempty" doc:"The file's name, which a page sees when it is uploaded there"`
	Kind      string `json:"kind,omitempty" doc:"upload by default"`
	SessionID string `json:"session_id,omitempty" doc:"The session to list it under"`
	ID        string `json:"id,omitempty" doc:"For workers: the id that a lease has given the file"`
	Owner     string `json:"owner,omitempty" doc:"For workers: whose file it is"`
}

// Upload stores a file. With a key or an id, sending it again returns the same artifact.
func (s *Service) Upload(ctx context.Context, req UploadRequest, contentType, key string, content io.Reader) (Artifact, error) {
	switch {
	case (req.ID != "" || req.Owner != "") && !CallerOf(ctx).Admin():
		return Artifact{}, Invalid("id and owner are for workers, which have the admin's token").WithHint("Leave them out.")
	case req.Owner != "" && (!ownerForm.MatchString(req.Owner) || req.Owner != strings.ToLower(req.Owner)):
		return Artifact{}, Invalid("%.80q is not an owner's name", req.Owner).WithHint("Leave owner out.")
	case req.ID != "" && !artifact.ValidID(req.ID):
		return Artifact{}, Invalid("%.80q is not an artifact id", req.ID).WithHint("Leave id out.")
	case len(req.Kind) > 40 || len(req.SessionID) > 80:
		return Artifact{}, Invalid("kind or session_id is too long").WithHint("They may have 40 and 80 characters.")
	case req.ID == "" && key != "":
		req.ID = artifact.KeyedID(OwnKey(ctx, key))
	}
	meta := artifact.Meta{ID: req.ID, Kind: cmp.Or(req.Kind, "upload"), Name: req.Name, ContentType: contentType, SessionID: req.SessionID, Owner: req.Owner}
	sent := &countingReader{Reader: content}
	stored, err := s.putArtifact(ctx, meta, sent)
	if err == nil && (stored.Bytes != sent.bytes || stored.Name != artifact.CleanName(req.Name)) {
		return Artifact{}, errKeyReused
	}
	return stored, err
}

type countingReader struct {
	io.Reader
	bytes int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += int64(n)
	return n, err
}

func (s *Service) artifacts() (artifact.Store, error) {
	if s.Artifacts == nil {
		return nil, Errorf(http.StatusServiceUnavailable, "artifacts_unavailable", "this server has no artifact store").
			WithHint("Give the API a --data-dir.")
	}
	return s.Artifacts, nil
}

func (s *Service) putArtifact(ctx context.Context, meta artifact.Meta, content io.Reader) (Artifact, error) {
	store, err := s.artifacts()
	if err != nil {
		return Artifact{}, err
	}
	// The type comes from a user or a site, and goes into a header.
	if _, _, err := mime.ParseMediaType(meta.ContentType); err != nil || len(meta.ContentType) > 200 {
		meta.ContentType = mime.TypeByExtension(path.Ext(meta.Name))
	}
	meta, err = store.Put(ctx, meta, content)
	if errors.Is(err, artifact.ErrTooLarge) {
		return Artifact{}, Errorf(http.StatusRequestEntityTooLarge, "artifact_too_large", "%v", err).
			WithHint("A file may take 512 MiB, and at most half of the farm's --artifact-max-mb and all of the token's --storage-mb.")
	}
	return s.viewArtifact(ctx, meta), err
}

func (s *Service) viewArtifact(ctx context.Context, m artifact.Meta) Artifact {
	return Artifact{
		ID: m.ID, Kind: m.Kind, Name: m.Name, ContentType: m.ContentType, Bytes: m.Size, URL: s.ArtifactURL(ctx, m.ID),
		SessionID: m.SessionID, Owner: m.Owner, CreatedAt: m.CreatedAt.Truncate(time.Millisecond), ExpiresAt: m.ExpiresAt.Truncate(time.Millisecond),
	}
}

// OpenArtifact returns an artifact and its content, which the caller closes.
func (s *Service) OpenArtifact(ctx context.Context, id string) (Artifact, io.ReadSeekCloser, error) {
	store, err := s.artifacts()
	if err != nil {
		return Artifact{}, nil, err
	}
	meta, content, err := store.Open(ctx, id)
	if err == nil && !CallerOf(ctx).seesPartOf(meta.Owner, meta.SessionID) {
		_ = content.Close()
		err = artifact.ErrNotFound
	}
	if errors.Is(err, artifact.ErrNotFound) {
		return Artifact{}, nil, Errorf(http.StatusNotFound, "artifact_not_found", "there is no artifact %.80q", id).
			WithHint("It may have expired or made room for newer ones. A download is there once it has completed.")
	}
	return s.viewArtifact(ctx, meta), content, err
}

// ListArtifacts returns a page of the artifacts.
func (s *Service) ListArtifacts(ctx context.Context, req ListArtifactsRequest) (list ArtifactList, err error) {
	store, err := s.artifacts()
	if err != nil {
		return list, err
	}
	all, err := store.List(ctx, func(m artifact.Meta) bool {
		return CallerOf(ctx).seesPartOf(m.Owner, m.SessionID) && (req.SessionID == "" || m.SessionID == req.SessionID)
	})
	if err != nil {
		return list, err
	}
	page, cursor, err := pageOf(all, req.PageRequest, func(m artifact.Meta) (time.Time, string) { return m.CreatedAt, m.ID })
	list = ArtifactList{Artifacts: make([]Artifact, len(page)), Cursor: cursor}
	for i, meta := range page {
		list.Artifacts[i] = s.viewArtifact(ctx, meta)
	}
	return list, err
}

// DeleteArtifact removes an artifact before its time.
func (s *Service) DeleteArtifact(ctx context.Context, id string) error {
	_, content, err := s.OpenArtifact(ctx, id)
	if err != nil {
		return err
	}
	return errors.Join(content.Close(), s.Artifacts.Delete(ctx, id))
}
