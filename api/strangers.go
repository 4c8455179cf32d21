package api

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"slowlane/farm"
)

// Limits on those who have shown no good token.
const (
	wrongTokenBurst, wrongTokensPerS = 30, 10
	// maxTurnWait is how long a guess waits for its turn before it is refused unread.
	maxTurnWait = time.Second
	// maxAddresses bounds the addresses that are remembered. Beyond it all are forgotten.
	maxAddresses = 10_000
	// maxStrangers is how many connections may be open on which no good token has come. The oldest makes room.
	maxStrangers = 1024
	// strangerGrace is how long a connection has to show its token before it can be made to make room.
	strangerGrace = 2 * time.Second
)

var errTooManyGuesses = farm.Errorf(http.StatusTooManyRequests, farm.CodeRateLimited, "too many wrong tokens or keys have come from this address").
	WithHint("Correct the token, and try again after Retry-After seconds.")

// guesses slows down the addresses that send wrong tokens.
type guesses struct {
	mu        sync.Mutex
	byAddress map[string]*guesser
}

type guesser struct {
	turns *rate.Limiter
	// knowsAdmin says that the admin's token has come from there, so that others behind the same proxy cannot lock it out.
	knowsAdmin bool
}

func (g *guesses) at(address string) *guesser {
	if g.byAddress[address] == nil {
		if g.byAddress == nil || len(g.byAddress) >= maxAddresses {
			g.byAddress = map[string]*guesser{}
		}
		g.byAddress[address] = &guesser{turns: rate.NewLimiter(wrongTokensPerS, wrongTokenBurst)}
	}
	return g.byAddress[address]
}

// wrong counts a wrong token, and returns the refusal for an address that is over its limit.
func (g *guesses) wrong(ctx context.Context, address string) error {
	g.mu.Lock()
	turns := g.at(address).turns
	g.mu.Unlock()
	if turns.Allow() {
		return nil
	}
	awaitTurn(ctx, turns)
	return errTooManyGuesses
}

// right lets the admin's token in. From an address that is over its limit it waits for a turn as a
// wrong one does, or else guessing could go on at full speed. Other tokens are too long to guess.
func (g *guesses) right(ctx context.Context, address string) error {
	g.mu.Lock()
	from := g.at(address)
	known := from.knowsAdmin
	g.mu.Unlock()
	if known {
		return nil
	}
	if from.turns.Tokens() < 1 && !awaitTurn(ctx, from.turns) {
		return errTooManyGuesses
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	from.knowsAdmin = true
	return nil
}

func awaitTurn(ctx context.Context, turns *rate.Limiter) bool {
	ctx, cancel := context.WithTimeout(ctx, maxTurnWait)
	defer cancel()
	return turns.Wait(ctx) == nil
}

// strangers are the connections on which no good token has come yet, oldest first.
type strangers struct {
	mu    sync.Mutex
	order list.List
	place map[net.Conn]*list.Element
	// left wakes add when a connection has left the list.
	left chan struct{}
}

type stranger struct {
	conn  net.Conn
	since time.Time
}

type welcomeKey struct{}

// LimitStrangers keeps connections without a token from using up a server's files and memory.
func LimitStrangers(server *http.Server) {
	s := &strangers{place: map[net.Conn]*list.Element{}, left: make(chan struct{}, 1)}
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		s.add(conn)
		return context.WithValue(ctx, welcomeKey{}, func() { s.remove(conn) })
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateClosed || state == http.StateHijacked {
			s.remove(conn)
		}
	}
}

// welcome says that a good token has come on the connection of the request under ctx.
func welcome(ctx context.Context) {
	if known, ok := ctx.Value(welcomeKey{}).(func()); ok {
		known()
	}
}

// add runs between two accepts, so while it waits for room the next connections wait in the kernel. A burst
// of good clients is thus slowed, and not cut off before their requests have been read.
func (s *strangers) add(conn net.Conn) {
	for wait := s.makeRoom(); wait > 0; wait = s.makeRoom() {
		select {
		case <-s.left:
		case <-time.After(wait):
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.place[conn] = s.order.PushBack(stranger{conn, time.Now()})
}

// makeRoom closes the oldest connection of a full list, or returns how long that one's grace still lasts.
func (s *strangers) makeRoom() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.order.Len() < maxStrangers {
		return 0
	}
	oldest := s.order.Front().Value.(stranger)
	if grace := strangerGrace - time.Since(oldest.since); grace > 0 {
		return grace
	}
	s.order.Remove(s.order.Front())
	delete(s.place, oldest.conn)
	_ = oldest.conn.SetDeadline(time.Now()) // Close would wait to say goodbye in TLS
	go oldest.conn.Close()
	return 0
}

func (s *strangers) remove(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if place := s.place[conn]; place != nil {
		s.order.Remove(place)
		delete(s.place, conn)
		select {
		case s.left <- struct{}{}:
		default:
		}
	}
}
