package speculate

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"slowlane/browser/interact"
	"slowlane/farm"
)

// move is a step in a form that any copy of its page can take.
type move struct {
	farm.Step
	// element and destination, where set, stand for the target and for a drag's value.
	element, destination farm.Locator

	// closes is the place in a tabOrder of the tab that a tab_close is for.
	closes int

	// The rest is known once a branch has taken it.
	taken    bool
	tab      int    // a place in a tabOrder
	from, to string // the active tab's address before and after
	// wrote is set if it tried a write, to which the replay will get another answer.
	wrote bool
	// loaded is set if it led to another document.
	loaded bool
}

func (m move) closesByNumber() bool { return m.Action == farm.ActionTabClose && m.Value != "" }

func anyWrote(moves []move) bool {
	return slices.ContainsFunc(moves, func(m move) bool { return m.wrote })
}

// writesAtBoundary reports whether a move writes before one has left the forked document.
func writesAtBoundary(moves []move) bool {
	i := slices.IndexFunc(moves, func(m move) bool { return m.wrote || m.loaded })
	return i >= 0 && moves[i].wrote
}

// tabOrder lists a driver's tabs as they appeared since the boundary, whose own
// is first. A place in it names the same tab in a branch and in its replay.
type tabOrder struct {
	ids []int // 0 for a tab of an ancestor, which this branch lacks
	// newest is the highest number that is not news.
	newest int
}

func (o *tabOrder) update(d *interact.Driver) {
	for _, id := range d.TabIDs() {
		if id > o.newest {
			o.ids, o.newest = append(o.ids, id), id
		}
	}
}

func (o *tabOrder) place(id int) int { return slices.Index(o.ids, id) }

func (o *tabOrder) id(place int) (int, error) {
	if place < 0 || place >= len(o.ids) {
		return 0, farm.Errorf(farm.StepFailed, farm.CodeTabNotFound, "the tab that the branch used here has not opened")
	}
	return o.ids[place], nil
}

// aim gives each move that closes a tab by its number the place which that tab has, or will have.
// The number means another tab in the session, where the move may run without the branch having taken it.
func (o *tabOrder) aim(plan []move) {
	for i, m := range plan {
		if m.closesByNumber() {
			id, _ := strconv.Atoi(string(m.Value)) // validated
			plan[i].closes = o.place(id)
			if id > o.newest {
				plan[i].closes = len(o.ids) - 1 + min(id-o.newest, math.MaxInt32)
			}
		}
	}
}

// forked is the order of a new branch, whose only tab stands for the one numbered id here.
func (o *tabOrder) forked(id int) tabOrder {
	ids := make([]int, len(o.ids))
	ids[max(o.place(id), 0)] = 1
	return tabOrder{ids: ids, newest: 1}
}

func isRef(target string) bool { return interact.RefNumber(target) != 0 }

// awaitsAbsence reports whether a step holds when its target is not there.
func awaitsAbsence(s farm.Step) bool {
	return s.Action == farm.ActionWait && slices.Contains([]farm.StepValue{"hidden", "!", "!visible"}, s.Value)
}

// take finds m's elements on the active tab, and takes the step.
func take(ctx context.Context, d *interact.Driver, w *interact.Walk, m move) (logged farm.Action, err error) {
	s, patience := m.Step, time.Duration(m.TimeoutMs)*time.Millisecond
	if m.element != nil && awaitsAbsence(s) {
		if s.Target, err = d.FindWithin(ctx, 0, m.element, time.Millisecond); farm.HasCode(err, farm.CodeNoMatch) {
			s, err = farm.Step{Action: farm.ActionWait}, nil
		}
	} else if m.element != nil {
		s.Target, err = d.FindWithin(ctx, 0, m.element, patience)
	}
	if err == nil && m.destination != nil {
		var ref string
		ref, err = d.FindWithin(ctx, 0, m.destination, patience)
		s.Value = farm.StepValue(ref)
	}
	if err != nil {
		w.Fail(m.Step, err)
		return logged, err
	}
	return w.Step(ctx, s)
}

// record completes a move that has succeeded, from its entry in the action log.
// afterWrite says that the replay's page may rightly differ from the branch's.
func (m move) record(logged farm.Action, tabs *tabOrder, afterWrite bool) move {
	m.taken, m.tab, m.from = true, tabs.place(logged.TabID), logged.URL
	// The element that was really used is the stricter test of a replay. But a wait
	// is for any match, and after a write a selector outlives a label like "Cart (0)".
	byElement := func(target string) bool {
		return isRef(target) || target != "" && m.Action != farm.ActionWait && !afterWrite
	}
	if m.element == nil && byElement(m.Target) {
		m.element = logged.Locator
	}
	if m.element == nil && isRef(m.Target) && awaitsAbsence(m.Step) { // It was gone already.
		m.Step = farm.Step{Action: farm.ActionWait}
	}
	if m.destination == nil && m.Action == farm.ActionDrag && byElement(string(m.Value)) {
		m.destination = logged.To
	}
	m.closes = m.tab
	if m.closesByNumber() {
		id, _ := strconv.Atoi(string(m.Value))
		m.closes = tabs.place(id)
	}
	return m
}

// priorKey names a candidate and its goal in any session. What is typed may be
// a secret, and so the label stands in for it.
func priorKey(goal *farm.Goal, label string, plan []move) string {
	parts := []any{goal}
	for _, m := range plan {
		target, value := m.Target, string(m.Value)
		if m.element != nil {
			target = ""
		}
		if m.destination != nil {
			value = ""
		}
		if slices.Contains([]string{farm.ActionFill, farm.ActionType, farm.ActionDialog, farm.ActionEval}, m.Action) {
			value = label
		}
		parts = append(parts, m.Action, target, m.element, value, m.destination)
		if m.HasPosition() {
			parts = append(parts, m.Points())
		}
	}
	if len(plan) == 0 {
		parts = append(parts, label)
	}
	text, _ := json.Marshal(parts) // strings and numbers always encode
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}
