package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

// method is one way to do a task.
type method struct {
	k          int
	sequential bool
	fullSpeed  bool // the CPU is not slowed
	rightFirst bool
	// The rest changes speculation's defaults.
	in, strategy                                    string
	noPrefetch, noCache, serial, twoCalls, favoured bool
}

// peer is the baseline that m is compared with.
func (m method) peer() method {
	return method{k: m.k, sequential: true, fullSpeed: m.fullSpeed, rightFirst: m.rightFirst}
}

// trial is one task done once in one way, in a session of its own.
type trial struct {
	task   task
	method method
	round  int
	paths  [][]farm.Step
	right  int // the index of the right path

	err error
	// took is the time until the session's active tab shows the result.
	took  time.Duration
	calls int
	usage
	bytes       int64 // of bodies that the server sent
	wastedSteps int
	wasted      time.Duration // on wrong paths, summed
	telemetry   farm.ForkTelemetry
}

// repeats reports whether t would take the very steps of another trial. Trying in turn
// never comes to the candidates after the right one, however many there are.
func (t trial) repeats(o trial) bool {
	return t.method.sequential && o.method.sequential && t.method.fullSpeed == o.method.fullSpeed &&
		t.task.name == o.task.name && t.round == o.round && t.right == o.right
}

func (r *lab) run(ctx context.Context, t *trial) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	s := serve()
	defer s.Close()
	// The first page is not part of the task, so it loads before the throttles.
	session, err := r.Open(ctx, farm.OpenRequest{URL: s.URL + t.task.start, WaitS: new(120.0)})
	if err != nil {
		return err
	}
	defer func() { _, _ = r.Release(context.WithoutCancel(ctx), session.ID) }()
	if _, err := r.steps(ctx, session.ID, farm.Step{Action: farm.ActionWait}); err != nil {
		return err
	}
	conditions := r.conditions
	if t.method.fullSpeed {
		conditions.CPURate = new(1.0)
	}
	if _, err := r.Emulate(ctx, session.ID, emulation.Change{Conditions: conditions}); err != nil {
		return err
	}

	sent, stop, began := s.bytes.Load(), watchUsage(r.Processes[0].Process.Pid), time.Now()
	if t.method.sequential {
		t.err = r.tryInTurn(ctx, session.ID, s.URL+t.task.start, t)
	} else {
		t.err = r.speculate(ctx, session.ID, t)
	}
	t.took = time.Since(began)
	t.usage, t.bytes = stop(), s.bytes.Load()-sent

	// Both methods are judged by the active tab and by the server, not by what they reported.
	if t.err == nil {
		if found, err := r.steps(ctx, session.ID, t.task.look()); err != nil || !found {
			t.err = errors.Join(errors.New("the active tab does not show the result"), err)
		} else if s.written() != t.task.write {
			t.err = fmt.Errorf("the server was sent %q, not %q", s.written(), t.task.write)
		}
	}
	return nil
}

func (t task) look() farm.Step {
	return farm.Step{Action: farm.ActionEval, Value: farm.StepValue(fmt.Sprintf("document.querySelector(%q) !== null", t.found))}
}

// steps reports whether the last step gave true.
func (r *lab) steps(ctx context.Context, id string, steps ...farm.Step) (bool, error) {
	reply, err := r.Steps(ctx, id, farm.StepsRequest{Steps: steps, Snapshot: "none"})
	return err == nil && reply.Results[len(steps)-1].Value == true, err
}

// tryInTurn is the baseline at its best: one call for each try, no time to think, Chrome's own
// cache, and one step to go back however long the path was.
func (r *lab) tryInTurn(ctx context.Context, id, start string, t *trial) error {
	var back []farm.Step
	began := time.Now()
	for _, path := range t.paths {
		found, err := r.steps(ctx, id, slices.Concat(back, path, []farm.Step{t.task.look()})...)
		t.calls++
		if found && len(t.task.finish) > 0 {
			t.calls++
			_, err = r.steps(ctx, id, t.task.finish...)
		}
		if found || err != nil {
			return err
		}
		t.wastedSteps, t.wasted = t.wastedSteps+len(path)+1, time.Since(began)
		back = []farm.Step{{Action: farm.ActionBack}}
		if len(path) > 1 && path[0].Action == farm.ActionClick {
			back[0] = farm.Step{Action: farm.ActionNavigate, Value: farm.StepValue(start)}
		}
	}
	return errors.New("no path led to the result")
}

func (r *lab) speculate(ctx context.Context, id string, t *trial) error {
	m := t.method
	req := farm.ForkRequest{
		ForkRound:   farm.ForkRound{Goal: &farm.Goal{Selector: t.task.found}, Strategy: m.strategy, Snapshot: "none", Commit: !m.twoCalls},
		ForkNetwork: farm.ForkNetwork{Cache: new(!m.noCache), Prefetch: &farm.Prefetch{Off: m.noPrefetch}},
	}
	if m.serial {
		req.Budget.Parallel = 1
	}
	for _, path := range t.paths {
		req.Branches = append(req.Branches, farm.BranchRequest{Steps: slices.Concat(path, t.task.finish)})
	}
	req.In = m.in
	if m.favoured {
		req.Branches[0].Prior = new(0.9)
	}
	fork, err := r.Fork(ctx, id, req)
	t.calls = 1
	var reply farm.CommitReply
	if fork.Commit != nil {
		reply = *fork.Commit
	} else if err == nil {
		t.calls++
		reply, err = r.Commit(ctx, id, fork.ID, farm.CommitRequest{Snapshot: "none"})
	}
	t.telemetry, t.wastedSteps, t.wasted = reply.Telemetry, reply.Telemetry.WastedSteps, farm.Seconds(reply.Telemetry.WastedMS/1000)
	return err
}
