package session

import (
	"context"

	"slowlane/farm/ledger"
	"slowlane/internal/wait"
)

// Store holds sessions, their order, and what they hold of each worker.
type Store interface {
	// CreateSession stores r at the end of the queue and returns it. If its id
	// is taken it returns that record instead; if limit sessions wait already,
	// or as many of its owner's as r.QueuedQuota allows, it fails with queue_full.
	CreateSession(ctx context.Context, r *Record, limit int) (*Record, error)
	// Session fails with session_not_found.
	Session(ctx context.Context, id string) (*Record, error)
	// UpdateSession calls change on the current record, again if another writer
	// gets in between, and stores it if change returns true.
	UpdateSession(ctx context.Context, id string, change func(*Record) bool) (*Record, error)
	// Sessions returns up to limit records, newest first, and a cursor for more.
	Sessions(ctx context.Context, withEnded bool, cursor string, limit int) ([]*Record, string, error)
	// QueuePositions count from 1, and leave out sessions that are not queued.
	QueuePositions(ctx context.Context, ids []string) (map[string]int, error)
	Ledger(ctx context.Context) (ledger.Ledger, error)
	// MayAdmit reports whether the holder of token is to place sessions now. After
	// each pass it asks again, until the answer is no; raced says that the pass was cut short.
	MayAdmit(ctx context.Context, token string, raced bool) (bool, error)
	// Place moves a queued session to its worker and sends that worker the
	// ticket. It reports false, and does nothing, if the session has left the
	// queue or anything was placed since the ledger had this version.
	Place(ctx context.Context, version int64, p ledger.Placement) (bool, error)
	Tallies(ctx context.Context) (Tallies, error)
	wait.Watcher
}
