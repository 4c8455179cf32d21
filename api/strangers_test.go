package api

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// watchedConn notes that it was closed.
type watchedConn struct {
	net.Conn
	closed atomic.Bool
}

func (*watchedConn) SetDeadline(time.Time) error { return nil }

func (c *watchedConn) Close() error {
	c.closed.Store(true)
	return nil
}

func TestABurstWaitsForRoomAndOnlyASilentConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &http.Server{}
		LimitStrangers(server)
		oldest := &watchedConn{}
		server.ConnContext(t.Context(), oldest)
		var newest context.Context
		for range maxStrangers - 1 {
			newest = server.ConnContext(t.Context(), &watchedConn{})
		}
		acceptOneMore := func() (waited time.Duration) {
			began := time.Now()
			server.ConnContext(t.Context(), &watchedConn{})
			synctest.Wait()
			return time.Since(began)
		}

		time.AfterFunc(time.Millisecond, func() { welcome(newest) })
		if waited := acceptOneMore(); oldest.closed.Load() || waited >= strangerGrace {
			t.Errorf("after a token had come: waited %s, and the oldest is closed: %t", waited, oldest.closed.Load())
		}
		if waited := acceptOneMore(); !oldest.closed.Load() || waited > strangerGrace {
			t.Errorf("with no token: waited %s, and the oldest is closed: %t", waited, oldest.closed.Load())
		}
	})
}
