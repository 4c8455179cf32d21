package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/paging"
	"slowlane/internal/wait"
)

// Defaults and limits of tokens.
const (
	DefaultTokenLife = 90 * 24 * time.Hour
	// TokenRetention is how long a token stays in the list once it is revoked or has expired.
	TokenRetention = 30 * 24 * time.Hour
	MaxTokens      = 10_000

	maxTokenLife = 100 * 365 * 24 * time.Hour
	maxQuota     = 1_000_000_000
	minRate      = 0.001
)

// TokenFormat is the version of TokenRecord's stored form.
const TokenFormat = 1

// TokenRecord is a token as it is stored.
type TokenRecord struct {
	Format int `json:"v"`
	farm.Token
	// Hash is the secret's SHA-256. Secrets are random, so a slow hash would add nothing.
	Hash string `json:"sha256"`
}

// TokenStore holds tokens, and what is counted for them.
type TokenStore interface {
	// CreateToken reports false, and stores nothing, if the id is taken.
	CreateToken(ctx context.Context, r *TokenRecord) (created bool, err error)
	// ReplaceToken stores r and signals those who Watch its id.
	ReplaceToken(ctx context.Context, r *TokenRecord) error
	// Token returns nil if there is no such token.
	Token(ctx context.Context, id string) (*TokenRecord, error)
	// Tokens returns all.
	Tokens(ctx context.Context) ([]*TokenRecord, error)
	DeleteToken(ctx context.Context, id string) error
	// Spend counts one call against a rate that allows burst calls at once. If the
	// call is over it, nothing is counted, and wait is how long until one is allowed.
	Spend(ctx context.Context, bucket string, perSecond float64, burst int) (wait time.Duration, err error)
	// Watch signals when a token is replaced.
	wait.Watcher
}

// Tokens makes, lists, revokes and checks a farm's tokens.
type Tokens struct {
	Store TokenStore
	// QueueLimit and MaxTTL are the farm's, which a token's quotas follow.
	QueueLimit int
	MaxTTL     time.Duration
	// CannotKeep, if set, refuses new tokens: the farm would lose them when it stops.
	CannotKeep error
	// EndWork ends the sessions, audits and sweeps that a token began.
	EndWork func(context.Context, farm.Token) (farm.EndedWork, error)
	// Revoked, if set, stops what cannot go on without a token: its monitors.
	Revoked func(context.Context, farm.Token) error
}

func stateOf(t farm.Token, now time.Time) string {
	switch {
	case !t.RevokedAt.IsZero():
		return farm.TokenRevoked
	case !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt):
		return farm.TokenExpired
	}
	return farm.TokenActive
}

func withState(t farm.Token) farm.Token {
	t.State = stateOf(t, time.Now())
	return t
}

func isPastRetention(t farm.Token, now time.Time) bool {
	ended := cmp.Or(t.RevokedAt, t.ExpiresAt)
	return !ended.IsZero() && now.Sub(ended) > TokenRetention
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

var ownerForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}$`)

// ownerName checks a name, in which case and the space around it do not count.
func ownerName(name string) (string, error) {
	if name = strings.TrimSpace(name); !ownerForm.MatchString(name) {
		return "", farm.Invalid("%.80q is not an owner's name", name).WithHint("Give 1 to 64 letters, digits and . _ @ + -, starting with a letter or a digit.")
	}
	return strings.ToLower(name), nil
}

// quota fills in an optional limit, which is 0 or from low to high.
func quota[N int | float64](field string, asked *N, fallback, low, high N, into *N) error {
	if *into = *cmp.Or(asked, &fallback); *into == 0 || *into >= low && *into <= high {
		return nil
	}
	return farm.Invalid("%s must be from %g to %.0f, not %v", field, float64(low), float64(high), *into).WithHint("0 sets no limit of the token's own.")
}

// newToken checks req and fills in its defaults.
func (s *Tokens) newToken(req farm.TokenRequest) (t farm.Token, err error) {
	if t.Owner, err = ownerName(req.Owner); err != nil {
		return t, err
	}
	if t.Owner == farm.AdminName {
		return t, farm.Invalid("the owner %s is the holder of the farm's --token", farm.AdminName).WithHint("Choose another name.")
	}
	var life float64
	q := &t.Quotas
	if err := cmp.Or(
		farm.SaveStateRequest{Name: req.Name}.Check(),
		quota("expires_in_s", req.ExpiresInS, DefaultTokenLife.Seconds(), 1, maxTokenLife.Seconds(), &life),
		quota("sessions", req.Sessions, 4, 1, maxQuota, &q.Sessions),
		quota("queued", req.Queued, max(1, min(100, s.QueueLimit/2)), 1, maxQuota, &q.Queued),
		quota("max_ttl_s", req.MaxTTLS, 0, 1, s.MaxTTL.Seconds(), &q.MaxTTLS),
		quota("sweep_runs", req.SweepRuns, 0, 1, maxQuota, &q.SweepRuns),
		quota("requests_per_s", req.RequestsPerS, 100, minRate, 100_000, &q.RequestsPerS),
		quota("storage_mb", req.StorageMB, 1024, 1, maxQuota, &q.StorageMB),
	); err != nil {
		return t, err
	}
	t.Name, t.CreatedAt = req.Name, farm.Now()
	t.Grants = farm.Grants{Emulation: req.AllowEmulation, CDP: !req.NoCDP && !req.NoEval, Eval: !req.NoEval}
	if life > 0 {
		t.ExpiresAt = t.CreatedAt.Add(farm.Seconds(life))
	}
	return t, nil
}

// Create makes a token. Its secret is kept nowhere, so asking again with
// the same key makes no second token, and fails.
func (s *Tokens) Create(ctx context.Context, req farm.TokenRequest, key string) (farm.NewToken, error) {
	t, err := s.newToken(req)
	if err = cmp.Or(err, s.CannotKeep); err != nil {
		return farm.NewToken{}, err
	}
	all, err := s.tokens(ctx)
	if err != nil {
		return farm.NewToken{}, err
	}
	if len(all) >= MaxTokens {
		return farm.NewToken{}, farm.Errorf(http.StatusInsufficientStorage, farm.CodeTokensFull, "the farm keeps at most %d tokens", MaxTokens).
			WithHint("A token is forgotten 30 days after it is revoked or has expired.")
	}
	t.ID = farm.NewID(farm.TokenKind)
	if key != "" {
		t.ID = farm.KeyedID(farm.TokenKind, key)
	}
	secret := farm.TokenSecretPrefix + strings.TrimPrefix(t.ID, farm.TokenKind+"_") + "_" + rand.Text()[:26]
	created, err := s.Store.CreateToken(ctx, &TokenRecord{TokenFormat, t, hashSecret(secret)})
	if err != nil {
		return farm.NewToken{}, err
	}
	if !created {
		return farm.NewToken{}, farm.Errorf(http.StatusConflict, farm.CodeTokenExists, "this key has made the token %s already, and a secret is shown only once", t.ID).
			WithHint("If its secret was lost, revoke it and ask again with a new key.")
	}
	return farm.NewToken{Secret: secret, Token: withState(t)}, nil
}

// tokens reads all tokens, and drops those that are past their retention.
func (s *Tokens) tokens(ctx context.Context) ([]farm.Token, error) {
	records, err := s.Store.Tokens(ctx)
	var all []farm.Token
	for _, r := range records {
		if isPastRetention(r.Token, time.Now()) {
			err = cmp.Or(err, s.Store.DeleteToken(ctx, r.ID))
		} else {
			all = append(all, withState(r.Token))
		}
	}
	return all, err
}

// List returns a page of the tokens.
func (s *Tokens) List(ctx context.Context, req farm.ListTokensRequest) (list farm.TokenList, err error) {
	if req.Owner != "" {
		if req.Owner, err = ownerName(req.Owner); err != nil {
			return list, err
		}
	}
	all, err := s.tokens(ctx)
	if err != nil {
		return list, err
	}
	var wanted []farm.Token
	for _, t := range all {
		if req.Owner == "" || t.Owner == req.Owner {
			wanted = append(wanted, t)
		}
	}
	list.Tokens, list.Cursor, err = paging.Cut(wanted, req.PageRequest, func(t farm.Token) string { return paging.Cursor(t.CreatedAt, t.ID) })
	return list, err
}

// Revoke stops a token and the session keys that it was shown, and ends their
// open connections on every replica. It may be called again, such as to end the token's work later.
func (s *Tokens) Revoke(ctx context.Context, id string, req farm.RevokeRequest) (farm.RevokedToken, error) {
	r, err := s.Store.Token(ctx, id)
	if err != nil {
		return farm.RevokedToken{}, err
	}
	if r == nil { // id is not quoted, as it may be a secret
		return farm.RevokedToken{}, farm.Errorf(http.StatusNotFound, farm.CodeTokenNotFound, "there is no token with this id").
			WithHint("slowlane token list shows the ids, which start with tok_.")
	}
	if r.RevokedAt.IsZero() {
		r.RevokedAt = farm.Now()
		err = s.Store.ReplaceToken(ctx, r)
	}
	if err == nil && s.Revoked != nil {
		err = s.Revoked(ctx, r.Token)
	}
	if err != nil || !req.EndWork {
		return farm.RevokedToken{Token: withState(r.Token)}, err
	}
	ended, err := s.EndWork(ctx, r.Token)
	return farm.RevokedToken{Token: withState(r.Token), Ended: &ended}, err
}

// ValidOwner reports whether name is an owner's, as tokens spell it.
func ValidOwner(name string) bool {
	return ownerForm.MatchString(name) && name == strings.ToLower(name)
}
