package drive

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/job"
)

// callFork is call for a route about a fork.
func callFork[In, Out any](ctx context.Context, c *Controls, sessionID string, route agent.Route[agent.ForkCall[In], Out], ref agent.ForkRef, req In) (Out, error) {
	out, _, err := call(ctx, c, sessionID, route, agent.ForkCall[In]{ForkRef: ref, Request: req})
	return out, err
}

// Fork runs candidate steps on copies of a session's page, behind the write gate.
func (c *Controls) Fork(ctx context.Context, sessionID string, req farm.ForkRequest) (farm.Fork, error) {
	return c.fork(ctx, sessionID, agent.ForkRef{}, req)
}

// ForkBranch forks a branch again. The new branches join its fork.
func (c *Controls) ForkBranch(ctx context.Context, sessionID string, ref agent.ForkRef, round farm.ForkRound) (farm.Fork, error) {
	if err := needBranch(ref); err != nil {
		return farm.Fork{}, err
	}
	return c.fork(ctx, sessionID, ref, farm.ForkRequest{ForkRound: round})
}

func needBranch(r agent.ForkRef) error {
	if r.BranchID == "" {
		return farm.Invalid("branch_id is missing").WithHint("Give the id of one of the fork's branches, such as b1.")
	}
	return nil
}

func (c *Controls) fork(ctx context.Context, sessionID string, from agent.ForkRef, req farm.ForkRequest) (farm.Fork, error) {
	if err := cmp.Or(req.Validate(), checkGrants(access.CallerOf(ctx), req)); err != nil {
		return farm.Fork{}, err
	}
	return job.Once(ctx, c.Jobs, sessionID+"/forks", req.RequestKey, []any{from, req}, func(ctx context.Context) (farm.Fork, error) {
		origin, err := callFork(ctx, c, sessionID, agent.ForkOrigin, from, req.TabID)
		if err != nil {
			return farm.Fork{}, err
		}
		hold := access.NewHold(ctx)
		defer hold.Release()
		whole, err := c.withContents(ctx, hold, req)
		if err != nil {
			return farm.Fork{}, err
		}
		whole.Priors, whole.NoEval = c.priors(ctx, origin), access.CallerOf(ctx).NoEval
		forked, r, err := call(ctx, c, sessionID, agent.Fork, agent.ForkCall[agent.ForkRequest]{ForkRef: from, Request: whole})
		c.learn(ctx, forked.Lesson)
		if commit := forked.Reply.Commit; commit != nil {
			c.storeDownloads(ctx, r, &commit.StepsReply)
		}
		return forked.Reply, err
	})
}

func checkGrants(c access.Caller, r farm.ForkRequest) error {
	scripted := r.Goal != nil && r.Goal.Script != "" || givesContent(r.Writes)
	for i, b := range r.Branches {
		if err := c.CheckSteps(b.Steps); err != nil {
			return farm.BranchError(i, err)
		}
		scripted = scripted || givesContent(b.Writes)
	}
	if scripted {
		return c.CheckEval()
	}
	return nil
}

// givesContent reports whether a policy supplies a body, which may be a page or a script.
func givesContent(p *farm.WritePolicy) bool {
	return p != nil && slices.ContainsFunc(p.Respond, func(g farm.GivenResponse) bool { return g.Body != "" })
}

// withContents adds the files and states that a request names, which the lease agent cannot fetch.
func (c *Controls) withContents(ctx context.Context, hold *access.Hold, req farm.ForkRequest) (whole agent.ForkRequest, err error) {
	whole = agent.ForkRequest{ForkRequest: req, States: map[string]json.RawMessage{}}
	whole.Branches = slices.Clone(req.Branches)
	stateBytes := 0
	for i := range whole.Branches {
		b := &whole.Branches[i]
		if b.Steps, err = c.withArtifacts(ctx, hold, b.Steps); err == nil && b.StateID != "" && whole.States[b.StateID] == nil {
			whole.States[b.StateID], err = c.Logins.Load(ctx, b.StateID)
			stateBytes += len(whole.States[b.StateID])
		}
		if err == nil && stateBytes > maxForkStatesBytes {
			err = farm.Invalid("the saved states of one call are over %d MiB", maxForkStatesBytes>>20).WithHint("Use fewer or smaller states.")
		}
		if err != nil {
			return whole, farm.BranchError(i, err)
		}
		if err := whole.ForkRound.Validate(); err != nil { // The files' sizes are known only now.
			return whole, err
		}
	}
	return whole, hold.Add(stateBytes)
}

// maxForkStatesBytes keeps a call, with its uploads, under agent.MaxMessage.
const maxForkStatesBytes = 32 << 20

// Forks lists a session's forks. It does not count as the session's activity.
func (c *Controls) Forks(ctx context.Context, sessionID string, req farm.ShowForkRequest) (farm.ForkList, error) {
	return callFork(ctx, c, sessionID, agent.Forks, agent.ForkRef{}, req)
}

// ShowFork returns one fork. It does not count as the session's activity.
func (c *Controls) ShowFork(ctx context.Context, sessionID, forkID string, req farm.ShowForkRequest) (farm.Fork, error) {
	return callFork(ctx, c, sessionID, agent.ForkShow, agent.ForkRef{ForkID: forkID}, req)
}

// BranchSteps gives a branch more steps. A step that fails is reported in the reply.
func (c *Controls) BranchSteps(ctx context.Context, sessionID string, ref agent.ForkRef, req farm.StepsRequest) (farm.BranchStepsReply, error) {
	if req.Profile || req.Trace || len(req.SourceMaps) > 0 {
		return farm.BranchStepsReply{}, farm.Invalid("a branch takes no profile, trace or source_maps").WithHint("Commit it, and take the steps in the session.")
	}
	if err := cmp.Or(needBranch(ref), req.Validate(), access.CallerOf(ctx).CheckSteps(req.Steps)); err != nil {
		return farm.BranchStepsReply{}, err
	}
	return job.Once(ctx, c.Jobs, sessionID+"/branches", req.RequestKey, []any{ref, req}, func(ctx context.Context) (_ farm.BranchStepsReply, err error) {
		whole, hold := req, access.NewHold(ctx)
		defer hold.Release()
		if whole.Steps, err = c.withArtifacts(ctx, hold, req.Steps); err != nil {
			return farm.BranchStepsReply{}, err
		}
		return callFork(ctx, c, sessionID, agent.ForkSteps, ref, whole)
	})
}

// ObserveBranch is Observe for a branch.
func (c *Controls) ObserveBranch(ctx context.Context, sessionID string, ref agent.ForkRef, req farm.ObserveRequest) (*farm.Observation, error) {
	if err := cmp.Or(needBranch(ref), req.Check()); err != nil {
		return nil, err
	}
	reply, r, err := call(ctx, c, sessionID, agent.ForkObserve, agent.ForkCall[farm.ObserveRequest]{ForkRef: ref, Request: req})
	if err == nil && reply.Artifact != nil {
		err = c.storeArtifact(ctx, r, reply)
	}
	return reply, err
}

// Commit replays a branch for real, at most once: a repeat gets the first
// reply. A replay that diverges is reported in the reply.
func (c *Controls) Commit(ctx context.Context, sessionID, forkID string, req farm.CommitRequest) (farm.CommitReply, error) {
	if err := req.Validate(); err != nil {
		return farm.CommitReply{}, err
	}
	committed, r, err := call(ctx, c, sessionID, agent.ForkCommit, agent.ForkCall[agent.CommitRequest]{
		ForkRef: agent.ForkRef{ForkID: forkID, BranchID: req.BranchID},
		Request: agent.CommitRequest{CommitRequest: req, NoEval: access.CallerOf(ctx).NoEval},
	})
	if err != nil {
		return farm.CommitReply{}, err
	}
	c.learn(ctx, committed.Lesson)
	c.storeDownloads(ctx, r, &committed.Reply.StepsReply)
	return committed.Reply, nil
}

// Discard closes a fork's branches and erases its snapshot.
func (c *Controls) Discard(ctx context.Context, sessionID string, ref agent.ForkRef) (farm.Fork, error) {
	return callFork(ctx, c, sessionID, agent.ForkDiscard, ref, agent.None{})
}
