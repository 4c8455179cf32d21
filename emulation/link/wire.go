package link

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// wire is the bottleneck of one direction. It carries one segment at a time,
// always from the flow that has had the fewest bytes (start-time fair queueing).
type wire struct {
	id uint64 // tells the jitter of the two directions apart

	mu     sync.Mutex // also guards the wire's flows
	lane   lane
	flows  []*flow
	opened uint64    // flows opened under this lane; numbers their jitter
	free   time.Time // when the segment last sent has left
	served int64     // the fair queue's clock, in bytes
	held   int       // bytes in all flows
	timer  *time.Timer
}

func (w *wire) open() *flow {
	f := &flow{
		wire:   w,
		room:   make(chan struct{}, 1),
		due:    make(chan struct{}, 1),
		window: window{credit: initialWindow},
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seed(f)
	w.flows = append(w.flows, f)
	return f
}

func (w *wire) seed(f *flow) {
	w.opened++
	f.rand = rand.New(rand.NewPCG(uint64(w.lane.seed), w.opened<<1|w.id))
}

// remove drops f and all that it holds.
func (w *wire) remove(f *flow) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flows = slices.DeleteFunc(w.flows, func(g *flow) bool { return g == f })
	w.held -= f.held
	w.advance(time.Now())
}

// set changes the lane. Bytes under way arrive no later than the new one would
// bring them, so that leaving a very slow link takes effect at once.
func (w *wire) set(l lane) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l == w.lane {
		return
	}
	now := time.Now()
	w.advance(now)
	w.lane, w.free, w.opened = l, now, 0
	for _, f := range w.flows {
		w.seed(f)
		f.hasten(now.Add(l.maxDelay()))
		f.window.hasten(now.Add(l.rtt))
		signal(f.room)
	}
	w.advance(now)
}

// advance sends every segment whose turn has come by now, and sets the timer
// for the next. The caller holds mu.
func (w *wire) advance(now time.Time) {
	for {
		f, start := w.next()
		switch {
		case f == nil:
			if w.timer != nil {
				w.timer.Stop()
			}
			return
		case !start.After(now):
			w.send(f, start)
		case w.timer == nil:
			w.timer = time.AfterFunc(start.Sub(now), w.tick)
			return
		default:
			w.timer.Reset(start.Sub(now))
			return
		}
	}
}

func (w *wire) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.advance(time.Now())
}

// next returns the flow whose turn is next, and when, or nil if none waits.
func (w *wire) next() (next *flow, start time.Time) {
	for _, f := range w.flows {
		if len(f.waiting) == 0 {
			continue
		}
		t := later(w.free, f.waiting[0].at)
		if f.waiting[0].end == nil {
			t = f.window.opens(t)
		}
		if next == nil || t.Before(start) || t.Equal(start) && f.served < next.served {
			next, start = f, t
		}
	}
	return next, start
}

// send moves one segment of f from waiting to flying.
func (w *wire) send(f *flow, start time.Time) {
	seg := f.take(min(w.lane.quantum(), f.window.room(start)))
	n := len(seg.data)
	w.free = start.Add(w.lane.airtime(n))
	// A flow that was idle has saved up nothing.
	w.served = max(w.served, f.served)
	f.served = w.served + int64(n)
	if n > 0 {
		f.window.sent(n, w.free.Add(w.lane.rtt))
	}
	seg.at = w.free.Add(w.lane.delay(f.rand))
	f.fly(seg)
}
