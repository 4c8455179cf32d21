package replay

import (
	"bytes"
	"context"
	"crypto/sha1" //nolint:gosec // RFC 6455 names it
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/gobwas/ws"

	"slowlane/farm"
	"slowlane/internal/wait"
)

// tappedSocket records the messages of a WebSocket as they pass.
type tappedSocket struct {
	io.ReadWriteCloser
	received, sent frames
}

func (r *Recorder) tapSocket(e *Entry, socket io.ReadWriteCloser) *tappedSocket {
	opened := time.Now()
	return &tappedSocket{socket, frames{to: r, entry: e, opened: opened}, frames{to: r, entry: e, opened: opened, byPage: true}}
}

func (s *tappedSocket) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	s.received.add(p[:n])
	return n, err
}

func (s *tappedSocket) Write(p []byte) (int, error) {
	s.sent.add(p)
	return s.ReadWriteCloser.Write(p)
}

// frames turns the bytes of one direction into messages.
type frames struct {
	to     *Recorder
	entry  *Entry
	opened time.Time
	byPage bool

	unread  []byte
	message Message
}

func (f *frames) add(p []byte) {
	f.to.keep(len(p), func() {
		f.unread = append(f.unread, p...)
		for f.takeFrame() {
		}
	})
}

// takeFrame reports false while the next frame is not whole.
func (f *frames) takeFrame() bool {
	r := bytes.NewReader(f.unread)
	h, err := ws.ReadHeader(r)
	if err != nil || h.Length > int64(r.Len()) {
		return false
	}
	payload := f.unread[len(f.unread)-r.Len():][:h.Length]
	f.unread = f.unread[len(f.unread)-r.Len()+len(payload):]
	if h.OpCode.IsControl() {
		return true
	}
	if h.Masked {
		ws.Cipher(payload, h.Mask, 0)
	}
	m := &f.message
	m.Binary, m.Data = m.Binary || h.OpCode == ws.OpBinary, append(m.Data, payload...)
	if h.Fin {
		m.Sent, m.AtMS = f.byPage, millisSince(f.opened)
		f.entry.Messages, *m = append(f.entry.Messages, *m), Message{}
		f.to.bytes += markBytes
	}
	return true
}

// acceptSocket answers a handshake, and returns the browser's end. What the server sent follows, each message
// once the page has sent as many as it had by then, and as long after the one before.
func acceptSocket(req *http.Request, e *Entry, answer http.Header) io.ReadWriteCloser {
	sum := sha1.Sum([]byte(req.Header.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11")) //nolint:gosec // see above
	answer.Set("Sec-WebSocket-Accept", base64.StdEncoding.EncodeToString(sum[:]))
	answer.Set("Connection", "Upgrade")
	answer.Set("Upgrade", "websocket")
	answer.Del("Sec-WebSocket-Extensions")

	theirs, ours := net.Pipe()
	ctx, closed := context.WithCancel(req.Context())
	heard := make(chan struct{}, len(e.Messages))
	// Both end when the browser's end is closed.
	go func() {
		defer closed()
		defer ours.Close()
		hearMessages(ours, heard)
	}()
	go speak(ctx, ours, e.Messages, heard)
	return theirs
}

func hearMessages(conn net.Conn, heard chan<- struct{}) {
	for {
		h, err := ws.ReadHeader(conn)
		if err == nil {
			_, err = io.CopyN(io.Discard, conn, h.Length)
		}
		switch {
		case err != nil:
			return
		case h.OpCode == ws.OpClose:
			_, _ = conn.Write(ws.CompiledCloseNormalClosure)
			return
		case h.Fin && !h.OpCode.IsControl() && len(heard) < cap(heard):
			heard <- struct{}{}
		}
	}
}

func speak(ctx context.Context, conn net.Conn, messages []Message, heard <-chan struct{}) {
	zero := time.Now()
	for _, m := range messages {
		if m.Sent {
			select {
			case <-heard:
				zero = time.Now().Add(-farm.Millis(m.AtMS))
				continue
			case <-ctx.Done():
				return
			}
		}
		frame := ws.NewTextFrame(m.Data)
		if m.Binary {
			frame = ws.NewBinaryFrame(m.Data)
		}
		if !wait.Sleep(ctx, time.Until(zero.Add(farm.Millis(m.AtMS)))) {
			return
		}
		if _, err := conn.Write(ws.MustCompileFrame(frame)); err != nil {
			return
		}
	}
}
