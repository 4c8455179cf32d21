package node

import (
	"context"
	"errors"
	"net/http"
	"time"

	"slowlane/internal/wait"
)

// defaultDrainTimeout ends within the 30 s that Kubernetes grants by default.
const defaultDrainTimeout = 20 * time.Second

// errDrainOver stands for a bare deadline, which the store would log as a failure of Redis.
var errDrainOver = errors.New("the time to drain is over")

// counted keeps n.calls. http.Server.Shutdown would not wait for WebSockets.
func (n *Node) counted(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.calls.Add(1)
		defer n.calls.Add(-1)
		if n.service.Readiness.Accepting() != nil && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close") // so that the next call finds another replica
		}
		next.ServeHTTP(w, r)
	})
}

// drain refuses new leases, and gives what is under way --drain-timeout to finish.
func (n *Node) drain() {
	ctx, cancel := context.WithTimeoutCause(context.Background(), n.drainTimeout, errDrainOver)
	defer cancel()
	n.service.Readiness.Drain()
	if n.worker {
		n.pool.Drain(ctx)
	}
	for (n.calls.Load() > 0 || n.service.Jobs.Performing()) && wait.Sleep(ctx, 50*time.Millisecond) {
	}
}
