package farm

import (
	"regexp"
	"time"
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

// A token's secret is TokenSecretPrefix, the random part of its id, "_" and 130 random bits.
const (
	TokenSecretPrefix = "slt_"
	TokenKind         = "tok"
)

var secretForm = regexp.MustCompile(`^` + TokenSecretPrefix + `([a-z0-9]{16,24})_[A-Z2-7]{26}$`)

// TokenIDOf is the id of the token that secret belongs to, or "" if it has not the form of one.
func TokenIDOf(secret string) string {
	if match := secretForm.FindStringSubmatch(secret); match != nil {
		return TokenKind + "_" + match[1]
	}
	return ""
}

// Quotas bound what one owner may hold. 0 leaves only the farm's own limit.
type Quotas struct {
	Sessions     int     `json:"sessions,omitempty" doc:"Browsers at once, those of audits and sweeps included"`
	Queued       int     `json:"queued,omitempty" doc:"Sessions that may wait, and audits that may be unfinished"`
	MaxTTLS      float64 `json:"max_ttl_s,omitempty" doc:"The longest life of a session"`
	SweepRuns    int     `json:"sweep_runs,omitempty" doc:"Runs in one sweep"`
	RequestsPerS float64 `json:"requests_per_s,omitempty" doc:"Calls a second"`
	StorageMB    int     `json:"storage_mb,omitempty" doc:"Artifacts, in MiB; the owner's oldest make room"`
}

// AdminName stands for the admin where an owner must be named. No token may have it.
const AdminName = "admin"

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

// RevokeRequest says what becomes of the work that a revoked token began.
type RevokeRequest struct {
	EndWork bool `json:"end_work,omitempty" doc:"Also end the sessions, audits and sweeps that this token began"`
}

// RevokedToken answers a revocation.
type RevokedToken struct {
	Token
	Ended *EndedWork `json:"ended,omitempty" doc:"Present with end_work"`
}

// EndedWork counts what a revocation has ended.
type EndedWork struct {
	Sessions int `json:"sessions"`
	Audits   int `json:"audits"`
	Sweeps   int `json:"sweeps"`
	Others   int `json:"others,omitempty" doc:"Recordings and experiments"`
}

// WorkerHeader marks the calls in which a worker stores, reads and deletes files, which the log leaves out.
const WorkerHeader = "Slowlane-Worker"

// Activity is one thing that someone did or was refused. It holds nothing of the
// request's body or query, where secrets may be.
type Activity struct {
	Time    time.Time `json:"time"`
	Owner   string    `json:"owner" doc:"admin for the admin"`
	TokenID string    `json:"token_id,omitempty"`
	Via     string    `json:"via" enum:"token,session_key,view_key"`
	Action  string    `json:"action" doc:"A method and a route, or an MCP tool and its action"`
	Target  string    `json:"target,omitempty" doc:"The id of what it acted on or made"`
	Error   string    `json:"error,omitempty" doc:"The code of its refusal or failure"`
	From    string    `json:"from,omitempty" doc:"The address that connected, which may be a proxy's"`
}

// ActivityList is a page of the activity log, newest first.
type ActivityList struct {
	Activity []Activity `json:"activity"`
	Cursor   string     `json:"cursor,omitempty" doc:"Present when there are more"`
}

// ActivityRequest selects a page of the activity log.
type ActivityRequest struct {
	Owner string `json:"owner,omitempty" doc:"Only what this owner did"`
	PageRequest
}
