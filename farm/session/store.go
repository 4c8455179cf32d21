package session

import (
	"context"
	"time"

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
	// LedgerToAdmit is Ledger for the admitter. It costs only what has changed since this process last asked, and
	// may count a worker that died in the last two seconds.
	LedgerToAdmit(ctx context.Context) (ledger.Ledger, error)
	// MayAdmit says whether a is to place sessions now. It asks again until it is out of office. A caller that
	// finds the office taken has PassWanted signalled.
	MayAdmit(ctx context.Context, a Admitter) (Office, error)
	// Place moves queued sessions to their workers, in order, and sends the tickets. It stops at one that has
	// left the queue, and does nothing if anything was placed since the ledger had this version.
	Place(ctx context.Context, version int64, placements []ledger.Placement) (placed int, err error)
	// NoteReasons keeps what sessions wait for, by their ids. Reasons is nil when none are kept.
	NoteReasons(ctx context.Context, reasons map[string]string, keep time.Duration) error
	Reasons(ctx context.Context) (map[string]string, error)
	Tallies(ctx context.Context) (Tallies, error)
	wait.Watcher
}
