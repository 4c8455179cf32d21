package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/artifact"
	"slowlane/farm/client"
)

const pruneEvery = 10 * time.Minute

type artifactSettings struct {
	retention time.Duration
	maxMB     int64
}

func (s *artifactSettings) flags(f *pflag.FlagSet) {
	f.DurationVar(&s.retention, "artifact-retention", 7*24*time.Hour, "how long HARs, PDFs, downloads and audit files are kept")
	f.Int64Var(&s.maxMB, "artifact-max-mb", 5120, "the size of the artifact store; the oldest files make room")
}

// openArtifacts gives the API its directory, and a lone worker a way to the API's.
func (n *node) openArtifacts(ctx context.Context) (artifact.Store, error) {
	if !n.api {
		return apiStore{n.reachAPI}, nil
	}
	if err := n.store.SetAPIAddress(ctx, cmp.Or(n.publicURL, n.url)); err != nil {
		return nil, err
	}
	if s := n.artifacts; s.retention < time.Second || s.maxMB < 1 || s.maxMB > 1<<30 {
		return nil, farm.Invalid("--artifact-retention must be at least 1s, and --artifact-max-mb from 1 to %d", 1<<30).WithHint("Leave them out for the defaults.")
	}
	dir, err := artifact.OpenDir(filepath.Join(n.dataDir, "artifacts"), artifact.Limits{Retention: n.artifacts.retention, MaxTotalBytes: n.artifacts.maxMB << 20})
	if err != nil {
		return nil, dataDirError(err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var pruning sync.WaitGroup
	pruning.Go(func() {
		for farm.Sleep(ctx, min(pruneEvery, n.artifacts.retention)) {
			if err := dir.Prune(ctx); err != nil {
				n.log.Warn("expired artifacts were not removed", "error", err)
			}
		}
	})
	n.onClose(func() {
		cancel()
		pruning.Wait()
	})
	return dir, nil
}

// reachAPI finds the API at --public-url, or else where the last one to start said it is.
func (n *node) reachAPI(ctx context.Context) (_ *client.Client, err error) {
	url := n.publicURL
	if url == "" {
		if url, err = n.store.APIAddress(ctx); err != nil {
			return nil, err
		}
	}
	return client.New(cmp.Or(url, "http://"+defaultListen), n.token)
}

// apiStore is the artifact store as a worker has it. It can add and delete;
// reading and pruning are the API's.
type apiStore struct {
	reach func(context.Context) (*client.Client, error)
}

func (s apiStore) Put(ctx context.Context, m artifact.Meta, content io.Reader) (artifact.Meta, error) {
	api, err := s.reach(ctx)
	if err != nil {
		return m, err
	}
	req := farm.UploadRequest{ID: m.ID, Name: m.Name, Kind: m.Kind, SessionID: m.SessionID, Owner: m.Owner}
	stored, err := api.Upload(ctx, req, m.ContentType, io.NopCloser(content))
	if farm.HasCode(err, "farm_unreachable") {
		err = farm.AsError(err).WithHint("A worker stores its files through the API: give it that address as --public-url.")
	}
	m.ID, m.Name, m.ContentType, m.Size, m.CreatedAt, m.ExpiresAt = stored.ID, stored.Name, stored.ContentType, stored.Bytes, stored.CreatedAt, stored.ExpiresAt
	return m, err
}

func (s apiStore) Delete(ctx context.Context, id string) error {
	api, err := s.reach(ctx)
	if err != nil {
		return err
	}
	if err := api.DeleteArtifact(ctx, id); !farm.HasCode(err, "artifact_not_found") {
		return err
	}
	return nil
}

func (apiStore) Open(context.Context, string) (artifact.Meta, io.ReadSeekCloser, error) {
	return artifact.Meta{}, nil, errors.ErrUnsupported
}

func (apiStore) List(context.Context, func(artifact.Meta) bool) ([]artifact.Meta, error) {
	return nil, errors.ErrUnsupported
}

func (apiStore) Prune(context.Context) error { return errors.ErrUnsupported }
