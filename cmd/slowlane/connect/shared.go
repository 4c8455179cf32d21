package connect

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// sharedLease is the one behind the debugging port. It opens on first use.
type sharedLease struct {
	// wanted takes each caller's channel for the lease.
	wanted  chan chan<- *lease
	life    context.Context
	open    atomic.Bool
	running sync.WaitGroup
	failure error // set before running is done
}

// startShared keeps a lease until life ends. If it cannot be opened, or ends first, fail is told why.
// With reopens, one that a client has closed is no failure, and the next use opens another.
func startShared(life context.Context, fail context.CancelCauseFunc, opener *opener, reopens bool) *sharedLease {
	s := &sharedLease{wanted: make(chan chan<- *lease), life: life}
	s.running.Go(func() {
		for {
			select {
			case first := <-s.wanted:
				if err := s.hold(opener, first, reopens); err != nil && !errors.Is(err, errStopping) {
					s.failure = err
					fail(err)
					return
				}
			case <-life.Done():
				return
			}
		}
	})
	return s
}

// hold opens a lease for the first caller, and hands it to all others until it ends.
func (s *sharedLease) hold(opener *opener, first chan<- *lease, mayBeClosed bool) error {
	l, err := opener.open(s.life)
	if err != nil {
		return err
	}
	defer l.release()
	s.open.Store(true)
	defer s.open.Store(false)
	first <- l
	for {
		select {
		case next := <-s.wanted:
			if mayBeClosed && l.closedByClient.Load() { // It is ending, though the farm has not said so yet.
				next <- nil
				return nil
			}
			next <- l
		case <-s.life.Done():
			return l.lost()
		case <-l.life.Done():
			if mayBeClosed && l.closedByClient.Load() {
				return nil
			}
			return l.whyEnded()
		}
	}
}

// get waits for the lease. ctx must end when life does.
func (s *sharedLease) get(ctx context.Context) (*lease, error) {
	reply := make(chan *lease, 1)
	for wanted := s.wanted; ; {
		select {
		case wanted <- reply:
			wanted = nil
		case l := <-reply:
			if l != nil {
				return l, nil
			}
			wanted = s.wanted // That one was closed: ask for the next.
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (s *sharedLease) isOpen() bool { return s.open.Load() }

// wait returns when life has ended and the lease is released, with what fail was told.
func (s *sharedLease) wait() error {
	s.running.Wait()
	return s.failure
}
