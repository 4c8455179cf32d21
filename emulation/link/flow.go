package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"
)

// A flow's read buffer starts small, since most connections idle, and doubles
// whenever a read fills it.
const (
	minRead = 2 << 10
	maxRead = 64 << 10
)

// segment is a run of bytes, or the end of the stream.
type segment struct {
	data []byte
	end  error     // io.EOF, or why reading failed
	at   time.Time // while waiting, when it was read; while flying, when it is due
}

// flow is one direction of one connection.
type flow struct {
	wire   *wire
	detour time.Duration // see Route
	room   chan struct{} // wakes the reader
	due    chan struct{} // wakes the writer

	// Guarded by wire.mu.
	waiting []segment
	flying  []segment // written strictly in order, so jitter cannot reorder them
	queued  int       // bytes waiting
	held    int       // bytes waiting, flying or being written
	served  int64
	window  window
	rand    *rand.Rand
}

// errUndeliverable means that a flow's destination takes no more.
var errUndeliverable = errors.New("the destination is closed")

// carry copies src to dst across the wire, and reports each write to count. It
// returns io.EOF or src's error once all bytes before it are delivered,
// errUndeliverable, or the error of ctx. To end it, cancel ctx and close dst.
func (w *wire) carry(ctx context.Context, dst io.Writer, src net.Conn, detour time.Duration, count func(int)) error {
	f := w.open(detour)
	defer w.remove(f)
	write := func(b []byte) error {
		n, err := dst.Write(b)
		count(n)
		if err != nil {
			return errUndeliverable
		}
		return nil
	}

	ctx, cancel := context.WithCancelCause(ctx)
	var reader sync.WaitGroup
	reader.Go(func() {
		if err := f.read(ctx, src, write); err != nil {
			cancel(err)
		}
	})
	err := f.deliver(ctx, write)
	cancel(nil)
	_ = src.SetReadDeadline(time.Now()) // Fails only if src is closed, which ends a read too.
	reader.Wait()
	return err
}

// read queues what src sends, up to and including its end. On an unshaped wire
// it writes the bytes itself.
func (f *flow) read(ctx context.Context, src io.Reader, write func([]byte) error) error {
	buf := make([]byte, minRead)
	for {
		for f.full() {
			select {
			case <-f.room:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		n, end := src.Read(buf)
		if n > 0 && !f.queue(buf[:n], nil) {
			if err := write(buf[:n]); err != nil {
				return err
			}
		}
		if end != nil {
			f.queue(nil, end)
			return nil
		}
		if n == len(buf) && n < maxRead {
			buf = make([]byte, 2*n)
		}
	}
}

func (f *flow) full() bool {
	w := f.wire
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.held == 0 {
		return false
	}
	// An unshaped flow drains first, to get back on the fast path.
	return !w.lane.shaped() || f.queued >= w.lane.waitLimit() || f.held >= w.lane.holdLimit() ||
		w.held >= maxWireBytes || len(f.waiting)+len(f.flying) >= maxSegments
}

// queue puts a copy of data, or the end, in line for the wire. It returns false
// if data has nothing to wait for and the caller is to write it.
func (f *flow) queue(data []byte, end error) bool {
	w := f.wire
	w.mu.Lock()
	defer w.mu.Unlock()
	if end == nil && f.held == 0 && !w.lane.shaped() {
		f.window.grow(len(data))
		return false
	}
	now := time.Now()
	f.waiting = append(f.waiting, segment{bytes.Clone(data), end, now})
	f.queued += len(data)
	f.held += len(data)
	w.held += len(data)
	w.advance(now)
	return true
}

// take removes up to n bytes, or the end, from the head of the line.
func (f *flow) take(n int) segment {
	seg := f.waiting[0]
	if len(seg.data) > n {
		seg.data, f.waiting[0].data = seg.data[:n], seg.data[n:]
	} else {
		f.waiting[0] = segment{}
		f.waiting = f.waiting[1:]
	}
	f.queued -= len(seg.data)
	if f.queued < f.wire.lane.waitLimit() {
		signal(f.room)
	}
	return seg
}

func (f *flow) fly(seg segment) {
	f.flying = append(f.flying, seg)
	if len(f.flying) == 1 {
		signal(f.due)
	}
}

// hasten makes every flying segment due by t.
func (f *flow) hasten(t time.Time) {
	for i := range f.flying {
		f.flying[i].at = earlier(f.flying[i].at, t)
	}
	signal(f.due)
}

// deliver writes each segment when it is due, and returns the stream's end.
func (f *flow) deliver(ctx context.Context, write func([]byte) error) error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		seg, wait, last := f.land()
		switch {
		case seg.at.IsZero():
			timer.Stop()
		case wait <= 0 && seg.end != nil:
			return seg.end
		case wait <= 0:
			if err := write(seg.data); err != nil {
				return err
			}
			f.release(len(seg.data))
			continue
		case !last:
			timer.Reset(wait)
		// The peer may be waiting to answer the last one, so it must be on time.
		case wait > f.wire.slack:
			timer.Reset(wait - f.wire.slack)
		default:
			nap(wait)
			continue
		}
		select {
		case <-timer.C:
		case <-f.due:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// land returns the first flying segment, if any, how long until it is due, and
// whether the flow holds no bytes behind it. It removes a segment that is due.
func (f *flow) land() (seg segment, wait time.Duration, last bool) {
	f.wire.mu.Lock()
	defer f.wire.mu.Unlock()
	if len(f.flying) == 0 {
		return segment{}, 0, false
	}
	seg = f.flying[0]
	if wait = time.Until(seg.at); wait <= 0 {
		f.flying[0] = segment{}
		f.flying = f.flying[1:]
	}
	return seg, wait, f.held == len(seg.data)
}

func (f *flow) release(n int) {
	f.wire.mu.Lock()
	defer f.wire.mu.Unlock()
	f.held -= n
	f.wire.held -= n
	signal(f.room)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
