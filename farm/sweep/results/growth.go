package results

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/internal/median"
	"slowlane/internal/weburl"
)

// RequestCost is what one request of a run took.
type RequestCost struct {
	URL       string  `json:"url" doc:"Without its query"`
	Step      string  `json:"step,omitempty" doc:"Absent for the load"`
	KB        float64 `json:"kb"`
	WaitMS    float64 `json:"wait_ms" doc:"Until its answer began"`
	BlockedMS float64 `json:"blocked_ms,omitempty" doc:"Its whole time, if the first paint had to wait for it"`
}

// CostsOf lists the first requests of a run's load, and the slowest of its steps.
func CostsOf(run *farm.AuditRun) (costs []RequestCost) {
	const most = 100
	add := func(step string, requests []farm.AuditRequest) {
		for _, q := range requests[:min(len(requests), most)] {
			if address, _, _ := strings.Cut(q.URL, "?"); len(costs) < 2*most && !strings.HasSuffix(address, "/favicon.ico") {
				cost := RequestCost{URL: address, Step: step, KB: q.SizeKB, WaitMS: round(max(0, q.ResponseMS-q.StartMS))}
				if q.RenderBlocking {
					cost.BlockedMS = round(q.EndMS - q.StartMS)
				}
				costs = append(costs, cost)
			}
		}
	}
	add("", run.Waterfall)
	for _, step := range slices.Sorted(maps.Keys(run.StepRequests)) {
		add(step, run.StepRequests[step])
	}
	return costs
}

// Growth is a request, a step or a function that costs more in the head than in the base.
type Growth struct {
	Kind   string  `json:"kind" enum:"request,step,function,total"`
	Name   string  `json:"name" doc:"The request's address, the step's name, or the function and its place"`
	Unit   string  `json:"unit" enum:"ms,kb"`
	Base   float64 `json:"base"`
	Head   float64 `json:"head"`
	New    bool    `json:"new,omitempty" doc:"The base does not have it"`
	Blocks bool    `json:"blocks,omitempty" doc:"It holds up the first paint, and did not in the base"`
}

func (g Growth) String() string {
	unit := map[string]string{"ms": "ms", "kb": "KB"}[g.Unit]
	switch {
	case g.Unit == "kb" && !g.New && g.Base < 10:
		return fmt.Sprintf("the %s %s takes %.1f KB, from %.1f", g.Kind, g.Name, g.Head, g.Base)
	case g.Unit == "kb" && g.New && g.Head < 10:
		return fmt.Sprintf("the %s %s is new (%.1f KB)", g.Kind, g.Name, g.Head)
	case g.New:
		return fmt.Sprintf("the %s %s is new (%.0f %s)", g.Kind, g.Name, g.Head, unit)
	case g.Blocks:
		return fmt.Sprintf("the request %s now holds up the first paint, for %.0f ms", g.Name, g.Head)
	case g.Kind == "request" && g.Unit == "ms":
		return fmt.Sprintf("the request %s waits %.0f ms, from %.0f", g.Name, g.Head, g.Base)
	}
	return fmt.Sprintf("the %s %s takes %.0f %s, from %.0f", g.Kind, g.Name, g.Head, unit, g.Base)
}

// maxGrowths bounds those of one change.
const maxGrowths = 5

// whatGrew names the likely causes of a change for the worse, the largest first.
func whatGrew(c *Change, rounds [][2]*Run, sides [2]Side) (grown []Growth) {
	step, _ := journey.Split(c.Metric)
	grown = slices.Concat(grownFunctions(step, rounds), grownRequests(step, rounds, sides))
	// A kilobyte takes about five milliseconds on a slow phone's network.
	weight := func(g Growth) float64 { return (g.Head - g.Base) * map[string]float64{"ms": 1, "kb": 5}[g.Unit] }
	slices.SortStableFunc(grown, func(a, b Growth) int { return cmp.Compare(weight(b), weight(a)) })
	if len(grown) > 0 {
		largest := weight(grown[0])
		grown = slices.DeleteFunc(grown, func(g Growth) bool { return !g.New && weight(g) < largest/4 })
	}
	if step != "" && journey.Kind(c.Metric) != farm.MetricCLS {
		grown = slices.Insert(grown, 0, Growth{Kind: "step", Name: step, Unit: "ms", Base: *c.Base, Head: *c.Head})
	}
	return grown[:min(len(grown), maxGrowths)]
}

// Grew names what costs more in a cell than in the same one of an earlier sweep, as far as their runs kept that.
func Grew(metric string, base, head *Cell) []Growth {
	var rounds [][2]*Run
	for i := range min(len(base.Runs), len(head.Runs)) {
		rounds = append(rounds, [2]*Run{&base.Runs[i], &head.Runs[i]})
	}
	return whatGrew(&Change{Metric: metric, Base: new(base.Stats[metric].Median), Head: new(head.Stats[metric].Median)}, rounds, [2]Side{})
}

// buildHash is what a bundler puts into a file's name, and changes with its content.
var buildHash = regexp.MustCompile(`[.-]([\da-f]{6,32}|[\w-]{8})(\.\w+)$`)

func withoutHash(name string) string {
	if parts := buildHash.FindStringSubmatch(name); parts != nil && strings.ContainsAny(parts[1], "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		return strings.TrimSuffix(name, parts[0]) + parts[2]
	}
	return name
}

// grownRequests finds those that are new, blocking, larger or slower in nearly every round.
func grownRequests(step string, rounds [][2]*Run, sides [2]Side) (grown []Growth) {
	type history struct {
		name              string
		kb, wait, blocked [2][]float64
	}
	histories, counted := map[string]*history{}, 0
	for _, pair := range rounds {
		if len(pair[0].Requests) == 0 || len(pair[1].Requests) == 0 {
			continue
		}
		counted++
		for side, run := range pair {
			for key, q := range requestsByKey(run, step, sides[side]) {
				h := cmp.Or(histories[key], &history{})
				h.name, h.kb[side], h.wait[side], histories[key] = q.URL, append(h.kb[side], q.KB), append(h.wait[side], q.WaitMS), h
				h.blocked[side] = append(h.blocked[side], q.BlockedMS)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(histories)) {
		switch h := histories[key]; {
		case len(h.kb[0]) == 0 && 2*len(h.kb[1]) > counted:
			grown = append(grown, Growth{Kind: "request", Name: h.name, Unit: "kb", Head: middle(h.kb[1]), New: true})
		case len(h.kb[0]) < counted || len(h.kb[1]) < counted:
		case middle(h.blocked[0]) == 0 && middle(h.blocked[1]) > 0:
			grown = append(grown, Growth{Kind: "request", Name: h.name, Unit: "ms", Head: middle(h.blocked[1]), Blocks: true})
		case mostlyAbove(h.kb, max(1, middle(h.kb[0])*0.03)):
			grown = append(grown, Growth{Kind: "request", Name: h.name, Unit: "kb", Base: middle(h.kb[0]), Head: middle(h.kb[1])})
		case mostlyAbove(h.wait, 15):
			grown = append(grown, Growth{Kind: "request", Name: h.name, Unit: "ms", Base: middle(h.wait[0]), Head: middle(h.wait[1])})
		}
	}
	return grown
}

// requestsByKey sums up a run's requests under names that are the same on both sides.
func requestsByKey(run *Run, step string, side Side) map[string]RequestCost {
	all := map[string]RequestCost{}
	for _, q := range run.Requests {
		key := q.URL
		if weburl.Origin(q.URL) == weburl.Origin(run.FinalURL) {
			key = side.within(q.URL)
		}
		key = withoutHash(key)
		if strings.EqualFold(q.Step, step) {
			q.KB, q.WaitMS = q.KB+all[key].KB, max(q.WaitMS, all[key].WaitMS)
			all[key] = q
		}
	}
	return all
}

// mostlyAbove reports whether the head's value is higher by so much in two of three rounds.
func mostlyAbove(values [2][]float64, by float64) bool {
	above := 0
	for i, base := range values[0] {
		if values[1][i]-base >= by {
			above++
		}
	}
	return 3*above >= 2*len(values[0])
}

func middle(values []float64) float64 { return round(median.Of(slices.Sorted(slices.Values(values)))) }

// grownFunctions compares the profiles of the round that has them. One round is noisy, so only much counts.
func grownFunctions(step string, rounds [][2]*Run) (grown []Growth) {
	const leastMS, leastShare = 30, 0.5
	of := func(run *Run) []journey.Function {
		if i := slices.IndexFunc(run.Journey, func(s journey.StepTiming) bool { return strings.EqualFold(s.Name, step) }); i >= 0 {
			return run.Journey[i].Functions
		}
		return slices.DeleteFunc(slices.Clone(run.Functions), func(f journey.Function) bool { return f.Step != "" })
	}
	for _, pair := range rounds[:min(len(rounds), 1)] {
		for _, f := range of(pair[1]) {
			g := Growth{Kind: "function", Name: f.Place.String(), Unit: "ms", Head: f.SelfMS}
			for _, was := range of(pair[0]) {
				if was.Name == f.Name && withoutHash(path.Base(was.File)) == withoutHash(path.Base(f.File)) || was.Name == f.Name && f.Column > 0 {
					g.Base = max(g.Base, was.SelfMS)
				}
			}
			if g.Head-g.Base >= max(leastMS, leastShare*g.Base) {
				grown = append(grown, g)
			}
		}
	}
	return grown
}
