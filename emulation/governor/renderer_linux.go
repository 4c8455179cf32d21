package governor

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"slowlane/emulation/governor/procfs"
)

const (
	// maxThreads bounds the governed threads of one renderer.
	maxThreads = 512

	// namingTime is how long a new thread usually takes at most to name itself.
	namingTime = 200 * time.Millisecond

	// retryRelease is the wait for a thread that could not be released yet.
	retryRelease = 250 * time.Microsecond
)

// renderer is a governed process.
type renderer struct {
	pid     int
	log     *slog.Logger
	threads []*thread
	seen    map[int]time.Duration // when each thread, governed or not, was first seen
	whole   *processBrake         // nil while single threads can be paused
	// stirred says that one of threads has run or ended since seen was listed.
	stirred bool
}

// thread is a governed thread.
type thread struct {
	*procfs.Thread
	account
	held  brake // nil while the thread is free
	ended bool
}

// findThreads starts to govern new threads that run scripts. Unless told to be thorough, it lists them
// only if a script has run or their number has changed, and reads the names of young ones only.
func (r *renderer) findThreads(now time.Duration, thorough bool) {
	if thorough || r.stirred || procfs.ThreadCount(r.pid) != len(r.seen) {
		r.stirred = false
		seen := make(map[int]time.Duration, len(r.seen))
		for _, tid := range procfs.Threads(r.pid) {
			since, known := r.seen[tid]
			if !known {
				since = now
			}
			seen[tid] = since
		}
		r.seen = seen
	}
	for tid, since := range r.seen {
		if !thorough && now-since > namingTime || slices.ContainsFunc(r.threads, func(t *thread) bool { return t.TID == tid }) {
			continue
		}
		if len(r.threads) < maxThreads && procfs.RunsScripts(r.pid, tid) {
			r.add(tid, now)
		}
	}
}

func (r *renderer) add(tid int, now time.Duration) {
	files, err := procfs.OpenThread(r.pid, tid)
	if err != nil {
		if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ESRCH) {
			r.log.Warn("the governor cannot watch a thread", "pid", r.pid, "tid", tid, "error", err)
		}
		return
	}
	sched, _ := files.Sched() // if it has ended, the first look drops it
	t := &thread{Thread: files}
	t.last = reading{Sched: sched, at: now}
	t.last.Slices-- // it may be on a core already
	r.threads = append(r.threads, t)
}

// look reads each thread and pauses or releases it. It returns how soon to look
// again, and whether any thread is at work. Sleeping ones are looked at every poll.
func (r *renderer) look(now, poll time.Duration, rate float64) (next time.Duration, active bool) {
	next = maxSleep
	for _, t := range r.threads {
		var due time.Duration
		reading, ok := t.read(now, r.whole != nil && r.whole.holds > 0)
		r.stirred = r.stirred || reading.Sched != t.last.Sched
		if ok {
			due = t.update(reading, rate)
		} else {
			t.ended, t.paused = true, false
		}
		switch {
		case t.paused && t.held == nil:
			r.hold(t)
		case !t.paused && !t.release():
			due = retryRelease
		}
		if due == 0 {
			due = poll
		} else {
			active = true
		}
		next = min(next, due)
	}
	r.threads = slices.DeleteFunc(r.threads, func(t *thread) bool {
		if t.ended && t.held == nil {
			t.Close()
			return true
		}
		return false
	})
	return next, active
}

// read fails if the thread has ended. In a stopped process a thread's state says
// nothing of whether it has work, so it is taken to be as before.
func (t *thread) read(now time.Duration, processStopped bool) (reading, bool) {
	sched, err := t.Sched()
	if err != nil {
		return reading{}, false
	}
	r := reading{Sched: sched, at: now}
	if t.paused || !t.busy && sched == t.last.Sched {
		return r, true
	}
	state, err := t.State()
	r.runnable = state == 'R' || state == 't' || processStopped && t.busy
	return r, err == nil && state != 'Z' && state != 'X'
}

func (r *renderer) hold(t *thread) {
	if r.whole == nil {
		b := threadBrake{t.TID}
		err := b.hold()
		if err == nil {
			t.held = b
			return
		}
		if state, gone := t.State(); gone != nil || state == 'Z' || state == 'X' {
			t.paused = false
			return
		}
		r.log.Info("ptrace is refused, so the governor stops this renderer as a whole", "pid", r.pid, "error", err)
		if r.whole, err = newProcessBrake(r.pid); err != nil {
			r.log.Warn("the governor cannot stop a renderer safely", "pid", r.pid, "error", err)
		}
	}
	if r.whole != nil && r.whole.hold() == nil {
		t.held = r.whole
		return
	}
	r.log.Warn("the governor cannot pause a thread", "pid", r.pid, "tid", t.TID)
	t.ended, t.paused = true, false
}

// release reports whether the thread is free.
func (t *thread) release() bool {
	if t.held != nil && t.held.release() {
		t.held = nil
	}
	return t.held == nil
}

// release reports whether all of the renderer's threads are free.
func (r *renderer) release() bool {
	free := true
	for _, t := range r.threads {
		free = t.release() && free
	}
	return free
}

func (r *renderer) close() {
	for _, t := range r.threads {
		t.Close()
	}
	if r.whole != nil {
		r.whole.close()
	}
}
