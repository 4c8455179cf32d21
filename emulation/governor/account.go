package governor

import (
	"time"

	"slowlane/emulation/governor/procfs"
)

const (
	// A busy thread runs for a quantum between pauses. It starts short, so that
	// a short task is paused before it ends, and grows with the work done since
	// the thread last slept, so that a long one is interrupted less often.
	minQuantum   = 500 * time.Microsecond
	maxQuantum   = 3 * time.Millisecond
	quantumShare = 16

	// minSwing keeps pauses long enough to be worth their cost at rates near 1.
	minSwing = 200 * time.Microsecond

	// maxCredit is how far a thread that was kept from a core may catch up.
	maxCredit = 100 * time.Millisecond

	// maxTick is the longest scheduler tick, by which CPU time can lag.
	maxTick = 10 * time.Millisecond

	// slack is lateness of the timer that is not worth another look.
	slack = 100 * time.Microsecond
)

// reading is one look at a thread.
type reading struct {
	procfs.Sched
	at       time.Duration // on the governor's clock
	runnable bool          // on a core or waiting for one
}

// account decides when one thread must pause. Each unit of CPU time adds rate
// units of debt, and wall time pays it off: running, paused or waiting for a
// core, which is why neighbours matter little.
//
// A busy thread swings evenly round zero, paused from +swing to -swing and
// running back up. Wherever in that cycle a task ends, it is as likely to have
// paid too much as too little.
type account struct {
	last   reading
	debt   time.Duration // for the CPU time in last; negative is credit
	unseen time.Duration // CPU time that the kernel has probably yet to report
	burst  time.Duration // CPU time since the thread last slept
	busy   bool          // it has work to do, though it may be paused
	onCore bool          // it has been given a core since it last slept or was paused
	paused bool
}

// update takes a reading and sets paused. It returns how soon the thread needs
// another look, or 0 if it is asleep and free.
func (a *account) update(r reading, rate float64) time.Duration {
	a.charge(r, rate)
	quantum := min(max(a.burst/quantumShare, minQuantum), maxQuantum)
	swing := max(scale(quantum, (rate-1)/2), minSwing)
	owed := a.debt + scale(a.unseen, rate)

	paid := -swing
	if !a.busy {
		paid = 0 // the task is over; only the next one can be kept waiting
	}
	if a.paused {
		a.paused = owed > paid+slack
	} else {
		a.paused = owed > swing-slack
	}
	switch {
	case a.paused && a.unseen > 0 && quantum == minQuantum:
		return swing // the pause makes the kernel report; a short task needs the true figure
	case a.paused:
		return owed - paid
	case a.busy:
		return min(max(scale(swing-owed, 1/(rate-1)), slack), quantum)
	}
	return 0
}

// charge books the time since the last reading.
func (a *account) charge(r reading, rate float64) {
	elapsed, used := r.at-a.last.at, r.CPU-a.last.CPU
	waited, switched := r.Wait-a.last.Wait, r.Slices != a.last.Slices
	a.last = r

	if !a.busy && !a.paused {
		// It woke at an unknown moment. The sleep before earns no credit: it
		// pays old debt, and wears old credit away. A task that blocks for a
		// moment thus keeps what it had paid ahead, and the next task gets none.
		awake := min(max(elapsed/2, used+waited), elapsed)
		if used == 0 && !r.runnable {
			awake = 0
		}
		if asleep := elapsed - awake; a.debt > 0 {
			a.debt = max(a.debt-asleep, 0)
		} else {
			a.debt = min(a.debt+asleep, 0)
		}
		elapsed = awake
	}
	a.debt = max(a.debt+scale(used, rate)-elapsed, -maxCredit)
	a.burst += used

	a.onCore = r.runnable && !a.paused && (a.onCore || switched)
	switch {
	case !a.onCore:
		a.unseen = 0
	case switched:
		a.unseen = min(max(a.unseen+elapsed-used-waited, 0), elapsed, maxTick)
	default:
		a.unseen = min(max(a.unseen+elapsed-used, 0), maxTick)
	}

	if !a.paused {
		a.busy = r.runnable
	}
	if !a.busy {
		a.burst = 0
	}
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
