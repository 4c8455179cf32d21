package farm

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/emulation"
	"slowlane/farm/artifact"
)

// Defaults of Config.
const (
	DefaultMaxTTL       = 4 * time.Hour
	DefaultQueueLimit   = 1000
	DefaultQueueTimeout = 10 * time.Minute
)

// Config is what a Service works with. Only Store is required.
type Config struct {
	Store Store
	// Artifacts keeps files. On a worker it sends them through the API.
	Artifacts artifact.Store
	// States keeps saved states, if not Store.
	States StateStore
	// SecretKey encrypts saved states.
	SecretKey string
	// SealKeys open what Seal has encrypted, which it does with the first. SecretKey is the default.
	SealKeys []string
	// Retention is empty, or says how soon records are lost on a farm that keeps them in memory.
	Retention string
	// CannotKeep, if set, refuses what is promised to last: tokens and saved states.
	CannotKeep error
	// PublicURL is where clients reach the farm. By default each reply uses the
	// address that its request came to.
	PublicURL string
	// Egress binds pages, and what the farm fetches for a user.
	Egress       Egress
	MaxCPURate   float64
	MaxTTL       time.Duration
	QueueLimit   int
	QueueTimeout time.Duration
	Logger       *slog.Logger
}

// Store holds all of the farm's state. When it cannot be reached, its methods
// fail with the code redis_unavailable.
type Store interface {
	SessionStore
	JobStore
	StateStore
	SweepStore
	TokenStore
	PriorStore
	TallyStore
}

// SessionStore holds sessions, their order, and what they hold of each worker.
type SessionStore interface {
	// Ping fails unless the store answers, and is fit to take new work.
	Ping(ctx context.Context) error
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
	Ledger(ctx context.Context) (Ledger, error)
	// MayAdmit reports whether the holder of token is to place sessions now. After
	// each pass it asks again, until the answer is no; raced says that the pass was cut short.
	MayAdmit(ctx context.Context, token string, raced bool) (bool, error)
	// Place moves a queued session to its worker and sends that worker the
	// ticket. It reports false, and does nothing, if the session has left the
	// queue or anything was placed since the ledger had this version.
	Place(ctx context.Context, version int64, p Placement) (bool, error)
	// Signal wakes those who Watch an id, in every process.
	Signal(ctx context.Context, id string) error
	// Watch signals when the session or job may have changed.
	Watch(id string) (changed <-chan struct{}, stop func())
}

// Service holds the use cases. It keeps no state between calls that another
// replica would need.
type Service struct {
	Config

	// background holds the work that outlives its request.
	background sync.WaitGroup
	closing    chan struct{}
	files      fileWatches
	draining   atomic.Bool
	performing atomic.Int64 // jobs that no other process could take up

	dependenciesMu sync.Mutex
	dependencies   []*dependency
}

// NewService fills in the defaults of c.
func NewService(c Config) *Service {
	c.MaxCPURate = cmp.Or(c.MaxCPURate, emulation.DefaultMaxCPURate)
	c.MaxTTL = cmp.Or(c.MaxTTL, DefaultMaxTTL)
	c.QueueLimit = cmp.Or(c.QueueLimit, DefaultQueueLimit)
	c.QueueTimeout = cmp.Or(c.QueueTimeout, DefaultQueueTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.SealKeys == nil && c.SecretKey != "" {
		c.SealKeys = []string{c.SecretKey}
	}
	c.States = cmp.Or[StateStore](c.States, c.Store)
	c.Artifacts = withOwners(c)
	c.PublicURL = strings.TrimSuffix(c.PublicURL, "/")
	return &Service{Config: c, closing: make(chan struct{})}
}

// Go runs work that outlives its request. work's context keeps ctx's values,
// and ends when the service closes.
func (s *Service) Go(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s.background.Go(func() {
		defer cancel()
		work(ctx)
	})
	s.background.Go(func() {
		select {
		case <-s.closing:
			cancel()
		case <-ctx.Done():
		}
	})
}

// Close cancels the background work and waits for it.
func (s *Service) Close() {
	close(s.closing)
	s.background.Wait()
}

type baseURLKey struct{}

// WithBaseURL notes the address that a request came to, such as https://host.
func WithBaseURL(ctx context.Context, base string) context.Context {
	return context.WithValue(ctx, baseURLKey{}, base)
}

// BaseURL is what links in a reply start with. It has no last slash.
func (s *Service) BaseURL(ctx context.Context) string {
	base, _ := ctx.Value(baseURLKey{}).(string)
	return cmp.Or(s.PublicURL, base)
}

// SocketURL is BaseURL for WebSockets.
func (s *Service) SocketURL(ctx context.Context) string {
	return "ws" + strings.TrimPrefix(s.BaseURL(ctx), "http")
}

// await reads until done, waking when id changes. If patience runs out first it
// returns the last value without an error; a negative patience has no end.
func await[T any](ctx context.Context, s *Service, id string, patience time.Duration, read func() (value T, done bool, err error)) (T, error) {
	changed, stop := s.Store.Watch(id)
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

// lastly is the context for tidying up after ctx, which may have ended.
func lastly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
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
