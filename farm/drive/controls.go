// Package drive holds the calls on a live session: steps, observations, conditions, forks and saving its login.
// Each checks what its caller may do, and passes the rest to the lease agent.
package drive

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/files"
	"slowlane/farm/job"
	"slowlane/farm/logins"
	"slowlane/farm/savedstate"
	"slowlane/farm/session"
)

// Controls makes those calls.
type Controls struct {
	Sessions *session.Manager
	Jobs     *job.Manager
	Files    *files.Manager
	Logins   *logins.Vault
	Priors   PriorStore
	Logger   *slog.Logger
}

// call finds the caller's ready session, calls a route of its agent, and returns the reply with the session.
func call[In, Out any](ctx context.Context, c *Controls, sessionID string, route agent.Route[In, Out], in In) (out Out, r *session.Record, err error) {
	if r, err = c.Sessions.Ready(ctx, sessionID); err != nil {
		return out, nil, err
	}
	out, err = session.Call(ctx, c.Sessions, r, route, in)
	return out, r, err
}

// Verify measures, inside a session's browser, whether its conditions hold.
func (c *Controls) Verify(ctx context.Context, sessionID string) (farm.Verification, error) {
	verification, _, err := call(ctx, c, sessionID, agent.Verify, agent.None{})
	return verification, err
}

// SaveState keeps a session's cookies and storage. With a key, asking again returns the same state.
func (c *Controls) SaveState(ctx context.Context, sessionID string, req farm.SaveStateRequest, key string) (farm.SavedState, error) {
	if err := c.Logins.MayKeep(req); err != nil {
		return farm.SavedState{}, err
	}
	return job.Once(ctx, c.Jobs, sessionID+"/state", key, req, func(ctx context.Context) (farm.SavedState, error) {
		reply, _, err := call(ctx, c, sessionID, agent.State, agent.None{})
		if err != nil {
			return farm.SavedState{}, err
		}
		var state savedstate.State
		if err := json.Unmarshal(reply.State, &state); err != nil {
			return farm.SavedState{}, fmt.Errorf("reading the session's state: %w", err)
		}
		return c.Logins.Keep(ctx, req, &state, reply.Warnings)
	})
}
