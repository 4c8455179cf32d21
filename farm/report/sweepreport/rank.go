package sweepreport

import (
	"cmp"
	"slices"

	"slowlane/farm"
	"slowlane/farm/journey"
	"slowlane/farm/sweep/results"
)

// bands are where a metric stops being good and where it becomes poor: the Web Vitals thresholds, and for the
// rest Lighthouse's mobile curves. One scale serves every device, so that a colour means one thing in a report.
var bands = map[string][2]float64{
	farm.MetricLCP: {2500, 4000}, farm.MetricFCP: {1800, 3000}, farm.MetricTBT: {200, 600}, farm.MetricCLS: {0.1, 0.25},
	results.MetricINP: {200, 500}, farm.MetricSI: {3387, 5800}, farm.MetricTTI: {3785, 7300}, farm.MetricTTFB: {800, 1800},
	results.MetricScore: {90, 50},
	// No standard has these. A second keeps a person's train of thought.
	journey.Duration: {1000, 2500},
}

func bandsOf(id string) (good, poor float64) {
	return bands[journey.Kind(id)][0], bands[journey.Kind(id)][1]
}

// maxStepMetrics bounds those of steps and measures that a page shows.
const maxStepMetrics = 24

// timings lists those of a load, and then those among the ids of steps that have bands. Where they are too many,
// the steps' durations come first.
func timings(ofSteps []string) []string {
	ofSteps = slices.DeleteFunc(ofSteps, func(id string) bool {
		return !slices.Contains([]string{journey.Duration, journey.INP, journey.CLS, journey.Blocking, journey.LCP}, journey.Kind(id))
	})
	if len(ofSteps) > maxStepMetrics {
		ofSteps = slices.Concat(durations(ofSteps), slices.DeleteFunc(ofSteps, isStepDuration))[:maxStepMetrics]
	}
	return append(results.Timings(), ofSteps...)
}

func isStepDuration(id string) bool {
	_, metric := journey.Split(id)
	return metric == journey.Duration
}

func durations(ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !isStepDuration(id) })
}

// vitals are the metrics that rank cells and fill narrow tables.
var vitals = []string{farm.MetricLCP, farm.MetricFCP, farm.MetricTBT, farm.MetricCLS, results.MetricINP}

// heat puts a value on a scale of six steps: two good, two fair and two poor.
func heat(id string, v float64) int {
	good, poor := bandsOf(id)
	if results.HigherIsBetter(id) {
		v, good, poor = 100-v, 100-good, 100-poor
	}
	step := 0
	for _, edge := range []float64{good / 2, good, (good + poor) / 2, poor, poor * 1.5} {
		if v > edge {
			step++
		}
	}
	return step
}

// worstFirst orders cells: those that failed, those over budget by how far, the rest by their worst vital,
// and last those not measured.
func worstFirst(r *results.Results) []*results.Cell {
	type ranked struct {
		cell    *results.Cell
		class   int
		badness float64
	}
	all := make([]ranked, len(r.Cells))
	for i := range r.Cells {
		c := &r.Cells[i]
		all[i] = ranked{c, slices.Index([]string{results.CellFailed, results.CellOverBudget, results.CellOK, results.CellPending}, c.Status), badness(c)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.class-b.class, cmp.Compare(b.badness, a.badness)) })
	cells := make([]*results.Cell, len(all))
	for i := range all {
		cells[i] = all[i].cell
	}
	return cells
}

func badness(c *results.Cell) (worst float64) {
	if c.Status != results.CellOverBudget {
		for id, s := range c.Stats {
			if good, _ := bandsOf(id); slices.Contains(vitals, id) || isStepDuration(id) {
				worst = max(worst, s.Median/good)
			}
		}
		return worst
	}
	for _, v := range c.Verdicts {
		switch {
		case v.Met:
		case v.Median == nil:
			worst = max(worst, 1)
		case results.HigherIsBetter(v.Metric):
			worst = max(worst, v.Limit/max(*v.Median, 1))
		default:
			worst = max(worst, *v.Median/max(v.Limit, 0.001))
		}
	}
	return worst
}

// measured returns those of ids that any cell has a value of.
func measured(r *results.Results, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		for i := range r.Cells {
			if _, ok := r.Cells[i].Stats[id]; ok {
				return false
			}
		}
		return true
	})
}

// first returns at most n of all, and how many it left out.
func first[T any](all []T, n int) ([]T, int) {
	n = min(n, len(all))
	return all[:n], len(all) - n
}

// fold groups the items that share a key, in the order of each group's first. An empty key stands alone.
func fold[T any](all []T, key func(T) string) (groups [][]T) {
	place := map[string]int{}
	for _, item := range all {
		k := key(item)
		if i, ok := place[k]; ok && k != "" {
			groups[i] = append(groups[i], item)
		} else {
			place[k], groups = len(groups), append(groups, []T{item})
		}
	}
	return groups
}

// foldCells gives a page that fails in one way one entry, so that it does not crowd out all the others.
func foldCells(cells []*results.Cell) [][]*results.Cell {
	return fold(cells, func(c *results.Cell) string {
		switch {
		case len(c.Problems) > 0:
			return c.URL + " " + c.Problems[0].Code
		case c.Status == results.CellFailed && c.Valid == 0:
			return c.URL + " " + c.Runs[0].Failure.Code
		}
		return ""
	})
}

// notable is foldCells for the changes that are not "unchanged", and for all paired ones, which state their bound.
func notable(c *results.Comparison) [][]*results.Change {
	var changes []*results.Change
	for i := range c.Changes {
		if c.Changes[i].Outcome != results.Unchanged || c.Paired {
			changes = append(changes, &c.Changes[i])
		}
	}
	return fold(changes, func(ch *results.Change) string {
		if ch.Metric != "" {
			return ""
		}
		return ch.URL + " " + ch.Reason
	})
}

// conditions names the condition of an entry that stands for n cells.
func conditions(first results.Condition, n int) string {
	if n > 1 {
		return plural(n, "condition")
	}
	return shortLine(first.String(), 70)
}

func total[T any](groups [][]T) (n int) {
	for _, group := range groups {
		n += len(group)
	}
	return n
}

// loadSeries is one page under one condition, at each number of users.
type loadSeries struct {
	// Key has no users.
	Key   results.CellKey
	Steps []*results.Cell
	// Growth is the last step's LCP over the first's, or 0 if either has none.
	Growth float64
}

// loadSteps finds the pages that were measured with several numbers of users, those that degrade most first.
func loadSteps(r *results.Results) []*loadSeries {
	var all []*loadSeries
	byKey := map[results.CellKey]*loadSeries{}
	for i := range r.Cells {
		key := r.Cells[i].CellKey
		key.Users = 0
		if byKey[key] == nil {
			byKey[key] = &loadSeries{Key: key}
			all = append(all, byKey[key])
		}
		if r.Cells[i].Status != results.CellPending {
			byKey[key].Steps = append(byKey[key].Steps, &r.Cells[i])
		}
	}
	all = slices.DeleteFunc(all, func(s *loadSeries) bool { return len(s.Steps) < 2 })
	for _, s := range all {
		slices.SortFunc(s.Steps, func(a, b *results.Cell) int { return a.Users - b.Users })
		if from := s.Steps[0].Stats[farm.MetricLCP].Median; from > 0 {
			s.Growth = s.Steps[len(s.Steps)-1].Stats[farm.MetricLCP].Median / from
		}
	}
	collapsed := func(s *loadSeries) int { return min(s.Steps[0].Valid, 1) - min(s.Steps[len(s.Steps)-1].Valid, 1) }
	slices.SortStableFunc(all, func(a, b *loadSeries) int { return cmp.Or(collapsed(b)-collapsed(a), cmp.Compare(b.Growth, a.Growth)) })
	return all
}

// failureGroup is the failed runs that share an error code.
type failureGroup struct {
	// Example is the first of them, and Page is where it happened.
	Example     *farm.Error
	Page        string
	Runs, Cells int
}

func failures(r *results.Results, origin string) []*failureGroup {
	var groups []*failureGroup
	byCode := map[string]*failureGroup{}
	for i := range r.Cells {
		c := &r.Cells[i]
		counted := map[string]bool{}
		for j := range c.Runs {
			e := c.Runs[j].Failure
			if e == nil {
				continue
			}
			if byCode[e.Code] == nil {
				byCode[e.Code] = &failureGroup{Example: e, Page: pageName(c.URL, origin)}
				groups = append(groups, byCode[e.Code])
			}
			byCode[e.Code].Runs++
			if !counted[e.Code] {
				counted[e.Code] = true
				byCode[e.Code].Cells++
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *failureGroup) int { return b.Runs - a.Runs })
	return groups
}
