package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/monitor"
	"slowlane/farm/report/monitorreport"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

const (
	// lookEvery is how often a monitor looks at its sweep.
	lookEvery = 2 * time.Second
	// maxIdleLooks is how many looks a sweep may go without a run before it is given up: one to two hours in which an API was up.
	maxIdleLooks = int(time.Hour / lookEvery)
	// lateAfter is how long after its slot a run counts as late.
	lateAfter = 30 * time.Second
	// secondTryAfter is how long a plan that does not start is borne with, since a sitemap may be away for a moment.
	secondTryAfter = 5 * time.Second
)

// Serve has this process look after monitors, until stop is called.
func (w *Watcher) Serve() (stop func(), err error) {
	w.serving.Store(true)
	return w.Store.ServeMonitors(func(ctx context.Context, id string, rev int64) {
		if err := w.look(ctx, id, rev); err != nil && ctx.Err() == nil && !farm.HasCode(err, farm.CodeMonitorNotFound) {
			w.Logger.Warn("a monitor could not be looked after, and will be again", "monitor", id, "error", err)
		}
	})
}

// nextLook is when something is next due, or zero.
func (r *Record) nextLook(now time.Time) time.Time {
	var due []time.Time
	switch {
	case r.Hindrance != nil && (len(r.Running) > 0 || !r.NextAt.IsZero()):
		due = append(due, now.Add(min(max(secondTryAfter, now.Sub(r.HinderedAt)/4), time.Minute)))
	case len(r.Running) > 0:
		due = append(due, now.Add(lookEvery))
	case !r.NextAt.IsZero():
		due = append(due, r.NextAt)
	}
	if r.Stopped == nil && !r.TokenEndsAt.IsZero() {
		due = append(due, r.TokenEndsAt)
	}
	if len(r.Outbox) > 0 {
		due = append(due, r.Outbox[0].TryAt)
	}
	if len(due) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(due, time.Time.Compare)
}

// look handles a ticket. Each write sends a new one, so only that of the stored revision counts.
func (w *Watcher) look(ctx context.Context, id string, rev int64) error {
	r, err := w.Store.Monitor(ctx, id)
	if err != nil || rev != 0 && rev != r.Rev {
		return err
	}
	if err := w.catchUp(ctx, id); err != nil {
		return err
	}
	var claimed *delivery
	r, err = w.update(ctx, id, func(r *Record) (*Write, error) {
		if len(r.Running) > 0 {
			w.noteProgress(ctx, &r.Running[0])
		}
		write := cmp.Or(w.stopIfTokenEnded(ctx, r), w.takeSlot(ctx, r)) // One that has stopped has no slot.
		claimed = r.claimDelivery()
		return write, ctx.Err()
	})
	if err != nil || claimed == nil {
		return err
	}
	return w.deliver(ctx, r, *claimed)
}

// catchUp takes the steps that follow the end of a monitor's sweeps.
func (w *Watcher) catchUp(ctx context.Context, id string) error {
	for stepped := true; stepped; {
		if _, err := w.update(ctx, id, func(r *Record) (write *Write, err error) {
			if len(r.Running) > 0 {
				write, err = w.step(ctx, r, &r.Running[0])
			}
			stepped = write != nil && r.Hindrance == nil
			return write, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// noteProgress gives up a sweep that has stood still for long, as on a farm with no worker. Silence would pass for good news.
func (w *Watcher) noteProgress(ctx context.Context, going *run) {
	id := going.LatestSweep()
	s, err := w.Sweeps.Get(ctx, id, sweep.Query{})
	if err != nil || s.Ended() {
		return
	}
	going.IdleLooks++
	if s.Progress.Done != going.Done {
		going.Done, going.IdleLooks = s.Progress.Done, 0
	}
	if going.IdleLooks > maxIdleLooks {
		going.Failure = "its sweep was given up, as no worker took a run of it for an hour."
		_, _ = w.Sweeps.Cancel(ctx, id, sweep.CancelRequest{}) // or at the next look
	}
}

// takeSlot begins the run of a slot that has come. However many have passed, that is one run.
func (w *Watcher) takeSlot(ctx context.Context, r *Record) *Write {
	now := time.Now()
	if r.NextAt.IsZero() || now.Before(r.NextAt) {
		return &Write{}
	}
	schedule, err := monitor.ParseSchedule(r.Schedule, r.TimeZone)
	if err != nil {
		return w.stop(r, err)
	}
	late := now.Sub(r.NextAt) > lateAfter
	if len(r.Running) > 0 { // A slot waits for a run by hand, and for one that an outage has held up.
		if r.Running[0].Scheduled && !late {
			r.Skipped, r.SkippedFor, r.NextAt = r.Skipped+1, r.Running[0].Number, schedule.Next(now)
		}
		return &Write{}
	}
	s, err := w.start(ctx, r, fmt.Sprint("slot ", r.NextAt.Unix()), "", nil)
	going := run{Run: monitor.Run{SweepID: s.ID, Late: late}, Scheduled: true}
	switch {
	case endsMonitor(err):
		return w.stop(r, err)
	case r.isHinderedBy(err):
		return &Write{}
	case err != nil:
		going.Failure = strings.TrimSpace("its plan does not start: " + err.Error() + ". " + farm.AsError(err).Hint)
	}
	r.begin(going)
	r.NextAt = schedule.Next(now)
	return &Write{}
}

// begin numbers a run and puts it in line.
func (r *Record) begin(going run) monitor.Run {
	going.Number, going.At, going.PlanVersion = r.Begun.Number+1, farm.Now().Truncate(time.Millisecond), r.PlanVersion
	if !going.At.After(r.Begun.At) { // A point is stored under its time, and the replicas' clocks differ.
		going.At = r.Begun.At.Add(time.Millisecond)
	}
	r.Begun, r.Running = going.Run, append(r.Running, going)
	return going.Run
}

// isHinderedBy notes why a sweep did not start, and reports whether to try again later. A full or unwell farm is waited for.
func (r *Record) isHinderedBy(err error) bool {
	if err != nil && r.Hindrance == nil {
		r.HinderedAt = farm.Now()
	}
	passing := farm.HasCode(err, farm.CodeQueueFull, farm.CodeRedisFull, farm.CodeRedisUnavailable, farm.CodeRedisUnfit, farm.CodeSecretUnreadable, farm.CodeArtifactsUnavailable)
	r.Hindrance = nil
	if passing || err != nil && time.Since(r.HinderedAt) < secondTryAfter {
		r.Hindrance = farm.AsError(err)
	}
	return r.Hindrance != nil
}

// endsMonitor reports that a monitor's token has ended, or may no longer run its plan.
func endsMonitor(err error) bool {
	return farm.HasCode(err, farm.CodeUnauthorized, farm.CodeQuotaExceeded, farm.CodeEmulationDisabled, farm.CodeEvalDisabled)
}

// stopIfTokenEnded returns nil unless it has stopped the monitor.
func (w *Watcher) stopIfTokenEnded(ctx context.Context, r *Record) *Write {
	if _, err := w.Tokens.Identify(ctx, r.TokenID); r.Stopped == nil && endsMonitor(err) {
		return w.stop(r, err)
	}
	return nil
}

// stop ends a monitor's slots, and tells why.
func (w *Watcher) stop(r *Record, why error) *Write {
	r.Stopped, r.NextAt, r.Hindrance = farm.AsError(why).WithHint(resumeHint), time.Time{}, nil
	r.post(monitorreport.Stopped(w.home(r), r.ID, r.Name, r.Stopped))
	return &Write{}
}

func (w *Watcher) home(r *Record) string { return cmp.Or(string(w.Address), r.Home) }

func (r *Record) sweepKey(key string) string { return fmt.Sprint(r.ID, " ", r.PlanVersion, " ", key) }

// start begins a sweep of the monitor's plan, or of its suspects' pages, with what its token may do now.
func (w *Watcher) start(ctx context.Context, r *Record, key, label string, suspects []results.Cell) (sweep.Sweep, error) {
	who, err := w.Tokens.Identify(ctx, r.TokenID)
	if err != nil {
		return sweep.Sweep{}, err
	}
	d, err := w.open(ctx, r)
	if err != nil {
		return sweep.Sweep{}, err
	}
	ctx, p := access.WithCaller(ctx, who.Caller), *d.Plan
	if s, err := w.Sweeps.Get(ctx, w.Sweeps.KeyedID(ctx, r.sweepKey(key)), sweep.Query{}); err == nil { // perhaps under an earlier name
		return s, nil
	}
	p.MonitorID, p.Suspects, p.Name = r.ID, suspects, r.Name
	switch {
	case len(suspects) > 0:
		p.Name += ", measured again"
	case label != "":
		p.Name = label + " on " + p.Name
	default: // Reports of every run would soon push the owner's other files out.
		p.Audits = cmp.Or(p.Audits, sweep.AuditsNone)
	}
	p.Name = string([]rune(p.Name)[:min(len([]rune(p.Name)), sweep.MaxName)])
	if p.Sitemap != "" && len(suspects) == 0 { // It may have grown.
		trial := p
		trial.DryRun = true
		tried, err := w.Sweeps.Start(ctx, trial, "")
		if err = cmp.Or(err, checkSize(tried)); err != nil {
			return sweep.Sweep{}, err
		}
	}
	return w.Sweeps.Start(ctx, p, r.sweepKey(key))
}
