// Package watch holds the use cases of monitors, and runs them in the farm's APIs, so that they go on while the workers
// are scaled to none.
//
//	a slot, or Run --> sweep --> point --suspects--> second sweep --> changes --> outbox --> webhook
//
// No process holds a monitor. A ticket on asynq's schedule asks for a look, which takes what steps it can, and each step is stored by
// compare-and-set. Sweeps are started under keys, so a step that two replicas take starts one sweep.
package watch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/monitor"
	"slowlane/farm/paging"
	"slowlane/farm/seal"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/runner"
)

const (
	idPrefix = "mon"
	// maxRunning bounds a monitor's runs that have not been judged. More than one is for deploys in quick succession.
	maxRunning = 3
	// skipsWarnFor is for how many runs a slot that was left out is warned of.
	skipsWarnFor = 5
	// warnOfExpiry is how long before its token expires a monitor says so.
	warnOfExpiry = 14 * 24 * time.Hour
)

// Watcher makes, changes, runs and reads monitors.
type Watcher struct {
	Store  Store
	Sweeps *runner.Sweeper
	Tokens *access.Tokens
	// SealKeys seal a monitor's plan and webhook.
	SealKeys seal.Keys
	Address  access.Address
	// Egress binds webhooks.
	Egress access.Egress
	// CannotKeep, if set, refuses new monitors: the farm would lose them when it stops.
	CannotKeep error
	Logger     *slog.Logger

	serving atomic.Bool
}

func (w *Watcher) record(ctx context.Context, id string) (*Record, error) {
	r, err := w.Store.Monitor(ctx, id)
	if err == nil && !access.CallerOf(ctx).Sees(r.Owner) {
		return nil, ErrNotFound(id)
	}
	return r, err
}

// update is compare-and-set. change may run again, and returns nil to store nothing.
func (w *Watcher) update(ctx context.Context, id string, change func(*Record) (*Write, error)) (*Record, error) {
	for {
		r, err := w.record(ctx, id)
		if err != nil {
			return nil, err
		}
		write, err := change(r)
		if err != nil || write == nil {
			return r, err
		}
		write.LookAt = r.nextLook(time.Now())
		if saved, err := w.Store.SaveMonitor(ctx, r, *write); saved || err != nil {
			return r, err
		}
	}
}

// Create checks a request and stores its monitor, which first runs at its next slot. With a key, asking again returns the same.
func (w *Watcher) Create(ctx context.Context, req monitor.Request, key string) (monitor.Monitor, error) {
	if req.Plan == nil {
		return monitor.Monitor{}, farm.Invalid("plan is missing").WithHint(`Give a sweep's plan, such as {"urls": ["https://shop.example/"]}.`)
	}
	caller := access.CallerOf(ctx)
	r := &Record{Format: Format, ID: farm.NewID(idPrefix), Fingerprint: farm.Fingerprint(req), CreatedAt: farm.Now(), Owner: caller.Owner}
	if key != "" {
		r.ID = farm.KeyedID(idPrefix, access.OwnKey(ctx, key))
	}
	var d definition
	write, warnings, err := w.apply(ctx, r, &d, req)
	if err = cmp.Or(err, w.CannotKeep); err != nil {
		return monitor.Monitor{}, err
	}
	write.LookAt = r.nextLook(time.Now())
	saved, err := w.Store.SaveMonitor(ctx, r, *write)
	if err == nil && !saved {
		asked := r.Fingerprint
		if r, err = w.record(ctx, r.ID); err == nil && r.Fingerprint != asked {
			err = farm.ErrKeyReused
		} else if err == nil {
			d, err = w.open(ctx, r)
		}
	}
	if err != nil {
		return monitor.Monitor{}, err
	}
	return reply(r, d, req, warnings), nil
}

// Change sets what a request names, and leaves the rest.
func (w *Watcher) Change(ctx context.Context, id string, req monitor.Request) (monitor.Monitor, error) {
	var d definition
	var warnings []string
	r, err := w.update(ctx, id, func(r *Record) (write *Write, err error) {
		onlyPauses := req == monitor.Request{Settings: monitor.Settings{Paused: req.Paused}} && *cmp.Or(req.Paused, new(false))
		if onlyPauses { // That needs no check, and so works whatever has become of the plan.
			r.Paused, r.NextAt, r.Hindrance = true, time.Time{}, nil
			return &Write{}, nil
		}
		if d, err = w.open(ctx, r); farm.HasCode(err, farm.CodeSecretUnreadable) && req.Plan != nil && (r.Webhook == nil || req.WebhookURL != nil) {
			err = nil // All that was sealed is given again.
		}
		if err == nil {
			write, warnings, err = w.apply(ctx, r, &d, req)
		}
		return write, err
	})
	if err != nil {
		return monitor.Monitor{}, err
	}
	return reply(r, d, req, warnings), nil
}

// reply answers a request that made or changed a monitor.
func reply(r *Record, d definition, req monitor.Request, warnings []string) monitor.Monitor {
	m := whole(r, d)
	if req.WebhookURL != nil {
		m.WebhookSecret = d.WebhookSecret
	}
	m.Warnings = append(warnings, m.Warnings...)
	return m
}

// Get reads a monitor.
func (w *Watcher) Get(ctx context.Context, id string) (monitor.Monitor, error) {
	r, err := w.current(ctx, id)
	if err != nil {
		return monitor.Monitor{}, err
	}
	d, err := w.open(ctx, r)
	if farm.HasCode(err, farm.CodeSecretUnreadable) {
		r.Hindrance, err = farm.AsError(err), nil
	}
	return whole(r, d), err
}

// current reads a record, and first takes in a sweep that has just ended. Who has waited for that sweep then finds its point.
func (w *Watcher) current(ctx context.Context, id string) (*Record, error) {
	r, err := w.record(ctx, id)
	if err != nil || len(r.Running) == 0 {
		return r, err
	}
	if err := w.catchUp(ctx, id); err != nil {
		return nil, err
	}
	return w.record(ctx, id)
}

func whole(r *Record, d definition) monitor.Monitor {
	m := view(r)
	if d.Plan != nil {
		m.Plan, m.Sealed = shown(*d.Plan)
	}
	return m
}

func view(r *Record) monitor.Monitor {
	m := monitor.Monitor{
		ID: r.ID, Name: r.Name, State: monitor.Active, Reason: r.Stopped, Health: r.health(), Schedule: r.Schedule, TimeZone: r.TimeZone, Pages: r.Pages, Cells: r.Cells,
		NextRunAt: r.NextAt, LastRun: r.Last, SkippedSlots: r.Skipped, Webhook: r.Webhook, Owner: r.Owner, CreatedAt: r.CreatedAt, Warnings: slices.Clone(r.Warnings),
		Slower: r.Memory.Setbacks(),
	}
	for _, going := range r.Running {
		m.Running = append(m.Running, going.Run)
	}
	if r.Stopped != nil {
		m.State = monitor.Stopped
	} else if r.Paused {
		m.State = monitor.Paused
	}
	if r.Skipped > 0 && r.Begun.Number-r.SkippedFor < skipsWarnFor {
		m.Warnings = append(m.Warnings, fmt.Sprintf("Its schedule is faster than its plan runs: %d of its slots were left out.", r.Skipped))
	}
	if r.Stopped == nil && !r.TokenEndsAt.IsZero() && time.Until(r.TokenEndsAt) < warnOfExpiry {
		m.Warnings = append(m.Warnings, fmt.Sprintf("It stops when its token expires, on %s. Resume it with a newer one before that.", r.TokenEndsAt.Format(time.DateOnly)))
	}
	if r.Hindrance != nil {
		m.Warnings = append(m.Warnings, strings.TrimSpace(fmt.Sprintf("It cannot go on just now: %s. %s", r.Hindrance.Message, r.Hindrance.Hint)))
	}
	if hook := r.Webhook; hook != nil {
		hook.Waiting = len(r.Outbox)
		if hook.Error != "" {
			m.Warnings = append(m.Warnings, fmt.Sprintf("Its webhook at %s does not take its alerts: %s.", hook.Host, hook.Error))
		}
	}
	return m
}

func (r *Record) health() string {
	switch isCalm := r.Health == monitor.HealthSteady || r.Health == monitor.HealthDoubtful; {
	case isCalm && len(r.Memory.Setbacks()) > 0:
		return monitor.HealthSlower
	case isCalm && (r.Hindrance != nil || r.Stopped != nil || len(r.Running) > 0 && r.Running[0].Kept):
		return monitor.HealthDoubtful
	}
	return r.Health
}

// List returns a page of the caller's monitors.
func (w *Watcher) List(ctx context.Context, req farm.PageRequest) (monitor.MonitorList, error) {
	limit, err := paging.Size(req.Limit)
	if err != nil {
		return monitor.MonitorList{}, err
	}
	records, cursor, err := w.Store.Monitors(ctx, access.CallerOf(ctx).Owner, req.Cursor, limit)
	list := monitor.MonitorList{Monitors: make([]monitor.Monitor, len(records)), Cursor: cursor}
	for i, r := range records {
		list.Monitors[i] = view(r)
	}
	return list, err
}

// each visits an owner's monitors, or all for "".
func (w *Watcher) each(ctx context.Context, owner string, visit func(*Record) error) error {
	for cursor, more := "", true; more; more = cursor != "" {
		records, next, err := w.Store.Monitors(ctx, owner, cursor, paging.MaxSize)
		for _, r := range records {
			err = cmp.Or(err, visit(r))
		}
		if err != nil {
			return err
		}
		cursor = next
	}
	return nil
}

// Delete forgets a monitor and its history, and cancels its sweeps that go on.
func (w *Watcher) Delete(ctx context.Context, id string) error {
	r, err := w.record(ctx, id)
	if err != nil {
		return err
	}
	if err := w.Store.DeleteMonitor(ctx, r); err != nil {
		return err
	}
	for _, going := range r.Running {
		_, _ = w.Sweeps.Cancel(ctx, going.LatestSweep(), sweep.CancelRequest{}) // or else it ends by itself
	}
	return nil
}

// Run measures a monitor's plan now, also if it is paused. If a run with the same label, or any for no label, is
// still measuring, that one is the answer.
func (w *Watcher) Run(ctx context.Context, id string, req monitor.RunRequest, key string) (begun monitor.Run, err error) {
	req.Label = strings.TrimSpace(req.Label)
	if err := req.Check(); err != nil {
		return begun, err
	}
	if _, err := w.current(ctx, id); err != nil {
		return begun, err
	}
	var refusal error
	var started string
	key = "run " + cmp.Or(key, farm.NewID("call"))
	_, err = w.update(ctx, id, func(r *Record) (*Write, error) {
		if earlier, err := w.runUnder(ctx, r, key, req.Label); earlier != nil || err != nil {
			begun = *cmp.Or(earlier, &begun)
			return nil, err
		}
		if r.Stopped != nil {
			return nil, errStopped(r.Stopped.Message)
		} else if len(r.Running) >= maxRunning {
			return nil, farm.Errorf(http.StatusTooManyRequests, farm.CodeMonitorBusy, "%d runs of this monitor are going on", maxRunning).WithHint("Try again when one has ended.")
		}
		s, err := w.start(ctx, r, key, req.Label, nil)
		refusal = err
		if endsMonitor(err) {
			return w.stop(r, err), nil
		} else if err != nil {
			return nil, err
		}
		started, begun = s.ID, r.begin(run{Run: monitor.Run{SweepID: s.ID, Label: req.Label}})
		return &Write{}, nil
	})
	if started != "" && (err != nil || started != begun.SweepID) { // Another call came first.
		_, _ = w.Sweeps.Cancel(context.WithoutCancel(ctx), started, sweep.CancelRequest{Purge: true})
	}
	if endsMonitor(refusal) { // A 401 would say that the caller's own token had ended.
		refusal = errStopped(refusal.Error())
	}
	return begun, cmp.Or(err, refusal)
}

const resumeHint = "Resume it with a token that may run it."

func errStopped(why string) error {
	return farm.Errorf(http.StatusConflict, farm.CodeMonitorStopped, "the monitor has stopped: %s", why).WithHint(resumeHint)
}

// runUnder finds the run that answers a call in place of a new one: that of its key, or one that still measures its label.
func (w *Watcher) runUnder(ctx context.Context, r *Record, key, label string) (*monitor.Run, error) {
	keyed := w.Sweeps.KeyedID(access.WithCaller(ctx, access.Caller{Owner: r.Owner}), r.sweepKey(key))
	for _, going := range slices.Backward(r.Running) {
		if going.SweepID == keyed || !going.Kept && going.SweepID != "" && (label == "" || label == going.Label) {
			return &going.Run, nil
		}
	}
	s, err := w.Sweeps.Get(ctx, keyed, sweep.Query{})
	if err != nil || !s.Ended() {
		return nil, nil //nolint:nilnil // Starting it will meet any error that matters.
	}
	points, err := w.Store.Points(ctx, r.ID, Span{From: s.CreatedAt.Add(-time.Minute), Before: s.CreatedAt.Add(time.Minute)}, monitor.MaxCells)
	if i := slices.IndexFunc(points, func(p monitor.Point) bool { return p.SweepID == keyed }); i >= 0 {
		return &points[i].Run, nil
	}
	return nil, err
}

// StopThoseOf stops the monitors that run with a token which has been revoked.
func (w *Watcher) StopThoseOf(ctx context.Context, t farm.Token) error {
	return w.each(ctx, t.Owner, func(r *Record) (err error) {
		if r.TokenID == t.ID {
			_, err = w.update(ctx, r.ID, func(r *Record) (*Write, error) { return w.stopIfTokenEnded(ctx, r), nil })
		}
		return err
	})
}
