package interact

import (
	"context"
	"errors"
	"strings"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// Walk is a Run whose caller takes the steps one by one, and may change or stop
// them on the way. It holds the driver's turn until End.
type Walk struct {
	// Length is how many steps there will be; at first, those of the request.
	Length int
	// Enough, if set, is asked when a step has loaded a document. If it agrees, the step waits for nothing more.
	Enough func(context.Context) bool

	run   *run
	end   func()
	mark  uint64
	taken int
	// laps are those of the steps that succeeded.
	laps []*Lap
}

// Walk begins a valid request. The caller must call End.
func (d *Driver) Walk(ctx context.Context, request farm.StepsRequest) (*Walk, error) {
	r, end, err := d.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	r.timed = true
	w := &Walk{Length: len(request.Steps), run: r, end: end}
	if d.opts.Events != nil {
		w.mark = d.opts.Events.Mark()
	}
	return w, nil
}

// Journey is Walk for a caller that waits after each step until the page has done all that it will, with ReadLap and EndLap.
func (d *Driver) Journey(ctx context.Context, request farm.StepsRequest) (*Walk, error) {
	w, err := d.Walk(ctx, request)
	if err == nil {
		w.run.journey = true
	}
	return w, err
}

// Untime spares the page the stopwatch, for steps whose durations nobody reads.
func (w *Walk) Untime() { w.run.timed = false }

// Step takes the next step, and returns its entry in the action log, unmasked.
// A failure also goes into the reply.
func (w *Walk) Step(ctx context.Context, s farm.Step) (farm.Action, error) {
	r := w.run
	r.enough = w.Enough
	value, err := r.step(ctx, s, w.taken == w.Length-1)
	if err != nil {
		w.Fail(s, err)
	} else {
		w.taken++
		w.laps = append(w.laps, w.Lap())
		r.reply.Results = append(r.reply.Results, farm.StepResult{Action: s.Action, Value: value})
	}
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.log.entries[len(r.log.entries)-1].Action, err
}

// Fail puts err into the reply as the failure of the next step.
func (w *Walk) Fail(s farm.Step, err error) {
	e, reply := farm.StepError(w.taken, s.Action, err), &w.run.reply
	reply.Code, reply.Message, reply.Hint, reply.FailedStep = e.Code, e.Message, e.Hint, w.taken+1
}

// Switch makes a tab the active one, on which the next steps act.
func (w *Walk) Switch(tabID int) error {
	t, err := w.run.tab(tabID)
	if err == nil {
		w.run.current = t
		w.run.activate(t)
	}
	return err
}

// End reports what the steps changed, and gives up the turn.
func (w *Walk) End(ctx context.Context) farm.StepsReply {
	defer w.end()
	for i := range w.run.reply.Results {
		w.run.reply.Results[i].DurationMS = w.laps[i].Milliseconds()
	}
	w.run.report(ctx, w.mark)
	return w.run.reply
}

// Tab returns the tab with this number, or the active one for 0.
func (d *Driver) Tab(id int) (*chrome.Target, error) {
	t, err := d.tab(id)
	if err != nil {
		return nil, err
	}
	return t.Target, nil
}

// TabIDs lists the numbers of the open tabs, oldest first.
func (d *Driver) TabIDs() []int {
	d.mu.Lock()
	defer d.mu.Unlock()
	ids := make([]int, len(d.tabs))
	for i, t := range d.tabs {
		ids[i] = t.id
	}
	return ids
}

// RefNumber returns 12 for a target such as e12, and 0 for one that is no ref.
func RefNumber(target string) int {
	if n, ok := parseRef(strings.TrimSpace(target)); ok {
		return n
	}
	return 0
}

// StartRefsAbove makes a new driver's refs differ from those of other drivers.
func (d *Driver) StartRefsAbove(last int) {
	d.refs.mu.Lock()
	defer d.refs.mu.Unlock()
	d.refs.last = last
}

// Locate returns the way to a target's element in any copy of the tab's page,
// and the address of the link that it is in, if any. It does not wait for the
// element, and changes nothing.
func (d *Driver) Locate(ctx context.Context, tabID int, target string) (locator farm.Locator, link string, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		h, err := o.resolve(ctx, target)
		if err == nil {
			locator, _, err = o.locate(ctx, h)
		}
		if err == nil {
			err = o.call(ctx, h.frame, &link, "link", h)
		}
		if p, ok := errors.AsType[*problem](err); ok {
			return failure(p.Code, "%.200s %.800s", target, p.Message).WithHint("%s", hintFor(p.Code))
		}
		return err
	})
	return locator, link, err
}

// Settle waits, as after a step, until the tab's page rests.
func (d *Driver) Settle(ctx context.Context, tabID int) error {
	t, err := d.tab(tabID)
	if err != nil {
		return err
	}
	p := d.paceOf(t)
	return d.do(ctx, t, p.navigation+p.settle+p.action+p.churn, func(ctx context.Context, o *op) error {
		_, err := o.settle(ctx, p.navigation, func(progress) bool { return false })
		return err
	})
}

// Shows reports whether a CSS selector matches a visible element in any frame of the tab.
func (d *Driver) Shows(ctx context.Context, tabID int, css string) (visible bool, err error) {
	err = d.look(ctx, tabID, func(ctx context.Context, o *op) error {
		visible, err = o.anyVisible(ctx, css)
		return err
	})
	return visible, err
}
