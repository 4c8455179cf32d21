package link

import "time"

const (
	// initialWindow is what a new connection may send before its first
	// acknowledgement: ten segments, as in RFC 6928.
	initialWindow = 10 * mss
	maxCredit     = 1 << 30
)

// SlowStartBytes returns how much a new connection has sent by the time it fills
// a link of this rate, in bytes per second, and round trip.
func SlowStartBytes(rate float64, rtt time.Duration) int {
	sent := 0
	for size := initialWindow; float64(size) < min(rate*rtt.Seconds()+mss, maxFlowBytes); size *= 2 {
		sent += size
	}
	return sent
}

// window is TCP's slow start: each acknowledged byte lets two more go, so a
// flow doubles its pace every round trip. Nothing is lost, so it never shrinks.
type window struct {
	credit int   // bytes that may be sent now
	acks   []ack // on their way back, earliest first
}

type ack struct {
	at time.Time
	n  int
}

// opens returns the first time from t on at which a byte may be sent.
func (w *window) opens(t time.Time) time.Time {
	if w.credit > 0 {
		return t
	}
	return later(t, w.acks[0].at)
}

// room returns how many bytes may be sent at t.
func (w *window) room(t time.Time) int {
	for len(w.acks) > 0 && !w.acks[0].at.After(t) {
		w.grow(2 * w.acks[0].n)
		w.acks = w.acks[1:]
	}
	return w.credit
}

// sent notes n bytes whose acknowledgement comes back at acked.
func (w *window) sent(n int, acked time.Time) {
	w.credit -= n
	w.acks = append(w.acks, ack{acked, n})
}

func (w *window) grow(n int) { w.credit = min(w.credit+n, maxCredit) }

// hasten brings every acknowledgement back by t.
func (w *window) hasten(t time.Time) {
	for i := range w.acks {
		w.acks[i].at = earlier(w.acks[i].at, t)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}
