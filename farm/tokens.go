package farm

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
	// A secret is secretPrefix, the random part of its token's id, "_" and 130 random bits.
	secretPrefix = "slt_"
	tokenKind    = "tok"
)

// The states of a token.
const (
	TokenActive  = "active"
	TokenExpired = "expired"
	TokenRevoked = "revoked"
)

// Grants say what a token may do beyond driving its own sessions.
type Grants struct {
	Emulation bool `json:"emulation" doc:"Throttle the CPU and the network"`
	CDP       bool `json:"cdp" doc:"Connect raw CDP clients"`
	Eval      bool `json:"eval" doc:"Run scripts in pages"`
}

// Token describes a token, without its secret.
type Token struct {
	ID        string    `json:"id"`
	Owner     string    `json:"owner"`
	Name      string    `json:"name,omitempty"`
	State     string    `json:"state,omitempty" enum:"active,expired,revoked"`
	Grants    Grants    `json:"grants"`
	Quotas    Quotas    `json:"quotas" doc:"One that is absent leaves only the farm's own limit"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero" required:"false"`
	RevokedAt time.Time `json:"revoked_at,omitzero" required:"false"`
}

// NewToken is the one reply that holds a token's secret.
type NewToken struct {
	Secret string `json:"token" doc:"Send it as Authorization: Bearer. It cannot be read again"`
	Token
	Warning string `json:"warning,omitempty"`
}

// TokenList is a page of tokens, newest first.
type TokenList struct {
	Tokens []Token `json:"tokens"`
	Cursor string  `json:"cursor,omitempty" doc:"Present when there are more"`
}

// ListTokensRequest selects a page of tokens.
type ListTokensRequest struct {
	Owner string `json:"owner,omitempty" doc:"Only this owner's"`
	PageRequest
}

// TokenRequest asks for a token. A quota of 0 leaves only the farm's own limit.
type TokenRequest struct {
	Owner          string   `json:"owner" doc:"A person or a team. Tokens of one owner see the same sessions, jobs, states and artifacts"`
	Name           string   `json:"name,omitempty" doc:"Your own note, of at most 256 characters"`
	ExpiresInS     *float64 `json:"expires_in_s,omitempty" doc:"Seconds until it stops working; 90 days by default, 0 for never"`
	AllowEmulation bool     `json:"allow_emulation,omitempty" doc:"Let it throttle the CPU and the network"`
	NoCDP          bool     `json:"no_cdp,omitempty" doc:"Withhold raw CDP"`
	NoEval         bool     `json:"no_eval,omitempty" doc:"Withhold scripts, and with them raw CDP"`
	Sessions       *int     `json:"sessions,omitempty" doc:"The owner's browsers at once; 4 by default"`
	Queued         *int     `json:"queued,omitempty" doc:"The owner's waiting sessions, and unfinished audits; by default 100, or half of --queue-limit if that is less"`
	MaxTTLS        *float64 `json:"max_ttl_s,omitempty" doc:"The longest life of a session, extensions included; by default the farm's"`
	SweepRuns      *int     `json:"sweep_runs,omitempty" doc:"Runs in one sweep; by default the farm's limit"`
	RequestsPerS   *float64 `json:"requests_per_s,omitempty" doc:"Calls a second over all replicas; 100 by default"`
	StorageMB      *int     `json:"storage_mb,omitempty" doc:"The owner's artifacts, in MiB; 1024 by default"`
}

// TokenFormat is the version of TokenRecord's stored form.
const TokenFormat = 1

// TokenRecord is a token as it is stored.
type TokenRecord struct {
	Format int `json:"v"`
	Token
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
	ActivityStore
	StorageLedger
}

func (t Token) state(now time.Time) string {
	switch {
	case !t.RevokedAt.IsZero():
		return TokenRevoked
	case !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt):
		return TokenExpired
	}
	return TokenActive
}

func (t Token) view() Token {
	t.State = t.state(time.Now())
	return t
}

func (t Token) forgettable(now time.Time) bool {
	ended := cmp.Or(t.RevokedAt, t.ExpiresAt)
	return !ended.IsZero() && now.Sub(ended) > TokenRetention
}

func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

var (
	ownerForm  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}$`)
	secretForm = regexp.MustCompile(`^` + secretPrefix + `([a-z0-9]{16,24})_[A-Z2-7]{26}$`)
)

// TokenIDOf is the id of the token that secret belongs to, or "" if it has not the form of one.
func TokenIDOf(secret string) string {
	if match := secretForm.FindStringSubmatch(secret); match != nil {
		return tokenKind + "_" + match[1]
	}
	return ""
}

// ownerName checks a name, in which case and the space around it do not count.
func ownerName(name string) (string, error) {
	if name = strings.TrimSpace(name); !ownerForm.MatchString(name) {
		return "", Invalid("%.80q is not an owner's name", name).WithHint("Give 1 to 64 letters, digits and . _ @ + -, starting with a letter or a digit.")
	}
	return strings.ToLower(name), nil
}

// quota fills in an optional limit, which is 0 or from low to high.
func quota[N int | float64](field string, asked *N, fallback, low, high N, into *N) error {
	if *into = *cmp.Or(asked, &fallback); *into == 0 || *into >= low && *into <= high {
		return nil
	}
	return Invalid("%s must be from %g to %.0f, not %v", field, float64(low), float64(high), *into).WithHint("0 sets no limit of the token's own.")
}

// newToken checks req and fills in its defaults.
func (s *Service) newToken(req TokenRequest) (t Token, err error) {
	if t.Owner, err = ownerName(req.Owner); err != nil {
		return t, err
	}
	if t.Owner == AdminName {
		return t, Invalid("the owner %s is the holder of the farm's --token", AdminName).WithHint("Choose another name.")
	}
	var life float64
	q := &t.Quotas
	if err := cmp.Or(
		SaveStateRequest{Name: req.Name}.check(),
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
	t.Name, t.CreatedAt = req.Name, Now()
	t.Grants = Grants{Emulation: req.AllowEmulation, CDP: !req.NoCDP && !req.NoEval, Eval: !req.NoEval}
	if life > 0 {
		t.ExpiresAt = t.CreatedAt.Add(Seconds(life))
	}
	return t, nil
}

// CreateToken makes a token. Its secret is kept nowhere, so asking again with
// the same key makes no second token, and fails.
func (s *Service) CreateToken(ctx context.Context, req TokenRequest, key string) (NewToken, error) {
	t, err := s.newToken(req)
	if err = cmp.Or(err, s.CannotKeep); err != nil {
		return NewToken{}, err
	}
	all, err := s.tokens(ctx)
	if err != nil {
		return NewToken{}, err
	}
	if len(all) >= MaxTokens {
		return NewToken{}, Errorf(http.StatusInsufficientStorage, "tokens_full", "the farm keeps at most %d tokens", MaxTokens).
			WithHint("A token is forgotten 30 days after it is revoked or has expired.")
	}
	if t.ID = NewID(tokenKind); key != "" {
		t.ID = KeyedID(tokenKind, key)
	}
	secret := secretPrefix + strings.TrimPrefix(t.ID, tokenKind+"_") + "_" + rand.Text()[:26]
	created, err := s.Store.CreateToken(ctx, &TokenRecord{TokenFormat, t, hashSecret(secret)})
	if err != nil {
		return NewToken{}, err
	}
	if !created {
		return NewToken{}, Errorf(http.StatusConflict, "token_exists", "this key has made the token %s already, and a secret is shown only once", t.ID).
			WithHint("If its secret was lost, revoke it and ask again with a new key.")
	}
	return NewToken{Secret: secret, Token: t.view()}, nil
}

// tokens reads all tokens, and drops those that are past their retention.
func (s *Service) tokens(ctx context.Context) ([]Token, error) {
	records, err := s.Store.Tokens(ctx)
	var all []Token
	for _, r := range records {
		if r.forgettable(time.Now()) {
			err = cmp.Or(err, s.Store.DeleteToken(ctx, r.ID))
		} else {
			all = append(all, r.view())
		}
	}
	return all, err
}

// ListTokens returns a page of the tokens.
func (s *Service) ListTokens(ctx context.Context, req ListTokensRequest) (list TokenList, err error) {
	if req.Owner != "" {
		if req.Owner, err = ownerName(req.Owner); err != nil {
			return list, err
		}
	}
	all, err := s.tokens(ctx)
	if err != nil {
		return list, err
	}
	var wanted []Token
	for _, t := range all {
		if req.Owner == "" || t.Owner == req.Owner {
			wanted = append(wanted, t)
		}
	}
	list.Tokens, list.Cursor, err = pageOf(wanted, req.PageRequest, func(t Token) (time.Time, string) { return t.CreatedAt, t.ID })
	return list, err
}

// RevokeToken stops a token and the session keys that it was shown, and ends their
// open connections on every replica. It may be called again, such as to end the token's work later.
func (s *Service) RevokeToken(ctx context.Context, id string, req RevokeRequest) (RevokedToken, error) {
	r, err := s.Store.Token(ctx, id)
	if err != nil {
		return RevokedToken{}, err
	}
	if r == nil { // id is not quoted, as it may be a secret
		return RevokedToken{}, Errorf(http.StatusNotFound, "token_not_found", "there is no token with this id").
			WithHint("slowlane token list shows the ids, which start with tok_.")
	}
	if r.RevokedAt.IsZero() {
		r.RevokedAt = Now()
		err = s.Store.ReplaceToken(ctx, r)
	}
	if err != nil || !req.EndWork {
		return RevokedToken{Token: r.view()}, err
	}
	ended, err := s.endWork(ctx, r.Token)
	return RevokedToken{r.view(), &ended}, err
}
