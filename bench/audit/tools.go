package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
)

const (
	slowlane   = "slowlane"
	lighthouse = "lighthouse"

	score, wall, cpu = rig.Score, rig.Wall, rig.CPU
)

var tools = []string{slowlane, lighthouse}

// measure runs one tool once. Both write their reports to files, as they would in CI.
func measure(ctx context.Context, r *rig.Rig, tool, url string) (sample, error) {
	out := filepath.Join(r.Dir, "out")
	if err := errors.Join(os.RemoveAll(out), os.Mkdir(out, 0o700)); err != nil {
		return sample{}, err
	}
	var s rig.Sample
	if tool == lighthouse {
		err := r.Lighthouse(ctx, url, out, &s)
		return sample{Values: s.Values, Element: s.Element, Version: s.Version}, err
	}
	stdout, err := r.Timed(ctx, &s, rig.Binary, "audit", url, "--json", "--out", out, "--chrome", r.Chrome)
	if err != nil {
		return sample{}, err
	}
	var result farm.AuditResult
	if err := json.Unmarshal(stdout, &result); err != nil {
		return sample{}, err
	}
	for _, m := range result.Report.Metrics {
		if m.Value != nil {
			s.Values[m.ID] = *m.Value
		}
	}
	if result.Report.Score != nil {
		s.Values[score] = float64(*result.Report.Score)
	}
	return sample{
		Values: s.Values, Element: result.Report.Metric(farm.MetricLCP).ElementSelector, Version: result.Metadata.Browser,
		Contended: result.Metadata.Fidelity.Contended(),
	}, nil
}
