package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/minio/minio-go/v7"

	"slowlane/farm/artifact"
)

// Check fails if the bucket cannot be used. It costs one request and writes nothing, unless the last write failed.
func (s *Store) Check(ctx context.Context) error {
	if s.writeFailed.Load() {
		return s.probe(ctx)
	}
	for info := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix + artifact.NewID()}) {
		return explain(info.Err)
	}
	return explain(ctx.Err())
}

// probe writes, reads and deletes an artifact, by the same requests as any other. It evicts nothing.
func (s *Store) probe(ctx context.Context) error {
	const content = "probe"
	meta, err := artifact.Complete(artifact.Meta{Name: content}, s.now())
	if err != nil {
		return err
	}
	header, err := encode(meta)
	if err != nil {
		return err
	}
	_, err = s.write(ctx, meta.ID, header, "", strings.NewReader(content), int64(len(content)))
	if err = explain(err); errors.Is(err, artifact.ErrFull) {
		return nil // only a running API can make room
	} else if err != nil {
		return fmt.Errorf("a write with If-None-Match failed: %w", err)
	}
	_, file, err := s.Open(ctx, meta.ID)
	if err == nil {
		_, err = io.Copy(io.Discard, file)
		_ = file.Close()
	}
	if err != nil {
		err = fmt.Errorf("what was written cannot be read: %w", err)
	}
	err = errors.Join(err, s.Delete(ctx, meta.ID))
	s.writeFailed.Store(err != nil)
	return err
}
