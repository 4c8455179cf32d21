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
)

type forking struct {
	forks *speculate.Forks
}

func (a *Agent) startForking() error {
	network := gate.New(gate.Options{Browser: a.browser, Emulator: a.emulator, Recorder: a.observer.Network(), Logger: a.Logger})
	a.onClose(network.Close)
	a.forks = speculate.New(a.life, speculate.Options{
		Browser: a.browser, Driver: a.driver, Observer: a.observer, Keeper: a.keeper, Network: network, Dir: filepath.Join(a.Dir, "branches"),
		Observing:  observe.Options{Files: a.files, Conditions: a.emulator.Report, Fidelity: a.monitor.Since},
		Conditions: func(tab *chrome.Target) emulation.Profile { return a.emulator.Profile(tab.TabID) },
	})
	a.onClose(a.forks.Close)

	handle(a, farm.AgentFork, onFork(a.forks.Fork))
	handle(a, farm.AgentForkSteps, onFork(a.forks.Steps))
	handle(a, farm.AgentForkObserve, onFork(a.forks.Observe))
	handle(a, farm.AgentForkCommit, onFork(func(ctx context.Context, ref farm.ForkRef, req farm.AgentCommitRequest) (farm.Taught[farm.CommitReply], error) {
		a.emulator.Use(nil)
		return a.forks.Commit(ctx, ref, req)
	}))
	handle(a, farm.AgentForkDiscard, onFork(func(ctx context.Context, ref farm.ForkRef, _ struct{}) (farm.Fork, error) {
		return a.forks.Discard(ctx, ref)
	}))
	handle(a, farm.AgentForkOrigin, onFork(func(_ context.Context, ref farm.ForkRef, tabID int) (string, error) {
		return a.forks.Origin(ref, tabID)
	}))
	// Looking on does not keep a lease from idling.
	serve(a, farm.AgentForkShow, onFork(a.forks.Show))
	serve(a, farm.AgentForks, onFork(func(ctx context.Context, _ farm.ForkRef, req farm.ShowForkRequest) (farm.ForkList, error) {
		return a.forks.List(ctx, req), nil
	}))
	return nil
}

func onFork[In, Out any](call func(context.Context, farm.ForkRef, In) (Out, error)) func(context.Context, farm.AgentForkCall[In]) (Out, error) {
	return func(ctx context.Context, c farm.AgentForkCall[In]) (Out, error) {
		return call(ctx, c.ForkRef, c.Request)
	}
}
