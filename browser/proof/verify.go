package proof

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/median"
)

const (
	// tolerance is how far a delivered figure may lie from the asked one.
	tolerance = 0.2
	// latencySlackMs is what a request takes with no throttle at all.
	latencySlackMs = 10

	// A round is about 20 ms of work on a desktop.
	roundUnits      = 130
	throttledRounds = 7
	baselineRounds  = 3 // before, and again after
)

// Conditions is what Verify needs of an emulate.Emulator.
type Conditions interface {
	// Profile is what was asked for in a tab, or for 0 in the lease.
	Profile(tabID int) emulation.Profile
	// Pin puts a private context under other cdp conditions than the lease's.
	Pin(cdp.BrowserContextID, emulation.Profile) (unpin func())
}

// Verify measures the lease's conditions from pages of its own, which get them
// as any new tab would. It takes a few seconds, and under 30 on any conditions.
func Verify(ctx context.Context, b *chrome.Browser, conditions Conditions, m *Monitor) (v farm.Verification, err error) {
	asked := conditions.Profile(0)
	cpu, cpuFidelity, err := measureCPU(ctx, b, conditions, asked.CPU, m)
	if err != nil {
		return v, fmt.Errorf("measuring the CPU: %w", err)
	}
	start := time.Now()
	network, err := MeasureNetwork(ctx, b, asked.Network)
	if err != nil {
		return v, err
	}
	v = farm.Verification{CPU: cpu, Network: judgeNetwork(asked.Network, network), Fidelity: farm.WorstFidelity(cpuFidelity, m.Since(start))}

	warnings := deviations(v)
	v.Status = farm.Verified
	if len(warnings) > 0 {
		v.Status = farm.Deviates
	}
	if !network.Offline {
		warnings = append(warnings, network.Notes...)
	}
	if now := conditions.Profile(0); now.CPU != asked.CPU || now.Network != asked.Network {
		warnings = append(warnings, "the conditions were changed while they were measured")
	}
	for _, tab := range b.Tabs() {
		if own := conditions.Profile(tab.TabID); own.CPU != asked.CPU || own.Network != asked.Network {
			warnings = append(warnings, "tabs with conditions of their own were not measured")
			break
		}
	}
	v.Warning = strings.Join(warnings, "; ")
	return v, nil
}

// measureCPU divides the wall time of fixed work by the CPU time that it needs.
// The governor's pauses take no CPU time, so one page gives both. Chrome's
// throttle spins, so the baseline then comes from a page that is exempt.
func measureCPU(ctx context.Context, b *chrome.Browser, conditions Conditions, asked emulation.CPU, m *Monitor) (proof farm.CPUProof, f farm.Fidelity, err error) {
	var walls, baselines []float64
	throttled := func() error {
		p, err := openProbe(ctx, b, nil)
		if err != nil {
			return err
		}
		defer p.close()
		start := time.Now()
		walls, baselines, err = p.rounds(ctx, throttledRounds)
		f = m.Since(start)
		return err
	}
	if asked.Engine == emulation.EngineGovernor {
		err = throttled()
	} else {
		baselines, err = exemptAround(ctx, b, conditions, throttled)
	}
	if err != nil {
		return proof, f, err
	}
	wall, baseline := median.Of(walls), median.Of(baselines)
	return farm.CPUProof{
		Engine: asked.Engine, Slowdown: compare(asked.Rate, wall/baseline, 0),
		BaselineMS: farm.Round(baseline, 1), ThrottledMS: farm.Round(wall, 1),
	}, f, nil
}

// exemptAround times rounds in a page with no cdp throttle, before and after
// between, since a shared host's speed drifts. It returns their CPU times.
func exemptAround(ctx context.Context, b *chrome.Browser, conditions Conditions, between func() error) ([]float64, error) {
	p, err := openProbe(ctx, b, func(id cdp.BrowserContextID) func() { return conditions.Pin(id, emulation.None()) })
	if err != nil {
		return nil, err
	}
	defer p.close()
	_, before, err := p.rounds(ctx, baselineRounds)
	if err != nil {
		return nil, err
	}
	if err := between(); err != nil {
		return nil, err
	}
	_, after, err := p.rounds(ctx, baselineRounds)
	return append(before, after...), err
}

// rounds times the steady work n times, after a round for the compiler.
func (p *probe) rounds(ctx context.Context, n int) (wall, cpu []float64, err error) {
	for range n + 1 {
		t, err := p.time(ctx, "steady", roundUnits)
		if err != nil {
			return nil, nil, err
		}
		wall, cpu = append(wall, t.wall), append(cpu, t.cpu)
	}
	return wall[1:], cpu[1:], nil
}

func compare(asked, delivered, slack float64) farm.Check {
	return farm.Check{
		Asked: new(farm.Round(asked, 2)), Delivered: new(farm.Round(delivered, 2)),
		OK: math.Abs(delivered-asked) <= asked*tolerance+slack,
	}
}

func judgeNetwork(asked emulation.Network, got NetDelivered) farm.NetworkProof {
	proof := farm.NetworkProof{Engine: asked.Engine, Profile: asked.Name, Offline: got.Offline}
	check := func(want, delivered, slack float64) farm.Check {
		if asked.Offline {
			want = 0
		}
		c := compare(want, delivered, slack)
		if want < 0 {
			c.Asked, c.OK = nil, true
		}
		switch {
		case got.Offline:
			c.Delivered, c.OK, c.Reason = nil, asked.Offline, "no request reached the server"
		case asked.Offline:
			c.OK, c.Reason = false, "a request reached the server"
		case delivered == 0:
			c.Delivered, c.OK, c.Reason = nil, want < 0, strings.Join(got.Notes, "; ")
		}
		return c
	}
	const kbps = 8.0 / 1000
	proof.DownloadKbps = check(asked.Download*kbps, got.Down*kbps, 0)
	proof.UploadKbps = check(asked.Upload*kbps, got.Up*kbps, 0)
	proof.LatencyMS = check(asked.LatencyMs, got.LatencyMs, latencySlackMs+asked.JitterMs)
	// With no latency asked for, the host's own is no deviation, however long.
	if asked.LatencyMs == 0 && !asked.Offline && got.LatencyMs > 0 {
		proof.LatencyMS.OK = true
	}
	return proof
}

// deviations describes each check that failed.
func deviations(v farm.Verification) (found []string) {
	for _, c := range []struct {
		name string
		farm.Check
	}{
		{"slowdown", v.CPU.Slowdown},
		{"download_kbps", v.Network.DownloadKbps},
		{"upload_kbps", v.Network.UploadKbps},
		{"latency_ms", v.Network.LatencyMS},
	} {
		switch {
		case c.OK:
		case c.Delivered == nil:
			found = append(found, c.name+" could not be measured")
		default:
			found = append(found, fmt.Sprintf("%s is %g, not %g", c.name, *c.Delivered, *c.Asked))
		}
	}
	return found
}
