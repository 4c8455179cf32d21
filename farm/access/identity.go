package access

import (
	"cmp"
	"context"
	"crypto/subtle"
	"math"
	"net/http"
	"time"

	"slowlane/farm"
)

const (
	// burstSeconds is how many seconds' worth of a token's rate may come at once.
	burstSeconds = 2
	// recheckEvery is how late a revocation is noticed if its signal was lost.
	recheckEvery = 2 * time.Second
)

// ErrUnauthorized refuses a call whose token or key is not known.
var ErrUnauthorized = farm.Errorf(http.StatusUnauthorized, farm.CodeUnauthorized, "the token or key is missing or wrong").
	WithHint("Send the farm's token as Authorization: Bearer TOKEN, or as ?token= on /chromium. A cdp_url carries its own key, which opens only some of its session's routes.")

// Identity is who a token or a key has proved to be. The zero value is the admin.
type Identity struct {
	Caller
	ExpiresAt time.Time
}

// identityOf returns the token's Identity also when it is refused, for the activity log.
func identityOf(t farm.Token) (Identity, error) {
	who := Identity{Caller{
		Owner: t.Owner, TokenID: t.ID, Quotas: t.Quotas, NoEmulation: !t.Grants.Emulation, NoCDP: !t.Grants.CDP, NoEval: !t.Grants.Eval,
	}, t.ExpiresAt}
	if state := stateOf(t, time.Now()); state != farm.TokenActive {
		return who, errTokenEnded(t.ID, state)
	}
	return who, nil
}

func errTokenEnded(id, state string) error {
	return farm.Errorf(http.StatusUnauthorized, farm.CodeUnauthorized, "the token %s is %s", id, state).WithHint("Ask the admin for a new one.")
}

// Authenticate says whose token secret is. For one that is revoked or has expired
// it returns both the Identity and an error.
func (s *Tokens) Authenticate(ctx context.Context, secret string) (Identity, error) {
	id := farm.TokenIDOf(secret)
	if id == "" {
		return Identity{}, ErrUnauthorized
	}
	r, err := s.Store.Token(ctx, id)
	if err != nil {
		return Identity{}, err
	}
	if r == nil || subtle.ConstantTimeCompare([]byte(hashSecret(secret)), []byte(r.Hash)) != 1 {
		return Identity{}, ErrUnauthorized
	}
	return identityOf(r.Token)
}

// Spend counts a call against c's request rate, which all replicas share. A
// refusal comes with the time until the next call is allowed.
func (s *Tokens) Spend(ctx context.Context, c Caller) (time.Duration, error) {
	rate, bucket := c.Quotas.RequestsPerS, c.TokenID
	if rate <= 0 {
		return 0, nil
	}
	if c.ViewOnly {
		bucket += ":view" // those who only watch cannot use up the calls of the one who works
	}
	wait, err := s.Store.Spend(ctx, bucket, rate, int(math.Ceil(rate*burstSeconds)))
	if err == nil && wait > 0 {
		err = farm.Errorf(http.StatusTooManyRequests, farm.CodeRateLimited, "this token may make %g calls a second", rate).
			WithHint("Try again after Retry-After seconds, or ask the admin for a token with a higher --requests-per-s.")
	}
	return wait, err
}

// AwaitRevocation returns the refusal of who's token once that is revoked or has
// expired, or nil when ctx ends. While the store is away, only expiry is noticed.
func (s *Tokens) AwaitRevocation(ctx context.Context, who Identity) error {
	changed, stop := s.Store.Watch(who.TokenID)
	defer stop()
	var expired <-chan time.Time
	if !who.ExpiresAt.IsZero() {
		expired = time.After(time.Until(who.ExpiresAt))
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-expired:
			return errTokenEnded(who.TokenID, farm.TokenExpired)
		case <-changed:
		case <-time.After(recheckEvery):
		}
		readCtx, cancel := context.WithTimeout(ctx, recheckEvery)
		r, err := s.Store.Token(readCtx, who.TokenID)
		cancel()
		if err == nil && (r == nil || !r.RevokedAt.IsZero()) {
			return errTokenEnded(who.TokenID, farm.TokenRevoked)
		}
	}
}

// Whoami describes who.
func (who Identity) Whoami() farm.Whoami {
	w := farm.Whoami{
		Owner: cmp.Or(who.Owner, farm.AdminName), Admin: who.Admin(), TokenID: who.TokenID, ExpiresAt: who.ExpiresAt,
		Quotas: who.Quotas, SessionID: who.Session, ViewOnly: who.ViewOnly,
	}
	if !who.ViewOnly {
		w.Grants = farm.Grants{Emulation: !who.NoEmulation, CDP: who.CheckCDP() == nil, Eval: !who.NoEval}
	}
	return w
}

// Identify is the Identity of the token with this id, for what stands in for it: a key or a link. "" is the admin.
func (s *Tokens) Identify(ctx context.Context, tokenID string) (Identity, error) {
	if tokenID == "" {
		return Identity{}, nil
	}
	token, err := s.Store.Token(ctx, tokenID)
	if token == nil {
		return Identity{}, cmp.Or[error](err, ErrUnauthorized)
	}
	return identityOf(token.Token)
}
