package main

import (
	"fmt"
	"os/exec"
	"time"

	"slowlane/browser/proof"
	"slowlane/emulation"
	"slowlane/internal/median"
)

// lighthouseIndex returns an expression that runs the benchmark of the
// installed Lighthouse.
func (b *bench) lighthouseIndex() string {
	source, err := exec.CommandContext(b.ctx, "node", "--input-type=module", "-e",
		`import {pageFunctions} from "lighthouse/core/lib/page-functions.js"; console.log(String(pageFunctions.computeBenchmarkIndex))`).Output()
	if err != nil {
		check(fmt.Errorf("reading Lighthouse's benchmark (run npm ci first): %w", err))
	}
	return fmt.Sprintf("(%s)()", source)
}

func (b *bench) index() {
	lighthouse := b.lighthouseIndex()
	l := b.launch()
	defer l.close()
	var ours, theirs, took []float64
	measure := func(rounds int) {
		ours, theirs, took = nil, nil, nil
		for range rounds {
			start := time.Now()
			index, err := proof.Calibrate(b.ctx, l.Browser)
			check(err)
			ours, took = append(ours, index), append(took, time.Since(start).Seconds())
			theirs = append(theirs, l.number("%s", lighthouse))
		}
	}
	report := func(host, target string) {
		row(host, fmt.Sprintf("%.0f", median.Of(theirs)), fmt.Sprintf("%.0f", median.Of(ours)), fmt.Sprintf("%.1f s", median.Of(took)), target)
	}
	heading("Calibration beside Lighthouse's benchmark index", "Host", "Lighthouse", "Slowlane", "Slowlane took", "Within 15% of Lighthouse when quiet")
	measure(b.rounds)
	quiet := median.Of(theirs)
	report("quiet", within(median.Of(ours), quiet, 15))
	func() {
		defer b.starve(2)()
		measure((b.rounds + 1) / 2)
	}()
	report("2 busy loops a core", within(median.Of(ours), quiet, 15))
	b.tiers(l, lighthouse)
}

func (b *bench) tiers(l *lease, lighthouse string) {
	heading(fmt.Sprintf("Lighthouse's benchmark index under each tier (%d rounds)", 3*b.rounds), "Tier", "Engine", "Meant", "Rate", "Scored", "Within 10%")
	for _, tier := range emulation.Tiers() {
		for _, engine := range engines {
			var rates, scores []float64
			for range 3 * b.rounds {
				// Searched anew each round, since a shared host's speed drifts.
				l.unthrottle()
				index, err := proof.Calibrate(b.ctx, l.Browser)
				check(err)
				rate, err := proof.SearchRate(b.ctx, l.Browser, l.emulator, engine, tier.Index, index/tier.Index)
				check(err)
				l.emulator.SetHost(emulation.Host{}.WithRate(emulation.TierChoice{Tier: tier, Engine: engine}, emulation.TierRate{Rate: rate}))
				report, err := l.emulator.Apply(b.ctx, emulation.Change{Conditions: emulation.Conditions{CPUTier: tier.Name, CPUEngine: engine}})
				check(err)
				rates, scores = append(rates, report.CPU.Rate), append(scores, l.number("%s", lighthouse))
			}
			row("`"+tier.Name+"`", "`"+engine+"`", fmt.Sprintf("%.0f", tier.Index), times(median.Of(rates)), fmt.Sprintf("%.0f", median.Of(scores)), within(median.Of(scores), tier.Index, 10))
		}
	}
}
