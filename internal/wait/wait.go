// Package wait holds the ways in which the farm waits: for a time, for a record to change, and for its goroutines.
package wait

import (
	"context"
	"time"
)

// Watcher signals when the record with an id may have changed. A signal may be lost.
type Watcher interface {
	Watch(id string) (changed <-chan struct{}, stop func())
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Until reads until done, waking when id changes. If patience runs out first it
// returns the last value without an error; a negative patience has no end.
func Until[T any](ctx context.Context, store Watcher, id string, patience time.Duration, read func() (value T, done bool, err error)) (T, error) {
	changed, stop := store.Watch(id)
	defer stop()
	var timeout <-chan time.Time
	if patience >= 0 {
		timeout = time.After(patience)
	}
	for {
		value, done, err := read()
		if done || err != nil {
			return value, err
		}
		select {
		case <-changed:
		case <-time.After(time.Second): // a signal may be lost
		case <-timeout:
			return value, nil
		case <-ctx.Done():
			return value, context.Cause(ctx)
		}
	}
}

// CleanupContext is the context for tidying up after ctx, which may have ended.
func CleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
}
