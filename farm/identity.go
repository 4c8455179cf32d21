package farm

import (
	"cmp"
	"context"
	"crypto/subtle"
	"math"
	"net/http"
	"time"
)

const (
	// burstSeconds is how many seconds' worth of a token's rate may come at once.
	burstSeconds = 2
	// recheckEvery is how late a revocation is noticed if its signal was lost.
	recheckEvery = 2 * time.Second
)

// ErrUnauthorized refuses a call whose token or key is not known.
var ErrUnauthorized = Errorf(http.StatusUnauthorized, "unauthorized", "the token or key is missing or wrong").
	WithHint("Send the farm's token as Authorization: Bearer TOKEN, or as ?token= on /chromium. A cdp_url carries its own key, which opens only some of its session's routes.")

// Identity is who a token or a key has proved to be. The zero value is the admin.
type Identity struct {
	Caller
	ExpiresAt time.Time
}

// identity returns the token's Identity also when it is refused, for the activity log.
func (t Token) identity() (Identity, error) {
	who := Identity{Caller{
		Owner: t.Owner, TokenID: t.ID, Quotas: t.Quotas, NoEmulation: !t.Grants.Emulation, NoCDP: !t.Grants.CDP, NoEval: !t.Grants.Eval,
	}, t.ExpiresAt}
	if state := t.state(time.Now()); state != TokenActive {
		return who, errTokenEnded(t.ID, state)
	}
	return who, nil
}

func errTokenEnded(id, state string) error {
	return Errorf(http.StatusUnauthorized, ErrUnauthorized.Code, "the token %s is %s", id, state).WithHint("Ask the admin for a new one.")
}

// Authenticate says whose token secret is. For one that is revoked or has expired
// it returns both the Identity and an error.
func (s *Service) Authenticate(ctx context.Context, secret string) (Identity, error) {
	id := TokenIDOf(secret)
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
	return r.identity()
}

// AuthenticateKey is Authenticate for one of a session's keys.
func (s *Service) AuthenticateKey(ctx context.Context, sessionID, key string) (who Identity, err error) {
	r, err := s.Store.Session(ctx, sessionID)
	if HasCode(err, "session_not_found") {
		err = ErrUnauthorized
	}
	if err != nil {
		return who, err
	}
	tokenID, viewOnly, ok := r.holderOf(key)
	if !ok {
		return who, ErrUnauthorized
	}
	if tokenID != "" {
		token, readErr := s.Store.Token(ctx, tokenID)
		if token == nil {
			return who, cmp.Or[error](readErr, ErrUnauthorized)
		}
		who, err = token.identity()
	}
	who.Owner, who.Session, who.ViewOnly = r.Caller.Owner, r.ID, viewOnly
	return who, err
}

// Spend counts a call against c's request rate, which all replicas share. A
// refusal comes with the time until the next call is allowed.
func (s *Service) Spend(ctx context.Context, c Caller) (time.Duration, error) {
	rate, bucket := c.Quotas.RequestsPerS, c.TokenID
	if rate <= 0 {
		return 0, nil
	}
	if c.ViewOnly {
		bucket += ":view" // those who only watch cannot use up the calls of the one who works
	}
	wait, err := s.Store.Spend(ctx, bucket, rate, int(math.Ceil(rate*burstSeconds)))
	if err == nil && wait > 0 {
		err = Errorf(http.StatusTooManyRequests, "rate_limited", "this token may make %g calls a second", rate).
			WithHint("Try again after Retry-After seconds, or ask the admin for a token with a higher --requests-per-s.")
	}
	return wait, err
}

// AwaitRevocation returns the refusal of who's token once that is revoked or has
// expired, or nil when ctx ends. While the store is away, only expiry is noticed.
func (s *Service) AwaitRevocation(ctx context.Context, who Identity) error {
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
			return errTokenEnded(who.TokenID, TokenExpired)
		case <-changed:
		case <-time.After(recheckEvery):
		}
		readCtx, cancel := context.WithTimeout(ctx, recheckEvery)
		r, err := s.Store.Token(readCtx, who.TokenID)
		cancel()
		if err == nil && (r == nil || !r.RevokedAt.IsZero()) {
			return errTokenEnded(who.TokenID, TokenRevoked)
		}
	}
}

// Whoami tells a caller what it is and may do.
type Whoami struct {
	Owner     string    `json:"owner" doc:"admin for the admin"`
	Admin     bool      `json:"admin"`
	TokenID   string    `json:"token_id,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero" required:"false"`
	Grants    Grants    `json:"grants"`
	Quotas    Quotas    `json:"quotas"`
	SessionID string    `json:"session_id,omitempty" doc:"With a session's key: the one session that it opens"`
	ViewOnly  bool      `json:"view_only,omitempty"`
	Open      bool      `json:"open,omitempty" doc:"The farm has no token, so all who reach it are the admin"`
}

// Whoami describes who.
func (who Identity) Whoami() Whoami {
	w := Whoami{
		Owner: cmp.Or(who.Owner, AdminName), Admin: who.Admin(), TokenID: who.TokenID, ExpiresAt: who.ExpiresAt,
		Quotas: who.Quotas, SessionID: who.Session, ViewOnly: who.ViewOnly,
	}
	if !who.ViewOnly {
		w.Grants = Grants{Emulation: !who.NoEmulation, CDP: who.CheckCDP() == nil, Eval: !who.NoEval}
	}
	return w
}
