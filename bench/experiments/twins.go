package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/internal/faultsite"
)

const twinCount, twinPairs = 20, 5

// twin is a page with a planted fault, whose fix is served beside it.
type twin struct {
	change, name string
	// estimates are Lighthouse's savings, by metric in capitals.
	estimates map[string]float64
}

// estimators are the audits in which Lighthouse estimates each change. It has none for a file that is not compressed.
var estimators = map[string]string{
	"defer-scripts": "render-blocking-insight", "inline-css": "render-blocking-insight", "defer-css": "render-blocking-insight",
	"drop": "render-blocking-insight", "eager-lcp-image": "lcp-discovery-insight", "preload-lcp-image": "lcp-discovery-insight",
	"optimize-images": "image-delivery-insight", "minify": "unminified-javascript", "preconnect": "network-dependency-tree-insight",
	"font-display": "font-display-insight", "reserve-space": "cls-culprits-insight",
}

// estimate chooses the pages, every fault and then each again at twice the weight, and asks Lighthouse about them.
// It runs with its defaults, which simulate the same phone and network.
func (b *bench) estimate(ctx context.Context, names string) error {
	faults := faultsite.Faults()
	for i := range twinCount {
		t := twin{change: faults[i%len(faults)].Change}
		t.name = fmt.Sprint(t.change, "/", 1+i/len(faults))
		if names != "" && !slices.Contains(strings.Split(names, ","), t.name) {
			continue
		}
		out, err := b.Timed(ctx, &rig.Sample{}, "node", "node_modules/lighthouse/cli/index.js", b.site+"/"+t.name+"/",
			"--quiet", "--no-enable-error-reporting", "--only-categories=performance", "--output=json",
			`--chrome-flags=--headless --no-sandbox --disable-gpu --host-resolver-rules="MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"`)
		if err != nil {
			return err
		}
		var report struct {
			Audits map[string]struct{ MetricSavings map[string]float64 }
		}
		if err := json.Unmarshal(out, &report); err != nil {
			return err
		}
		t.estimates = report.Audits[estimators[t.change]].MetricSavings
		b.twins = append(b.twins, t)
	}
	return nil
}

func (b *bench) measureTwins(ctx context.Context) error {
	fmt.Println("| Page | Metric | Really saved | Predicted, with its interval | Near | Lighthouse's estimate | Near |\n|---|---|--:|--:|---|--:|---|")
	ours, theirs := 0, 0
	for _, t := range b.twins {
		path := "/" + t.name + "/"
		e, err := b.try(ctx, path, experiment.Request{Only: []string{t.change}})
		if err != nil {
			return err
		}
		trial := experiment.Trial{Metric: farm.MetricLCP, Outcome: "not found"}
		if len(e.Experiments) > 0 {
			trial = e.Experiments[0]
		}
		saved, err := b.saving(ctx, b.site+path, b.site+path+"fixed.html", trial.Metric, twinPairs)
		if err != nil {
			return err
		}
		// On these pages a saving of the first paint is one of the largest too.
		estimate := t.estimates[strings.ToUpper(trial.Metric)]
		if trial.Metric == farm.MetricLCP {
			estimate = cmp.Or(estimate, t.estimates["FCP"])
		}
		weAreNear, theyAreNear := isPredicted(trial, saved), isNear(trial.Metric, estimate, saved)
		ours, theirs = ours+one(weAreNear), theirs+one(theyAreNear)
		fmt.Printf("| %s | %s | %s | %s | %s | %s | %s |\n", t.name, strings.ToUpper(trial.Metric), amount(trial.Metric, saved),
			prediction(trial), yes(weAreNear), amount(trial.Metric, estimate), yes(theyAreNear))
	}
	fmt.Printf("| All; the target is 18 of 20 | | | | %d: %s | | %d |\n", ours, rig.Verdict(20*ours >= 18*len(b.twins)), theirs)
	return nil
}

// saving measures two live pages in pairs.
func (b *bench) saving(ctx context.Context, before, after, metric string, pairs int) (float64, error) {
	r, err := b.farm.Measure(ctx, rig.Pair(before, after, pairs))
	if err != nil {
		return 0, err
	}
	change, err := rig.ChangeOf(r.Comparison, metric)
	if err != nil {
		return 0, err
	}
	return -*change.Delta, nil
}

func isPredicted(trial experiment.Trial, saved float64) bool {
	return trial.SavingMS != nil && isNear(trial.Metric, *trial.SavingMS, saved)
}

// isNear is within 10%, or for a time within 50 ms.
func isNear(metric string, predicted, saved float64) bool {
	off := math.Abs(predicted - saved)
	return off <= math.Abs(saved)/10 || metric != farm.MetricCLS && off <= 50
}

func prediction(trial experiment.Trial) string {
	if trial.SavingMS == nil || trial.CILowMS == nil {
		return trial.Outcome
	}
	text := fmt.Sprintf("%s (%s to %s)", amount(trial.Metric, *trial.SavingMS), amount(trial.Metric, *trial.CILowMS), amount(trial.Metric, *trial.CIHighMS))
	return strings.TrimSuffix(text+", "+trial.Outcome, ", "+experiment.Improved)
}

func amount(metric string, value float64) string {
	if metric == farm.MetricCLS {
		return fmt.Sprintf("%.3f", value)
	}
	return fmt.Sprintf("%.0f", value)
}

func yes(is bool) string {
	if is {
		return "yes"
	}
	return "no"
}
