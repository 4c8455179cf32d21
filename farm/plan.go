package farm

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// Plan says which waiting sessions can start now, and what the others wait for.
// Sessions go before runs, the owner who holds least goes first, and within a
// lane the earliest does.
func (l Ledger) Plan(now time.Time) (placements []Placement, waitingFor map[string]string) {
	p := &planner{
		Ledger: l, now: now, room: newRoom(l.Workers, l.Held), waitingFor: map[string]string{},
		holds: map[string]int{}, runs: map[string]int{}, placedOf: map[string]int{}, kept: map[string]bool{}, keptFromRuns: map[string]bool{},
	}
	for _, c := range l.Held {
		p.count(c)
	}
	for lanes := lanesOf(l.Waiting); len(lanes) > 0; {
		next := 0
		for i := range lanes {
			if p.compare(lanes[i][0], lanes[next][0]) < 0 {
				next = i
			}
		}
		together := 1
		if lanes[next][0].Group != "" {
			together = len(lanes[next])
		}
		placements = append(placements, p.admit(lanes[next][:together])...)
		if lanes[next] = lanes[next][together:]; len(lanes[next]) == 0 {
			lanes = slices.Delete(lanes, next, next+1)
		}
	}
	return placements, p.waitingFor
}

func lanesOf(waiting []Claim) (lanes [][]Claim) {
	index := map[string]int{}
	for _, c := range waiting {
		i, known := index[c.Lane()]
		if !known {
			i, lanes = len(lanes), append(lanes, nil)
			index[c.Lane()] = i
		}
		lanes[i] = append(lanes[i], c)
	}
	return lanes
}

// planner is one pass of Plan.
type planner struct {
	Ledger
	now        time.Time
	room       room
	waitingFor map[string]string
	// holds and runs count leases by owner, placedOf by group.
	holds, runs, placedOf map[string]int
	// kept are the hosts that drain for an aged request; keptFromRuns those that
	// drain for one that will fit once their runs have ended.
	kept, keptFromRuns map[string]bool
}

func (p *planner) count(c Claim) {
	if p.holds[c.Owner]++; c.Run {
		p.runs[c.Owner]++
	}
	if c.Group != "" {
		p.placedOf[c.Group]++
	}
}

func (p *planner) compare(a, b Claim) int {
	rank := func(c Claim) int {
		switch {
		case p.placedOf[c.Group] > 0: // Another pass began to place its group.
			return 0
		case !c.Run || p.aged(c) && p.runs[c.Owner] == 0: // Sessions must not starve an owner's runs.
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(p.holds[a.Owner], p.holds[b.Owner]), a.Turn().Compare(b.Turn()))
}

func (p *planner) aged(c Claim) bool { return p.now.Sub(c.Since) >= Ageing }

// admit places all of claims, which are one session or one group, or none.
func (p *planner) admit(claims []Claim) []Placement {
	c := claims[0]
	wait := func(reason string) []Placement {
		for _, c := range claims {
			p.waitingFor[c.ID] = reason
		}
		return nil
	}
	switch {
	case len(claims)+p.placedOf[c.Group] < c.GroupSize:
		return wait("the rest of its group")
	case c.Quota > 0 && p.holds[c.Owner]+len(claims) > c.Quota:
		return wait(fmt.Sprintf("its owner's quota of browsers (%d at once)", c.Quota))
	}
	placements, refused := p.room.take(claims, p.aged(c), func(host string) bool { return c.Reserve && p.kept[host] || c.Run && p.keptFromRuns[host] })
	if refused == nil {
		for _, c := range claims {
			p.count(c)
		}
		return placements
	}
	if refused.nearest != "" || c.Group != "" {
		p.holdBack(claims, refused.nearest)
	}
	return wait(cmp.Or(p.idleReason(), refused.reason))
}

// holdBack keeps smaller requests from overtaking claims for ever.
func (p *planner) holdBack(claims []Claim, nearest string) {
	c, hosts := claims[0], []string{nearest}
	if c.Group != "" {
		hosts = slices.Collect(maps.Keys(p.room.hosts))
	}
	keep := p.keptFromRuns
	if p.aged(c) {
		keep = p.kept
	}
	if !slices.ContainsFunc(hosts, func(host string) bool { return !keep[host] }) {
		return
	}
	// Runs end soon, and sessions may not for hours. Only a single aged request waits even for those.
	if !p.aged(c) || c.Group != "" {
		afterRuns := newRoom(p.Workers, slices.DeleteFunc(slices.Clone(p.Held), func(c Claim) bool { return c.Run }))
		if _, refused := afterRuns.take(claims, p.aged(c), func(host string) bool { return !slices.Contains(hosts, host) }); refused != nil {
			return
		}
	}
	for _, host := range hosts {
		keep[host] = true
	}
}

func (l Ledger) idleReason() string {
	if len(l.Workers) == 0 {
		return "a worker: none is running"
	}
	return ""
}

// room is what is taken of the workers' slots and of their hosts' CPU.
type room struct {
	workers []WorkerInfo
	leased  map[string]int
	hosts   map[string]HostLoad
	// sessions is the CPU that each team's sessions were charged before this pass, by host.
	sessions map[string]map[string]float64
}

func newRoom(workers []WorkerInfo, held []Claim) room {
	// A worker that cannot start browsers has the most room, and would be given everything.
	if slices.ContainsFunc(workers, func(w WorkerInfo) bool { return w.Problem == "" && w.Slots > 0 }) {
		workers = slices.DeleteFunc(slices.Clone(workers), func(w WorkerInfo) bool { return w.Problem != "" })
	}
	r := room{workers, map[string]int{}, map[string]HostLoad{}, map[string]map[string]float64{}}
	for _, w := range workers {
		if h, known := r.hosts[w.Host]; !known || w.Cores < h.Cores {
			r.hosts[w.Host], r.sessions[w.Host] = HostLoad{Name: w.Host, Cores: w.Cores}, map[string]float64{}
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

// hoarded is the CPU of h that other teams' sessions hold beyond half of it each. Sessions
// may last for hours, so that part is not kept from an owner who has waited.
func (r *room) hoarded(h HostLoad, from string) (cores float64) {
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
		h.charge(share, reserved)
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
	for _, w := range r.workers {
		if r.leased[w.ID] >= w.Slots {
			continue
		}
		share, h := c.shareOn(w), r.hosts[w.Host]
		switch spare := h.Cores - h.Charged - share; {
		case closed(w.Host):
			refused.reason = "an earlier request that waits for CPU"
		case h.Cores > 0 && h.Leases > 0 && (c.Reserve || h.Reserved > 0) && spare < -slack && (!aged || spare+r.hoarded(h, c.Owner) < -slack):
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
