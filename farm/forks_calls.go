package farm

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
)

// The lease agent's routes for forks. Each takes an AgentForkCall.
const (
	AgentForkOrigin  = "/forks/origin"
	AgentFork        = "/forks/fork"
	AgentForks       = "/forks/list"
	AgentForkShow    = "/forks/show"
	AgentForkSteps   = "/forks/steps"
	AgentForkObserve = "/forks/observe"
	AgentForkCommit  = "/forks/commit"
	AgentForkDiscard = "/forks/discard"
)

// ForkRef names a fork, or a branch of one. Without ForkID it is the fork that
// has the branch, or else the session's newest.
type ForkRef struct {
	ForkID   string `json:"fork_id,omitempty"`
	BranchID string `json:"branch_id,omitempty"`
}

// AgentForkCall is a request about a fork.
type AgentForkCall[T any] struct {
	ForkRef
	Request T `json:"request"`
}

// AgentForkRequest forks a tab, or the branch that its call names.
type AgentForkRequest struct {
	ForkRequest
	// States holds the saved states that branches name, by id.
	States map[string]json.RawMessage `json:"states,omitempty"`
	// Priors are those of the origin that AgentForkOrigin answered.
	Priors map[string]Prior `json:"priors,omitempty"`
}

// Taught is a lease agent's reply, with what it adds to the priors.
type Taught[T any] struct {
	Reply  T       `json:"reply"`
	Lesson *Lesson `json:"lesson,omitempty"`
}

func callFork[Out, In any](ctx context.Context, s *Service, sessionID, path string, ref ForkRef, req In) (out Out, err error) {
	err = s.Call(ctx, sessionID, path, AgentForkCall[In]{ref, req}, &out)
	return out, err
}

// Fork runs candidate steps on copies of a session's page, behind the write gate.
func (s *Service) Fork(ctx context.Context, sessionID string, req ForkRequest) (Fork, error) {
	return s.fork(ctx, sessionID, ForkRef{}, req)
}

// ForkBranch forks a branch again. The new branches join its fork.
func (s *Service) ForkBranch(ctx context.Context, sessionID string, ref ForkRef, round ForkRound) (Fork, error) {
	if err := ref.needBranch(); err != nil {
		return Fork{}, err
	}
	return s.fork(ctx, sessionID, ref, ForkRequest{ForkRound: round})
}

func (r ForkRef) needBranch() error {
	if r.BranchID == "" {
		return Invalid("branch_id is missing").WithHint("Give the id of one of the fork's branches, such as b1.")
	}
	return nil
}

func (s *Service) fork(ctx context.Context, sessionID string, from ForkRef, req ForkRequest) (Fork, error) {
	if err := cmp.Or(req.Validate(), req.permittedTo(CallerOf(ctx))); err != nil {
		return Fork{}, err
	}
	return Once(ctx, s, sessionID+"/forks", req.RequestKey, []any{from, req}, func(ctx context.Context) (Fork, error) {
		origin, err := callFork[string](ctx, s, sessionID, AgentForkOrigin, from, req.TabID)
		if err != nil {
			return Fork{}, err
		}
		hold := NewHold(ctx)
		defer hold.Release()
		whole, err := s.withContents(ctx, hold, req)
		if err != nil {
			return Fork{}, err
		}
		whole.Priors = s.priors(ctx, origin)
		taught, err := callFork[Taught[Fork]](ctx, s, sessionID, AgentFork, from, whole)
		s.learn(ctx, taught.Lesson)
		return taught.Reply, err
	})
}

func (r ForkRequest) permittedTo(c Caller) error {
	scripted := r.Goal != nil && r.Goal.Script != "" || givesContent(r.Writes)
	for i, b := range r.Branches {
		if err := c.CheckSteps(b.Steps); err != nil {
			return BranchError(i, err)
		}
		scripted = scripted || givesContent(b.Writes)
	}
	if scripted {
		return c.CheckEval()
	}
	return nil
}

// givesContent reports whether a policy supplies a body, which may be a page or a script.
func givesContent(p *WritePolicy) bool {
	return p != nil && slices.ContainsFunc(p.Respond, func(g GivenResponse) bool { return g.Body != "" })
}

// withContents adds the files and states that a request names, which the lease agent cannot fetch.
func (s *Service) withContents(ctx context.Context, hold *Hold, req ForkRequest) (whole AgentForkRequest, err error) {
	whole = AgentForkRequest{ForkRequest: req, States: map[string]json.RawMessage{}}
	whole.Branches = slices.Clone(req.Branches)
	stateBytes := 0
	for i := range whole.Branches {
		b := &whole.Branches[i]
		if b.Steps, err = s.withArtifacts(ctx, hold, b.Steps); err == nil && b.StateID != "" && whole.States[b.StateID] == nil {
			whole.States[b.StateID], err = s.LoadState(ctx, b.StateID)
			stateBytes += len(whole.States[b.StateID])
		}
		if err == nil && stateBytes > maxForkStatesBytes {
			err = Invalid("the saved states of one call are over %d MiB", maxForkStatesBytes>>20).WithHint("Use fewer or smaller states.")
		}
		if err != nil {
			return whole, BranchError(i, err)
		}
		if err := whole.ForkRound.Validate(); err != nil { // The files' sizes are known only now.
			return whole, err
		}
	}
	return whole, hold.Add(stateBytes)
}

// maxForkStatesBytes keeps a call, with its uploads, under MaxAgentMessage.
const maxForkStatesBytes = 32 << 20

// Forks lists a session's forks. It does not count as the session's activity.
func (s *Service) Forks(ctx context.Context, sessionID string, req ShowForkRequest) (ForkList, error) {
	return callFork[ForkList](ctx, s, sessionID, AgentForks, ForkRef{}, req)
}

// ShowFork returns one fork. It does not count as the session's activity.
func (s *Service) ShowFork(ctx context.Context, sessionID, forkID string, req ShowForkRequest) (Fork, error) {
	return callFork[Fork](ctx, s, sessionID, AgentForkShow, ForkRef{ForkID: forkID}, req)
}

// BranchSteps gives a branch more steps. A step that fails is reported in the reply.
func (s *Service) BranchSteps(ctx context.Context, sessionID string, ref ForkRef, req StepsRequest) (BranchStepsReply, error) {
	if err := cmp.Or(ref.needBranch(), req.Validate(), CallerOf(ctx).CheckSteps(req.Steps)); err != nil {
		return BranchStepsReply{}, err
	}
	return Once(ctx, s, sessionID+"/branches", req.RequestKey, []any{ref, req}, func(ctx context.Context) (_ BranchStepsReply, err error) {
		whole, hold := req, NewHold(ctx)
		defer hold.Release()
		if whole.Steps, err = s.withArtifacts(ctx, hold, req.Steps); err != nil {
			return BranchStepsReply{}, err
		}
		return callFork[BranchStepsReply](ctx, s, sessionID, AgentForkSteps, ref, whole)
	})
}

// ObserveBranch is Observe for a branch.
func (s *Service) ObserveBranch(ctx context.Context, sessionID string, ref ForkRef, req ObserveRequest) (*Observation, error) {
	if err := cmp.Or(ref.needBranch(), req.Check()); err != nil {
		return nil, err
	}
	r, err := s.Ready(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	reply := new(Observation)
	if err := r.Agent.Call(ctx, AgentForkObserve, AgentForkCall[ObserveRequest]{ref, req}, reply); err != nil {
		return nil, s.Explain(ctx, r, err)
	}
	if reply.Artifact != nil {
		if err = s.CollectFiles(ctx, r); err == nil {
			*reply.Artifact, err = s.Collected(ctx, *reply.Artifact)
		}
	}
	return reply, err
}

// AgentCommitRequest is a CommitRequest with its caller, who may not be the one who forked.
type AgentCommitRequest struct {
	CommitRequest
	NoEval bool `json:"no_eval,omitempty"`
}

// Commit replays a branch for real, at most once: a repeat gets the first
// reply. A replay that diverges is reported in the reply.
func (s *Service) Commit(ctx context.Context, sessionID, forkID string, req CommitRequest) (CommitReply, error) {
	if err := req.Validate(); err != nil {
		return CommitReply{}, err
	}
	r, err := s.Ready(ctx, sessionID)
	if err != nil {
		return CommitReply{}, err
	}
	var taught Taught[CommitReply]
	call := AgentForkCall[AgentCommitRequest]{ForkRef{forkID, req.BranchID}, AgentCommitRequest{req, CallerOf(ctx).NoEval}}
	if err := r.Agent.Call(ctx, AgentForkCommit, call, &taught); err != nil {
		return CommitReply{}, s.Explain(ctx, r, err)
	}
	s.learn(ctx, taught.Lesson)
	s.WatchFiles(ctx, r)
	if len(taught.Reply.Downloads) > 0 && s.CollectFiles(ctx, r) != nil {
		taught.Reply.Notes = append(taught.Reply.Notes, "a download is not stored yet; observe downloads")
	}
	return taught.Reply, nil
}

// Discard closes a fork's branches and erases its snapshot.
func (s *Service) Discard(ctx context.Context, sessionID string, ref ForkRef) (Fork, error) {
	return callFork[Fork](ctx, s, sessionID, AgentForkDiscard, ref, struct{}{})
}
