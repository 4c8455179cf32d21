package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/proof"
	"slowlane/emulation"
	"slowlane/internal/median"
)

// transfers is how many downloads, and how many uploads, share the link.
const transfers = 12

// run is one preset on one engine.
type run struct {
	preset, engine string

	asked  emulation.Network
	byKind []proof.NetDelivered // in the order of kinds
	shared shared
}

// shared is what transfers from all kinds of target got together.
type shared struct {
	down, up []float64 // bytes per second of each transfer
	echoMs   float64
}

func (r *run) measure(ctx context.Context, path string) error {
	l, err := openLease(ctx, path, true)
	if err != nil {
		return err
	}
	defer l.close()
	targets, err := l.spawn(ctx)
	if err != nil {
		return err
	}
	change := emulation.Change{Conditions: emulation.Conditions{Network: r.preset, NetworkEngine: r.engine}}
	if _, err := l.emulator.Apply(ctx, change); err != nil {
		return err
	}
	r.asked = l.emulator.Profile(0).Network
	for i, t := range targets {
		got, err := proof.MeasureNetworkFrom(ctx, t, l.Proxy(), r.asked)
		if err == nil && len(got.Notes) > 0 {
			fmt.Fprintf(os.Stderr, "%s on %s, %s: measuring again: %s\n", r.preset, r.engine, kinds[i].name, got.Notes[0])
			got, err = proof.MeasureNetworkFrom(ctx, t, l.Proxy(), r.asked)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", kinds[i].name, err)
		}
		r.byKind = append(r.byKind, got)
	}
	r.shared, err = l.share(ctx, targets, r.asked)
	return err
}

// share keeps all transfers going, spread over from, and measures them and a
// WebSocket's round trip while they run.
func (l *lease) share(ctx context.Context, from []*chrome.Target, asked emulation.Network) (s shared, err error) {
	seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
	latency := asked.LatencyMs / 1000
	settle, window := 1+4*latency, 4.0
	script, err := siteFiles.ReadFile("site/transfers.js")
	for i := 0; err == nil && i < len(from); i++ {
		_, err = eval[any](ctx, from[i], "%s; 0", script)
	}
	if err != nil {
		return s, err
	}
	for i := range transfers {
		origin := l.site.at(fmt.Sprintf("t%d.localhost", i))
		if _, err := eval[any](ctx, from[i%len(from)], "void transfers.load(%q, %d)", origin, int(asked.Upload*(settle+window))); err != nil {
			return s, err
		}
	}
	marks := func() (down, up [][]mark, err error) {
		for _, t := range from {
			some, err := eval[[][]mark](ctx, t, "transfers.marks()")
			if err != nil {
				return nil, nil, err
			}
			down = append(down, some...)
		}
		return down, l.site.marks(), nil
	}

	time.Sleep(seconds(settle))
	if _, _, err := marks(); err != nil {
		return s, err
	}
	if s.echoMs, err = eval[float64](ctx, l.tab, "bench.echo(%q, %f)", strings.Replace(l.site.URL, "http", "ws", 1)+"/echo", window*1000); err != nil {
		return s, err
	}
	down, up, err := marks()
	s.down, s.up = rates(down), rates(up)
	return s, err
}

// rates returns the bytes per second of each transfer; 0 for one that stood still.
func rates(all [][]mark) []float64 {
	rates := make([]float64, transfers)
	for i, marks := range all[:min(len(all), transfers)] {
		if n := len(marks); n > 1 && marks[n-1].Ms > marks[0].Ms {
			rates[i] = (marks[n-1].Bytes - marks[0].Bytes) / (marks[n-1].Ms - marks[0].Ms) * 1000
		}
	}
	return rates
}

// overhead is the time of one kind of request without and with the proxy.
type overhead struct {
	name, path        string
	directMs, proxyMs float64
}

// measureOverhead lets two Chromes take turns, so that drift hits both alike.
func measureOverhead(ctx context.Context, path string) ([]overhead, error) {
	const rounds, requests = 15, 40
	var leases [2]*lease
	for i := range leases {
		l, err := openLease(ctx, path, i == 1)
		if err != nil {
			return nil, err
		}
		defer l.close()
		leases[i] = l
	}
	all := []overhead{{name: "On an open connection", path: "/small"}, {name: "On a new connection", path: "/small?close"}}
	for i := range all {
		var means [2][]float64
		for turn := range 2 * rounds {
			mean, err := eval[float64](ctx, leases[turn%2].tab, "bench.requests(%q, %d)", all[i].path, requests)
			if err != nil {
				return nil, err
			}
			means[turn%2] = append(means[turn%2], mean)
		}
		all[i].directMs, all[i].proxyMs = median.Of(means[0]), median.Of(means[1])
	}
	return all, nil
}
