package farm

import (
	"cmp"
	"context"
	"regexp"
	"time"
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

// WorkerHeader marks the calls in which a worker stores and deletes files, which the log leaves out.
const WorkerHeader = "Slowlane-Worker"

// ActivityFormat is the version of ActivityRecord's stored form.
const ActivityFormat = 1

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

// ActivityRecord is an Activity as it is stored.
type ActivityRecord struct {
	Format int `json:"v"`
	Activity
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

// ActivityStore holds the activity log, within its limits.
type ActivityStore interface {
	AddActivity(ctx context.Context, r ActivityRecord) error
	// Activity returns up to limit entries, newest first, and a cursor for more. owner may be "" for all.
	Activity(ctx context.Context, owner, cursor string, limit int) ([]Activity, string, error)
}

type peerKey struct{}

// WithPeer notes the address that a request came from, for the activity log.
func WithPeer(ctx context.Context, address string) context.Context {
	return context.WithValue(ctx, peerKey{}, address)
}

// idForm fits the farm's ids, and none of its tokens or keys.
var idForm = regexp.MustCompile(`^[a-z]{2,12}_[a-z0-9]{16,26}$`)

// LogActivity records what the caller under ctx did. A target that is not an id is left out.
func (s *Service) LogActivity(ctx context.Context, action, target, errorCode string) {
	c := CallerOf(ctx)
	a := Activity{Time: Now(), Owner: cmp.Or(c.Owner, AdminName), TokenID: c.TokenID, Via: "token", Action: action, Error: errorCode}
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
	if errorCode == "redis_unavailable" || s.Store.AddActivity(ctx, ActivityRecord{ActivityFormat, a}) != nil {
		s.Logger.Warn("an activity was not stored", "owner", a.Owner, "token_id", a.TokenID, "action", a.Action, "target", a.Target, "error", a.Error)
	}
}

// ListActivity returns a page of the activity log.
func (s *Service) ListActivity(ctx context.Context, req ActivityRequest) (list ActivityList, err error) {
	limit, err := PageSize(req.Limit)
	if err != nil {
		return list, err
	}
	if req.Owner != "" {
		if req.Owner, err = ownerName(req.Owner); err != nil {
			return list, err
		}
	}
	list.Activity, list.Cursor, err = s.Store.Activity(ctx, req.Owner, req.Cursor, limit)
	return list, err
}
