package access

import (
	"cmp"
	"context"
	"log/slog"
	"regexp"
	"time"

	"slowlane/farm"
	"slowlane/farm/paging"
)

// Limits of the activity log.
const (
	ActivityRetention = 30 * 24 * time.Hour
	// MaxActivity bounds the whole log.
	MaxActivity = 50_000
	// MaxOwnerActivity bounds each owner's own copy, out of which no other owner can push an entry.
	MaxOwnerActivity = 5_000

	// activityPatience keeps a store that does not answer from holding up replies.
	activityPatience = 2 * time.Second
)

// ActivityFormat is the version of ActivityRecord's stored form.
const ActivityFormat = 1

// ActivityRecord is an Activity as it is stored.
type ActivityRecord struct {
	Format int `json:"v"`
	farm.Activity
}

// ActivityStore holds the activity log, within its limits.
type ActivityStore interface {
	AddActivity(ctx context.Context, r ActivityRecord) error
	// Activity returns up to limit entries, newest first, and a cursor for more. owner may be "" for all.
	Activity(ctx context.Context, owner, cursor string, limit int) ([]farm.Activity, string, error)
}

// ActivityLog records who did what.
type ActivityLog struct {
	Store  ActivityStore
	Logger *slog.Logger
}

type peerKey struct{}

// WithPeer notes the address that a request came from, for the activity log.
func WithPeer(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, peerKey{}, address)
}

// idForm fits the farm's ids, and none of its tokens or keys.
var idForm = regexp.MustCompile(`^[a-z]{2,12}_[a-z0-9]{16,26}$`)

// Log records what the caller under ctx did. A target that is not an id is left out.
func (l *ActivityLog) Log(ctx context.Context, action, target, errorCode string) {
	c := CallerOf(ctx)
	a := farm.Activity{Time: farm.Now(), Owner: cmp.Or(c.Owner, farm.AdminName), TokenID: c.TokenID, Via: "token", Action: action, Error: errorCode}
	a.From, _ = ctx.Value(peerKey{}).(string)
	if idForm.MatchString(target) {
		a.Target = target
	}
	if c.ViewOnly {
		a.Via = "view_key"
	} else if c.Session != "" {
		a.Via = "session_key"
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), activityPatience)
	defer cancel()
	if errorCode == farm.CodeRedisUnavailable || l.Store.AddActivity(ctx, ActivityRecord{ActivityFormat, a}) != nil {
		l.Logger.Warn("an activity was not stored", "owner", a.Owner, "token_id", a.TokenID, "action", a.Action, "target", a.Target, "error", a.Error)
	}
}

// List returns a page of the activity log.
func (l *ActivityLog) List(ctx context.Context, req farm.ActivityRequest) (list farm.ActivityList, err error) {
	limit, err := paging.Size(req.Limit)
	if err != nil {
		return list, err
	}
	if req.Owner != "" {
		if req.Owner, err = ownerName(req.Owner); err != nil {
			return list, err
		}
	}
	list.Activity, list.Cursor, err = l.Store.Activity(ctx, req.Owner, req.Cursor, limit)
	return list, err
}
