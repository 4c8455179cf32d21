package session

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"slowlane/farm"
	"slowlane/farm/access"
)

// A session's keys stand in for a token, on that session alone. Each reader is
// shown keys of its own, which carry its token's grants and die with it. So a
// token gains nothing by reading a session that a stronger one opened.
const (
	steeringKey = "k"
	viewKey     = "v"
)

// Keys are the key that steers r and the one that only watches it, as the caller
// under ctx may know them. A viewer's steering key is "".
func (r *Record) Keys(ctx context.Context) (key, view string) {
	c := access.CallerOf(ctx)
	if !c.ViewOnly {
		key = r.key(steeringKey, c.TokenID)
	}
	return key, r.key(viewKey, c.TokenID)
}

func (r *Record) key(kind, tokenID string) string {
	if kind == steeringKey && tokenID == r.Caller.TokenID {
		return r.Key
	}
	name := kind + "." + cmp.Or(tokenID, farm.AdminName)
	mac := hmac.New(sha256.New, []byte(r.Key))
	mac.Write([]byte(name))
	return name + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// holderOf says which token key was shown to, if it is a key of r.
func (r *Record) holderOf(key string) (tokenID string, viewOnly, ok bool) {
	kind, tokenID := steeringKey, r.Caller.TokenID
	if parts := strings.Split(key, "."); len(parts) == 3 {
		if kind, tokenID = parts[0], parts[1]; tokenID == farm.AdminName {
			tokenID = ""
		}
	}
	return tokenID, kind != steeringKey, r.Key != "" && hmac.Equal([]byte(key), []byte(r.key(kind, tokenID)))
}

// AuthenticateKey says who holds one of a session's keys. If the token that was shown the key has ended, it
// returns both the Identity and an error.
func (m *Manager) AuthenticateKey(ctx context.Context, sessionID, key string) (access.Identity, error) {
	r, err := m.Store.Session(ctx, sessionID)
	if farm.HasCode(err, farm.CodeSessionNotFound) {
		err = access.ErrUnauthorized
	}
	if err != nil {
		return access.Identity{}, err
	}
	tokenID, viewOnly, ok := r.holderOf(key)
	if !ok {
		return access.Identity{}, access.ErrUnauthorized
	}
	who, err := m.Tokens.Identify(ctx, tokenID)
	if who.TokenID != tokenID { // it is not known
		return who, err
	}
	who.Owner, who.Session, who.ViewOnly = r.Caller.Owner, r.ID, viewOnly
	return who, err
}
