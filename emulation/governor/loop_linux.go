package governor

import (
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"slowlane/emulation/governor/procfs"
)

const (
	// Sleeping threads are looked at every activePoll, and every idlePoll once
	// all have slept for idleAfter. A task is charged from its start either way,
	// but one that fits between two looks can only delay the next.
	activePoll = time.Millisecond
	idlePoll   = 3 * time.Millisecond
	idleAfter  = 30 * time.Millisecond
	maxSleep   = 8 * time.Millisecond

	// A goroutine that has not yielded for 10 ms sets Go's monitor thread polling
	// every 20 µs, which costs more than all the governor's own work.
	yieldEvery = 9 * time.Millisecond

	// New renderers and threads are looked for every activeScan, and every
	// idleScan once all have slept for idleScanAfter.
	activeScan    = 20 * time.Millisecond
	idleScan      = 100 * time.Millisecond
	idleScanAfter = 2 * time.Second

	// releaseWait bounds the wait for threads to be released at the end.
	releaseWait = 2 * time.Second
)

// Available returns nil where the governor can run, and otherwise says why not.
func Available() error {
	if err := procfs.Available(); err != nil {
		return fmt.Errorf("the governor cannot run: %w", err)
	}
	return nil
}

// loop is a governor at work, from a rate above 1 until the rate is 1 again.
type loop struct {
	// Fixed after construction.
	log   *slog.Logger
	epoch time.Time
	done  chan struct{}

	// Guarded by mu.
	mu                  sync.Mutex
	rate                float64
	stopping            bool
	renderers           map[int]*renderer
	family              procfs.Family
	activeAt, scannedAt time.Duration
}

func startLoop(chromePID int, rate float64, log *slog.Logger) *loop {
	l := &loop{
		family: procfs.Family{Root: chromePID}, log: log, rate: rate,
		epoch: time.Now(), done: make(chan struct{}), renderers: map[int]*renderer{},
	}
	l.rescan()
	go l.run()
	return l
}

func (l *loop) now() time.Duration { return time.Since(l.epoch) }

func (l *loop) setRate(rate float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.renderers {
		for _, t := range r.threads {
			t.debt = scale(t.debt, min((rate-1)/(l.rate-1), 1))
		}
	}
	l.rate, l.activeAt = rate, l.now()
}

func (l *loop) rescan() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scan(l.family.Walk(), true)
	l.activeAt = l.now()
}

func (l *loop) stop() {
	l.mu.Lock()
	l.stopping = true
	l.mu.Unlock()
	select {
	case <-l.done:
	case <-time.After(releaseWait):
		l.log.Warn("a thread is stuck in the kernel; the governor releases it as soon as it returns")
	}
}

func (l *loop) run() {
	defer close(l.done)
	// The tracer of a paused thread is this OS thread, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setSlice(100 * time.Microsecond)
	defer setSlice(0)
	defer l.releaseAll()
	for yielded := l.now(); ; {
		next, ok := l.step()
		if !ok {
			return
		}
		if now := l.now(); next-yielded > yieldEvery {
			runtime.Gosched()
			yielded = now
		}
		pause := unix.NsecToTimespec(int64(max(next-l.now(), 0)))
		_ = unix.Nanosleep(&pause, nil) // a signal only brings the next look forward
	}
}

// step looks at every thread once, and returns the time of the next step.
func (l *loop) step() (time.Duration, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopping {
		return 0, false
	}
	now, poll, scanEvery := l.now(), activePoll, activeScan
	if now-l.activeAt > idleAfter {
		poll = idlePoll
	}
	if now-l.activeAt > idleScanAfter {
		scanEvery = idleScan
	}
	sleep := maxSleep
	for pid, r := range l.renderers {
		next, active := r.look(now, poll, l.rate)
		sleep = min(sleep, next)
		if active {
			l.activeAt = now
		}
		if len(r.threads) == 0 {
			r.close()
			delete(l.renderers, pid)
		}
	}
	if now-l.scannedAt >= scanEvery {
		l.scan(l.family.Look())
	}
	return now + sleep, true
}

// scan adds the new renderers among processes, and the new threads of all.
func (l *loop) scan(processes []procfs.Process, thorough bool) {
	for _, p := range processes {
		if p.Kind == procfs.Renderer && l.renderers[p.PID] == nil {
			l.renderers[p.PID] = &renderer{pid: p.PID, log: l.log}
		}
	}
	l.scannedAt = l.now()
	for _, r := range l.renderers {
		r.findThreads(l.scannedAt, thorough)
	}
}

// releaseAll returns when every thread is free.
func (l *loop) releaseAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for wait := retryRelease; ; wait = min(2*wait, maxSleep) {
		for pid, r := range l.renderers {
			if r.release() {
				r.close()
				delete(l.renderers, pid)
			}
		}
		if len(l.renderers) == 0 {
			return
		}
		time.Sleep(wait)
	}
}

// setSlice asks for short time slices for the calling OS thread, or for the
// usual ones if d is 0. From Linux 6.12 such a thread gets a busy core sooner,
// though no larger share of it. Older kernels ignore the request.
func setSlice(d time.Duration) {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(d) //nolint:gosec // never negative
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}
