package tunnel

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

const dialWithin = 10 * time.Second

// Serve is the caller's end. It connects one lease to the given ports of this machine's localhost, and to
// nothing else, whatever the farm asks for. It returns when conn or ctx has ended, and closes conn.
func Serve(ctx context.Context, conn io.ReadWriteCloser, ports []int) error {
	mux, err := yamux.Server(conn, muxConfig())
	if err != nil {
		return err
	}
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer mux.Close()
	for room := make(chan struct{}, MaxConnections); ; {
		stream, err := mux.AcceptStreamWithContext(ctx)
		if err != nil {
			return err
		}
		select {
		case room <- struct{}{}:
			streams.Go(func() {
				defer func() { <-room }()
				carry(ctx, stream, ports)
			})
		default:
			_ = stream.Close()
		}
	}
}

func carry(ctx context.Context, stream *yamux.Stream, ports []int) {
	defer stream.Close()
	var port uint16
	if binary.Read(stream, binary.BigEndian, &port) != nil {
		return
	}
	if !slices.Contains(ports, int(port)) {
		_, _ = stream.Write([]byte{notOffered})
		return
	}
	server, err := DialLocal(ctx, int(port))
	if err != nil {
		_, _ = stream.Write([]byte{refused})
		return
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	var up sync.WaitGroup
	defer up.Wait()
	up.Go(func() {
		_, _ = io.Copy(server, stream)
		_ = server.Close()
		_ = stream.SetWriteDeadline(time.Now()) // Nobody reads any more.
	})
	if _, err := stream.Write([]byte{connected}); err == nil {
		_, _ = io.Copy(stream, server)
	}
	_ = stream.Close()
}

// DialLocal connects to a port of this machine's localhost, whichever of IPv4 and IPv6 it listens on.
func DialLocal(ctx context.Context, port int) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: dialWithin}
	for _, host := range []string{"127.0.0.1", "::1"} {
		if conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(port))); err == nil {
			break
		}
	}
	return conn, err
}
