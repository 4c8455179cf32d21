package files

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"

	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/internal/wait"
)

// leastArtifactBytes is what a file counts for at least, which bounds their number.
const leastArtifactBytes = 4096

// QuotaStore counts each owner's artifacts, so that no put has to list the store.
type QuotaStore interface {
	// ChargeArtifact counts m for its owner until it expires. If the owner then holds over
	// limit bytes, it stops counting the oldest others until the rest fit, and returns their ids.
	ChargeArtifact(ctx context.Context, m artifact.Meta, limit int64) (evicted []string, err error)
	RefundArtifact(ctx context.Context, owner, id string) error
}

// ownedStore gives each new artifact to the caller, and keeps that owner within
// its quota at the cost of its own oldest files. The store below makes room with anyone's.
type ownedStore struct {
	artifact.Store
	quotas QuotaStore
	log    *slog.Logger
}

// WithQuotas returns a store that gives each file an owner, and holds owners to their quotas. Nil stays nil.
func WithQuotas(store artifact.Store, quotas QuotaStore, log *slog.Logger) artifact.Store {
	if store == nil {
		return nil
	}
	return ownedStore{store, quotas, log}
}

func (o ownedStore) Put(ctx context.Context, meta artifact.Meta, content io.Reader) (artifact.Meta, error) {
	c := access.CallerOf(ctx)
	meta.Owner = cmp.Or(meta.Owner, c.Owner)
	limit := int64(c.Quotas.StorageMB) << 20
	if limit == 0 || meta.Owner != c.Owner {
		return o.Store.Put(ctx, meta, content)
	}
	bounded := &boundedReader{content, limit}
	stored, err := o.Store.Put(ctx, meta, bounded)
	if bounded.left < 0 {
		return stored, fmt.Errorf("%w: this token's storage quota is %d MiB", artifact.ErrTooLarge, c.Quotas.StorageMB)
	}
	if err != nil {
		return stored, err
	}
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	charged := stored
	charged.Owner, charged.Size = c.Owner, max(stored.Size, leastArtifactBytes)
	evicted, err := o.quotas.ChargeArtifact(ctx, charged, limit)
	for _, id := range evicted {
		err = cmp.Or(o.Store.Delete(ctx, id), err)
	}
	if err != nil { // The file is stored, and the store's own cap still holds.
		o.log.Warn("an owner's storage quota was not applied", "owner", c.Owner, "error", err)
	}
	return stored, nil
}

func (o ownedStore) Delete(ctx context.Context, id string) error {
	var owner string
	if meta, content, err := o.Open(ctx, id); err == nil {
		owner = meta.Owner
		_ = content.Close()
	}
	if err := o.Store.Delete(ctx, id); err != nil || owner == "" {
		return err
	}
	return o.quotas.RefundArtifact(ctx, owner, id)
}

// boundedReader fails, unlike io.LimitReader, when there is more than it may pass.
type boundedReader struct {
	io.Reader
	left int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		return 0, artifact.ErrTooLarge
	}
	return n, err
}
