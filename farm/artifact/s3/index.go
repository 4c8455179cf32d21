package s3

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"slowlane/farm/artifact"
)

const (
	// staleAfter is how old a listing may be when artifacts are evicted by it.
	staleAfter = 30 * time.Second
	// parallel is how many descriptions are fetched, or objects removed, at once.
	parallel = 16
)

// object is an artifact as a listing shows it.
type object struct {
	id, etag string
	size     int64
	written  time.Time
	// meta is the description, once it was fetched: a listing has none.
	meta *artifact.Meta
}

func (o object) room() int64 { return max(o.size, artifact.BlockBytes) }

// index is the bucket as this replica knows it: the last listing, and its own changes since. It is a cache,
// and the store's cap bounds its size.
type index struct {
	mu       sync.Mutex
	objects  map[string]object
	used     int64
	listedAt time.Time
}

func (x *index) add(o object) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if old, ok := x.objects[o.id]; ok {
		x.used -= old.room()
	}
	x.objects[o.id], x.used = o, x.used+o.room()
}

func (x *index) remove(id string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if old, ok := x.objects[id]; ok {
		x.used -= old.room()
		delete(x.objects, id)
	}
}

// describe keeps an object's description, unless the object has changed meanwhile.
func (x *index) describe(o object, meta *artifact.Meta) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.objects[o.id] == o {
		o.meta = meta
		x.objects[o.id] = o
	}
}

// replace takes a listing that began at the given time. What was added since then stays.
func (x *index) replace(listed map[string]object, began time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if began.Before(x.listedAt) {
		return
	}
	for id, old := range x.objects {
		o, isListed := listed[id]
		unchanged := isListed && o.etag == old.etag && o.written.Equal(old.written)
		newerThanListing := !isListed && old.written.After(began)
		if unchanged || newerThanListing {
			listed[id] = old
		}
	}
	x.objects, x.used, x.listedAt = listed, 0, began
	for _, o := range listed {
		x.used += o.room()
	}
}

func (x *index) usage() (used int64, listedAt time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.used, x.listedAt
}

func (x *index) oldestFirst() (objects []object, used int64) {
	x.mu.Lock()
	objects, used = slices.Collect(maps.Values(x.objects)), x.used
	x.mu.Unlock()
	slices.SortFunc(objects, func(a, b object) int { return a.written.Compare(b.written) })
	return objects, used
}

// scan lists the bucket, and so learns what other replicas did.
func (s *Store) scan(ctx context.Context) error {
	began, listed := time.Now(), map[string]object{}
	for info := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix}) {
		if info.Err != nil {
			return explain(info.Err)
		}
		if id := strings.TrimPrefix(info.Key, s.prefix); artifact.ValidID(id) {
			listed[id] = object{id: id, etag: info.ETag, size: info.Size, written: info.LastModified}
		}
	}
	if err := ctx.Err(); err != nil { // the listing just ends
		return explain(err)
	}
	s.index.replace(listed, began)
	return nil
}

// List implements artifact.Store. It passes over objects that it cannot read.
func (s *Store) List(ctx context.Context, keep func(artifact.Meta) bool) ([]artifact.Meta, error) {
	if err := s.scan(ctx); err != nil {
		return nil, err
	}
	objects, _ := s.index.oldestFirst()
	if err := s.describe(ctx, objects); err != nil {
		return nil, err
	}
	var list []artifact.Meta
	now := s.now()
	for _, o := range objects {
		if now.Before(o.meta.ExpiresAt) && keep(*o.meta) {
			list = append(list, *o.meta)
		}
	}
	slices.SortStableFunc(list, func(a, b artifact.Meta) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return list, nil
}

// describe fetches the descriptions that objects lack.
func (s *Store) describe(ctx context.Context, objects []object) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, o := range objects {
		if o.meta != nil {
			continue
		}
		group.Go(func() error {
			meta, _, err := s.stat(ctx, o.id)
			if err != nil && !errors.Is(err, artifact.ErrNotFound) && !errors.Is(err, errUnreadable) {
				return err
			}
			objects[i].meta = &meta // without one it has expired, in the year 1
			s.index.describe(o, &meta)
			return nil
		})
	}
	return group.Wait()
}

// Prune implements artifact.Store.
func (s *Store) Prune(ctx context.Context) error {
	if err := s.scan(ctx); err != nil {
		return err
	}
	return s.shrink(ctx, "")
}

// makeRoom brings the store back under its cap after the artifact with the given id was added. Other replicas'
// artifacts count from the next listing on, so together they can pass the cap until then.
func (s *Store) makeRoom(ctx context.Context, added string) error {
	used, listedAt := s.index.usage()
	if used <= s.limits.MaxTotalBytes {
		return nil
	}
	if time.Since(listedAt) > staleAfter {
		if err := s.scan(ctx); err != nil {
			return err
		}
	}
	return s.shrink(ctx, added)
}

// shrink removes what has expired, then what artifact.Evict chooses until the rest fit the cap.
func (s *Store) shrink(ctx context.Context, spare string) error {
	objects, used := s.index.oldestFirst()
	var doomed []string
	for now := s.now(); len(objects) > 0 && now.Sub(objects[0].written) >= s.limits.Retention; objects = objects[1:] {
		doomed, used = append(doomed, objects[0].id), used-objects[0].room()
	}
	if used > s.limits.MaxTotalBytes {
		if err := s.describe(ctx, objects); err != nil {
			return err
		}
		holdings := make([]artifact.Holding, len(objects))
		for i, o := range objects {
			holdings[i] = artifact.Holding{ID: o.id, Owner: o.meta.Owner, Bytes: o.room()}
		}
		for _, h := range artifact.Evict(holdings, s.limits.MaxTotalBytes, spare) {
			doomed = append(doomed, h.ID)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for _, id := range doomed {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error { return s.Delete(ctx, id) })
	}
	return group.Wait()
}
