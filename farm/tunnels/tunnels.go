// Package tunnels keeps track of the tunnels that callers hold, and of the leases that use each. The traffic
// itself is package emulation/tunnel's.
//
//	holder: Open, then Read again and again ---> the record <--- worker: Join, as it starts a lease
//	        and for each session that is listed, a WebSocket through any API to its lease agent
package tunnels

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/internal/wait"
)

// Format is the version of Record's stored form.
const Format = 1

// MaxOwnerTunnels is how many one owner may hold at once.
const MaxOwnerTunnels = 256

// Record is a tunnel as it is stored. It expires farm.TunnelLife after its holder has last read it.
type Record struct {
	Format int    `json:"v"`
	ID     string `json:"id"`
	Owner  string `json:"owner,omitempty"`
	// TokenID is its holder's. No other token may stand at the far end.
	TokenID string `json:"token_id,omitempty"`
	Ports   []int  `json:"ports"`

	// Leases has the agents of the sessions that use it, and Rev counts those that have joined.
	Leases map[string]agent.Ref `json:"-"`
	Rev    int64                `json:"-"`
}

// Store holds tunnels.
type Store interface {
	wait.Watcher
	// PutTunnel stores a tunnel or renews it, and keeps its leases. Beyond MaxOwnerTunnels it fails with too_many_tunnels.
	PutTunnel(ctx context.Context, r *Record) error
	// Tunnel returns nil for one that does not exist.
	Tunnel(ctx context.Context, id string) (*Record, error)
	// JoinTunnel adds a lease to a tunnel, if that exists, and signals its watchers.
	JoinTunnel(ctx context.Context, id, sessionID string, lease agent.Ref) error
	LeaveTunnel(ctx context.Context, id, sessionID string) error
	DeleteTunnel(ctx context.Context, r *Record) error
}

// Registry opens and closes tunnels.
type Registry struct {
	Store Store
	// HasEnded reports whether a session is over.
	HasEnded func(ctx context.Context, sessionID string) bool
}

func errNotFound(id string) error {
	return farm.Errorf(http.StatusNotFound, farm.CodeTunnelNotFound, "there is no tunnel %.80q", id).
		WithHint("A tunnel ends with the command that opened it, or %g s after that has lost the farm.", farm.TunnelLife.Seconds())
}

func (r *Record) view() farm.Tunnel {
	return farm.Tunnel{ID: r.ID, Ports: r.Ports, Rev: r.Rev, Sessions: append([]string{}, slices.Sorted(maps.Keys(r.Leases))...)}
}

// Open begins a tunnel. With a key, a token always gets the same id, so work that names the tunnel goes on
// when its holder comes back.
func (g *Registry) Open(ctx context.Context, req farm.OpenTunnelRequest, key string) (farm.Tunnel, error) {
	if err := req.Check(); err != nil {
		return farm.Tunnel{}, err
	}
	caller := access.CallerOf(ctx)
	r := &Record{Format: Format, ID: farm.NewID("tun"), Owner: caller.Owner, TokenID: caller.TokenID, Ports: slices.Compact(slices.Sorted(slices.Values(req.Ports)))}
	if key != "" {
		r.ID = farm.KeyedID("tun", caller.TokenID+"\x00"+key)
	}
	return r.view(), g.Store.PutTunnel(ctx, r)
}

// find returns a tunnel that passes a test. Any other answers as one that does not exist.
func (g *Registry) find(ctx context.Context, id string, allowed func(*Record) bool) (*Record, error) {
	r, err := g.Store.Tunnel(ctx, id)
	if err == nil && (r == nil || !allowed(r)) {
		return nil, errNotFound(id)
	}
	return r, err
}

// held returns a tunnel to the token that opened it.
func (g *Registry) held(ctx context.Context, id string) (*Record, error) {
	caller := access.CallerOf(ctx)
	return g.find(ctx, id, func(r *Record) bool { return r.TokenID == caller.TokenID && r.Owner == caller.Owner })
}

// Read renews a tunnel, and waits as long as query says for a session to join it.
func (g *Registry) Read(ctx context.Context, id string, query farm.TunnelQuery) (farm.Tunnel, error) {
	patience := &query.WaitS
	if err := farm.CheckSeconds("wait_s", &patience, 0, 0, farm.MaxTunnelWait, "To wait longer, ask again."); err != nil {
		return farm.Tunnel{}, err
	}
	r, err := g.held(ctx, id)
	if err == nil {
		err = g.Store.PutTunnel(ctx, r)
	}
	if err != nil {
		return farm.Tunnel{}, err
	}
	r, err = wait.Until(ctx, g.Store, id, farm.Seconds(query.WaitS), func() (*Record, bool, error) {
		r, err := g.held(ctx, id)
		return r, err == nil && r.Rev != query.After, err
	})
	if err != nil {
		return farm.Tunnel{}, err
	}
	return r.view(), nil
}

// Close ends a tunnel: no more leases can join it, and its holder can connect to none. The admin may close any.
func (g *Registry) Close(ctx context.Context, id string) error {
	r, err := g.find(ctx, id, func(r *Record) bool { return access.CallerOf(ctx).Sees(r.Owner) })
	if err != nil {
		return err
	}
	return g.Store.DeleteTunnel(ctx, r)
}

// Ports returns those of a tunnel to a lease of its own owner, and to no other, not even the admin's.
func (g *Registry) Ports(ctx context.Context, id string, user access.Caller) ([]int, error) {
	r, err := g.find(ctx, id, func(r *Record) bool { return r.Owner == user.Owner })
	if err != nil {
		return nil, err
	}
	return r.Ports, nil
}

// Join asks a tunnel's holder to connect to a session's agent. Ports must have accepted the session's owner.
func (g *Registry) Join(ctx context.Context, id, sessionID string, lease agent.Ref) error {
	return g.Store.JoinTunnel(ctx, id, sessionID, lease)
}

// Lease returns the agent that a tunnel's holder is to connect to for a session. A session that has ended
// leaves the tunnel here, as its holder asks again when the connection closes.
func (g *Registry) Lease(ctx context.Context, id, sessionID string) (agent.Ref, error) {
	r, err := g.held(ctx, id)
	if err != nil {
		return agent.Ref{}, err
	}
	lease, joined := r.Leases[sessionID]
	if joined && !g.HasEnded(ctx, sessionID) {
		return lease, nil
	}
	if err := g.Store.LeaveTunnel(ctx, id, sessionID); err != nil {
		return agent.Ref{}, err
	}
	return agent.Ref{}, farm.Errorf(http.StatusNotFound, farm.CodeSessionNotFound, "no session %.80q uses this tunnel", sessionID).
		WithHint("Read the tunnel for those that do.")
}
