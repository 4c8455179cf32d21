package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

const (
	slowlane   = "slowlane"
	lighthouse = "lighthouse"

	// Keys of sample.Values, beside the metrics' ids.
	score = "score"
	wall  = "wall_s"
	cpu   = "cpu_s"
)

var tools = []string{slowlane, lighthouse}

// rig is what all runs share.
type rig struct {
	dir, slowlane, chrome string
	site                  *httptest.Server
}

func (r *rig) close() {
	r.site.Close()
	_ = os.RemoveAll(r.dir)
}

// measure runs one tool once. Both write their reports to files, as they would in CI.
func (r *rig) measure(ctx context.Context, tool, url string) (s sample, err error) {
	out := filepath.Join(r.dir, "out")
	if err := errors.Join(os.RemoveAll(out), os.Mkdir(out, 0o700)); err != nil {
		return s, err
	}
	s.Values = map[string]float64{}
	if tool == slowlane {
		return s, r.runSlowlane(ctx, url, out, &s)
	}
	return s, r.runLighthouse(ctx, url, out, &s)
}

func (r *rig) runSlowlane(ctx context.Context, url, out string, s *sample) error {
	stdout, err := r.timed(ctx, s, r.slowlane, "audit", url, "--json", "--out", out, "--chrome", r.chrome)
	if err != nil {
		return err
	}
	var result farm.AuditResult
	if err := json.Unmarshal(stdout, &result); err != nil {
		return err
	}
	for _, m := range result.Report.Metrics {
		if m.Value != nil {
			s.Values[m.ID] = *m.Value
		}
	}
	if result.Report.Score != nil {
		s.Values[score] = float64(*result.Report.Score)
	}
	s.Element, s.Version = result.Report.Metric(farm.MetricLCP).ElementSelector, result.Metadata.Browser
	s.Contended = result.Metadata.Fidelity.Contended()
	return nil
}

func (r *rig) runLighthouse(ctx context.Context, url, out string, s *sample) error {
	// Lighthouse's kbit has 1024 bits, so its default is a little faster than the preset of the same name.
	profile, err := farm.DefaultAuditConditions().Resolve(emulation.Host{})
	if err != nil {
		return err
	}
	_, err = r.timed(ctx, s, "node", "node_modules/lighthouse/cli/index.js", url,
		"--quiet", "--no-enable-error-reporting", "--only-categories=performance",
		"--output=json", "--output=html", "--output-path="+filepath.Join(out, "lighthouse"),
		"--throttling-method=devtools",
		fmt.Sprint("--throttling.cpuSlowdownMultiplier=", profile.CPU.Rate),
		fmt.Sprint("--throttling.requestLatencyMs=", profile.Network.LatencyMs),
		fmt.Sprint("--throttling.downloadThroughputKbps=", profile.Network.Download*8/1024),
		fmt.Sprint("--throttling.uploadThroughputKbps=", profile.Network.Upload*8/1024),
		`--chrome-flags=--headless --no-sandbox --disable-gpu --disable-quic --host-resolver-rules="MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"`)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(out, "lighthouse.report.json"))
	if err != nil {
		return err
	}
	var result struct {
		LighthouseVersion string
		Categories        map[string]struct{ Score *float64 }
		Audits            map[string]struct {
			NumericValue *float64
			Details      json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &result); err != nil {
		return err
	}
	for id, audit := range map[string]string{
		farm.MetricFCP: "first-contentful-paint", farm.MetricLCP: "largest-contentful-paint", farm.MetricSI: "speed-index",
		farm.MetricTBT: "total-blocking-time", farm.MetricCLS: "cumulative-layout-shift",
	} {
		if value := result.Audits[audit].NumericValue; value != nil {
			s.Values[id] = *value
		}
	}
	if value := result.Categories["performance"].Score; value != nil {
		s.Values[score] = math.Round(*value * 100)
	}
	var breakdown struct{ Items []struct{ Selector string } }
	_ = json.Unmarshal(result.Audits["lcp-breakdown-insight"].Details, &breakdown) // without it the element stays unknown
	for _, item := range breakdown.Items {
		s.Element += item.Selector
	}
	s.Version = result.LighthouseVersion
	return nil
}

// timed runs a command, and notes its wall time and the CPU time of every process that it started.
func (r *rig) timed(ctx context.Context, s *sample, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it ends its Chrome
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SLOWLANE_") })
	// The kernel drops the CPU time of processes that die with a sandbox's namespace, so neither has one.
	cmd.Env = append(cmd.Env, "CHROME_PATH="+r.chrome, "SLOWLANE_NO_SANDBOX=true")
	before, start := reapedCPU(), time.Now()
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s%s", err, &stderr, stdout)
	}
	s.Values[wall] = time.Since(start).Seconds()
	for {
		if _, err := syscall.Wait4(-1, nil, 0, nil); errors.Is(err, syscall.ECHILD) {
			break
		}
	}
	s.Values[cpu] = (reapedCPU() - before).Seconds()
	return stdout, nil
}

// reapedCPU is the CPU time of all descendants that have ended and been waited for.
func reapedCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
