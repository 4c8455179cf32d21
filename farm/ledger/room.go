package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"slowlane/farm"
)

// room is what is taken of the workers' slots and of their hosts' CPU.
type room struct {
	workers []farm.WorkerInfo
	leased  map[string]int
	hosts   map[string]farm.HostLoad
	// sessions is the CPU that each team's sessions were charged before this pass, by host.
	sessions map[string]map[string]float64
}

func newRoom(workers []farm.WorkerInfo, held []Claim) room {
	// A worker that cannot start browsers has the most room, and would be given everything.
	if slices.ContainsFunc(workers, func(w farm.WorkerInfo) bool { return w.Problem == "" && w.Slots > 0 }) {
		workers = slices.DeleteFunc(slices.Clone(workers), func(w farm.WorkerInfo) bool { return w.Problem != "" })
	}
	r := room{workers, map[string]int{}, map[string]farm.HostLoad{}, map[string]map[string]float64{}}
	for _, w := range workers {
		if h, known := r.hosts[w.Host]; !known || w.Cores < h.Cores {
			r.hosts[w.Host], r.sessions[w.Host] = farm.HostLoad{Name: w.Host, Cores: w.Cores}, map[string]float64{}
		}
	}
	for _, c := range held {
		r.charge(c.Worker, c.Host, c.Share, c.Reserve)
		if byOwner := r.sessions[c.Host]; byOwner != nil && c.Owner != "" && !c.Run {
			byOwner[c.Owner] += c.Share
		}
	}
	return r
}

// beyondFairShare is the CPU of h that other teams' sessions hold beyond half of it each. Sessions
// may last for hours, so that part is not kept from an owner who has waited.
func (r *room) beyondFairShare(h farm.HostLoad, from string) (cores float64) {
	for owner, share := range r.sessions[h.Name] {
		if owner != from {
			cores += max(0, share-h.Cores/2)
		}
	}
	return cores
}

func (r *room) charge(worker, host string, share float64, reserved bool) {
	r.leased[worker]++
	if h, alive := r.hosts[host]; alive {
		charge(&h, share, reserved)
		r.hosts[host] = h
	}
}

// refusal is why a claim does not fit. nearest is the host that has a slot for
// it and lacks the least CPU, if there is one.
type refusal struct{ reason, nearest string }

// take charges for all of claims, on hosts that are not closed, or for none.
func (r *room) take(claims []Claim, aged bool, closed func(host string) bool) (placements []Placement, _ *refusal) {
	trial := *r
	if len(claims) > 1 {
		trial.leased, trial.hosts = maps.Clone(r.leased), maps.Clone(r.hosts)
	}
	for _, c := range claims {
		p, refused := trial.find(c, aged, closed)
		if refused != nil {
			return nil, refused
		}
		trial.charge(p.Worker.ID, p.Worker.Host, p.Share, c.Reserve)
		placements = append(placements, p)
	}
	*r = trial
	return placements, nil
}

// find picks the worker that has the most CPU to spare after c, then the fewest leases.
func (r *room) find(c Claim, aged bool, closed func(host string) bool) (best Placement, _ *refusal) {
	refused := refusal{reason: "a free slot"}
	bestSpare, nearestSpare := math.Inf(-1), math.Inf(-1)
	bound := c.On != "" && slices.ContainsFunc(r.workers, func(w farm.WorkerInfo) bool { return w.ID == c.On && w.Slots > 0 })
	for _, w := range r.workers {
		if r.leased[w.ID] >= w.Slots || bound && w.ID != c.On {
			continue
		}
		share, h := c.shareOn(w), r.hosts[w.Host]
		spare := h.Cores - h.Charged - share
		switch {
		case closed(w.Host):
			refused.reason = "an earlier request that waits for CPU"
		case r.wouldTakeReservedCPU(c, h, spare, aged):
			if spare > nearestSpare {
				nearestSpare = spare
				refused = refusal{fmt.Sprintf("CPU: it needs %.3g cores, and %.3g of %g are free", share, max(0, h.Cores-h.Charged), h.Cores), w.Host}
			}
		case cmp.Or(cmp.Compare(spare, bestSpare), cmp.Compare(r.leased[best.Worker.ID], r.leased[w.ID])) > 0:
			best, bestSpare = Placement{c.ID, w, share}, spare
		}
	}
	if math.IsInf(bestSpare, -1) {
		return best, &refused
	}
	return best, nil
}

// wouldTakeReservedCPU reports whether placing c on h, which would leave spare cores, breaks a promise: to c
// if it reserves its share, or to a lease on h that does. A host's first lease always fits.
func (r *room) wouldTakeReservedCPU(c Claim, h farm.HostLoad, spare float64, aged bool) bool {
	counted := h.Cores > 0 && h.Leases > 0
	promised := c.Reserve || h.Reserved > 0
	if aged {
		spare += r.beyondFairShare(h, c.Owner)
	}
	return counted && promised && spare < -slack
}

// Capacity says how many of n claims like c the workers could hold at once if they were idle. lacksCPU says
// that the next one would have had a slot.
func Capacity(workers []farm.WorkerInfo, c Claim, n int) (fit int, lacksCPU bool) {
	idle := newRoom(workers, nil)
	for fit := range n {
		if _, refused := idle.take([]Claim{c}, false, func(string) bool { return false }); refused != nil {
			return fit, refused.nearest != ""
		}
	}
	return n, false
}
