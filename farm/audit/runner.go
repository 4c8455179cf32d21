package audit

import (
	"bytes"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/artifact"
	"slowlane/farm/files"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/session"
)

// runSlack is what a run may take beyond its loads.
const runSlack = 5 * time.Minute

// RunCounter keeps the count of measured loads that /metrics shows.
type RunCounter interface {
	TallyRun(ctx context.Context, fidelity string) error
}

// Runner is the one way in which the farm measures a page on browsers of its own: lease, measure, end.
// Audits and sweeps differ only in which runs they ask it for.
type Runner struct {
	Sessions *session.Manager
	Files    *files.Manager
	Counter  RunCounter
	Logger   *slog.Logger
}

// Browsers describes the fresh browsers of one run. Each reserves its CPU.
type Browsers struct {
	// Count is how many load the page. They start together.
	Count       int
	Conditions  emulation.Conditions
	StateID     string
	TunnelID    string
	RecordingID string
	// Timeout is what the page gets to load and go quiet.
	Timeout  time.Duration
	HasSteps bool
	// Idle ends a lease whose caller has died, and frees its share for the next try.
	Idle time.Duration
	// Placing is for a lone browser.
	session.Placing
}

// Load is what one browser of a run gave.
type Load struct {
	Worker string
	// HostIndex is the worker's calibration, or 0 if it is not known.
	HostIndex float64
	Run       *farm.AuditRun
	Err       error
}

// Life is the longest that the leases of b last.
func (r *Runner) Life(b Browsers) time.Duration {
	life := 2*b.Timeout + runSlack
	if b.HasSteps {
		life += farm.MaxJourneyTime
	}
	return min(life, r.Sessions.MaxTTL)
}

func (r *Runner) openRequest(b Browsers) farm.OpenRequest {
	return farm.OpenRequest{
		Conditions: b.Conditions, StateID: b.StateID, ReserveCPU: true, SiteOptions: farm.SiteOptions{TunnelID: b.TunnelID, RecordingID: b.RecordingID},
		TTLS: new(r.Life(b).Seconds()), IdleS: new(b.Idle.Seconds()),
	}
}

// Run leases b, calls measure on all of them at once, and ends each as soon as it is done. Its error means
// that there were no browsers.
func (r *Runner) Run(ctx context.Context, b Browsers, measure func(lease *session.Record) (*farm.AuditRun, error)) ([]Load, error) {
	leases, err := r.lease(ctx, b)
	if err != nil {
		return nil, err
	}
	loads := make([]Load, len(leases))
	measureOne := func(i int) {
		lease := leases[i]
		defer func() { _, _ = r.Sessions.End(ctx, lease.ID, farm.EndReleased) }() // it goes idle if this fails
		run, err := measure(lease)
		loads[i] = Load{Worker: lease.Worker, HostIndex: lease.HostIndex, Run: run, Err: err}
		loads[i].mentionLogin(lease.LoginWarning)
	}
	var others sync.WaitGroup
	defer others.Wait()
	for i := 1; i < len(leases); i++ {
		others.Go(func() { measureOne(i) })
	}
	measureOne(0)
	return loads, nil
}

func (r *Runner) lease(ctx context.Context, b Browsers) ([]*session.Record, error) {
	req := r.openRequest(b)
	if b.Count == 1 {
		lease, err := r.Sessions.LeaseRun(ctx, req, b.Placing)
		return []*session.Record{lease}, err
	}
	// On a farm that has shrunk, the group would wait in the queue for ever.
	if err := r.Sessions.CheckGroup(ctx, req, b.Count); err != nil {
		return nil, err
	}
	return r.Sessions.LeaseGroup(ctx, req, b.Count)
}

// mentionLogin says first that cookies of the saved login had expired, as that may explain the rest.
func (l *Load) mentionLogin(warning string) {
	switch {
	case warning == "":
	case l.Err == nil:
		l.Run.Report.Warnings = slices.Insert(l.Run.Report.Warnings, 0, warning)
	default:
		failure := *farm.AsError(l.Err)
		failure.Hint = strings.TrimSpace(warning + " " + failure.Hint)
		l.Err = &failure
	}
}

// Measure has a lease measure one load, and counts it.
func Measure[In any](ctx context.Context, r *Runner, lease *session.Record, route agent.Route[In, *farm.AuditRun], req In) (*farm.AuditRun, error) {
	run, err := session.Call(ctx, r.Sessions, lease, route, req)
	if err != nil {
		return nil, err
	}
	if err := r.Counter.TallyRun(ctx, run.Metadata.Fidelity.Status); err != nil {
		r.Logger.Debug("a run was not counted", "error", err)
	}
	return run, nil
}

// StoreReport keeps a run's report as a web page. sessionID is "" for a run on a browser of its own.
func (r *Runner) StoreReport(ctx context.Context, run *farm.AuditRun, sessionID string) (farm.Artifact, error) {
	var page bytes.Buffer
	if err := auditreport.HTML(&page, run); err != nil {
		return farm.Artifact{}, err
	}
	meta := artifact.Meta{Kind: "html", Name: "report.html", ContentType: "text/html; charset=utf-8", SessionID: sessionID}
	return r.Files.Put(ctx, meta, &page)
}
