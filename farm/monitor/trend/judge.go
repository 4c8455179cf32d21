// Package trend finds what has changed at a monitor's newest point. It has no I/O.
//
//	Suspects --> the caller measures those pages again --> Judge --> changes, and the Memory for next time
//
// A step is a move of a metric's level. A trouble is a state that begins and ends: a failure, a missed budget, loads that are
// cut off. Memory holds where each cell's level began and which troubles are open, so that each is told once.
package trend

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"slowlane/farm/monitor"
	"slowlane/farm/sweep/results"
)

const (
	// suspectChance is how unlikely a step must be to be measured again. It is a change if, with both sweeps, it is
	// as unlikely as changeChance shared among the cells.
	suspectChance, changeChance = 1e-3, 2e-4
	// leastShare is the least step that counts, of a level. A comparison's minimum effect holds too.
	leastShare = 0.05
)

// Memory is what a monitor knows of its cells from one point to the next, by CellKey.String. The key "" is the whole run.
type Memory map[string]Cell

// Cell is what it knows of one.
type Cell struct {
	// Since is the time of the first point of its present level.
	Since time.Time `json:"since,omitzero"`
	// Noise is by metric: what its earlier level had.
	Noise map[string]float64 `json:"noise,omitempty"`
	// Slower is the regression that it has not recovered from, which was found at SlowerAt. That is zero once it is accepted.
	Slower   *monitor.Shift `json:"slower,omitempty"`
	SlowerAt time.Time      `json:"slower_at,omitzero"`
	// Open lists its troubles that have been told.
	Open []Trouble `json:"open,omitempty"`
}

// seen is a cell at one point.
type seen struct {
	point *monitor.Point
	*monitor.Reading
}

// Suspects lists the pages that seem to have changed at p. earlier holds the points before it, oldest first.
func Suspects(memory Memory, earlier []monitor.Point, p *monitor.Point) (pages []string) {
	histories := historiesOf(earlier, p)
	for i := range p.Cells {
		now := &p.Cells[i]
		known := memory[now.String()]
		changed := len(known.troubleChanges(now, now)) > 0 || len(known.steps(histories[now.CellKey], nil, suspectChance)) > 0
		if changed && !slices.Contains(pages, now.URL) {
			pages = append(pages, now.URL)
		}
	}
	return pages
}

// Judge returns the changes that both p and a second sweep show, worst first, and what to remember. It notes that
// sweep's medians in p.
func Judge(memory Memory, earlier []monitor.Point, p *monitor.Point, again []monitor.Reading) (changes []monitor.Change, next Memory) {
	next = Memory{}
	if len(p.Cells) == 0 { // It says nothing of the cells. Otherwise those that have left the plan are forgotten.
		maps.Copy(next, memory)
	}
	changes = next.judgeRun(memory[""], p)
	histories := historiesOf(earlier, p)
	for i := range p.Cells {
		now := &p.Cells[i]
		known := memory[now.String()]
		if j := slices.IndexFunc(again, func(r monitor.Reading) bool { return r.CellKey == now.CellKey }); j >= 0 {
			for _, c := range known.judge(histories[now.CellKey], &again[j], changeChance/float64(len(p.Cells))) {
				c.URL, c.Condition, c.Found = now.URL, &now.Condition, p.Run
				c.Quiet = c.Kind == monitor.Improved || c.Before != nil && memory.hasTold(p, &c)
				changes = append(changes, c)
			}
			if again[j].IsOfItsPage() {
				now.Again = maps.Clone(again[j].Medians)
				maps.DeleteFunc(now.Again, func(id string, _ float64) bool { return !monitor.IsWatched(id) })
			}
		}
		if !known.Since.IsZero() || len(known.Open) > 0 {
			next[now.String()] = known
		}
	}
	slices.SortStableFunc(changes, monitor.WorstFirst)
	return changes, next
}

// hasTold reports whether another condition of a step's page made the same move at the same run, and was found sooner.
func (m Memory) hasTold(p *monitor.Point, c *monitor.Change) bool {
	return slices.ContainsFunc(p.Cells, func(other monitor.Reading) bool {
		known := m[other.String()]
		return other.URL == c.URL && known.Since.Equal(c.First.At) && (known.Slower != nil) == c.IsBad()
	})
}

// historiesOf lists each cell's readings, which end with that of p.
func historiesOf(earlier []monitor.Point, p *monitor.Point) map[results.CellKey][]seen {
	histories := map[results.CellKey][]seen{}
	add := func(point *monitor.Point) {
		for i := range point.Cells {
			r := &point.Cells[i]
			histories[r.CellKey] = append(histories[r.CellKey], seen{point, r})
		}
	}
	for i := range earlier {
		if !earlier[i].Cancelled {
			add(&earlier[i])
		}
	}
	add(p)
	return histories
}

// judge finds the changes of one cell, and remembers them.
func (c *Cell) judge(history []seen, again *monitor.Reading, chance float64) []monitor.Change {
	now := history[len(history)-1]
	changes := c.troubleChanges(now.Reading, again)
	for i := range changes {
		c.note(&changes[i])
		explain(&changes[i], history, len(history)-1)
	}
	if steps := c.steps(history, again, chance); len(steps) > 0 {
		changes = append(changes, c.restart(steps, history))
	}
	return changes
}

// metricStep is a step whose place is one in the cell's history.
type metricStep struct {
	step
	metric string
}

func (s metricStep) shift() monitor.Shift {
	return monitor.Shift{Metric: s.metric, Before: new(monitor.Rounded(s.metric, s.before)), After: new(monitor.Rounded(s.metric, s.after))}
}

func (s metricStep) isWorse() bool { return s.after > s.before }

func leastStep(id string, level float64) float64 {
	return max(results.MinEffect(id, level), leastShare*level)
}

// steps finds those of the cell's present level, the one to tell of first. With again, both sweeps must show them.
func (c *Cell) steps(history []seen, again *monitor.Reading, chance float64) (steps []metricStep) {
	now := history[len(history)-1]
	if !now.IsOfItsPage() {
		return nil
	} else if again == nil || !again.IsOfItsPage() { // A second sweep that fails refutes nothing.
		again = now.Reading
	}
	for id, first := range now.Medians {
		if !monitor.IsWatched(id) {
			continue
		}
		series, places := c.series(history, id)
		second, isMeasured := again.Medians[id]
		newest := &series[len(series)-1]
		newest.value, newest.doubt = (first+second)/2, max(newest.doubt, doubtOf(again, id))
		s, found := findStep(series, c.Noise[id], func(level float64) float64 { return leastStep(id, level) })
		// A load that is cut off has early paints and little work, which is no gain.
		falseGain := now.Mark == results.MarkPartial && s.after < s.before
		if found && isMeasured && s.chance <= chance && s.isShownBy(first) && s.isShownBy(second) && !falseGain {
			s.at = places[s.at]
			steps = append(steps, metricStep{s, id})
		}
	}
	rank := func(s metricStep) int {
		place := slices.Index(results.Timings(), s.metric)
		if place < 0 {
			place = len(results.Timings())
		}
		if !s.isWorse() {
			place += 2 * len(results.Timings())
		}
		return place
	}
	slices.SortFunc(steps, func(a, b metricStep) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(b.size, a.size), cmp.Compare(a.metric, b.metric))
	})
	return steps
}

// series is one metric of the cell's present level, with each sample's place in history. It ends with the newest reading.
func (c *Cell) series(history []seen, id string) (series []sample, places []int) {
	for i, h := range history {
		first, isMeasured := h.Medians[id]
		// Loads that were cut off are a series of their own, or the first whole one after them would look like a regression.
		isApart := h.point.At.Before(c.Since) || h.Mark == results.MarkPartial && history[len(history)-1].Mark != h.Mark
		if !isMeasured || !h.IsOfItsPage() || isApart && i < len(history)-1 {
			continue
		}
		s := sample{first: first, value: first, doubt: doubtOf(h.Reading, id)}
		if second, isMeasured := h.Again[id]; isMeasured {
			s.value = second
		}
		series, places = append(series, s), append(places, i)
	}
	return series, places
}

func doubtOf(r *monitor.Reading, id string) float64 {
	const errorPerSpread = 1.2 // of a median of normal runs, times the root of their number
	return errorPerSpread * r.Spreads[id] / math.Sqrt(float64(r.Runs))
}

// restart begins a new level for all of the cell's metrics, so that one cause is told once, and returns the change.
func (c *Cell) restart(steps []metricStep, history []seen) monitor.Change {
	lead := steps[0]
	change := monitor.Change{Kind: monitor.Improved, Shift: lead.shift()}
	noise := map[string]float64{}
	for id := range history[lead.at].Medians {
		if series, _ := c.series(history[:lead.at], id); monitor.IsWatched(id) && len(series) > 0 {
			noise[id] = monitor.Rounded(id, noiseOf(series, levelOf(series), c.Noise[id]))
		}
	}
	for _, s := range steps[1:] {
		change.Also = append(change.Also, s.shift())
	}
	explain(&change, history, lead.at)
	isBack := func(s metricStep) bool {
		return s.metric == c.Slower.Metric && s.after < *c.Slower.Before+leastStep(s.metric, *c.Slower.Before)
	}
	switch {
	case lead.isWorse():
		change.Kind, c.SlowerAt = monitor.Regressed, history[len(history)-1].point.At
		slower := lead.shift()
		if c.Slower != nil && c.Slower.Metric == lead.metric { // It has recovered only when it is back where it began.
			slower.Before = c.Slower.Before
		}
		c.Slower = &slower
	case c.Slower != nil && slices.ContainsFunc(steps, isBack):
		change.Kind, change.From, c.Slower, c.SlowerAt = monitor.Recovered, monitor.Regressed, nil, time.Time{}
	}
	c.Since, c.Noise = change.First.At, noise
	return change
}

func levelOf(series []sample) (mean float64) {
	for _, s := range series {
		mean += s.value / float64(len(series))
	}
	return mean
}
