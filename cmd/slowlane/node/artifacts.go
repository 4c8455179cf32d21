package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"slowlane/farm"
	"slowlane/farm/artifact"
	"slowlane/farm/artifact/s3"
	"slowlane/farm/client"
	"slowlane/internal/wait"
)

const (
	pruneEvery = 10 * time.Minute
	// bucketTimeout bounds the first listing of a bucket.
	bucketTimeout = 2 * time.Minute
)

type artifactSettings struct {
	retention time.Duration
	maxMB     int64
	s3        s3.Config
}

func (s *artifactSettings) flags(f *pflag.FlagSet) {
	f.DurationVar(&s.retention, "artifact-retention", 7*24*time.Hour, "how long HARs, PDFs, downloads and audit files are kept")
	f.Int64Var(&s.maxMB, "artifact-max-mb", 5120, "the size of the artifact store; the oldest files make room")
	f.StringVar(&s.s3.Bucket, "s3-bucket", "", "keep artifacts in this S3 bucket instead of --data-dir, as several API replicas must")
	f.StringVar(&s.s3.Endpoint, "s3-endpoint", "", "the URL of the S3 server, if it is not AWS")
	f.StringVar(&s.s3.Region, "s3-region", "", "the bucket's region; by default the server is asked")
	f.StringVar(&s.s3.Prefix, "s3-prefix", "slowlane/", "the folder in the bucket; give each farm its own")
	f.StringVar(&s.s3.AccessKey, "s3-access-key", "", "the bucket's access key; by default that of the AWS variables, credentials file or web identity")
	f.StringVar(&s.s3.SecretKey, "s3-secret-key", "", "the secret of that access key")
	f.BoolVar(&s.s3.InstanceRole, "s3-instance-role", false, "sign in with the AWS role of this machine or container")
}

// open opens the bucket, or else the directory in dataDir.
func (s *artifactSettings) open(ctx context.Context, dataDir string) (artifact.Store, error) {
	if s.retention < time.Second || s.maxMB < 1 || s.maxMB > 1<<30 {
		return nil, farm.Invalid("--artifact-retention must be at least 1s, and --artifact-max-mb from 1 to %d", 1<<30).WithHint("Leave them out for the defaults.")
	}
	bucket := s.s3
	bucket.Limits = artifact.Limits{Retention: s.retention, MaxTotalBytes: s.maxMB << 20}
	if bucket.Bucket == "" {
		if bucket.Endpoint+bucket.AccessKey+bucket.SecretKey != "" || bucket.InstanceRole {
			return nil, farm.Invalid("S3 is set up, but --s3-bucket is missing").WithHint("Name the bucket, or leave out the other --s3-* flags to keep artifacts in --data-dir.")
		}
		dir, err := artifact.OpenDir(filepath.Join(dataDir, "artifacts"), bucket.Limits)
		if err != nil {
			return nil, dataDirError(err)
		}
		return dir, nil
	}
	if err := bucket.Check(); err != nil {
		return nil, farm.Invalid("S3: %v", err).WithHint("See the --s3-* flags in --help.")
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	store, err := s3.Open(ctx, bucket)
	if err != nil {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeArtifactsUnavailable, "bucket %q: %v", bucket.Bucket, err).
			WithHint("Check --s3-endpoint and the keys. The bucket must exist, they must allow listing, reading, writing and deleting in it, and the server must take conditional requests.")
	}
	return store, nil
}

// openArtifacts gives the API its store, and a lone worker a way to the API's.
func (n *Node) openArtifacts(ctx context.Context) (artifact.Store, error) {
	if !n.api {
		return apiStore{n.reachAPI}, nil
	}
	if err := n.store.SetAPIAddress(ctx, cmp.Or(n.publicURL, n.url)); err != nil {
		return nil, err
	}
	store, err := n.artifacts.open(ctx, n.dataDir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var pruning sync.WaitGroup
	pruning.Go(func() {
		for wait.Sleep(ctx, min(pruneEvery, n.artifacts.retention)) {
			if err := store.Prune(ctx); err != nil && ctx.Err() == nil {
				n.log.Warn("expired artifacts were not removed", "error", err)
			}
		}
	})
	n.onClose(func() {
		cancel()
		pruning.Wait()
	})
	return store, nil
}

// reachAPI finds the API at --api-url or --public-url, or else where the last one to start said it is.
func (n *Node) reachAPI(ctx context.Context) (_ *client.Client, err error) {
	url := cmp.Or(n.apiURL, n.publicURL)
	if url == "" {
		if url, err = n.store.APIAddress(ctx); err != nil {
			return nil, err
		}
	}
	c, err := n.tls.Client(cmp.Or(url, "http://"+DefaultListen), n.token)
	if err == nil {
		c.HTTP().Transport = asWorker{c.HTTP().Transport}
	}
	return c, err
}

type asWorker struct{ next http.RoundTripper }

func (w asWorker) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(farm.WorkerHeader, farm.Version)
	return w.next.RoundTrip(r)
}

// apiStore is the artifact store as a worker has it. Listing and pruning are the API's.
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
	if farm.HasCode(err, farm.CodeFarmUnreachable) {
		err = farm.AsError(err).WithHint("A worker stores its files through the API: give it that address as --api-url.")
	}
	m.ID, m.Name, m.ContentType, m.Size, m.CreatedAt, m.ExpiresAt = stored.ID, stored.Name, stored.ContentType, stored.Bytes, stored.CreatedAt, stored.ExpiresAt
	return m, err
}

func (s apiStore) Delete(ctx context.Context, id string) error {
	api, err := s.reach(ctx)
	if err != nil {
		return err
	}
	if err := api.DeleteArtifact(ctx, id); !farm.HasCode(err, farm.CodeArtifactNotFound) {
		return err
	}
	return nil
}

func (s apiStore) Open(ctx context.Context, id string) (artifact.Meta, io.ReadSeekCloser, error) {
	api, err := s.reach(ctx)
	if err != nil {
		return artifact.Meta{}, nil, err
	}
	a, content, err := api.OpenArtifact(ctx, id)
	if farm.HasCode(err, farm.CodeArtifactNotFound) {
		err = artifact.ErrNotFound
	}
	return artifact.Meta{
		ID: a.ID, Kind: a.Kind, Name: a.Name, ContentType: a.ContentType, Owner: a.Owner, SessionID: a.SessionID,
		CreatedAt: a.CreatedAt, ExpiresAt: a.ExpiresAt, Size: a.Bytes,
	}, download{content}, err
}

// download is read from its start to its end.
type download struct{ io.ReadCloser }

func (download) Seek(int64, int) (int64, error) { return 0, errors.ErrUnsupported }

func (apiStore) List(context.Context, func(artifact.Meta) bool) ([]artifact.Meta, error) {
	return nil, errors.ErrUnsupported
}

func (apiStore) Prune(context.Context) error { return errors.ErrUnsupported }
