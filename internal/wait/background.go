package wait

import (
	"context"
	"sync"
)

// Background holds the work that outlives the request which began it.
type Background struct {
	running sync.WaitGroup
	closing chan struct{}
}

// NewBackground returns a Background that the caller closes.
func NewBackground() *Background { return &Background{closing: make(chan struct{})} }

// Go runs work with a context that keeps ctx's values, and ends only with Close.
func (b *Background) Go(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	b.running.Go(func() {
		defer cancel()
		work(ctx)
	})
	b.running.Go(func() {
		select {
		case <-b.closing:
			cancel()
		case <-ctx.Done():
		}
	})
}

// Close cancels the work and waits for it.
func (b *Background) Close() {
	close(b.closing)
	b.running.Wait()
}
