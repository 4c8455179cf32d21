package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

// liveFlags are what slowlane compare is told of two sides that it is to measure itself.
type liveFlags struct {
	sweepFlags
	plan           string
	conditions     emulation.Conditions
	steps          []string
	runs           int
	timeoutS       *float64
	stateID, cache string
	expect         *farm.Expect
}

func newLiveFlags(cmd *cobra.Command, r *remote) *liveFlags {
	l, f := &liveFlags{}, cmd.Flags()
	l.remote, l.site, l.tunnel, l.expect = r, newSiteFlags(cmd), newTunnelFlags(cmd, r), expectFlags(f)
	conditionFlags(f, &l.conditions)
	stepsFlag(f, &l.steps)
	f.StringVar(&l.plan, "plan", "", "a plan with the pages, conditions, steps and budgets to measure on both sides")
	f.IntVar(&l.runs, "runs", 0, "the most pairs that a page gets before it is left undecided (default 60)")
	f.StringVar(&l.stateID, "state-id", "", "a saved login state to load the pages with")
	f.StringVar(&l.cache, "cache", "", "cold (the default), or warm to load the page once before each run")
	number(f, &l.timeoutS, "timeout-s", "seconds that a page gets to load and go quiet (default 45)")
	return l
}

func isURL(text string) bool { return strings.Contains(text, "://") }

// planFor puts what the flags say on top of --plan, or of no plan.
func (l *liveFlags) planFor(base, head string, options results.CompareOptions) (plan sweep.Plan, lines sweep.Lines, err error) {
	if err := cmp.Or(farm.At(sweep.CheckPage(base), "BASE"), farm.At(sweep.CheckPage(head), "HEAD")); err != nil {
		return plan, nil, farm.AsError(err).WithHint("Give two http(s) URLs, or two sweeps.")
	}
	plan.Variants = []sweep.Variant{{Name: "base", BaseURL: base}, {Name: "head", BaseURL: head}}
	if l.plan != "" {
		if plan, lines, err = sweep.LoadPlan(l.plan, plan.Variants...); err != nil {
			return plan, nil, err
		}
	}
	steps, err := parseSteps(l.steps)
	if err != nil {
		return plan, nil, err
	} else if len(steps) > 0 {
		plan.Steps = steps
	}
	if l.runs != 0 {
		plan.Runs = &l.runs
	}
	plan.Expect = expectOver(l.expect, plan.Expect)
	plan.Override(l.conditions)
	plan.StateID, plan.Cache, plan.TimeoutS = cmp.Or(l.stateID, plan.StateID), cmp.Or(l.cache, plan.Cache), cmp.Or(l.timeoutS, plan.TimeoutS)
	plan.Compare = new(options.Or(*cmp.Or(plan.Compare, &results.CompareOptions{})))
	if plan.DryRun {
		return plan, nil, farm.Invalid("dry_run: a comparison must measure").WithHint("Take it out of the plan.")
	}
	return plan, lines, cmp.Or(l.site.addTo(&plan.Headers, &plan.SiteOptions), l.tunnel.check(), plan.Check())
}

// measure runs both sides in pairs until it is known how they differ. With a directory it saves the runs there.
func (l *liveFlags) measure(cmd *cobra.Command, base, head string, options results.CompareOptions, out string) (*results.Results, error) {
	plan, lines, err := l.planFor(base, head, options)
	if err != nil {
		return nil, err
	}
	ctx := cmd.Context()
	l.keepsLogins, l.endsWithCommand, l.out = plan.StateID != "", true, out
	c, done, err := l.clientOrPrivate(ctx, false)
	if err != nil {
		return nil, err
	}
	defer done()
	started, leave, err := l.start(cmd, c, plan, lines, l.plan)
	if err != nil {
		return nil, err
	}
	defer leave()
	describeSweep(cmd.ErrOrStderr(), started)
	if ctx, err = l.await(cmd, c, started.ID); err != nil {
		return nil, err
	}
	r, err := c.SweepResults(ctx, started.ID)
	if err != nil {
		return nil, err
	}
	l.placeAudits(ctx, c, r)
	if out != "" {
		where, err := l.save(r)
		if err != nil {
			return nil, err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), where+", and comparison.html, .md, .json and .xml")
	}
	return r, nil
}
