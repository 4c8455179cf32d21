package ledger

import (
	"cmp"
	"fmt"
	"maps"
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
	p.holds[c.Owner]++
	if c.Run {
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
	return wait(cmp.Or(p.IdleReason(), refused.reason))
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

// IdleReason is what everyone waits for on a farm that can start nothing, and else "".
func (l Ledger) IdleReason() string {
	if len(l.Workers) == 0 {
		return "a worker: none is running"
	}
	return ""
}
