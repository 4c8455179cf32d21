package link

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// slipBytes is the largest message that, within its flow's share, goes beside
// the segment on the wire instead of after it, as it would if the link were
// shared byte by byte. The next segment makes up its time.
const slipBytes = 128

// wire is the bottleneck of one direction. It carries one segment at a time,
// always from the flow that will then have had the fewest bytes (fair queueing).
type wire struct {
	// Fixed after construction.
	id    uint64        // tells the jitter of the two directions apart
	slack time.Duration // how late timers may fire

	mu     sync.Mutex // also guards the wire's flows
	lane   lane
	flows  []*flow
	opened uint64    // flows opened under this lane; numbers their jitter
	busy   time.Time // when the last segment began to leave
	free   time.Time // when all that was sent has left
	served int64     // the fair queue's clock, in bytes
	held   int       // bytes in all flows
	timer  *time.Timer
}

func (w *wire) open(detour time.Duration) *flow {
	f := &flow{
		wire:   w,
		detour: detour,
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
	w.lane, w.busy, w.free, w.opened = l, now, now, 0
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
	var least int64
	quantum := w.lane.quantum()
	for _, f := range w.flows {
		if len(f.waiting) == 0 {
			continue
		}
		head := f.waiting[0]
		finish := w.standing(f, quantum) + int64(min(len(head.data), quantum))
		t := later(head.at, w.free)
		if len(head.data) <= slipBytes && finish <= w.served {
			t = later(head.at, w.busy)
		}
		if head.end == nil {
			t = f.window.opens(t)
		}
		if next == nil || t.Before(start) || t.Equal(start) && finish < least {
			next, start, least = f, t, finish
		}
	}
	return next, start
}

// standing is how many bytes f counts as having had. By idling, a flow saves up
// one turn at most.
func (w *wire) standing(f *flow, quantum int) int64 {
	return max(f.served, w.served-int64(quantum))
}

// send moves one segment of f from waiting to flying.
func (w *wire) send(f *flow, start time.Time) {
	quantum := w.lane.quantum()
	seg := f.take(min(quantum, f.window.room(start)))
	n := len(seg.data)
	airtime := w.lane.airtime(n)
	w.busy, w.free = start, later(start, w.free).Add(airtime)
	standing := w.standing(f, quantum)
	w.served, f.served = max(w.served, standing), standing+int64(n)
	if n > 0 {
		f.window.sent(n, start.Add(airtime+w.lane.rtt))
	}
	seg.at = start.Add(airtime + max(0, w.lane.delay(f.rand)-f.detour/2))
	f.fly(seg)
}
