package session

import (
	"cmp"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/ledger"
)

// This file has every change of a Record. Each runs within Store.UpdateSession, and one that returns false
// has changed nothing.
//
//	queued --Place--> starting --markReady--> ready --end--> ended
//	   ^                 |                                     ^
//	   +---- requeue ----+              (from any state) ------+

// maxAttempts is how many workers a session may lose as it starts.
const maxAttempts = 3

// Place moves a queued session to its worker. The store calls it, in step with the ledger.
func (r *Record) Place(p ledger.Placement) {
	r.State, r.PlacedAt, r.Share = farm.StateStarting, farm.Now(), p.Share
	r.Worker, r.Host, r.Backend = p.Worker.ID, p.Worker.Host, p.Worker.Backend
	r.Attempts++
}

// requeue returns a starting session whose worker is gone to its place in the queue.
func (r *Record) requeue() {
	if r.Attempts >= maxAttempts {
		r.end(farm.EndLost)
		return
	}
	r.State, r.Share = farm.StateQueued, 0
	r.Worker, r.Host, r.Backend = "", "", ""
}

// waitForRoom is requeue for a start that found its cluster full, which costs no attempt.
func (r *Record) waitForRoom() {
	r.Attempts--
	r.requeue()
}

// markReady gives a starting session its browser. Its life counts from now.
func (r *Record) markReady(lease agent.Ref, reply agent.LeaseReply, hostIndex float64) {
	r.State, r.ReadyAt, r.HostIndex = farm.StateReady, farm.Now(), hostIndex
	r.ExpiresAt = r.ReadyAt.Add(farm.Seconds(*r.Request.TTLS))
	r.Agent, r.Browser, r.Warning = lease, reply.Status.Browser, reply.Warning
	r.SealedSite = nil // It may be large, and every call reads the record.
	r.learn(reply.Status)
}

// failStart ends a starting session that got no browser.
func (r *Record) failStart(err error) {
	r.end(farm.EndStartFailed)
	r.Failure = farm.AsError(err)
	if r.Failure.Status < http.StatusInternalServerError {
		r.FailureStatus = r.Failure.Status
	}
}

// learn copies what the agent says, unless r knows something newer.
func (r *Record) learn(status agent.Status) bool {
	if r.State == farm.StateEnded || status.Seq <= r.AgentSeq {
		return false
	}
	r.AgentSeq, r.Emulation = status.Seq, status.Emulation
	cpu := status.Emulation.CPU
	r.Share = ledger.Share(cpu.Engine, cpu.Rate, status.SpinningRenderers, r.Request.ReserveCPU, r.Need)
	return true
}

// extend adds to a ready session's life, which may be as long as longest.
func (r *Record) extend(by, longest time.Duration) error {
	if err := r.usable(); err != nil {
		return err
	}
	if left := longest - r.ExpiresAt.Sub(r.ReadyAt); by > left {
		return farm.Invalid("a session lives at most %g s, so this one can be extended by at most %g s", longest.Seconds(), max(0, left.Seconds())).
			WithHint("Ask for less, or raise the farm's --max-ttl, or the token's.")
	}
	r.ExpiresAt = r.ExpiresAt.Add(by)
	return nil
}

// takeBack undoes an extension that the agent never heard of.
func (r *Record) takeBack(extension time.Duration) bool {
	r.ExpiresAt = r.ExpiresAt.Add(-extension)
	return true
}

// passTo looks after a session whose worker is dead. A starting one is queued again, and a ready one becomes
// heir's if heir can stop its agent.
func (r *Record) passTo(heir farm.WorkerInfo) bool {
	switch {
	case r.State == farm.StateStarting:
		r.requeue()
	case r.State == farm.StateReady && r.Backend == heir.Backend:
		r.Worker = heir.ID
	default:
		return r.endIfOverdue()
	}
	return true
}

// end moves r to its last state, unless it is there already.
func (r *Record) end(reason string) bool {
	if r.State == farm.StateEnded {
		return false
	}
	r.State, r.EndReason, r.EndedAt = farm.StateEnded, reason, farm.Now()
	r.SealedSite = nil
	return true
}

// endWithLease ends a session as its worker saw the lease go. reason is "" while the lease goes on, and fate
// is set if a cluster took it away.
func (r *Record) endWithLease(reason string, fate *farm.Error) bool {
	expiring := !time.Now().Before(r.ExpiresAt.Add(-time.Second))
	switch {
	case reason == farm.EndLost && expiring: // It left on time, with nobody there to hear it.
		return r.end(farm.EndExpired)
	case fate != nil && r.end(farm.EndLost):
		r.Failure = fate
		return true
	case reason != "":
		return r.end(reason)
	}
	return r.endIfOverdue()
}

// endUnwatched ends a session that no worker looks after. A lease that fell silent past its deadline has expired.
func (r *Record) endUnwatched(reason string) bool {
	if reason == farm.EndLost {
		reason = cmp.Or(r.overdue(time.Now()), reason)
	}
	return r.end(reason)
}

func (r *Record) endIfOverdue() bool {
	reason := r.overdue(time.Now())
	return reason != "" && r.end(reason)
}

// overdue names the deadline that r has passed with nobody recording it, or is "".
func (r *Record) overdue(now time.Time) string {
	const grace = 2 * time.Second // for the agent's own word, and for clocks that differ
	switch {
	case r.State == farm.StateQueued && now.After(r.StartBy):
		return farm.EndQueueTimeout
	case r.State == farm.StateStarting && now.After(r.PlacedAt.Add(2*agent.StartTimeout)):
		return farm.EndLost
	case r.State == farm.StateReady && now.After(r.ExpiresAt.Add(grace)):
		return farm.EndExpired
	}
	return ""
}
