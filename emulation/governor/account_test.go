package governor

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/emulation/governor/procfs"
)

// machine simulates one thread under a kernel that reports CPU time only at
// ticks and context switches.
type machine struct {
	rate       float64
	tick, poll time.Duration
	turn, away time.Duration // neighbours take the core for away after each turn

	account
	now, lookAt time.Duration
	truth, told procfs.Sched
	running     bool
}

// run passes time until the thread has done work, and at least atLeast. It
// returns how long that took.
func (m *machine) run(work, atLeast time.Duration) time.Duration {
	const step = 10 * time.Microsecond
	start := m.now
	for ; work > 0 || m.now-start < atLeast; m.now += step {
		wants := work > 0 && !m.paused
		runs := wants && (m.away == 0 || m.now%(m.turn+m.away) < m.turn)
		if runs && !m.running {
			m.truth.Slices++
		}
		if runs != m.running || runs && m.now%m.tick == 0 {
			m.told = m.truth
		}
		m.running = runs
		if runs {
			m.truth.CPU += step
			work -= step
		} else if wants {
			m.truth.Wait += step
		}
		if m.now >= m.lookAt {
			due := m.update(reading{Sched: m.told, at: m.now, runnable: wants}, m.rate)
			if due == 0 {
				due = m.poll
			}
			m.lookAt = m.now + due
		}
	}
	return m.now - start
}

func drawMachine(t *rapid.T) *machine {
	return &machine{
		rate: rapid.Float64Range(1.1, 20).Draw(t, "rate"),
		tick: rapid.SampledFrom([]time.Duration{1, 4, 10}).Draw(t, "tick") * time.Millisecond,
		poll: time.Millisecond,
	}
}

func drawTime(t *rapid.T, label string, from, to time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(from.Microseconds(), to.Microseconds()).Draw(t, label)) * time.Microsecond
}

func wantRate(t *rapid.T, m *machine, took, work time.Duration, tolerance float64) {
	if got := float64(took) / float64(work); math.Abs(got/m.rate-1) > tolerance {
		t.Fatalf("%v of work was slowed %.2f times, want %.2f", work, got, m.rate)
	}
}

func TestLongTaskTakesRateTimesItsWorkAfterAnySleep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMachine(t)
		m.run(0, drawTime(t, "sleep", 0, time.Second))
		work := drawTime(t, "work", 30*time.Millisecond, 200*time.Millisecond)
		wantRate(t, m, m.run(work, 0), work, 0.05)
	})
}

func TestTasksShorterThanATickAreSlowed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMachine(t)
		work := drawTime(t, "work", 2*time.Millisecond, 4*time.Millisecond)
		const tasks = 40
		var took time.Duration
		for i := range time.Duration(tasks) {
			m.run(0, 50*time.Millisecond+i*130*time.Microsecond)
			took += m.run(work, 0)
		}
		wantRate(t, m, took/tasks, work, 0.12)
	})
}

func TestWaitingForACorePaysDebt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMachine(t)
		m.rate = max(m.rate, 4)
		m.turn = drawTime(t, "turn", time.Millisecond, 8*time.Millisecond)
		m.away = drawTime(t, "away", time.Millisecond, 2*m.turn)
		const work = 300 * time.Millisecond
		wantRate(t, m, m.run(work, 0), work, 0.05)
	})
}

func TestSleepingThreadEndsUpFree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMachine(t)
		for range rapid.IntRange(1, 20).Draw(t, "tasks") {
			m.run(drawTime(t, "work", 0, 5*time.Millisecond), drawTime(t, "gap", 0, 5*time.Millisecond))
		}
		m.run(0, 200*time.Millisecond)
		if m.paused || m.debt != 0 {
			t.Fatalf("after a long sleep: paused %v, debt %v", m.paused, m.debt)
		}
	})
}
