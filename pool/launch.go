package pool

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/internal/wait"
)

const (
	launchTimeout = 60 * time.Second
	// checkFor is how long one check on an agent waits for news.
	checkFor = 5 * time.Second
	// lookEvery is how often the driver is asked about a new agent that does not answer.
	lookEvery = 500 * time.Millisecond
)

// check waits for a status newer than after, or returns the same one after checkFor.
func check(ctx context.Context, ref agent.Ref, after int64) (agent.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*checkFor)
	defer cancel()
	return agent.Check.Call(ctx, ref, agent.CheckRequest{After: after, WaitS: checkFor.Seconds()})
}

// launch starts the worker's first agent. A cluster that has no room for it,
// or cannot pull its image, must not keep the worker from adopting leases and
// telling sessions why: the browser is then nil.
func (b *browsers) launch(ctx context.Context) (*browser, error) {
	hurried, giveUp := context.WithCancel(ctx)
	defer giveUp()
	first, err := b.start(hurried, 0, func(*Delay) { giveUp() })
	if _, delayed := errors.AsType[*Delay](err); ctx.Err() == nil && (delayed || farm.HasCode(err, farm.CodeImagePullFailed)) {
		b.log.Warn("the first browser did not start; joining the farm without it", "error", err)
		b.complain(err)
		return nil, nil
	}
	return first, err
}

// start starts an agent and waits for its Chrome. See Spec for share and delayed.
func (b *browsers) start(ctx context.Context, share float64, delayed func(*Delay)) (_ *browser, err error) {
	tooSlow := farm.Errorf(http.StatusServiceUnavailable, farm.CodeStartFailed, "a browser did not start within %s", launchTimeout).
		WithHint("The host may be overloaded. Run slowlane doctor on the worker.")
	ctx, cancel := context.WithTimeoutCause(ctx, b.pendingFor()+launchTimeout, tooSlow)
	defer cancel()
	placing, placed := context.WithTimeoutCause(ctx, launchTimeout, tooSlow)
	defer placed()
	ref := agent.Ref{ID: farm.NewID("agt"), Secret: rand.Text()}
	b.own(ref.ID, true)
	defer func() {
		if err != nil {
			b.discard(ref.ID)
		}
	}()
	spec := Spec{Instance: Instance{ref.ID, b.worker}, Secret: ref.Secret, Share: share, Delayed: delayed}
	if ref.Addr, err = b.driver.Start(placing, spec); err != nil {
		return nil, err
	}
	status, err := AwaitAgent(ctx, b.driver, ref)
	if b.cluster != nil && farm.HasCode(err, farm.CodeSandboxUnavailable) {
		err = farm.AsError(err).WithHint("The pod's seccomp profile and its node must allow user namespaces. See the chart's browser.sandbox.")
	}
	if err != nil {
		return nil, err
	}
	ref.Protocol = status.Protocol
	started := &browser{ref: ref, status: status}
	if b.cluster != nil {
		if started.ref.NodeIndex, err = b.nodeIndex(ctx, ref); err != nil && ctx.Err() == nil {
			b.log.Warn("a node's calibration failed; its next browser tries again", "error", err)
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.newest, b.problem, b.failures = status, nil, 0
	return started, nil
}

// AwaitAgent waits until a new agent's Chrome is up, or says why it is not.
func AwaitAgent(ctx context.Context, driver Driver, ref agent.Ref) (agent.Status, error) {
	// gone goes by the clock: at the address of a dead container one try takes
	// seconds, or another agent answers.
	looked := time.Now()
	gone := func() bool {
		if time.Since(looked) < lookEvery {
			return false
		}
		looked = time.Now()
		return !running(ctx, driver, ref.ID)
	}
	for {
		status, err := check(ctx, ref, 0)
		switch {
		case ctx.Err() != nil:
			return status, context.Cause(ctx)
		case err == nil && status.Protocol != agent.Protocol:
			return status, farm.Errorf(http.StatusServiceUnavailable, farm.CodeAgentIncompatible,
				"the lease agent speaks protocol %d, and this worker %d", status.Protocol, agent.Protocol).
				WithHint("Use a browser image of the same release as the worker.")
		case err == nil && status.Failure != nil:
			return status, status.Failure
		case err == nil && status.Seq > 0 && status.EndReason == "":
			return status, nil
		case status.EndReason != "" || err != nil && gone():
			if cluster, ok := driver.(Cluster); ok {
				if fate := cluster.Fate(ctx, ref.ID); fate != nil {
					return status, fate
				}
			}
			return status, farm.Errorf(http.StatusServiceUnavailable, farm.CodeStartFailed, "the lease agent exited as it started").
				WithHint("Check that --image is a Slowlane browser image, and run slowlane doctor on the worker.")
		case err != nil:
			wait.Sleep(ctx, 10*time.Millisecond) // It is not listening yet.
		}
	}
}

// running is false only if the driver is sure that the agent's process has ended.
func running(ctx context.Context, driver Driver, id string) bool {
	all, err := driver.List(ctx)
	return err != nil || slices.ContainsFunc(all, func(i Found) bool { return i.ID == id && i.Running })
}
