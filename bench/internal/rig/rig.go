// Package rig is what the benchmarks share: a farm, a site, and Lighthouse.
package rig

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

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
)

// Keys of Sample.Values, beside the metrics' ids.
const (
	Score = "score"
	Wall  = "wall_s"
	CPU   = "cpu_s"
)

// Sample is what one command measured, and what it cost.
type Sample struct {
	Values  map[string]float64
	Element string
	Version string
}

// Rig is what all runs share.
type Rig struct {
	Dir, Chrome string
	Site        *httptest.Server
}

// New serves the site. chromeName may be "".
func New(chromeName string) (r *Rig, err error) {
	r = &Rig{}
	if r.Chrome, err = chrome.Find(chromeName); err != nil {
		return nil, err
	}
	if r.Site, err = serve(); err != nil {
		return nil, err
	}
	if r.Dir, err = os.MkdirTemp("", "bench"); err != nil {
		return nil, err
	}
	return r, nil
}

// Close stops the site and removes the files.
func (r *Rig) Close() {
	r.Site.Close()
	_ = os.RemoveAll(r.Dir)
}

// Lighthouse runs the Lighthouse CLI once, under an audit's default conditions, with its reports in out.
func (r *Rig) Lighthouse(ctx context.Context, url, out string, s *Sample) error {
	// Lighthouse's kbit has 1024 bits, so its default is a little faster than the preset of the same name.
	profile, err := farm.DefaultAuditConditions().Resolve(emulation.Host{})
	if err != nil {
		return err
	}
	_, err = r.Timed(ctx, s, "node", "node_modules/lighthouse/cli/index.js", url,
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
		s.Values[Score] = math.Round(*value * 100)
	}
	var breakdown struct{ Items []struct{ Selector string } }
	_ = json.Unmarshal(result.Audits["lcp-breakdown-insight"].Details, &breakdown) // without it the element stays unknown
	for _, item := range breakdown.Items {
		s.Element += item.Selector
	}
	s.Version = result.LighthouseVersion
	return nil
}

// Timed runs a command, and notes its wall time and the CPU time of every process that it started.
func (r *Rig) Timed(ctx context.Context, s *Sample, name string, args ...string) ([]byte, error) {
	if err := adoptOrphans(1); err != nil {
		return nil, err
	}
	// Orphans that nobody waits for would fill the list of processes, which the governor reads on some kernels.
	defer adoptOrphans(0) //nolint:errcheck // it has just worked
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it ends its Chrome
	// The kernel drops the CPU time of processes that die with a sandbox's namespace, so neither has one.
	cmd.Env = append(environment(), "CHROME_PATH="+r.Chrome, "SLOWLANE_NO_SANDBOX=true")
	s.Values = map[string]float64{}
	before, start := reapedCPU(), time.Now()
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s%s", err, &stderr, stdout)
	}
	s.Values[Wall] = time.Since(start).Seconds()
	for {
		if _, err := syscall.Wait4(-1, nil, 0, nil); errors.Is(err, syscall.ECHILD) {
			break
		}
	}
	s.Values[CPU] = (reapedCPU() - before).Seconds()
	return stdout, nil
}

// reapedCPU is the CPU time of all descendants that have ended and been waited for.
func reapedCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // it fails only for a wrong argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// environment is this process's, without a developer's own farm.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SLOWLANE_") })
}

// Verdict is a table's word for a target.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
