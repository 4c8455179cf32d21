package proof

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"slowlane/browser/chrome"
	"slowlane/emulation"
	"slowlane/emulation/link"
	"slowlane/farm"
	"slowlane/internal/median"
)

//go:embed net.js
var netScript string

const (
	// netLimit ends the probe. Every preset needs under half of it.
	netLimit = 20 * time.Second
	// netPingTime and netTransferTime are how long to measure for, in seconds.
	netPingTime     = 2.0
	netTransferTime = 1.5

	netMaxPings = 25
	netMaxBytes = 16 << 20
	// netUnlimitedBytes is the size of a transfer that no throttle holds back.
	netUnlimitedBytes = 4 << 20
	// netUploadStep is how much of a body the cdp engine lets go at a time.
	netUploadStep = 16 << 10
)

// NetDelivered is the network as a page found it. A figure that could not be
// taken is 0, and Notes say why.
type NetDelivered struct {
	// Offline is true if requests failed without reaching the server.
	Offline bool
	// Down and Up are in bytes per second, once slow start is over. Where the
	// rate is unlimited they only show how fast one short transfer went.
	Down, Up float64
	// LatencyMs is from sending a request on an open connection to the end of its
	// empty reply. With link, the time that their bytes take is left out.
	LatencyMs float64
	Notes     []string
}

// MeasureNetwork measures the lease's network from a private context, against a
// server inside the proxy. What was asked for only sizes the transfers. On any
// preset it takes under 10 s, and on no network more than 20 s.
func MeasureNetwork(ctx context.Context, b *chrome.Browser, asked emulation.Network) (NetDelivered, error) {
	private, dispose, err := b.NewPrivateContext(ctx)
	if err != nil {
		return NetDelivered{}, fmt.Errorf("measure the network: %w", err)
	}
	defer dispose()
	tab, err := b.NewTab(ctx, private)
	if err != nil {
		return NetDelivered{}, fmt.Errorf("measure the network: %w", err)
	}
	return MeasureNetworkFrom(ctx, tab, b.Proxy(), asked)
}

// MeasureNetworkFrom is MeasureNetwork from a given tab, frame or worker, which
// must be allowed to fetch from another origin.
func MeasureNetworkFrom(ctx context.Context, from *chrome.Target, proxy *link.Proxy, asked emulation.Network) (NetDelivered, error) {
	if proxy == nil {
		return NetDelivered{}, errors.New("measure the network: this browser has no proxy")
	}
	// No page can guess this name, and Chrome has no connection to it yet.
	host := strings.ToLower(rand.Text()[:12]) + ".localhost"
	server := new(netServer)
	defer proxy.Serve(host, server)()

	plan := planNet("http://"+host, asked)
	before, start := proxy.Traffic(), time.Now()
	seen, err := plan.run(ctx, from)
	if err != nil {
		return NetDelivered{}, fmt.Errorf("measure the network: %w", err)
	}
	got := plan.read(seen, server.record(), asked)
	if !got.Offline {
		got.noteOthers(asked, before, proxy.Traffic(), time.Since(start))
	}
	return got, nil
}

// netPlan is what net.js is to do.
type netPlan struct {
	Origin    string `json:"origin"`
	Pings     int    `json:"pings"`
	DownBytes int    `json:"downBytes"`
	UpBytes   int    `json:"upBytes"`
	LimitMs   int64  `json:"limitMs"`

	downRamp, upRamp int // bytes at the start of each transfer that are not timed
}

// netSeen is what net.js saw.
type netSeen struct {
	Pings []float64 `json:"pings"`
	Down  []netMark `json:"down"`
	Error string    `json:"error"`
}

// netMark is how much of a transfer had arrived at a time.
type netMark struct {
	Ms    float64 `json:"ms"`
	Bytes int     `json:"bytes"`
}

func planNet(origin string, asked emulation.Network) netPlan {
	latency := asked.LatencyMs / 1000
	size := func(rate float64, least int) (total, ramp int) {
		switch viaLink := asked.Engine == emulation.EngineLink; {
		case rate <= 0 && viaLink && latency > 0:
			return 0, 0 // Slow start would never end.
		case rate <= 0:
			return netUnlimitedBytes, 0
		case viaLink:
			ramp = link.SlowStartBytes(rate, farm.Seconds(latency))
		}
		return min(ramp+max(int(min(rate*netTransferTime, netMaxBytes)), least), netMaxBytes), ramp
	}
	p := netPlan{Origin: origin, Pings: int(max(1, min(netPingTime/latency, netMaxPings))), LimitMs: netLimit.Milliseconds()}
	// However slow the network, a transfer must arrive in several pieces.
	leastDown, leastUp := netUploadStep, 2*netUploadStep
	if asked.Engine == emulation.EngineLink {
		leastDown, leastUp = 16, 16
	}
	p.DownBytes, p.downRamp = size(asked.Download, leastDown)
	p.UpBytes, p.upRamp = size(asked.Upload, leastUp)
	return p
}

func (p netPlan) run(ctx context.Context, in *chrome.Target) (netSeen, error) {
	// The script keeps the limit itself; this is for a page that is frozen.
	ctx, cancel := context.WithTimeout(ctx, netLimit+5*time.Second)
	defer cancel()
	plan, err := json.Marshal(p)
	if err != nil {
		return netSeen{}, err
	}
	var seen netSeen
	err = in.MainWorld().Eval(ctx, chrome.Script{Expression: fmt.Sprintf("(%s)(%s)", netScript, plan)}, &seen)
	return seen, err
}

// read turns what the page and the server saw into figures.
func (p netPlan) read(page netSeen, server netRecord, asked emulation.Network) NetDelivered {
	timedOut := page.Error == "TimeoutError" || page.Error == "AbortError"
	if page.Error != "" && !timedOut && server.requests == 0 {
		return NetDelivered{Offline: true, Notes: []string{"no request reached the server"}}
	}
	got := NetDelivered{Down: netRate(page.Down, p.downRamp), Up: netRate(server.up, p.upRamp)}
	if len(page.Pings) > 0 {
		// A busy machine only ever adds time, but jitter goes both ways.
		got.LatencyMs = page.Pings[0]
		if asked.JitterMs > 0 {
			got.LatencyMs = median.Of(page.Pings)
		}
		if asked.Engine == emulation.EngineLink {
			got.LatencyMs -= netAirtimeMs(server.pingBytes, asked.Upload) + netAirtimeMs(netPongBytes, asked.Download)
		}
		got.LatencyMs = max(got.LatencyMs, 0.1) // the resolution of the page's clock
	}
	if p.DownBytes == 0 || p.UpBytes == 0 {
		got.Notes = append(got.Notes, "an unlimited rate is not timed on a link with a delay, where only slow start holds it back")
	}
	switch {
	case page.Error != "" && !timedOut:
		got.Notes = append(got.Notes, "a request failed part of the way; were the conditions changed meanwhile?")
	case got.LatencyMs > 0 && (got.Down > 0 || p.DownBytes == 0) && (got.Up > 0 || p.UpBytes == 0):
	case timedOut:
		got.Notes = append(got.Notes, fmt.Sprintf("the network is too slow to measure within %v", netLimit))
	default:
		got.Notes = append(got.Notes, "a transfer arrived in too few pieces to be timed")
	}
	return got
}

func netAirtimeMs(bytes int, rate float64) float64 {
	if rate <= 0 {
		return 0
	}
	return float64(bytes) / rate * 1000
}

// netRate returns the bytes per second of a transfer beyond its first ramp
// bytes, or 0. It is the median slope between marks that lie half the transfer
// apart, which a few late marks do not move.
func netRate(marks []netMark, ramp int) float64 {
	for len(marks) > 0 && marks[0].Bytes < ramp {
		marks = marks[1:]
	}
	marks = netThin(marks)
	// A reader that was stalled until near the end has timed only the tail.
	if n := len(marks); n == 0 || 4*(marks[0].Bytes-ramp) > 3*(marks[n-1].Bytes-ramp) {
		return 0
	}
	var slopes []float64
	for i, j := 0, (len(marks)+1)/2; j < len(marks); i, j = i+1, j+1 {
		if ms := marks[j].Ms - marks[i].Ms; ms > 0 {
			slopes = append(slopes, float64(marks[j].Bytes-marks[i].Bytes)/ms*1000)
		}
	}
	if len(slopes) == 0 {
		return 0
	}
	return median.Of(slopes)
}

// netThin keeps the last mark of each hundredth of the transfer's time, so that
// a burst that was read in pieces counts once.
func netThin(marks []netMark) (kept []netMark) {
	slot := func(m netMark) int {
		return int(100 * (m.Ms - marks[0].Ms) / max(marks[len(marks)-1].Ms-marks[0].Ms, 1e-6))
	}
	for i, m := range marks {
		if i == len(marks)-1 || slot(m) != slot(marks[i+1]) {
			kept = append(kept, m)
		}
	}
	return kept
}

// noteOthers adds a note if the lease's own tabs took over 1% of the link.
func (d *NetDelivered) noteOthers(asked emulation.Network, before, after link.Traffic, took time.Duration) {
	others := after.Down + after.Up - after.Served - (before.Down + before.Up - before.Served)
	for _, rate := range []float64{asked.Download, asked.Upload} {
		if rate > 0 && float64(others) > rate*took.Seconds()/100 {
			d.Notes = append(d.Notes, fmt.Sprintf("the lease's tabs sent %d bytes over the same link meanwhile, so the bandwidth may read low", others))
			return
		}
	}
}
