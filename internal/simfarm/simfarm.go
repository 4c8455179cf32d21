// Package simfarm runs real workers, on a real Redis, with simulated browsers. It is for testing and
// measuring the farm's own work at a size or a speed that Chrome would not allow.
package simfarm

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"slowlane/farm/agent"
	"slowlane/farm/service"
	"slowlane/pool"
	"slowlane/queue"
)

// Node is what one process of a farm would hold: its own connections and its own use cases.
type Node struct {
	*service.Farm
	store   *queue.Store
	closers []func()
	answers sync.Map // by path
}

// Open is a node that is no worker, as an API is. c needs no Store, and must have a Logger.
func Open(ctx context.Context, redisURL string, c service.Config) (*Node, error) {
	store, err := queue.Open(ctx, redisURL, c.Logger)
	if err != nil {
		return nil, err
	}
	c.Store = store
	services := service.New(c)
	return &Node{Farm: services, store: store, closers: []func(){func() { _ = store.Close() }, services.Close}}, nil
}

// Work makes the node a worker on a host of its own, which runs audits and sweeps.
func (n *Node) Work(ctx context.Context, host string, cores float64, pages Pages) error {
	d := newDriver(host, cores, pages, &n.answers)
	n.closers = append(n.closers, d.server.Close)
	worker, err := pool.Start(ctx, pool.Config{Sessions: n.Sessions, RunJob: n.RunJob, Logger: n.Logger, Store: n.store, Driver: d, EndLeases: pool.EndAlways})
	if err != nil {
		return err
	}
	n.closers = append(n.closers, worker.Close, n.Sweeps.Serve(ctx, worker.Info().Slots, worker.KeepsFarm).Close)
	return nil
}

// Close stops the node. Calling it again does nothing.
func (n *Node) Close() {
	for _, f := range slices.Backward(n.closers) {
		f()
	}
	n.closers = nil
}

type answer func(context.Context, *json.Decoder) (any, error)

// Answer has all of a node's agents serve a route with call.
func Answer[In, Out any](n *Node, route agent.Route[In, Out], call func(context.Context, In) (Out, error)) {
	n.answers.Store(route.Path(), answer(func(ctx context.Context, body *json.Decoder) (any, error) {
		var in In
		if err := body.Decode(&in); err != nil {
			return nil, err
		}
		return call(ctx, in)
	}))
}
