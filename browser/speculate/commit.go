package speculate

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
)

// commit is the one replay of a fork.
type commit struct {
	// Fixed once it has begun.
	branch  *branch
	request agent.CommitRequest
	done    chan struct{}

	// Guarded by Forks.mu, and fixed once done is closed.
	took  time.Duration
	wrote bool
	reply farm.CommitReply
	err   error
}

// Commit replays a branch. The replay goes on if its caller gives up, and a
// repeat of the call waits for it and gets the same reply.
func (m *Forks) Commit(ctx context.Context, ref agent.ForkRef, request agent.CommitRequest) (result agent.WithLesson[farm.CommitReply], err error) {
	return m.commitFrom(ctx, ref, request, nil)
}

// commitFrom is Commit with a tab that may be ready.
func (m *Forks) commitFrom(ctx context.Context, ref agent.ForkRef, request agent.CommitRequest, ready *standby) (result agent.WithLesson[farm.CommitReply], err error) {
	c, repeated, err := m.beginCommit(ref, request, ready)
	if err != nil {
		return result, err
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	result.Reply = c.reply
	result.Reply.Repeated = repeated
	if b := c.branch; c.reply.State == farm.ForkCommitted && !b.winReported {
		b.winReported = true
		result.Lesson = &agent.Lesson{Origin: originOf(b.url), Won: []string{b.key}}
	}
	return result, c.err
}

// commitWinner adds a commit to the result of a round that has ended.
func (r *round) commitWinner(ctx context.Context, result agent.WithLesson[farm.Fork]) (agent.WithLesson[farm.Fork], error) {
	request := agent.CommitRequest{CommitRequest: r.request.CommitRequest(), NoEval: r.request.NoEval}
	committed, err := r.commitFrom(ctx, agent.ForkRef{ForkID: r.id, BranchID: result.Reply.Winner}, request, r.standby)
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	result.Reply, result.Lesson = r.show(ctx, false), cmp.Or(result.Lesson, committed.Lesson)
	if err == nil {
		result.Reply.Commit, err = &committed.Reply, committed.Reply.Err()
	}
	if err != nil {
		e := farm.AsError(err)
		result.Reply.Code, result.Reply.Message, result.Reply.Hint = e.Code, e.Message, e.Hint
	}
	if result.Reply.State == farm.ForkOpen && r.blind {
		result.Reply.Notes = append(result.Reply.Notes, "the branches got blanks for pictures that were not in the cache; without commit they load all")
	}
	return result, nil
}

func (m *Forks) beginCommit(ref agent.ForkRef, request agent.CommitRequest, ready *standby) (c *commit, repeated bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f, b, err := m.find(ref)
	switch {
	case err != nil:
		return nil, false, err
	case f.commit != nil && (b == nil || b == f.commit.branch):
		return f.commit, true, nil
	case f.state != farm.ForkOpen:
		return nil, false, f.errEnded()
	case b == nil:
		b = f.winner
	}
	if err := f.checkCommit(b, request); err != nil {
		return nil, false, err
	}
	c = &commit{branch: b, request: request, done: make(chan struct{})}
	r := &replay{fork: f, commit: c, from: f.root, moves: slices.Concat(b.path, b.plan), notes: b.commitNotes(request), standby: ready.claim(), recalled: b.gate}
	f.state, f.commit = farm.ForkCommitting, c
	// The replay gets the link and the CPU; closing the branches can wait.
	var pictures []string
	if b.gate != nil {
		pictures = b.gate.Spared()
	}
	f.scope.PrefetchOnly(pictures)
	for _, other := range f.branches {
		other.interrupt(f.errEnded())
	}
	m.work.Go(func() {
		defer close(c.done)
		began := time.Now()
		reply, err := r.run(m.life)
		wrote := r.mayHaveWritten(reply)
		m.mu.Lock()
		defer m.mu.Unlock()
		c.took, c.err = time.Since(began), err
		if err != nil {
			f.end(farm.ForkFailed)
			return
		}
		f.end(reply.State)
		c.wrote = wrote
		reply.Telemetry = f.telemetry()
		c.reply = reply
	})
	return c, false, nil
}

// checkCommit needs mu. A refusal leaves the fork open.
func (f *fork) checkCommit(b *branch, request agent.CommitRequest) error {
	conflict := func(code, format string, a ...any) *farm.Error {
		return farm.Errorf(http.StatusConflict, code, format, a...)
	}
	switch {
	case f.calls > 0:
		return conflict(farm.CodeForkBusy, "another call is at work on fork %s", f.id).WithHint("Commit when it has answered.")
	case b == nil:
		return conflict(farm.CodeNoWinner, "no branch of fork %s has won", f.id).WithHint("Name one of %v as branch_id, or discard the fork.", ids(f.branches))
	case b.state == farm.BranchFailed && b.done == 0:
		return conflict(farm.CodeBranchFailed, "branch %s has no step to replay: %s", b.id, b.failure.Message).WithHint("Give it steps that work, or commit another.")
	case request.In == farm.CommitInParent && (f.Browser.Target(f.parent.ID) == nil || f.parent.URL() != f.url):
		return conflict(farm.CodeParentChanged, "tab %d has left the page that was forked", f.parent.TabID).WithHint("Leave in out to replay in a fresh tab.")
	case request.In == farm.CommitInParent:
		if err := f.Driver.Blocked(f.parent.TabID); err != nil {
			return err
		}
	}
	if request.NoEval && slices.ContainsFunc(slices.Concat(b.path, b.plan), func(m move) bool { return m.Action == farm.ActionEval }) {
		return farm.ErrEvalDisabled
	}
	return f.checkRivals(request.Again)
}

// mayHaveWritten takes any socket for a write, as its messages are not seen. The branch's sockets count too: a parked
// tab has opened its own before the replay.
func (r *replay) mayHaveWritten(reply farm.CommitReply) bool {
	isSocket := func(q farm.GatedRequest) bool { return q.Reason == farm.ReasonSocket }
	isOwnWrite := func(q farm.GatedRequest) bool {
		return isSocket(q) || q.Reason == farm.ReasonWrite || q.Reason == farm.ReasonUnsafeGet
	}
	var tried farm.GateReport
	if r.recalled != nil {
		tried = r.recalled.Report()
	}
	return slices.ContainsFunc(reply.Sent, isOwnWrite) || reply.SentCount > len(reply.Sent) ||
		slices.ContainsFunc(slices.Concat(tried.HeldBack, tried.Sent), isSocket)
}

// checkRivals refuses a commit that may repeat the writes of another fork of the same boundary. It needs mu.
func (f *fork) checkRivals(again bool) error {
	for _, other := range f.forks {
		if other != f && other.moment == f.moment && !again && (other.state == farm.ForkCommitting || other.commit != nil && other.commit.wrote) {
			return farm.Errorf(http.StatusConflict, farm.CodeAlreadyWritten, "fork %s of the same page has been committed, and its writes would be sent again", other.id).
				WithHint(`Go on in the tab of that commit, or add "again": true.`)
		}
	}
	return nil
}

// commitNotes says where a replay is not what the branch tried. It needs mu.
func (b *branch) commitNotes(request agent.CommitRequest) (notes []string) {
	if len(b.plan) > 0 {
		notes = append(notes, fmt.Sprintf("the branch had not come to its last %d steps; they ran untried", len(b.plan)))
	}
	if b.state == farm.BranchFailed {
		notes = append(notes, "the step that failed in the branch, and those after it, did not run")
	}
	if b.identity != "" {
		notes = append(notes, "the replay ran with the session's own cookies and storage, not with the branch's state_id")
	}
	if b.settings.Determinism != nil && request.In == farm.CommitInParent {
		notes = append(notes, "determinism does not apply in the parked tab")
	}
	return notes
}
