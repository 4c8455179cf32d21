package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"slowlane/emulation/egress"
	"slowlane/emulation/link"
)

// maxDoorConnections is above the 256 sockets and as many WebSockets that Chrome keeps.
const maxDoorConnections = 1024

// door is the one way out of a branch's context: two ports that lead to the lease's proxy.
// Chrome sends WebSockets to the second, which tells them from other traffic even under TLS.
type door struct {
	// Fixed after construction.
	proxy        string
	web, sockets net.Listener
	admit        func(hostPort string) bool // judges a WebSocket
	unclaim      func()
	life         context.Context
	// shut cuts every connection and refuses new ones. The ports stay taken until close.
	shut context.CancelFunc

	bytes   atomic.Int64
	open    atomic.Int32
	running sync.WaitGroup
}

func newDoor(proxy string, admit func(string) bool) (d *door, err error) {
	d = &door{proxy: proxy, admit: admit}
	var config net.ListenConfig
	if d.web, err = config.Listen(context.Background(), "tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	if d.sockets, err = config.Listen(context.Background(), "tcp", "127.0.0.1:0"); err != nil {
		return nil, errors.Join(err, d.web.Close())
	}
	// No page may use them as a proxy, as none may the lease's own.
	if d.unclaim, err = egress.Claim(egress.Leases, d.web.Addr().String(), d.sockets.Addr().String()); err != nil {
		return nil, errors.Join(err, d.web.Close(), d.sockets.Close())
	}
	d.life, d.shut = context.WithCancel(context.Background())
	d.running.Go(func() { d.accept(d.web) })
	d.running.Go(func() { d.accept(d.sockets) })
	return d, nil
}

// rules are the context's proxy rules. "socks=" is for every other scheme, and WebSockets prefer it.
func (d *door) rules() string {
	return fmt.Sprintf("http=socks5://%[1]s;https=socks5://%[1]s;socks=socks5://%s", d.web.Addr(), d.sockets.Addr())
}

func (d *door) close() {
	d.shut()
	_, _ = d.web.Close(), d.sockets.Close()
	d.running.Wait()
	d.unclaim()
}

func (d *door) accept(l net.Listener) {
	for {
		c, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // Most likely out of file descriptors, which passes.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		d.running.Go(func() {
			defer c.Close()
			defer d.open.Add(-1)
			if d.open.Add(1) <= maxDoorConnections && d.life.Err() == nil {
				d.carry(c, l == d.sockets)
			}
		})
	}
}

// reset closes c so that its peer cannot take half a reply for the whole.
func reset(c net.Conn) {
	_ = c.(*net.TCPConn).SetLinger(0)
	_ = c.Close()
}

func (d *door) carry(client net.Conn, socket bool) {
	defer context.AfterFunc(d.life, func() { reset(client) })()
	var handshake []byte
	if socket {
		var admitted bool
		if handshake, admitted = d.admitSocket(client); !admitted {
			return
		}
	}
	server, err := new(net.Dialer).DialContext(d.life, "tcp", d.proxy)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(d.life, func() { reset(server) })()
	if socket {
		// The client has had its answer to the greeting.
		_, err := server.Write(handshake)
		if _, readErr := io.ReadFull(server, make([]byte, 2)); err != nil || readErr != nil {
			return
		}
	}
	pump := func(to, from net.Conn) {
		if _, err := io.Copy(meter{to, d}, struct{ io.Reader }{from}); err != nil {
			reset(to)
			reset(from)
			return
		}
		_ = to.(*net.TCPConn).CloseWrite()
	}
	var up sync.WaitGroup
	up.Go(func() { pump(server, client) })
	pump(client, server)
	up.Wait()
}

// admitSocket reads where a WebSocket wants to go. If it may, it returns all that the client has sent.
func (d *door) admitSocket(client io.ReadWriter) (handshake []byte, admitted bool) {
	var sent bytes.Buffer
	to, err := link.ReadConnect(struct {
		io.Reader
		io.Writer
	}{io.TeeReader(client, &sent), client})
	return sent.Bytes(), err == nil && d.admit(to)
}

// meter counts what passes, and lets nothing pass from the moment that the door is shut.
type meter struct {
	to   io.Writer
	door *door
}

func (m meter) Write(p []byte) (int, error) {
	if err := m.door.life.Err(); err != nil {
		return 0, err
	}
	m.door.bytes.Add(int64(len(p)))
	return m.to.Write(p)
}
