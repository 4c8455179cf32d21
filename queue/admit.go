package queue

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/farm/session"
)

const (
	keyAdmitting  = "slowlane:admitting"   // the token of whoever places sessions
	keyWanted     = "slowlane:wanted"      // exists if another pass was asked for meanwhile
	keyNews       = "slowlane:news"        // see ledger.lua
	keyLastPlaced = "slowlane:last-placed" // the name of the last placement
	keyReasons    = "slowlane:reasons"     // what the front of the queue waits for
	// admitFor is how long placing waits for a process that died in a pass.
	admitFor = 2 * time.Second
	// newsFor is how long placing goes without reading the whole ledger, and so without seeing that a worker has died.
	newsFor = 2 * time.Second
	// front is how many waiting claims of one lane a pass of admission looks at; of sessions, a quarter as many.
	// It holds the largest group.
	front = max(128, farm.MaxGroup)
	// ticketsAtOnce is how many tickets of one pass are on their way together.
	ticketsAtOnce = 8
)

var (
	//go:embed admit.lua
	admitLua string
	//go:embed ledger.lua
	ledgerLua string

	admitScript  = redis.NewScript(admitLua)
	ledgerScript = redis.NewScript(ledgerLua)
	ledgerKeys   = []string{keyPlaced, keyLine, keyLanes, keyClaims, keyHeld, keyWorkers, keyNews}
)

// MayAdmit implements session.Store.
func (s *Store) MayAdmit(ctx context.Context, a session.Admitter) (session.Office, error) {
	office, err := admitScript.Run(ctx, s.redis, []string{keyLine, keyAdmitting, keyWanted},
		a.Token, a.Unfinished, a.Stays, a.Resigns, admitFor.Milliseconds(), channelOf(session.PassWanted), session.PassWanted).Int()
	return session.Office(office), s.failed(ctx, err)
}

// ledgerReply is what ledger.lua answers. A claim in News that is nil is no longer held.
type ledgerReply struct {
	ledger.Ledger
	News map[string]*ledger.Claim
}

func (s *Store) readLedger(ctx context.Context, args ...any) (reply ledgerReply, err error) {
	data, err := ledgerScript.Run(ctx, s.redis, ledgerKeys, append([]any{keyBeat, front}, args...)...).Text()
	if err != nil {
		return reply, s.failed(ctx, err)
	}
	err = json.Unmarshal([]byte(data), &reply)
	slices.SortFunc(reply.Workers, func(a, b farm.WorkerInfo) int { return strings.Compare(a.ID, b.ID) })
	slices.SortStableFunc(reply.Waiting, func(a, b ledger.Claim) int { return a.Turn().Compare(b.Turn()) })
	return reply, err
}

// Ledger implements session.Store.
func (s *Store) Ledger(ctx context.Context) (ledger.Ledger, error) {
	reply, err := s.readLedger(ctx)
	return reply.Ledger, err
}

// followed is the ledger as this process last saw it when it placed sessions.
type followed struct {
	sync.Mutex
	mark    string
	version int64 // with the placements that this process has made since
	workers []farm.WorkerInfo
	held    map[string]ledger.Claim
}

// LedgerToAdmit implements session.Store.
func (s *Store) LedgerToAdmit(ctx context.Context) (ledger.Ledger, error) {
	f, mark := &s.followed, rand.Text()
	f.Lock()
	defer f.Unlock()
	reply, err := s.readLedger(ctx, f.mark, f.version, mark, newsFor.Milliseconds())
	if err != nil {
		return ledger.Ledger{}, err
	}
	f.mark, f.version = mark, reply.Version
	if reply.News == nil {
		f.workers, f.held = reply.Workers, make(map[string]ledger.Claim, len(reply.Held))
		for _, c := range reply.Held {
			f.held[c.ID] = c
		}
		return reply.Ledger, nil
	}
	for id, c := range reply.News {
		delete(f.held, id)
		if c != nil {
			f.held[id] = *c
		}
	}
	reply.Workers, reply.Held = f.workers, slices.AppendSeq(make([]ledger.Claim, 0, len(f.held)), maps.Values(f.held))
	return reply.Ledger, nil
}

// Place implements session.Store.
func (s *Store) Place(ctx context.Context, version int64, placements []ledger.Placement) (placed int, err error) {
	ids := make([]string, len(placements))
	for i, p := range placements {
		ids[i] = p.SessionID
	}
	records, err := s.readSessions(ctx, ids)
	if err != nil {
		return 0, err
	}
	pipe := s.redis.Pipeline()
	sessionScript.Load(ctx, pipe)
	var writes []*redis.Cmd
	var last placing
	for i, r := range records {
		if r == nil || r.State != farm.StateQueued {
			break
		}
		r.Place(placements[i])
		last = placing{strconv.FormatInt(version+int64(i), 10), last.name, rand.Text()}
		keys, args, err := s.sessionWrite(r, 0, last)
		if err != nil {
			return 0, err
		}
		writes = append(writes, sessionScript.EvalSha(ctx, pipe, keys, args...))
	}
	_, err = pipe.Exec(ctx)
	var sending errgroup.Group
	sending.SetLimit(ticketsAtOnce)
	for i, write := range writes { // None is stored after one that is not.
		if outcome, err := write.Int(); err == nil && outcome == stored {
			placed++
			sending.Go(func() error { return s.SendTicket(ctx, placements[i].Worker.ID, ids[i]) })
		}
	}
	s.followed.Lock()
	if s.followed.version == version {
		s.followed.version += int64(placed)
	}
	s.followed.Unlock()
	if ticketErr := sending.Wait(); err == nil {
		return placed, ticketErr
	}
	return placed, s.failed(ctx, err)
}

// NoteReasons implements session.Store.
func (s *Store) NoteReasons(ctx context.Context, reasons map[string]string, keep time.Duration) error {
	data, _ := json.Marshal(reasons) // plain data
	return s.failed(ctx, s.redis.Set(ctx, keyReasons, data, keep).Err())
}

// Reasons implements session.Store.
func (s *Store) Reasons(ctx context.Context) (reasons map[string]string, err error) {
	data, err := s.redis.Get(ctx, keyReasons).Bytes()
	if errors.Is(err, redis.Nil) {
		return reasons, nil
	} else if err != nil {
		return nil, s.failed(ctx, err)
	}
	err = json.Unmarshal(data, &reasons)
	return reasons, err
}
