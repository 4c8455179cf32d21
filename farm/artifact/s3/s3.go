// Package s3 keeps artifacts in an S3 bucket, so that replicas of the API need no shared disk.
//
// An artifact is one object, named by its id, with its description in a header. One request writes both, on
// the condition that the name is free, so replicas need no lock and an artifact appears whole or not at all.
package s3

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"slowlane/farm/artifact"
)

const (
	formatVersion = 1
	metaHeader    = "X-Amz-Meta-Slowlane"
	// maxMetaBytes leaves the header within the 2 KB that S3 allows.
	maxMetaBytes = 2000
)

// description is what metaHeader holds, as JSON in base64.
type description struct {
	Version int `json:"version"`
	artifact.Meta
}

// Store is an artifact.Store in a bucket.
type Store struct {
	client *minio.Core
	bucket string
	prefix string
	limits artifact.Limits
	now    func() time.Time
	index  index
	// writeFailed makes Check write, until that works again.
	writeFailed atomic.Bool
}

// Open connects to the bucket, and proves that it may list, write, read and delete there.
func Open(ctx context.Context, c Config) (*Store, error) { return open(ctx, c, time.Now) }

func open(ctx context.Context, c Config, now func() time.Time) (*Store, error) {
	c, endpoint, err := c.checked()
	if err != nil {
		return nil, err
	}
	client, err := c.connect(endpoint)
	if err != nil {
		return nil, err
	}
	s := &Store{client: client, bucket: c.Bucket, prefix: c.Prefix, limits: c.Limits, now: now}
	if err := s.scan(ctx); err != nil {
		return nil, err
	}
	return s, s.probe(ctx)
}

// Put implements artifact.Store.
func (s *Store) Put(ctx context.Context, meta artifact.Meta, content io.Reader) (artifact.Meta, error) {
	meta, err := artifact.Complete(meta, s.now())
	if err != nil {
		return artifact.Meta{}, err
	}
	header, err := encode(meta)
	if err != nil {
		return artifact.Meta{}, err
	}
	file, size, err := s.spool(content)
	if err != nil {
		return artifact.Meta{}, err
	}
	defer file.Close()

	// Some servers ignore the condition on a write, so the name is looked up first.
	holder, etag, err := s.stat(ctx, meta.ID)
	if !errors.Is(err, artifact.ErrNotFound) {
		return holder, err
	}
	written, err := s.write(ctx, meta.ID, header, etag, file, size)
	if status := minio.ToErrorResponse(err).StatusCode; status == http.StatusPreconditionFailed || status == http.StatusConflict {
		holder, _, err = s.stat(ctx, meta.ID)
		return holder, err
	} else if err != nil {
		s.writeFailed.Store(true)
		return artifact.Meta{}, explain(err)
	}
	meta.Size, meta.ExpiresAt = size, meta.CreatedAt.Add(s.limits.Retention)
	s.index.add(object{id: meta.ID, etag: written.ETag, size: size, written: time.Now()})
	_ = s.makeRoom(ctx, meta.ID) // the artifact is stored; the next Prune tries again, and reports
	return meta, nil
}

// write sends an object, if its name is free or still holds the expired artifact that has etag.
func (s *Store) write(ctx context.Context, id, header, etag string, content io.Reader, size int64) (minio.UploadInfo, error) {
	// The type is not the artifact's own, so that a bucket left public serves no page's HTML.
	options := minio.PutObjectOptions{ContentType: "application/octet-stream", UserMetadata: map[string]string{metaHeader: header}, DisableMultipart: true, SendContentMd5: true}
	if etag == "" {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(etag)
	}
	return s.client.Client.PutObject(ctx, s.bucket, s.prefix+id, content, size, options)
}

// spool copies content to a nameless file. S3 wants a length before the first byte, and a request that fails
// must be sent again.
func (s *Store) spool(content io.Reader) (*os.File, int64, error) {
	file, err := os.CreateTemp("", "slowlane-s3-")
	if err != nil {
		return nil, 0, artifact.FileError(err)
	}
	_ = os.Remove(file.Name())
	size, err := io.Copy(file, io.LimitReader(content, s.limits.MaxFileBytes+1))
	if err == nil && size > s.limits.MaxFileBytes {
		err = fmt.Errorf("%w: the limit is %d bytes", artifact.ErrTooLarge, s.limits.MaxFileBytes)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, artifact.FileError(err)
	}
	return file, size, nil
}

func encode(meta artifact.Meta) (string, error) {
	var data bytes.Buffer
	out := json.NewEncoder(&data)
	out.SetEscapeHTML(false)
	if err := out.Encode(description{formatVersion, meta}); err != nil {
		return "", err
	}
	header := base64.StdEncoding.EncodeToString(data.Bytes())
	if len(header) > maxMetaBytes {
		return "", fmt.Errorf("an artifact's description must be under %d bytes", base64.StdEncoding.DecodedLen(maxMetaBytes))
	}
	return header, nil
}

// errUnreadable marks an object that has an artifact's name, but no description that this release reads.
var errUnreadable = errors.New("cannot be read")

// stat describes an artifact. For an expired one it returns ErrNotFound, and still the object's ETag.
func (s *Store) stat(ctx context.Context, id string) (_ artifact.Meta, etag string, _ error) {
	if !artifact.ValidID(id) {
		return artifact.Meta{}, "", artifact.ErrNotFound
	}
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+id, minio.StatObjectOptions{})
	if err != nil {
		return artifact.Meta{}, "", explain(err)
	}
	var d description
	data, err := base64.StdEncoding.DecodeString(info.Metadata.Get(metaHeader))
	if err != nil || json.Unmarshal(data, &d) != nil {
		return artifact.Meta{}, "", fmt.Errorf("artifact %s %w: its description is damaged", id, errUnreadable)
	}
	if d.Version != formatVersion {
		return artifact.Meta{}, "", fmt.Errorf("artifact %s %w: it has format %d, and this Slowlane reads format %d", id, errUnreadable, d.Version, formatVersion)
	}
	d.ID, d.Size, d.ExpiresAt = id, info.Size, d.CreatedAt.Add(s.limits.Retention)
	if !s.now().Before(d.ExpiresAt) {
		return artifact.Meta{}, info.ETag, artifact.ErrNotFound
	}
	return d.Meta, info.ETag, nil
}

// Open implements artifact.Store. The content is fetched as it is read, for as long as ctx lasts.
func (s *Store) Open(ctx context.Context, id string) (artifact.Meta, io.ReadSeekCloser, error) {
	meta, etag, err := s.stat(ctx, id)
	if err != nil {
		return artifact.Meta{}, nil, err
	}
	return meta, &reader{size: meta.Size, fetch: func(offset int64) (io.ReadCloser, error) {
		var options minio.GetObjectOptions
		err := options.SetMatchETag(etag)
		if offset > 0 {
			err = errors.Join(err, options.SetRange(offset, 0))
		}
		if err != nil {
			return nil, err
		}
		body, _, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+id, options)
		return body, explain(err)
	}}, nil
}

// Delete implements artifact.Store.
func (s *Store) Delete(ctx context.Context, id string) error {
	if !artifact.ValidID(id) {
		return nil
	}
	err := explain(s.client.RemoveObject(ctx, s.bucket, s.prefix+id, minio.RemoveObjectOptions{}))
	if err != nil && !errors.Is(err, artifact.ErrNotFound) {
		return err
	}
	s.index.remove(id)
	return nil
}
