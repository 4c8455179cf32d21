package watch

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/trend"
	"slowlane/farm/report/monitorreport"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
)

// step takes the next step of a monitor's oldest run, or returns nil while its sweep goes on. The point is stored
// before it is judged, so that nothing after that can lose it.
func (w *Watcher) step(ctx context.Context, r *Record, going *run) (*Write, error) {
	measured, ended, err := w.resultsOf(ctx, going.LatestSweep())
	if err != nil || !ended {
		return nil, err
	}
	if !going.Kept {
		p := monitor.PointOf(going.Run, measured)
		p.PlanVersion = going.PlanVersion
		if going.Failure != "" {
			p.Failure, p.Cancelled, p.Cells = going.Failure, false, nil
		}
		going.Kept, r.Last, r.Health, r.Warnings = true, new(p.Run), trend.Health(&p), p.Warnings
		if p.Failure != "" {
			r.Warnings = append([]string{"In its last run, " + p.Failure}, r.Warnings...)
		}
		if len(p.Cells) > 0 {
			r.Cells = len(p.Cells)
		}
		return &Write{Point: &p}, nil
	}
	points, err := w.Store.Points(ctx, r.ID, Span{}, trend.Window)
	if err != nil {
		return nil, err
	}
	if len(points) == 0 || points[len(points)-1].Cancelled {
		r.Running = r.Running[1:]
		return &Write{}, nil
	}
	earlier, p := points[:len(points)-1], &points[len(points)-1]
	if going.RecheckID != "" {
		p.RecheckID = going.RecheckID
		again := monitor.PointOf(going.Run, measured)
		if again.Cancelled { // The next point raises its suspects again.
			p.Cancelled, again.Cells, r.Health = true, nil, monitor.HealthDoubtful
		}
		return w.conclude(ctx, r, earlier, p, again.Cells), nil
	}
	pages := trend.Suspects(r.Memory, earlier, p)
	suspects := slices.DeleteFunc(measured.Cells, func(c results.Cell) bool { return !slices.Contains(pages, c.URL) })
	if len(suspects) == 0 {
		return w.conclude(ctx, r, earlier, p, nil), nil
	}
	s, err := w.start(ctx, r, fmt.Sprint("again ", going.SweepID), "", suspects)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !endsMonitor(err) && r.isHinderedBy(err):
	case err != nil: // One sweep is all that there will be, and a page that is down may have taken its sitemap with it.
		return w.conclude(ctx, r, earlier, p, p.Cells), nil //nolint:nilerr // as above
	default:
		going.RecheckID, going.Done, going.IdleLooks = s.ID, 0, 0
	}
	return &Write{}, nil
}

// resultsOf reads a sweep that has ended. One that never began, or was purged, counts as cancelled.
func (w *Watcher) resultsOf(ctx context.Context, id string) (_ *results.Results, ended bool, err error) {
	s, err := w.Sweeps.Get(ctx, id, sweep.Query{})
	if farm.HasCode(err, farm.CodeSweepNotFound) {
		return &results.Results{State: farm.SweepCancelled}, true, nil
	} else if err != nil || !s.Ended() {
		return nil, false, err
	}
	r, err := w.Sweeps.Results(ctx, id)
	return r, true, err
}

// conclude judges the oldest run, and posts one alert for all that it has found.
func (w *Watcher) conclude(ctx context.Context, r *Record, earlier []monitor.Point, p *monitor.Point, again []monitor.Reading) *Write {
	changes, memory := trend.Judge(r.Memory, earlier, p, again)
	sweeps := map[string]*results.Results{}
	for i := range changes {
		c := &changes[i]
		if c.Previous != nil && c.Metric != "" && c.IsBad() {
			w.nameWhatGrew(ctx, c, sweeps)
		}
		c.Format, c.Message = monitor.ChangeFormat, monitorreport.Message(c)
	}
	if news := slices.DeleteFunc(slices.Clone(changes), func(c monitor.Change) bool { return c.Quiet }); len(news) > 0 {
		r.post(monitorreport.Alert(w.home(r), r.ID, r.Name, news))
	}
	r.Memory, r.Last, r.Running = memory, new(p.Run), r.Running[1:]
	return &Write{Point: p, Changes: changes}
}

// nameWhatGrew puts requests and functions in the place of a change's totals, if the sweeps on both sides of it are still kept.
func (w *Watcher) nameWhatGrew(ctx context.Context, c *monitor.Change, sweeps map[string]*results.Results) {
	var sides []*results.Cell
	for _, id := range []string{c.Previous.SweepID, c.First.SweepID} {
		if sweeps[id] == nil {
			r, _ := w.Sweeps.Results(ctx, id)
			sweeps[id] = cmp.Or(r, &results.Results{})
		}
		if i := slices.IndexFunc(sweeps[id].Cells, func(cell results.Cell) bool { return cell.URL == c.URL && cell.Condition == *c.Condition }); i >= 0 {
			sides = append(sides, &sweeps[id].Cells[i])
		}
	}
	if len(sides) < 2 {
		return
	}
	if grown := results.Grew(c.Metric, sides[0], sides[1]); len(grown) > 0 {
		c.Grew = grown
		trend.Blame(c)
	}
}
