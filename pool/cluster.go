package pool

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/session"
)

// This file is what a worker does differently when its driver is a Cluster.

const (
	// clusterSlots and clusterLaunches are the defaults where no count of cores suggests one.
	clusterSlots    = 16
	clusterLaunches = 4
	// calibratedFor bounds how long a node's index is trusted: names outlive machines.
	calibratedFor = 6 * time.Hour
)

// pendingFor is the time that a start gets on top of the usual, so that an
// agent that finds room at the last moment can still start its Chrome.
func (b *browsers) pendingFor() time.Duration {
	if b.cluster == nil {
		return 0
	}
	return launchTimeout
}

// takeShare is take for a cluster. A lease that needs more CPU than a warm
// agent has, or that finds none, gets an agent of its own size.
func (b *browsers) takeShare(ctx context.Context, share float64, delayed func(*Delay)) (*browser, error) {
	b.mu.Lock()
	if len(b.warm) > 0 && share <= b.place.WarmShare+1e-6 {
		defer b.mu.Unlock()
		return b.oldestWarm(), nil
	}
	b.mu.Unlock()
	var resume func()
	own, err := b.start(ctx, share, func(d *Delay) {
		delayed(d)
		if d.NoRoom && resume == nil {
			resume = b.makeRoom()
		}
	})
	if resume != nil {
		resume()
	}
	return own, err
}

// makeRoom gives up the warm pool until resume is called: its agents may hold
// the very CPU or quota that a lease waits for.
func (b *browsers) makeRoom() (resume func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.starved++
	b.stopFilling()
	b.filling, b.stopFilling = context.WithCancel(b.running)
	for len(b.warm) > 0 && b.running.Err() == nil {
		id := b.oldestWarm().ref.ID
		b.background.Go(func() { b.discard(id) })
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.starved--
		b.putOff(refillAfter)
	}
}

// nodeIndexes holds the benchmark index of each node.
type nodeIndexes struct {
	mu    sync.Mutex
	nodes map[string]*calibration
}

type calibration struct {
	began time.Time
	// measuring keeps two browsers from measuring one node at once, and guards index.
	measuring sync.Mutex
	index     float64
}

// nodeIndex returns the index of an agent's node, measuring it in that agent's Chrome if it is not known.
func (b *browsers) nodeIndex(ctx context.Context, ref agent.Ref) (float64, error) {
	n, node := &b.nodes, b.cluster.Node(ref.ID)
	n.mu.Lock()
	if n.nodes == nil {
		n.nodes = map[string]*calibration{}
	}
	maps.DeleteFunc(n.nodes, func(_ string, c *calibration) bool { return time.Since(c.began) > calibratedFor })
	c := cmp.Or(n.nodes[node], &calibration{began: time.Now()})
	if node != "" {
		n.nodes[node] = c
	}
	n.mu.Unlock()

	c.measuring.Lock()
	defer c.measuring.Unlock()
	if c.index == 0 {
		index, err := agent.Calibrate.Call(ctx, ref, agent.None{})
		if err != nil {
			return 0, err
		}
		c.index = index
		b.log.Info("node calibrated", "node", node, "benchmark_index", c.index)
	}
	return c.index, nil
}

// browserFor returns an unused browser for r, with the benchmark index of its
// machine. If that fails, no browser is left over.
func (w *Worker) browserFor(ctx context.Context, r *session.Record) (b *browser, index float64, err error) {
	if w.browsers.cluster == nil {
		b, err = w.browsers.take(ctx, r.Run)
	} else {
		b, err = w.browsers.takeShare(ctx, r.Share, func(d *Delay) { w.custody.NoteDelay(ctx, r.ID, "its pod: "+d.Reason.Message) })
	}
	if err != nil {
		return nil, 0, err
	}
	needed := r.Request.CPUTier != ""
	switch {
	case w.browsers.cluster != nil:
		if index, err = w.browsers.nodeIndex(ctx, b.ref); err == nil {
			w.mu.Lock()
			w.info.Index = index // from which the share of the next tier is estimated
			w.mu.Unlock()
		}
	case needed:
		index, err = w.index(ctx, b.ref)
	default:
		index = w.Info().Index
	}
	if err != nil && needed {
		w.browsers.discard(b.ref.ID)
		return nil, 0, err
	}
	return b, index, nil
}

// mayWaitLonger reports whether r, whose start failed with err, goes back to the
// queue: a full cluster is waited for like a full host, up to the queue's timeout. Its pod is made anew each minute.
func mayWaitLonger(r *session.Record, err error) bool {
	_, delayed := errors.AsType[*Delay](err)
	return delayed && time.Until(r.StartBy) > launchTimeout
}

// fate asks a cluster whether it took away an agent whose lease ended for reason.
func (w *Worker) fate(ctx context.Context, ref agent.Ref, reason string) *farm.Error {
	if w.browsers.cluster == nil || reason != farm.EndLost && reason != farm.EndShutdown {
		return nil
	}
	return w.browsers.cluster.Fate(ctx, ref.ID)
}
