// Package files holds the use cases of artifacts: whose they are, their quotas, and moving them out of a lease.
// Package artifact keeps the bytes.
package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"mime"
	"net/http"
	"path"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/paging"
	"slowlane/internal/wait"
)

// Manager stores and serves a farm's files.
type Manager struct {
	// Store is nil on a farm that keeps no files. WithQuotas makes one.
	Store      artifact.Store
	Address    access.Address
	Background *wait.Background
	Logger     *slog.Logger

	// watched has a channel for each session whose files this replica waits for, which whoever collects
	// them holds. Losing it loses nothing: the next call on a session starts its watch again.
	watched sync.Map
}

// Enabled reports whether files are kept.
func (m *Manager) Enabled() bool { return m.Store != nil }

// Discard deletes a file of the farm's own that nothing refers to. If that fails, it expires.
func (m *Manager) Discard(ctx context.Context, id string) {
	if id != "" && m.Enabled() {
		_ = m.Store.Delete(ctx, id)
	}
}

// Upload stores a file. With a key or an id, sending it again returns the same artifact.
func (m *Manager) Upload(ctx context.Context, req farm.UploadRequest, contentType, key string, content io.Reader) (farm.Artifact, error) {
	switch {
	case (req.ID != "" || req.Owner != "") && !access.CallerOf(ctx).Admin():
		return farm.Artifact{}, farm.Invalid("id and owner are for workers, which have the admin's token").WithHint("Leave them out.")
	case req.Owner != "" && !access.ValidOwner(req.Owner):
		return farm.Artifact{}, farm.Invalid("%.80q is not an owner's name", req.Owner).WithHint("Leave owner out.")
	case req.ID != "" && !artifact.ValidID(req.ID):
		return farm.Artifact{}, farm.Invalid("%.80q is not an artifact id", req.ID).WithHint("Leave id out.")
	case len(req.Kind) > 40 || len(req.SessionID) > 80:
		return farm.Artifact{}, farm.Invalid("kind or session_id is too long").WithHint("They may have 40 and 80 characters.")
	case req.ID == "" && key != "":
		req.ID = artifact.KeyedID(access.OwnKey(ctx, key))
	}
	meta := artifact.Meta{ID: req.ID, Kind: cmp.Or(req.Kind, "upload"), Name: req.Name, ContentType: contentType, SessionID: req.SessionID, Owner: req.Owner}
	sent := &countingReader{Reader: content}
	stored, err := m.Put(ctx, meta, sent)
	if err == nil && (stored.Bytes != sent.bytes || stored.Name != artifact.CleanName(req.Name)) {
		return farm.Artifact{}, farm.ErrKeyReused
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

// Check fails on a farm that keeps no files.
func (m *Manager) Check() error {
	_, err := m.store()
	return err
}

func (m *Manager) store() (artifact.Store, error) {
	if !m.Enabled() {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeArtifactsUnavailable, "this server has no artifact store").
			WithHint("Give the API a --data-dir.")
	}
	return m.Store, nil
}

// Put stores a file for the caller.
func (m *Manager) Put(ctx context.Context, meta artifact.Meta, content io.Reader) (farm.Artifact, error) {
	store, err := m.store()
	if err != nil {
		return farm.Artifact{}, err
	}
	// The type comes from a user or a site, and goes into a header.
	if _, _, err := mime.ParseMediaType(meta.ContentType); err != nil || len(meta.ContentType) > 200 {
		meta.ContentType = mime.TypeByExtension(path.Ext(meta.Name))
	}
	meta, err = store.Put(ctx, meta, content)
	if errors.Is(err, artifact.ErrTooLarge) {
		return farm.Artifact{}, farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeArtifactTooLarge, "%v", err).
			WithHint("A file may take 512 MiB, and at most half of the farm's --artifact-max-mb and all of the token's --storage-mb.")
	}
	return m.view(ctx, meta), err
}

func (m *Manager) view(ctx context.Context, meta artifact.Meta) farm.Artifact {
	return farm.Artifact{
		ID: meta.ID, Kind: meta.Kind, Name: meta.Name, ContentType: meta.ContentType, Bytes: meta.Size,
		URL: m.Address.ArtifactURL(ctx, meta.ID), SessionID: meta.SessionID, Owner: meta.Owner,
		CreatedAt: meta.CreatedAt.Truncate(time.Millisecond), ExpiresAt: meta.ExpiresAt.Truncate(time.Millisecond),
	}
}

// Open returns an artifact and its content, which the caller closes.
func (m *Manager) Open(ctx context.Context, id string) (farm.Artifact, io.ReadSeekCloser, error) {
	store, err := m.store()
	if err != nil {
		return farm.Artifact{}, nil, err
	}
	meta, content, err := store.Open(ctx, id)
	if err == nil && !access.CallerOf(ctx).SeesPartOf(meta.Owner, meta.SessionID) {
		_ = content.Close()
		err = artifact.ErrNotFound
	}
	if errors.Is(err, artifact.ErrNotFound) {
		return farm.Artifact{}, nil, farm.Errorf(http.StatusNotFound, farm.CodeArtifactNotFound, "there is no artifact %.80q", id).
			WithHint("It may have expired or made room for newer ones. A download is there once it has completed.")
	}
	return m.view(ctx, meta), content, err
}

// List returns a page of the artifacts.
func (m *Manager) List(ctx context.Context, req farm.ListArtifactsRequest) (list farm.ArtifactList, err error) {
	store, err := m.store()
	if err != nil {
		return list, err
	}
	all, err := store.List(ctx, func(meta artifact.Meta) bool {
		return access.CallerOf(ctx).SeesPartOf(meta.Owner, meta.SessionID) && (req.SessionID == "" || meta.SessionID == req.SessionID)
	})
	if err != nil {
		return list, err
	}
	page, cursor, err := paging.Cut(all, req.PageRequest, func(meta artifact.Meta) string { return paging.Cursor(meta.CreatedAt, meta.ID) })
	list = farm.ArtifactList{Artifacts: make([]farm.Artifact, len(page)), Cursor: cursor}
	for i, meta := range page {
		list.Artifacts[i] = m.view(ctx, meta)
	}
	return list, err
}

// Delete removes an artifact before its time.
func (m *Manager) Delete(ctx context.Context, id string) error {
	_, content, err := m.Open(ctx, id)
	if err != nil {
		return err
	}
	return errors.Join(content.Close(), m.Store.Delete(ctx, id))
}
