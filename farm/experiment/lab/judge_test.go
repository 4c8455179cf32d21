package lab

import (
	"bytes"
	"cmp"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/experiment/changes"
	"slowlane/farm/sweep/results"
)

// lookOf is a white screen with a grey box at x, and with a clock that differs in each round.
func lookOf(round, x int, lines ...uint32) *farm.Look {
	screen := image.NewRGBA(image.Rect(0, 0, 64, 128))
	draw.Draw(screen, screen.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(screen, image.Rect(x, 10, x+6, 16), image.NewUniform(color.Gray{128}), image.Point{}, draw.Src)
	draw.Draw(screen, image.Rect(0, 100, 20, 110), image.NewUniform(color.Gray{uint8(round * 40)}), image.Point{}, draw.Src)
	var packed bytes.Buffer
	_ = png.Encode(&packed, screen)
	return &farm.Look{Thumbnail: packed.Bytes(), Lines: append(lines, uint32(1000+round))}
}

func trialOf(seed uint64, change func(*results.Run)) experiment.Trial {
	var cells [2]results.Cell
	random := rand.New(rand.NewPCG(seed, 1))
	for side := range cells {
		for round := range experiment.DefaultRuns {
			lcp := 2000 + 30*random.NormFloat64()
			run := results.Run{Round: round, FinalURL: "https://shop.example/", Metrics: results.RunMetrics{LCP: &lcp, FCP: new(1000 + 30*random.NormFloat64()), CLS: new(0.0)}}
			if round < 3 {
				run.Look = lookOf(round+3*side, 10, 1, 2)
			}
			if side == 1 {
				change(&run)
			}
			cells[side].Runs = append(cells[side].Runs, run)
		}
		cells[side].Summarize(nil)
	}
	return judge(&changes.Change{ID: "x"}, &cells[0], &cells[1], [2]results.Side{{Name: control}, {Name: "x", Metrics: []string{"lcp", "fcp", "cls"}}})
}

func TestAChangeThatBreaksThePageIsNoGain(t *testing.T) {
	for says, c := range map[string]struct {
		also    func(*results.Run)
		outcome string
	}{
		"":                    {func(*results.Run) {}, experiment.Improved},
		"$ is not defined":    {func(r *results.Run) { r.UncaughtErrors, r.Warnings = 1, []string{"1 uncaught error: $ is not defined"} }, experiment.Broken},
		"no button":           {func(r *results.Run) { r.Failure = &farm.Error{Code: farm.CodeStepFailed, Message: "no button"} }, experiment.Broken},
		"1 line is gone":      {func(r *results.Run) { r.Look = lookOf(0, 10, 1) }, experiment.Broken},
		"% of the page":       {func(r *results.Run) { r.Look = lookOf(0, 30, 1, 2) }, experiment.Broken},
		"scrolling brings up": {func(r *results.Run) { r.Look = lookOf(0, 10, 1, 2); r.Look.Further = []uint32{7} }, experiment.Broken},
		"cls gets worse":      {func(r *results.Run) { r.Metrics.CLS = new(0.3) }, experiment.Mixed},
		"could not be seen":   {func(r *results.Run) { r.Look = nil }, experiment.Undecided},
		"no longer measured":  {func(r *results.Run) { r.Metrics.LCP, r.Reasons = nil, map[string]string{"lcp": "no longer measured"} }, experiment.Broken},
	} {
		got := trialOf(1, func(r *results.Run) {
			*r.Metrics.LCP -= 500
			c.also(r)
		})
		if got.Outcome != c.outcome || !strings.Contains(got.Reason, says) || (got.SavingMS == nil) != (c.outcome == experiment.Broken) {
			t.Errorf("want %s with %q, got %+v", c.outcome, says, got)
		}
		if got.SavingMS != nil && (*got.CILowMS > 500 || *got.CIHighMS < 500 || *got.CIHighMS-*got.CILowMS > 250) {
			t.Errorf("a saving of 500 ms is from %g to %g", *got.CILowMS, *got.CIHighMS)
		}
	}
}

func TestAnEmptyChangeIsSeldomAGain(t *testing.T) {
	gains := 0
	for seed := range uint64(100) {
		if outcome := trialOf(seed, func(*results.Run) {}).Outcome; outcome == experiment.Improved || outcome == experiment.Mixed {
			gains++
		}
	}
	if gains > 5 {
		t.Errorf("it is a gain in %d of 100", gains)
	}
}

func TestScriptsAndSheetsThatHideEachOtherAreTriedTogether(t *testing.T) {
	for outcomes, want := range map[[3]string]string{
		{experiment.Unchanged, experiment.Undecided, experiment.Unchanged}: "defer-scripts inline-css",
		{experiment.Improved, experiment.Unchanged, experiment.Improved}:   "defer-scripts minify inline-css",
		{experiment.Broken, experiment.Unchanged, experiment.Improved}:     "",
		{experiment.Improved, experiment.Regressed, experiment.Improved}:   "defer-scripts minify",
	} {
		var trials []*tried
		for i, id := range []string{changes.DeferScripts, changes.InlineCSS, "minify"} {
			one := &tried{change: &changes.Change{ID: id}}
			one.ID, one.Outcome = id, outcomes[i]
			trials = append(trials, one)
		}
		if got := cmp.Or(winnersTogether(trials), &changes.Change{}).Includes; strings.Join(got, " ") != want {
			t.Errorf("%v: got %v", outcomes, got)
		}
	}
}
