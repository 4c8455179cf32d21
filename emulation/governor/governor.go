// Package governor slows the pages of one Chrome by pausing their threads.
//
// It reads the CPU time of the main and worker threads of every renderer, and
// pauses a thread until the wall clock has caught up with rate times that. A
// paused thread leaves its core to others, and time spent waiting for a core
// counts as a pause, so the slowdown holds on a shared machine.
//
// It needs Linux and no privilege, but must run in an ancestor of Chrome. That holds
// for a sandboxed renderer in a container with no capabilities too.
package governor

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
)

// MaxRate is the highest rate that SetRate takes.
const MaxRate = 100

// Governor governs the renderers of one Chrome. Its methods may be called from
// any goroutine.
type Governor struct {
	chromePID int
	log       *slog.Logger

	mu     sync.Mutex
	loop   *loop // nil at rate 1
	closed bool
}

// New returns a governor, at rate 1, for every renderer that descends from
// chromePID. At rate 1 it has no goroutine and no open file.
func New(chromePID int, log *slog.Logger) *Governor {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Governor{chromePID: chromePID, log: log}
}

// SetRate sets the slowdown, which is in force when it returns. Rate 1 resumes
// every thread.
func (g *Governor) SetRate(rate float64) error {
	if !(rate >= 1 && rate <= MaxRate) {
		return fmt.Errorf("the governor's rate must be from 1 to %d, not %v", MaxRate, rate)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case rate == 1:
		g.stop()
	case g.closed:
		return errors.New("the governor is closed")
	case g.loop != nil:
		g.loop.setRate(rate)
	default:
		if err := Available(); err != nil {
			return err
		}
		g.loop = startLoop(g.chromePID, rate, g.log)
	}
	return nil
}

// Rescan looks for new renderers and worker threads, and charges them from the
// moment it returns. Call it while a new target is still paused. Without it they
// are found some milliseconds after they start.
func (g *Governor) Rescan() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.loop != nil {
		g.loop.rescan()
	}
}

// Close resumes every thread and ends the governor.
func (g *Governor) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.stop()
	return nil
}

func (g *Governor) stop() {
	if g.loop != nil {
		g.loop.stop()
		g.loop = nil
	}
}
