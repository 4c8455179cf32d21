package session

import (
	"context"
	"crypto/rand"
	"time"

	"slowlane/internal/wait"
)

// LargeFarm is the number of workers from which one process stays the admitter. It then follows the ledger's
// changes, where each process that took a turn would have to read all of it.
const LargeFarm = 16

const (
	// PassWanted is signalled when an admitter has been asked for a pass.
	PassWanted = "admission"
	// passEvery gathers a busy large farm's requests into fewer passes.
	passEvery = 20 * time.Millisecond
	// stayEvery is how often an idle admitter shows that it lives.
	stayEvery = 500 * time.Millisecond
	// reasonsEvery is how often it tells the others what sessions wait for.
	reasonsEvery = time.Second
)

// Admitter asks to place sessions.
type Admitter struct {
	Token string
	// Unfinished says that its last pass was cut short, and Stays that it keeps the office when it has nothing to do.
	Unfinished, Stays bool
	// Resigns gives up the office, whatever is left to do. The next call of Admit sees to that.
	Resigns bool

	toldAt time.Time
}

// Office is what an Admitter is told.
type Office int

// The answers of Store.MayAdmit.
const (
	OutOfOffice Office = iota
	MakeAPass
	StandBy
)

// Admit places every waiting session that fits. Anyone may call it at any time: after a session is made or
// ends, and once a second, which makes up for a pass that failed.
//
// One process of the farm makes passes at a time, for all who ask meanwhile. The ledger's version would keep
// many correct, but all but one would lose the race.
func (m *Manager) Admit(ctx context.Context) {
	a := &Admitter{Token: rand.Text()}
	if m.ask(ctx, a) != MakeAPass {
		return
	}
	m.pass(ctx, a)
	if office := m.ask(ctx, a); office != OutOfOffice {
		m.Background.Go(ctx, func(ctx context.Context) { m.serve(ctx, a, office) }) // A busy farm must not hold up this caller.
	}
}

func (m *Manager) ask(ctx context.Context, a *Admitter) Office {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	office, _ := m.Store.MayAdmit(ctx, *a) // After an error it is out of office.
	return office
}

// serve makes passes for as long as a holds the office.
func (m *Manager) serve(ctx context.Context, a *Admitter, office Office) {
	var wanted <-chan struct{}
	for ; office != OutOfOffice; office = m.ask(ctx, a) {
		switch {
		case ctx.Err() != nil: // It resigns, after a last pass for those who have asked.
			if office == MakeAPass {
				m.pass(ctx, a)
			}
			m.ask(ctx, &Admitter{Token: a.Token, Resigns: true})
			return
		case office == MakeAPass:
			began := time.Now()
			m.pass(ctx, a)
			if a.Stays {
				wait.Sleep(ctx, passEvery-time.Since(began))
			}
		case wanted == nil:
			changed, stop := m.Store.Watch(PassWanted)
			defer stop()
			wanted = changed
		default:
			select {
			case <-wanted:
			case <-time.After(stayEvery):
			case <-ctx.Done():
			}
		}
	}
}

// pass admits once. It is unfinished if it lost a race, or placed the whole front of a longer queue.
func (m *Manager) pass(ctx context.Context, a *Admitter) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	a.Unfinished = false
	current, err := m.Store.LedgerToAdmit(ctx)
	if err != nil {
		m.Logger.Debug("admission failed", "error", err)
		return
	}
	a.Stays = len(current.Workers) >= LargeFarm
	placements, reasons := current.Plan(time.Now())
	if a.Stays && time.Since(a.toldAt) >= reasonsEvery {
		_ = m.Store.NoteReasons(ctx, reasons, 3*reasonsEvery) // or else those who ask work them out
		a.toldAt = time.Now()
	}
	if len(placements) == 0 {
		return
	}
	placed, err := m.Store.Place(ctx, current.Version, placements)
	if err != nil {
		m.Logger.Debug("admission failed", "error", err)
		return
	}
	a.Unfinished = placed < len(placements) || placed == len(current.Waiting) && current.Queued > placed
}
