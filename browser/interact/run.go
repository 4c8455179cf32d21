package interact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// run is one call's steps.
type run struct {
	*Driver
	request farm.StepsRequest
	reply   farm.StepsReply
	current *tab // nil while no tab is open
	known   []*tab
	// valueChars is what is left for the values of eval steps.
	valueChars int
	unsettled  bool
	scrolled   bool
	// answerBy is the last step's deadline, if its caller gave it a time. It bounds the reply's snapshot too.
	answerBy time.Time
	// frozen is set if the last step left the page in work that cannot be stopped.
	frozen bool
	// abandoned is the step whose caller gave up on it, or nil.
	abandoned *step
	// laps has one for each step so far, and open is that of the last which acted, while the page may still add to it.
	laps []*Lap
	open *Lap
	// timed says that somebody reads the laps, and journey that it waits for the end of each.
	timed, journey bool
	enough         func(context.Context) bool // see Walk.Enough
}

// step is one step while it runs.
type step struct {
	*op
	farm.Step
	run   *run
	entry logEntry
	lap   *Lap
	value any
	last  bool
	// acted is set once the step has done its part, so that a dialog or a
	// closed tab from then on is its effect and not its failure.
	acted      bool
	afterAlert bool
	// tookInput, if set, is when the page had taken the input, after which the step only checked where it had landed.
	tookInput time.Time
	// deadline is when a script that holds the page is stopped.
	deadline time.Time
}

// Run performs the steps in order until one fails, and reports what changed.
// A step's failure is in the reply; an error means that the call was refused,
// or that ctx ended.
func (d *Driver) Run(ctx context.Context, request farm.StepsRequest) (farm.StepsReply, error) {
	w, err := d.Walk(ctx, request)
	if err != nil {
		return farm.StepsReply{}, err
	}
	for _, s := range request.Steps {
		if _, err := w.Step(ctx, s); errors.Is(err, chrome.ErrClosed) {
			w.end()
			return farm.StepsReply{}, err
		} else if err != nil {
			break
		}
	}
	return w.End(ctx), context.Cause(ctx)
}

// Load navigates the active tab and leaves the page, and its dialogs, for the
// next Run to report.
func (d *Driver) Load(ctx context.Context, url string) error {
	navigate := farm.Step{Action: farm.ActionNavigate, Value: farm.StepValue(url)}
	r, end, err := d.begin(ctx, farm.StepsRequest{Steps: []farm.Step{navigate}})
	if err != nil {
		return err
	}
	defer end()
	_, err = r.step(ctx, navigate, true)
	return err
}

// begin waits for the turn of a valid request. The caller must call end.
func (d *Driver) begin(ctx context.Context, request farm.StepsRequest) (r *run, end func(), err error) {
	if err := Validate(request); err != nil {
		return nil, nil, err
	}
	select {
	case d.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	r = &run{Driver: d, request: request, reply: farm.StepsReply{Results: []farm.StepResult{}}}
	r.valueChars = r.chars() / 2
	opensTab := request.TabID == 0 && slices.Contains([]string{farm.ActionTabNew, farm.ActionNavigate}, request.Steps[0].Action)
	if r.current, err = d.tab(request.TabID); err == nil {
		d.activate(r.current)
	} else if !opensTab {
		<-d.turn
		return nil, nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r.known, d.dialogs.driving = slices.Clone(d.tabs), true
	return r, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.dialogs.driving, d.dialogs.armed = false, nil
		for _, t := range d.tabs {
			t.progress.requests = nil
		}
		if r.abandoned == nil || d.life.Err() != nil {
			<-d.turn
			return
		}
		d.stopping.Go(func() {
			r.abandoned.stopScripts(d.life)
			<-d.turn
		})
	}, nil
}

// stopScripts frees the page of an abandoned step for the next call. An eval's script is stopped as soon
// as it is seen to hold the page. The page's own get the rest of the step's time.
func (s *step) stopScripts(ctx context.Context) {
	if s.progress().phase == requested || s.blocked(s.tab) != nil {
		return // The page answers nothing, but no script is the cause.
	}
	limit := time.Until(s.deadline)
	if s.Action == farm.ActionEval {
		limit = s.pace.quiet
	}
	_ = s.do(ctx, s.tab, limit, func(ctx context.Context, o *op) error { // Nobody is left to tell.
		for _, target := range o.targets() {
			_ = target.Call(ctx, page.CommandGetFrameTree, nil, nil)
		}
		return context.Cause(ctx)
	})
}

// Validate refuses what Run would refuse on any page. It adds the checks that need the driver's own parsers.
func Validate(request farm.StepsRequest) error {
	if err := request.Validate(); err != nil {
		return err
	}
	for i, s := range request.Steps {
		var err error
		hint, value := "", string(s.Value)
		switch s.Action {
		case farm.ActionPress:
			_, err = parseChords(value)
			hint = "Name keys as in Enter, ArrowDown or Control+a, with spaces between presses. Use type for text."
		case farm.ActionClick, farm.ActionDoubleClick:
			var m mouse
			if m, err = parseButton(value); err == nil && s.Pointer == farm.PointerTouch && (m.button != input.MouseButtonLeft || m.modifiers != 0) {
				err = errors.New("a touch has no buttons or modifiers")
			}
			hint = "Leave value out, or for a mouse give right, middle, or modifiers as in Control+Shift."
		case farm.ActionLongPress:
			_, err = parseHold(value)
			hint = "Leave value out, or give up to 5000."
		case farm.ActionPinch:
			_, err = parseScale(value)
			hint = "Give a scale from 0.1 to 10. Above 1 the fingers spread."
		case farm.ActionSwipe:
			if _, known := swipeWays[strings.ToLower(value)]; value != "" && !known {
				err, hint = fmt.Errorf("%.40q is no direction", value), "Give the way that the finger goes: left, right, up or down."
			}
		case farm.ActionScroll:
			_, err = parseScroll(value, rect{})
			hint = "Give up, down, left, right, top, bottom, or pixels downwards."
		case farm.ActionWait:
			if ms, isTime := waitTime(s); isTime && (ms < 0 || ms > farm.MaxStepTimeout) {
				err, hint = fmt.Errorf("cannot wait %.40s ms", value), fmt.Sprintf("Give 0 to %d.", farm.MaxStepTimeout.Milliseconds())
			}
		case farm.ActionTabClose:
			if n, bad := strconv.Atoi(value); value != "" && (bad != nil || n < 1) {
				err, hint = fmt.Errorf("%.40q is not a tab's number", value), "Leave value out to close the active tab."
			}
		}
		if err != nil {
			return farm.StepError(i, s.Action, farm.Invalid("%.200s", err).WithHint("%s", hint))
		}
	}
	return nil
}

// note adds to the reply's notes, of which it keeps the first few.
func (r *run) note(text string) {
	if len(r.reply.Notes) < maxListed && !slices.Contains(r.reply.Notes, text) {
		r.reply.Notes = append(r.reply.Notes, text)
	}
}

func (r *run) chars() int {
	if r.request.MaxChars == 0 {
		return replyChars
	}
	return r.request.MaxChars
}

func (r *run) step(ctx context.Context, request farm.Step, last bool) (value any, err error) {
	s := &step{Step: request, run: r, last: last, lap: &Lap{}}
	if joinsLap(request) && r.open != nil {
		s.lap, r.open.awaited = r.open, true
	} else if request.Action == farm.ActionWait && !r.journey && r.open != nil && r.open.awaited {
		r.open = nil // Its result has come. Only a journey has learnt which later changes are the page's own.
	}
	r.laps = append(r.laps, s.lap)
	s.entry.Action = farm.Action{Time: time.Now().UTC(), Action: s.Action, Value: string(s.Value), Points: s.Points()}
	defer func() {
		s.entry.Took = time.Since(s.entry.Time)
		r.log.add(s.entry, err)
	}()
	if err := r.chooseTab(ctx, s); err != nil {
		return nil, explain(err)
	}
	t := r.current
	s.entry.TabID, s.entry.URL = t.id, t.URL()
	s.lap.From = cmp.Or(s.lap.From, t.URL())
	r.log.begin(s.entry.Action)
	if r.timed {
		t.followLoads()
	}
	if s.Action == farm.ActionNavigate {
		r.browser.Secrets.LearnURL(string(s.Value))
	}
	if s.Action == farm.ActionTabClose {
		defer s.finishLap()
		return nil, r.closeTab(ctx, s)
	}

	r.mu.Lock()
	s.afterAlert, r.dialogs.justClosed = r.dialogs.justClosed, false
	if p := &t.progress; s.Action != farm.ActionDialog || p.requests == nil {
		// What an earlier step gave up waiting for is not this one's to wait for.
		p.requests = map[string]bool{}
		if r.unsettled && p.phase != requested {
			p.phase = idle
		}
	}
	loader := t.progress.loader
	r.mu.Unlock()

	patience, limit, navigation := s.timeouts(r.paceOf(t))
	s.deadline, r.answerBy = time.Now().Add(limit), time.Time{}
	if s.TimeoutMs > 0 {
		s.deadline = time.Now().Add(max(limit, r.paceOf(t).limitFor(patience)))
		r.answerBy = s.deadline
	}
	err = r.do(ctx, t, limit, func(ctx context.Context, o *op) error {
		s.op, o.patience = o, time.Now().Add(patience)
		err := s.perform(ctx)
		if last, isFinal := errors.AsType[final](err); isFinal {
			return last.error
		}
		return err
	})
	s.finishLap()
	if err == nil {
		err = r.do(ctx, t, navigation+s.pace.settle+s.pace.action+s.pace.churn, func(ctx context.Context, o *op) error {
			s.op, s.acted, o.answerBy = o, true, r.answerBy
			if err := r.dialogError(t); err != nil {
				return err
			}
			settled, err := o.settle(ctx, navigation, func(now progress) bool {
				return r.enough != nil && now.loader != loader && r.enough(ctx)
			})
			r.unsettled = !settled && err == nil
			return err
		})
	}
	if err == nil && r.timed {
		_ = r.readLap(ctx, map[bool]string{true: "close"}[last && !r.journey]) // A page that does not say has taken at least as long as is known.
	}
	if !r.timed {
		s.lap.NewDocument = s.progress().loader != loader
	}
	if ctx.Err() != nil {
		r.abandoned = s
	}
	r.frozen = s.frozen
	if err == nil && s.navigates() {
		err = s.arrived()
	}
	if farm.HasCode(err, farm.CodeTimeout) && s.progress().phase == requested {
		t.Send(page.CommandStopLoading, nil) // or the tab would answer nothing
	}
	if s.acted && (farm.HasCode(err, farm.CodeDialogOpen) || farm.HasCode(err, farm.CodeTabClosed)) {
		err = nil
	}
	return s.value, err
}

// chooseTab makes sure that the step has a tab.
func (r *run) chooseTab(ctx context.Context, s *step) (err error) {
	if s.Action != farm.ActionTabNew {
		if r.current != nil && r.browser.Target(r.current.ID) != nil {
			return nil
		}
		if r.current, err = r.tab(0); err == nil || s.Action != farm.ActionNavigate {
			return err
		}
	}
	r.mu.Lock()
	open := len(r.tabs)
	r.mu.Unlock()
	if open >= maxTabs {
		return failure(farm.CodeTooManyTabs, "%d tabs are open", open).WithHint("Close one with tab_close.")
	}
	target, err := r.browser.NewTab(ctx, r.opts.Context)
	if err != nil {
		return err
	}
	r.mu.Lock()
	r.current = r.tabOf(target)
	r.mu.Unlock()
	if r.current == nil {
		return errors.New("the new tab closed at once")
	}
	r.known = append(r.known, r.current)
	r.activate(r.current)
	return nil
}

const maxTabs = 50

func (r *run) closeTab(ctx context.Context, s *step) (err error) {
	t := r.current
	if id, _ := strconv.Atoi(string(s.Value)); id != 0 {
		if t, err = r.tab(id); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.paceOf(t).look)
	defer cancel()
	return r.browser.CloseTab(ctx, t.Target)
}

// timeouts returns how long the step retries, when it is given up, and how
// long a navigation that it causes may take.
func (s *step) timeouts(p pace) (patience, limit, navigation time.Duration) {
	patience, navigation = p.action, p.navigation
	switch {
	case s.TimeoutMs > 0:
		patience = time.Duration(s.TimeoutMs) * time.Millisecond
		if s.navigates() || patience > navigation {
			navigation = patience
		}
	case s.navigates():
		patience = navigation
	case s.Action == farm.ActionWait || s.Action == farm.ActionEval:
		patience = 3 * p.action
	}
	if s.navigates() {
		return patience, patience, navigation
	}
	limit = patience + 2*p.action
	if s.TimeoutMs > 0 {
		limit = p.limitFor(patience)
	}
	if d, isTime := waitTime(s.Step); isTime {
		limit += d
	}
	limit += time.Duration(len(s.Path)) * p.quiet
	if s.Action == farm.ActionType || s.Action == farm.ActionPress {
		limit += time.Duration(len(s.Value)) * p.quiet
	}
	return patience, limit, navigation
}
