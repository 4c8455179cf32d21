package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

// Start checks a plan and begins its sweep, unless it is a dry run. With a key, asking again returns the
// same sweep.
func (s *Sweeper) Start(ctx context.Context, p sweep.Plan, key string) (sweep.Sweep, error) {
	if p.URLsFile != "" || p.BudgetsFile != "" {
		place := "urls_file"
		if p.URLsFile == "" {
			place = "budgets_file"
		}
		return sweep.Sweep{}, farm.Invalid("%s: the farm reads no files", place).WithHint("slowlane sweep reads it for you. Else put its content in urls or budgets.")
	}
	if err := p.Check(); err != nil {
		return sweep.Sweep{}, err
	}
	asked, err := json.Marshal(p)
	if err != nil {
		return sweep.Sweep{}, err
	}
	r := &Record{Format: Format, ID: farm.NewID(idPrefix), Name: p.Name, MonitorID: p.MonitorID, Caller: access.CallerOf(ctx), Fingerprint: farm.KeyedID("plan", string(asked))}
	if len(p.Variants) == 0 && p.RecordingID == "" {
		r.Format = plainFormat
	}
	answer := func(stored *Record, err error) (sweep.Sweep, error) {
		if err != nil {
			return sweep.Sweep{}, err
		} else if stored.Fingerprint != r.Fingerprint {
			return sweep.Sweep{}, farm.Errorf(http.StatusConflict, farm.CodeKeyReused, "this key was first used with another plan").WithHint("Repeat a request exactly, or give it a new key.")
		}
		return s.view(ctx, stored), nil
	}
	if key != "" && !p.DryRun {
		r.ID = s.KeyedID(ctx, key)
		if stored, err := s.Store.Sweep(ctx, r.ID); !farm.HasCode(err, farm.CodeSweepNotFound) {
			return answer(stored, err)
		}
	}
	g, err := s.prepare(ctx, p, r)
	if err != nil {
		return sweep.Sweep{}, err
	}
	r.CreatedAt = farm.Now()
	if p.DryRun {
		r.ID, r.State = "", sweep.StateDryRun
		return s.view(ctx, r), nil
	}
	content, err := g.content(r.ID, s.SealKeys)
	if err != nil {
		return sweep.Sweep{}, err
	}
	stored, err := s.Store.CreateSweep(ctx, r, content, g.layout())
	if err == nil {
		_ = s.tend(ctx, true) // the workers do so too, within a second
	}
	return answer(stored, err)
}

// KeyedID is the id of the sweep that the caller starts under a key.
func (*Sweeper) KeyedID(ctx context.Context, key string) string {
	return farm.KeyedID(idPrefix, access.OwnKey(ctx, key))
}

// prepare makes the grid of a checked plan that this farm and caller can run, and describes it in r.
func (s *Sweeper) prepare(ctx context.Context, p sweep.Plan, r *Record) (*grid, error) {
	ledger, err := s.Sessions.Ledger(ctx)
	if err != nil {
		return nil, err
	}
	governor := !slices.ContainsFunc(ledger.Workers, func(w farm.WorkerInfo) bool { return w.NoGovernor })
	users := p.Users
	if len(users) == 0 {
		users = []int{1}
	}
	rounds, retries := sweep.DefaultRuns, sweep.DefaultRetries
	if len(p.Variants) > 0 { // A contended run is noise like any other, which pairs allow for.
		rounds, retries = sweep.DefaultRounds, 0
	}
	g := &grid{
		Slowlane: farm.Version, MeasuringRules: farm.MeasuringRules, Expect: p.Expect, Users: users, Rounds: *cmp.Or(p.Runs, &rounds), StateID: p.StateID,
		Cache: cmp.Or(strings.ToLower(p.Cache), farm.CacheCold), TimeoutS: int(math.Ceil(*cmp.Or(p.TimeoutS, new(farm.DefaultAuditTimeout.Seconds())))),
		Retries: *cmp.Or(p.Retries, &retries), Budgets: p.Budgets, Compare: *cmp.Or(p.Compare, &results.CompareOptions{}), Trial: p.Trial, Watched: p.MonitorID != "",
		secret: secret{Site: p.Site(), Steps: p.Steps, Variants: p.Variants},
	}
	if g.Columns, err = p.Columns(s.Sessions.MaxCPURate, governor); err != nil {
		return nil, err
	}
	r.CPUEngine, r.NetworkEngine = g.Columns[0].Conditions.CPUEngine, g.Columns[0].Conditions.NetworkEngine
	if r.CPUEngine == emulation.EngineGovernor && !governor {
		return nil, farm.Invalid("cpu_engine: not every worker has the governor, which needs Linux").WithHint("Leave cpu_engine out.")
	}
	if err := s.checkLeases(ctx, g); err != nil {
		return nil, err
	}
	if g.StateID != "" {
		expired, err := s.Logins.Check(ctx, g.StateID)
		if err != nil {
			return nil, farm.At(err, "state_id")
		}
		if expired != "" {
			r.Warnings = append(r.Warnings, expired)
		}
	}
	repeats, err := s.gatherPages(ctx, p, g)
	if err != nil {
		return nil, err
	}
	if err := s.checkRecordings(ctx, g); err != nil {
		return nil, err
	}
	g.hideSecrets()
	if len(p.Suspects) > 0 {
		g.keepOnly(p.Suspects)
	}
	if len(g.URLs) == 0 {
		return nil, farm.Invalid("the plan no longer names these pages")
	}
	g.Lanes, g.Audits = lanesOf(g.URLs), !strings.EqualFold(p.Audits, sweep.AuditsNone) && g.cells() <= maxAuditedCells
	r.Runs, r.Pages, r.Cells, r.Variants = g.runs(), len(g.URLs), g.cells(), len(g.Variants)
	r.PerOrigin, r.AtOnce = *cmp.Or(p.PerOrigin, new(sweep.DefaultPerOrigin)), *cmp.Or(p.Concurrency, new(0))
	if p.Concurrency == nil && len(g.Variants) > 0 && !g.Trial { // A trial looks for large savings, which noise does not hide.
		r.AtOnce = capacity(ledger.Workers, pairedPerCore)
	}
	if slices.Max(g.Users) > 1 {
		r.PerOrigin = 1 // a step of one user says nothing beside a step of ten
	}
	r.EstimateS = estimate(g, r, ledger.Workers)

	warn := func(due bool, format string, args ...any) {
		if due {
			r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
		}
	}
	warn(repeats > 0, "%d repeated URLs were left out.", repeats)
	warn(!g.Audits && !strings.EqualFold(p.Audits, sweep.AuditsNone), "A sweep of more than %d cells keeps no audits.", maxAuditedCells)
	warn(p.DryRun && len(ledger.Workers) == 0, "No worker is running, so the estimate is for one run at a time.")
	if len(g.Budgets) > 0 {
		unchecked := g.Budgets.Warnings(g.keys())
		r.Warnings = append(r.Warnings, unchecked[:min(len(unchecked), 10)]...)
	}
	return g, nil
}

// checkLeases refuses runs that the caller may not have, or that the farm could never hold.
func (s *Sweeper) checkLeases(ctx context.Context, g *grid) error {
	caller := access.CallerOf(ctx)
	if err := s.Sessions.CheckSite(ctx, g.Site); err != nil {
		return err
	}
	if err := caller.CheckSteps(g.Steps); err != nil {
		return farm.At(err, "steps")
	}
	for i, v := range g.Variants {
		site := g.Site
		site.Rules = slices.Concat(v.Rules, site.Rules)
		if err := cmp.Or(site.Check(), caller.CheckRules(v.Rules)); err != nil {
			return farm.At(err, "variants[%d]", i)
		}
	}
	step, held := slices.Index(g.Users, slices.Max(g.Users)), map[string]bool{}
	for _, c := range g.Columns {
		if err := caller.CheckConditions(c.Conditions); err != nil {
			return err
		}
		if cpu := c.Name.CPU(); !held[cpu] && g.Users[step] > 1 { // a share follows from the CPU alone
			if err := s.Sessions.CheckGroup(ctx, farm.OpenRequest{Conditions: c.Conditions, ReserveCPU: true}, g.Users[step]); err != nil {
				return farm.At(err, "users[%d] at %s CPU", step, cpu)
			}
			held[cpu] = true
		}
	}
	return nil
}

// checkRecordings refuses one that the caller cannot use, or that is of another site than its side's pages.
func (s *Sweeper) checkRecordings(ctx context.Context, g *grid) error {
	for _, v := range orOne(g.Variants) {
		var pages []string
		for _, lane := range lanesOf(g.URLs) {
			pages = append(pages, sweep.Rebase(g.URLs[lane[0]], "", v.BaseURL))
		}
		if err := s.Sessions.Recordings.Check(ctx, cmp.Or(v.RecordingID, g.RecordingID), pages...); err != nil {
			return err
		}
	}
	return nil
}

func orOne(variants []sweep.Variant) []sweep.Variant {
	if len(variants) == 0 {
		return []sweep.Variant{{}}
	}
	return variants
}

// gatherPages gives g the plan's pages, each once, and counts the repeats.
func (s *Sweeper) gatherPages(ctx context.Context, p sweep.Plan, g *grid) (repeats int, err error) {
	seen, size := map[string]string{}, 0 // each page, by its address without a password
	add := func(pages []string) error {
		for _, page := range pages {
			page = p.BasePage(strings.TrimSpace(page))
			switch bare := new(farm.Site).TakeAuth(page); seen[bare] {
			case "":
				g.URLs, seen[bare], size = append(g.URLs, page), page, size+len(page)
			case page:
				repeats++
			default:
				return farm.Invalid("%.200s is listed with two logins, which a report could not tell apart", bare).WithHint("Sweep each login by itself.")
			}
		}
		runs, quota := g.runs()*g.sides(), access.CallerOf(ctx).Quotas.SweepRuns
		switch {
		case runs > sweep.MaxRuns:
			return farm.Errorf(http.StatusBadRequest, farm.CodeSweepTooLarge, "the plan has %d runs, and a sweep may have %d", runs, sweep.MaxRuns).
				WithHint("It is %d pages x %d conditions x %d runs. Lower one, or split the sweep.", len(g.URLs), len(g.Columns), runs/len(g.URLs)/len(g.Columns))
		case quota > 0 && runs > quota:
			return farm.Errorf(http.StatusForbidden, farm.CodeQuotaExceeded, "the plan has %d runs, and this token's quota is %d in a sweep", runs, quota).
				WithHint("Split the sweep, or ask the admin for a larger quota.")
		case size > sweep.MaxPlanBytes:
			return farm.Errorf(http.StatusBadRequest, farm.CodeSweepTooLarge, "the URLs are over %d MiB together", sweep.MaxPlanBytes>>20).WithHint("Split the sweep.")
		}
		return nil
	}
	if err := add(p.ListedPages()); err != nil || p.Sitemap == "" {
		return repeats, err
	}
	if ports, err := s.Sessions.Tunnels.Ports(ctx, p.TunnelID, access.CallerOf(ctx)); err == nil && p.SitemapIsOn(ports) {
		return 0, farm.Invalid("sitemap: only browsers connect through a tunnel").WithHint("slowlane sweep and slowlane mcp fetch it for you. Else list its pages in urls.")
	}
	pages, err := p.FetchSitemap(ctx, s.Egress.Transport(), s.Egress.SiteCA, func() sweep.Meter { return access.NewHold(ctx) })
	if err != nil {
		return 0, farm.At(err, "sitemap")
	}
	err = add(pages)
	return repeats, err
}
