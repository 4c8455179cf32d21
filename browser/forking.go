package browser

import (
	"context"
	"path/filepath"

	"slowlane/browser/chrome"
	"slowlane/browser/observe"
	"slowlane/browser/speculate"
	"slowlane/browser/speculate/gate"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/agent"
)

type forking struct {
	forks         *speculate.Forks
	branchNetwork *gate.Network
}

func (a *Agent) startForking() {
	a.branchNetwork = gate.New(gate.Options{Browser: a.browser, Emulator: a.emulator, Recorder: a.observer.Network(), Logger: a.Logger})
	a.onClose(a.branchNetwork.Close)
	a.forks = speculate.New(a.life, speculate.Options{
		Browser: a.browser, Driver: a.driver, Observer: a.observer, Keeper: a.keeper, Network: a.branchNetwork, Dir: filepath.Join(a.Dir, "branches"),
		Observing:  observe.Options{Files: a.files, Conditions: a.emulator.Report, Fidelity: a.monitor.Since},
		Conditions: func(tab *chrome.Target) emulation.Profile { return a.emulator.Profile(tab.TabID) },
	})
	a.onClose(a.forks.Close)

	handle(a, agent.Fork, onFork(func(ctx context.Context, ref agent.ForkRef, req agent.ForkRequest) (agent.WithLesson[farm.Fork], error) {
		if req.Commit {
			a.emulator.Use(nil)
		}
		return a.forks.Fork(ctx, ref, req)
	}))
	handle(a, agent.ForkSteps, onFork(a.forks.Steps))
	handle(a, agent.ForkObserve, onFork(a.forks.Observe))
	handle(a, agent.ForkCommit, onFork(func(ctx context.Context, ref agent.ForkRef, req agent.CommitRequest) (agent.WithLesson[farm.CommitReply], error) {
		a.emulator.Use(nil)
		return a.forks.Commit(ctx, ref, req)
	}))
	handle(a, agent.ForkDiscard, onFork(func(ctx context.Context, ref agent.ForkRef, _ agent.None) (farm.Fork, error) {
		return a.forks.Discard(ctx, ref)
	}))
	handle(a, agent.ForkOrigin, onFork(func(_ context.Context, ref agent.ForkRef, tabID int) (string, error) {
		return a.forks.Origin(ref, tabID)
	}))
	// Looking on does not keep a lease from idling.
	serve(a, agent.ForkShow, onFork(a.forks.Show))
	serve(a, agent.Forks, onFork(func(ctx context.Context, _ agent.ForkRef, req farm.ShowForkRequest) (farm.ForkList, error) {
		return a.forks.List(ctx, req), nil
	}))
}

func onFork[In, Out any](call func(context.Context, agent.ForkRef, In) (Out, error)) func(context.Context, agent.ForkCall[In]) (Out, error) {
	return func(ctx context.Context, c agent.ForkCall[In]) (Out, error) {
		return call(ctx, c.ForkRef, c.Request)
	}
}
