// Package tunnel leads some ports of a lease's localhost to the machine of its caller, who dials out.
//
//	Chrome --> link --> Entry ==one WebSocket, through any API==> Serve --> the caller's localhost:PORT
//
// Each connection is a yamux stream. The lease begins it with the port, in two bytes, and the caller's end
// answers with one: connected, refused or not offered. Closing a stream ends it both ways.
package tunnel

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
)

// What the caller's end answers.
const (
	connected byte = iota
	refused
	notOffered
)

// MaxConnections bounds those that one lease has open through its tunnel. Each buffers up to 256 KiB.
const MaxConnections = 512

func muxConfig() *yamux.Config {
	c := yamux.DefaultConfig()
	c.LogOutput, c.AcceptBacklog = io.Discard, MaxConnections
	// Pings keep load balancers from closing a quiet tunnel, and may wait behind much data on a slow uplink.
	c.KeepAliveInterval, c.ConnectionWriteTimeout = 10*time.Second, 30*time.Second
	return c
}

// OverWebSocket makes a WebSocket the connection between a tunnel's ends.
func OverWebSocket(socket *websocket.Conn) io.ReadWriteCloser {
	return webSocket{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket}
}

type webSocket struct {
	net.Conn
	socket *websocket.Conn
}

// Close does not wait for a peer that may be gone.
func (w webSocket) Close() error {
	err := w.socket.CloseNow()
	_ = w.Conn.Close() // for its timers
	return err
}
