package farm

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
)

// LiveRole is what the key of a live view's link allows.
type LiveRole string

// The roles of live_url and view_url.
const (
	LiveSteer LiveRole = "steer"
	LiveWatch LiveRole = "watch"
)

// liveKey follows from the session's key, so that records hold nothing new, and
// gives away neither that key nor the other role's.
func (r *Record) liveKey(role LiveRole) string {
	mac := hmac.New(sha256.New, []byte(r.Key))
	mac.Write([]byte("live view: " + role))
	return base32.StdEncoding.EncodeToString(mac.Sum(nil)[:20])
}

// liveURLs are the links that steer and that only watch a session. A key is in
// the fragment, which browsers send to no server and put in no Referer.
func (s *Service) liveURLs(ctx context.Context, r *Record) (live, view string) {
	page := s.BaseURL(ctx) + "/live/" + r.ID + "#key="
	if LiveRoleOf(ctx) != LiveWatch {
		live = page + r.liveKey(LiveSteer)
	}
	return live, page + r.liveKey(LiveWatch)
}

type liveRoleKey struct{}

// LiveRoleOf is the role of the key that the calls under ctx came with, or "" if they came with none.
func LiveRoleOf(ctx context.Context) LiveRole {
	role, _ := ctx.Value(liveRoleKey{}).(LiveRole)
	return role
}

// WithLiveKey returns a context with the role of key, if it is one of the
// session's live keys, and with the caller who opened the session. Otherwise it
// returns ctx. The caller must keep the calls under it to that session.
func (s *Service) WithLiveKey(ctx context.Context, id, key string) (context.Context, error) {
	r, err := s.Store.Session(ctx, id)
	if HasCode(err, "session_not_found") {
		return ctx, nil
	} else if err != nil {
		return ctx, err
	}
	for _, role := range []LiveRole{LiveSteer, LiveWatch} {
		if hmac.Equal([]byte(key), []byte(r.liveKey(role))) {
			return context.WithValue(WithCaller(ctx, r.Caller), liveRoleKey{}, role), nil
		}
	}
	return ctx, nil
}
