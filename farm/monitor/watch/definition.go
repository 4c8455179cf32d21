package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/clip"
	"slowlane/internal/redact"
)

// definition is the part of a monitor that may hold secrets. It is sealed whole.
type definition struct {
	Plan          *sweep.Plan `json:"plan"`
	WebhookURL    string      `json:"webhook_url,omitempty"`
	WebhookSecret string      `json:"webhook_secret,omitempty"`
}

func (w *Watcher) open(ctx context.Context, r *Record) (d definition, err error) {
	stored, err := w.Store.MonitorDefinition(ctx, r.ID)
	if err == nil && !json.Valid(stored) {
		stored, err = w.SealKeys.Unseal(r.ID, stored)
	}
	if err != nil {
		return d, err
	}
	return d, json.Unmarshal(stored, &d)
}

func (w *Watcher) seal(id string, d definition) ([]byte, error) {
	plain, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	if len(w.SealKeys) > 0 {
		return w.SealKeys.Seal(id, plain)
	}
	if harmless, _ := shown(*d.Plan); d.WebhookURL != "" || farm.Fingerprint(harmless) != farm.Fingerprint(d.Plan) {
		return nil, farm.Errorf(http.StatusServiceUnavailable, farm.CodeSecretKeyMissing, "this farm has no key with which to encrypt a webhook or a plan's secrets").
			WithHint("Give every API and worker the same --secret-key.")
	}
	return plain, nil
}

// shown is a plan without what may be secret, and the names of the fields that it lost.
func shown(p sweep.Plan) (_ *sweep.Plan, sealed []string) {
	for name, has := range map[string]bool{"headers": len(p.Headers) > 0, "auth": p.Auth != nil, "rules": len(p.Rules) > 0, "steps": len(p.Steps) > 0} {
		if has {
			sealed = append(sealed, name)
		}
	}
	slices.Sort(sealed)
	p.Headers, p.Auth, p.Rules, p.Steps = nil, nil, nil, nil
	pages := results.ShownURLs(p.URLs)
	p.Budgets, p.URLs, p.Sitemap = pages.Budgets(p.Budgets, p.URLs), slices.Clone(p.URLs), redact.Text(p.Sitemap)
	for i, page := range p.URLs {
		p.URLs[i] = pages.Of(page)
	}
	if p.Expect != nil {
		p.Expect = new(*p.Expect)
		p.Expect.URL = redact.Text(p.Expect.URL)
	}
	return &p, sealed
}

// apply checks a request, and brings a record and its definition into line with it.
func (w *Watcher) apply(ctx context.Context, r *Record, d *definition, req monitor.Request) (_ *Write, warnings []string, err error) {
	if err := req.Check(); err != nil {
		return nil, nil, err
	}
	schedule, err := monitor.ParseSchedule(*cmp.Or(req.Schedule, &r.Schedule), *cmp.Or(req.TimeZone, &r.TimeZone))
	if err != nil {
		return nil, nil, err
	}
	resumes := req.Paused != nil && !*req.Paused
	// Who gives it new work, or resumes it, answers for it from then on. The admin's change leaves it with its owner's token.
	if caller := access.CallerOf(ctx); caller.Owner == r.Owner && (req.Plan != nil || resumes) {
		r.TokenID, r.Home = caller.TokenID, w.Address.BaseURL(ctx)
	}
	if req.Plan != nil && farm.Fingerprint(req.Plan) != farm.Fingerprint(d.Plan) {
		d.Plan, r.Skipped = req.Plan, 0
		r.PlanVersion++
	}
	if req.Plan != nil || req.Schedule != nil || resumes {
		if warnings, err = w.tryPlan(ctx, r, *d.Plan, schedule); err != nil {
			return nil, nil, err
		}
		r.Stopped, r.Hindrance = nil, nil
	}
	if req.WebhookURL != nil {
		if err := w.setWebhook(ctx, r, d, *req.WebhookURL); err != nil {
			return nil, nil, err
		}
	}
	if schedule.Line != r.Schedule || schedule.Zone.String() != r.TimeZone {
		r.Schedule, r.TimeZone, r.NextAt, r.Skipped = schedule.Line, schedule.Zone.String(), time.Time{}, 0
	}
	if r.Paused = *cmp.Or(req.Paused, &r.Paused); r.Paused || r.Stopped != nil {
		r.NextAt = time.Time{}
	} else if r.NextAt.IsZero() {
		r.NextAt = schedule.Next(time.Now())
	}
	if req.Accept {
		r.Memory.Accept()
	}
	r.Name = cmp.Or(strings.TrimSpace(*cmp.Or(req.Name, &r.Name)), defaultName(*d.Plan))
	sealed, err := w.seal(r.ID, *d)
	return &Write{Definition: sealed}, warnings, err
}

func defaultName(p sweep.Plan) string {
	page := p.Sitemap
	if len(p.URLs) > 0 {
		page = p.URLs[0]
	}
	if u, err := url.Parse(strings.TrimSpace(page)); err == nil {
		page = strings.TrimSuffix(u.Host+u.Path, "/")
	}
	return clip.Chars(cmp.Or(strings.TrimSpace(p.Name), page), 100)
}

// tryPlan refuses a plan that the monitor's token may not run, that is too large, or that its schedule outruns.
func (w *Watcher) tryPlan(ctx context.Context, r *Record, p sweep.Plan, schedule monitor.Schedule) (warnings []string, err error) {
	who, err := w.Tokens.Identify(ctx, r.TokenID)
	if farm.HasCode(err, farm.CodeUnauthorized) {
		err = farm.Errorf(http.StatusConflict, farm.CodeMonitorStopped, "the monitor cannot run: %v", err).WithHint("Resume it with another token of %s.", r.Owner)
	}
	if err != nil {
		return nil, err
	}
	p.DryRun = true
	tried, err := w.Sweeps.Start(access.WithCaller(ctx, who.Caller), p, "")
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkSize(tried), schedule.CheckPace(farm.Seconds(tried.EstimateS))); err != nil {
		return nil, err
	}
	r.Pages, r.Cells, r.TokenEndsAt = tried.Pages, tried.Cells, who.ExpiresAt
	_, gap := schedule.Gaps(time.Now())
	if points := monitor.MaxPoints(r.Cells); gap < monitor.Retention/time.Duration(points) {
		tried.Warnings = append(tried.Warnings, fmt.Sprintf("Its history keeps the newest %d points, which at this pace is %.0f days and not 13 months.", points, gap.Hours()*float64(points)/24))
	}
	return tried.Warnings, nil
}

func checkSize(s sweep.Sweep) error {
	if s.Cells <= monitor.MaxCells {
		return nil
	}
	return farm.Errorf(http.StatusBadRequest, farm.CodeSweepTooLarge, "the plan has %d cells, and a monitor may have %d", s.Cells, monitor.MaxCells).
		WithHint("Watch one page of each kind, or split it into several monitors.")
}
