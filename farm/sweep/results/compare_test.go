package results

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"slowlane/farm"
)

func mustCompare(t *testing.T, base, head *Results, o CompareOptions) *Comparison {
	t.Helper()
	c, err := Compare(base, head, o)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestPValuesEqualACountOfAllDeals(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.Map(rapid.IntRange(0, rapid.IntRange(0, 30).Draw(t, "distinct")), func(i int) float64 { return float64(i) })
		a, b := rapid.SliceOfN(value, 1, 6).Draw(t, "a"), rapid.SliceOfN(value, 1, 6).Draw(t, "b")
		pooled := slices.Concat(b, a)
		wins := func(deal uint) (n int) { // twice the U of those in the deal
			for i, x := range pooled {
				for j, y := range pooled {
					if deal>>i&1 == 1 && deal>>j&1 == 0 && x >= y {
						n += 1 + int(min(x-y, 1))
					}
				}
			}
			return n
		}
		seen, deals, asHigh := wins(1<<len(b)-1), 0.0, 0.0
		for deal := range uint(1) << len(pooled) {
			if bits.OnesCount(deal) == len(b) {
				deals++
				if wins(deal) >= seen {
					asHigh++
				}
			}
		}
		if got := pHigher(a, b); math.Abs(got-asHigh/deals) > 1e-9 {
			t.Fatalf("p = %g, want %g of %g", got, asHigh, deals)
		}
	})
}

func TestOutcomes(t *testing.T) {
	type v = []float64
	base := v{1000, 1010, 1020, 1030, 1040}
	for name, c := range map[string]struct {
		id         string
		base, head v
		options    CompareOptions
		want       string
	}{
		"slower":                   {"lcp", base, v{1150, 1160, 1170, 1180, 1190}, CompareOptions{}, Regressed},
		"faster":                   {"lcp", base, v{850, 860, 870, 880, 890}, CompareOptions{}, Improved},
		"always 0 to always 300":   {"tbt", v{0, 0, 0, 0, 0}, v{300, 300, 300, 300, 300}, CompareOptions{}, Regressed},
		"the same with three runs": {"tbt", v{0, 0, 0}, v{300, 300, 300}, CompareOptions{}, Regressed},
		"the same with many runs":  {"tbt", make(v, 600), slices.Repeat(v{300}, 600), CompareOptions{}, Regressed},
		"always 0":                 {"tbt", v{0, 0, 0}, v{0, 0, 0}, CompareOptions{MinEffects: limits{"tbt": 0}}, Unchanged},
		"a shift appears":          {"cls", v{0, 0, 0, 0}, v{0.05, 0.05, 0.05, 0.05}, CompareOptions{}, Regressed},
		"certain but small":        {"lcp", base, v{1041, 1042, 1043, 1044, 1045}, CompareOptions{}, Unchanged},
		"small by choice":          {"lcp", base, v{1041, 1042, 1043, 1044, 1045}, CompareOptions{MinEffects: limits{"LCP": 20}}, Regressed},
		"large by choice":          {"lcp", base, v{1150, 1160, 1170, 1180, 1190}, CompareOptions{MinEffectPercent: new(20.0)}, Unchanged},
		"large but uncertain":      {"lcp", base, v{700, 800, 1300, 1400, 1500}, CompareOptions{}, Noise},
		"two runs":                 {"lcp", v{1000, 1000}, v{5000, 5000}, CompareOptions{}, TooFewRuns},
		"one run, equal":           {"lcp", v{1000}, v{1000}, CompareOptions{}, TooFewRuns},
		"a lower score is worse":   {"score", v{95, 96, 97, 98}, v{80, 81, 82, 83}, CompareOptions{Metrics: []string{"score"}}, Regressed},
		"a higher one is better":   {"score", v{80, 81, 82, 83}, v{95, 96, 97, 98}, CompareOptions{Metrics: []string{"score"}}, Improved},
	} {
		for _, c.options.Strict = range []bool{false, true} {
			got := mustCompare(t, sweepOf(cellOf("/", c.id, c.base...)), sweepOf(cellOf("/", c.id, c.head...)), c.options)
			passes := c.want != Regressed && name != "two runs" && (c.want != TooFewRuns || !c.options.Strict)
			if len(got.Changes) != 1 || got.Changes[0].Outcome != c.want || got.Passed != passes || (got.RunsNeeded == 3) != (c.want == TooFewRuns) {
				t.Errorf("%s: %+v, want %s", name, got, c.want)
			}
		}
	}
}

func TestWhatStopsWorkingRegresses(t *testing.T) {
	good, dead := sweepOf(cellOf("/", "lcp", 1, 2, 3)), sweepOf(Cell{CellKey: keyOf("/"), Runs: []Run{failedRun}})
	for name, c := range map[string]struct {
		base, head *Results
		want       string
	}{
		"the page fails":   {good, dead, Regressed},
		"the base is down": {dead, good, TooFewRuns},
		"it always did":    {dead, dead, Failed},
		"it was not run":   {good, sweepOf(cellOf("/", "lcp")), TooFewRuns},
		"it has no LCP":    {good, sweepOf(cellOf("/", "ttfb", 1, 2, 3)), Regressed},
		"it has no steps":  {sweepOf(cellOf("/", "inp", 1, 2, 3)), sweepOf(cellOf("/", "ttfb", 1, 2, 3)), TooFewRuns},
	} {
		if got := mustCompare(t, c.base, c.head, CompareOptions{}); got.Verdict != c.want {
			t.Errorf("%s: %+v, want %s", name, got.Changes, c.want)
		}
	}
}

func TestALoadStepIsOneSample(t *testing.T) {
	step := func(values ...float64) *Results {
		c := cellOf("/", "lcp", values...)
		for i := range c.Runs {
			c.Users, c.Runs[i].Round, c.Runs[i].User = len(values), 0, i
		}
		return sweepOf(c)
	}
	if c := mustCompare(t, step(1, 2, 3, 4, 5), step(901, 902, 903, 904, 905), CompareOptions{}); c.Verdict != TooFewRuns {
		t.Errorf("one step of five users against another: %+v", c.Changes)
	}
}

// simulated is a sweep whose runs scatter by the given share, and whose first cells block for 150 ms more.
func simulated(random *rand.Rand, cells, runs int, scatter float64, slower int) *Results {
	r := &Results{}
	for i := range cells {
		c := Cell{CellKey: keyOf(fmt.Sprint("/", i))}
		for round := range runs {
			noise := func() float64 { return math.Exp(random.NormFloat64() * scatter) }
			fcp, tbt := 1200*noise(), math.Round(200*noise()*noise())
			if i < slower {
				tbt += 100
			}
			c.Runs = append(c.Runs, Run{Round: round, Metrics: RunMetrics{FCP: &fcp, LCP: new(fcp + 800*noise()), TBT: &tbt, CLS: new(0.0)}})
		}
		r.Cells = append(r.Cells, c)
	}
	r.Summarize()
	return r
}

func TestErrorRatesOnSimulatedSweeps(t *testing.T) {
	const trials = 200
	for _, c := range []struct {
		name                string
		cells, runs, slower int
		scatter             float64
		least, most         int
	}{
		{"itself, one noisy cell", 1, 5, 0, 0.3, 0, trials * 8 / 100},
		{"itself, many noisy cells", 16, 8, 0, 0.3, 0, trials * 8 / 100},
		{"itself, many noisy cells of few runs", 16, 5, 0, 0.1, 0, trials * 8 / 100},
		{"itself, steady cells", 16, 5, 0, 0.02, 0, trials * 5 / 100},
		{"one of 16 steady cells is slower", 16, 5, 1, 0.015, trials * 95 / 100, trials},
		{"all of 16 noisier cells are slower", 16, 5, 16, 0.08, trials * 95 / 100, trials},
		{"one of 16 noisier cells is slower, with 8 runs", 16, 8, 1, 0.05, trials * 95 / 100, trials},
	} {
		random, alarms, undecided := rand.New(rand.NewPCG(3, 4)), 0, 0
		for range trials {
			got := mustCompare(t, simulated(random, c.cells, c.runs, c.scatter, 0), simulated(random, c.cells, c.runs, c.scatter, c.slower), CompareOptions{})
			if got.Verdict == Regressed {
				alarms++
			} else if !got.Passed {
				undecided++
			}
		}
		t.Logf("%s: %d alarms and %d undecided failures in %d", c.name, alarms, undecided, trials)
		if alarms < c.least || alarms > c.most || undecided > trials/4 {
			t.Errorf("%s: want %d to %d alarms", c.name, c.least, c.most)
		}
	}
}

func TestItSaysWhenTheCorrectionHidesAChange(t *testing.T) {
	base, head := []Cell{cellOf("/", "lcp", 1, 2, 3, 4, 5)}, []Cell{cellOf("/", "lcp", 901, 902, 903, 904, 905)}
	for i := range 30 {
		noisy := cellOf(fmt.Sprint("/", i), "lcp", 100, 400, 700, 1000, 1300)
		base, head = append(base, noisy), append(head, noisy)
	}
	// 31 tests need a p of 1/620, and six runs a side give 1/924.
	if c := mustCompare(t, sweepOf(base...), sweepOf(head...), CompareOptions{}); c.Passed || c.Verdict != TooFewRuns || c.Tests != 31 || c.RunsNeeded != 6 || c.Changes[0].URL != keyOf("/").URL {
		t.Errorf("%s with %d tests, and %d runs needed", c.Verdict, c.Tests, c.RunsNeeded)
	}
}

func TestRunsThatCouldShowNothingDoNotCallAChangeNoise(t *testing.T) {
	sweep := func(lcp ...float64) *Results {
		return sweepOf(cellOf("/", "lcp", lcp...), cellOf("/cart", "lcp", lcp...))
	}
	if c := mustCompare(t, sweep(1000, 1100, 1900), sweep(1800, 2000, 2100), CompareOptions{}); c.Passed || c.Verdict != TooFewRuns || c.RunsNeeded != 4 {
		t.Errorf("%d runs needed for %+v", c.RunsNeeded, c.Changes)
	}
}

func TestItSaysWhenSweepsAreNotAlike(t *testing.T) {
	newSweep := func() *Results {
		r := sweepOf(cellOf("/", "lcp", 1, 2, 3), cellOf("/cart", "lcp", 1, 2, 3))
		r.Setup = Setup{CPUEngine: "governor", NetworkEngine: "cdp", Browsers: []string{"Chrome/156"}, BenchmarkIndex: 1800}
		return r
	}
	for want, change := range map[string]func(*Results){
		"":                         func(r *Results) { r.Setup.BenchmarkIndex = 1850 },
		"CPU engines differ":       func(r *Results) { r.Setup.CPUEngine = "cdp" },
		"by different rules":       func(r *Results) { r.Setup.Rules = 2 },
		"network engines differ":   func(r *Results) { r.Setup.NetworkEngine = "link" },
		"Chrome/157 in the head":   func(r *Results) { r.Cells[0].Runs[0].Browser = "Chrome/157" },
		"1200 in the head":         func(r *Results) { r.Cells[0].Runs[0].BenchmarkIndex = 1200 },
		"1 of 6 runs had a conten": func(r *Results) { r.Cells[0].Runs[0].Fidelity = farm.FidelityContended },
		"only 6 of its 8 runs":     func(r *Results) { r.Cells[0].Planned = 5 },
		"1 only in the base":       func(r *Results) { r.Cells = r.Cells[:1] },
		"matched by path":          func(r *Results) { r.Cells[0].URL, r.Cells[1].URL = "http://preview:81", "http://preview:81/cart" },
	} {
		head := newSweep()
		change(head)
		head.Summarize()
		c := mustCompare(t, newSweep(), head, CompareOptions{Strict: true})
		if len(c.Warnings) != min(len(want), 1) || !strings.Contains(strings.Join(c.Warnings, ""), want) || c.Passed != (head.Summary.PlannedRuns == 6) {
			t.Errorf("passed is %t with %q, want %q", c.Passed, c.Warnings, want)
		}
	}
}

func TestComparisonsThatCannotBeMade(t *testing.T) {
	r := sweepOf(cellOf("/", "lcp", 1, 2, 3))
	for want, o := range map[string]CompareOptions{
		`"lpc" is not a metric`:  {Metrics: []string{"lpc"}},
		"alpha is 5":             {Alpha: new(5.0)},
		"minimum effect is NaN":  {MinEffectPercent: new(math.NaN())},
		"effect of tbt is -1":    {MinEffects: limits{"tbt": -1}},
		"neither sweep measured": {Metrics: []string{"inp"}},
	} {
		if _, err := Compare(r, r, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Compare(r, sweepOf(cellOf("/other", "lcp", 1)), CompareOptions{}); err == nil || !strings.Contains(err.Error(), "no cell in common") {
		t.Errorf("other pages: %v", err)
	}
}
