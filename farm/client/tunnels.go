package client

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"slowlane/emulation/tunnel"
	"slowlane/farm"
	"slowlane/internal/wait"
)

// The pauses of a Tunnel that tries again. They double from the first to the longest.
const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
)

// Tunnel offers some ports of this machine's localhost to the sessions, audits and sweeps that name its ID as
// their TunnelID. It dials out, and connects again by itself if it loses the farm.
type Tunnel struct {
	ID string

	client  *Client
	ports   []int
	key     string
	stop    context.CancelFunc
	running sync.WaitGroup
	serving sync.Map // the ids of sessions
}

// OpenTunnel opens a tunnel to ports of this machine, which lasts until Close, whatever becomes of ctx. Under
// the same idempotency key it has the same ID.
func (c *Client) OpenTunnel(ctx context.Context, ports ...int) (*Tunnel, error) {
	t := &Tunnel{client: c, ports: slices.Clone(ports)}
	if t.key, _ = ctx.Value(keyKey{}).(string); t.key == "" {
		t.key = rand.Text()
	}
	opened, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	t.ID = opened.ID
	ctx, t.stop = context.WithCancel(context.WithoutCancel(ctx))
	t.running.Go(func() { t.hold(ctx) })
	return t, nil
}

func (t *Tunnel) open(ctx context.Context) (farm.Tunnel, error) {
	return call[farm.Tunnel](WithIdempotencyKey(ctx, t.key), t.client, http.MethodPost, "/v1/tunnels", farm.OpenTunnelRequest{Ports: t.ports})
}

func (t *Tunnel) path() string { return "/v1/tunnels/" + url.PathEscape(t.ID) }

// Close cuts the tunnel's connections, and returns when they are gone.
func (t *Tunnel) Close() {
	t.stop()
	t.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_, _ = call[struct{}](ctx, t.client, http.MethodDelete, t.path(), nil) // else it expires
}

// hold keeps the tunnel alive, and serves each session that joins it.
func (t *Tunnel) hold(ctx context.Context) {
	query := farm.TunnelQuery{WaitS: farm.MaxTunnelWait.Seconds()}
	for pause := firstPause; ctx.Err() == nil; {
		reading, cancel := context.WithTimeout(ctx, farm.MaxTunnelWait+5*time.Second) // A network may fall silent.
		now, err := call[farm.Tunnel](reading, t.client, http.MethodGet, t.path(), query)
		if farm.HasCode(err, farm.CodeTunnelNotFound) { // as after this machine has slept
			now, err = t.open(reading)
		}
		cancel()
		if err != nil {
			wait.Sleep(ctx, pause)
			pause = min(2*pause, longestPause)
			continue
		}
		pause, query.After = firstPause, now.Rev
		for _, id := range now.Sessions {
			if _, known := t.serving.LoadOrStore(id, true); !known {
				t.running.Go(func() {
					defer t.serving.Delete(id)
					t.serve(ctx, id)
				})
			}
		}
	}
}

// serve stays connected to a session for as long as the farm knows it.
func (t *Tunnel) serve(ctx context.Context, sessionID string) {
	address := t.client.base + t.path() + "/sessions/" + url.PathEscape(sessionID)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		dialing, cancel := context.WithTimeout(ctx, 15*time.Second)
		socket, resp, err := websocket.Dial(dialing, address, &websocket.DialOptions{HTTPClient: t.client.http}) //nolint:bodyclose // Dial closes it
		cancel()
		if err == nil {
			_ = tunnel.Serve(ctx, tunnel.OverWebSocket(socket), t.ports) // The next try tells whether the session is over.
			pause = firstPause
		}
		gone := resp != nil && (resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusUnauthorized)
		if gone || !wait.Sleep(ctx, pause) {
			return
		}
	}
}
