// Package access says who a call is for and what they may do: callers, their grants and quotas, tokens and
// links, and the activity log.
package access

import (
	"context"

	"slowlane/farm"
)

// Caller is who a call is made for. Records keep it, so that work which goes on
// in another process keeps its owner and its limits. The zero value is the admin.
type Caller struct {
	// Owner is "" for the admin and for the farm itself.
	Owner   string `json:"owner,omitempty"`
	TokenID string `json:"token_id,omitempty"`
	// What the token was not granted.
	NoEmulation bool        `json:"no_emulation,omitempty"`
	NoCDP       bool        `json:"no_cdp,omitempty"`
	NoEval      bool        `json:"no_eval,omitempty"`
	Quotas      farm.Quotas `json:"quotas,omitzero"`
	// Session is set when the call came with that session's key, which opens nothing else.
	Session string `json:"session,omitempty"`
	// ViewOnly is set when that was its view key.
	ViewOnly bool `json:"view_only,omitempty"`
}

// Admin reports whether c sees and may do everything.
func (c Caller) Admin() bool { return c.Owner == "" && c.Session == "" }

// Sees reports whether what belongs to owner exists for c.
func (c Caller) Sees(owner string) bool { return c.Admin() || c.Owner == owner }

// SeesPartOf is Sees for a session, or for what was made in one.
func (c Caller) SeesPartOf(owner, sessionID string) bool {
	return c.Sees(owner) && (c.Session == "" || c.Session == sessionID)
}

// OwnKey keeps one owner's idempotency keys apart from another's. "" stays "".
func OwnKey(ctx context.Context, key string) string {
	if owner := CallerOf(ctx).Owner; owner != "" && key != "" {
		return "\x00" + owner + "\x00" + key
	}
	return key
}

type callerKey struct{}

// WithCaller makes the calls under ctx for c.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf is who the calls under ctx are for.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
