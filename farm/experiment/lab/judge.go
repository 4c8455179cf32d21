package lab

import (
	"bytes"
	"cmp"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/experiment/changes"
	"slowlane/farm/report/auditreport"
	"slowlane/farm/sweep/results"
	"slowlane/internal/median"
)

// judge says what a change did, from its runs and the control's.
func judge(c *changes.Change, untouched, changed *results.Cell, sides [2]results.Side) experiment.Trial {
	t := experiment.Trial{ID: c.ID, Title: c.Title, Includes: c.Includes, Metric: sides[1].Metrics[0], Outcome: experiment.Undecided}
	all, _ := results.PairedTest{Cells: 1, ForGain: true}.Changes(untouched, changed, sides)
	if t.Reason = howBroken(all, untouched, changed); t.Reason != "" {
		t.Outcome = experiment.Broken
		return t
	}
	withOutcome := func(outcome string) []results.Change {
		return slices.DeleteFunc(slices.Clone(all), func(ch results.Change) bool { return ch.Outcome != outcome })
	}
	gains, losses := withOutcome(results.Improved), withOutcome(results.Regressed)
	shown := slices.Concat(gains, losses, all)[0]
	switch {
	case len(gains) > 0 && len(losses) > 0:
		t.Outcome = experiment.Mixed
	case len(gains) > 0:
		t.Outcome = experiment.Improved
	case len(losses) > 0:
		t.Outcome = experiment.Regressed
	case shown.Outcome == results.Unchanged:
		t.Outcome = experiment.Unchanged
	}
	saving := func(rise *float64) *float64 {
		places := 0
		if strings.HasSuffix(shown.Metric, farm.MetricCLS) {
			places = 4
		}
		if rise == nil {
			return nil
		}
		return new(farm.Round(-*rise, places) + 0) // with no negative zero
	}
	t.Metric, t.Pairs, t.Control, t.Reason = cmp.Or(shown.Metric, t.Metric), shown.Pairs, shown.Base, shown.Reason
	t.SavingMS, t.CILowMS, t.CIHighMS = saving(shown.Delta), saving(shown.CIHigh), saving(shown.CILow)
	for _, gain := range gains[min(len(gains), 1):] {
		if t.Also == nil {
			t.Also = map[string]float64{}
		}
		t.Also[gain.Metric] = -*gain.Delta
	}
	var worse []string
	for _, loss := range losses {
		worse = append(worse, fmt.Sprintf("%s gets worse by %s", loss.Metric, auditreport.Value(loss.Metric[strings.LastIndex(loss.Metric, ".")+1:], *loss.Delta)))
	}
	t.Reason = cmp.Or(strings.Join(worse, "; "), t.Reason)
	if len(gains) > 0 && (len(looksOf(untouched)) == 0 || len(looksOf(changed)) == 0) {
		t.Outcome, t.Reason = experiment.Undecided, "it is faster, but what the page showed in the end could not be seen"
	}
	return t
}

// howBroken is "" for a change that leaves the page as it was.
func howBroken(all []results.Change, untouched, changed *results.Cell) string {
	errorsOf := func(c *results.Cell) float64 {
		counts := []float64{}
		for _, run := range c.Runs {
			if run.Failure == nil {
				counts = append(counts, float64(run.UncaughtErrors))
			}
		}
		if len(counts) == 0 {
			return 0
		}
		return median.Of(slices.Sorted(slices.Values(counts)))
	}
	if errorsOf(changed) > errorsOf(untouched) {
		at := slices.IndexFunc(changed.Warnings, func(warning string) bool { return strings.Contains(warning, "uncaught error") })
		return strings.TrimSpace("it has new errors. " + append([]string{""}, changed.Warnings...)[at+1])
	}
	for _, ch := range all {
		if ch.Delta == nil && !results.IsOpen(ch.Outcome) {
			return ch.Reason
		}
	}
	return howItLooks(looksOf(untouched), looksOf(changed))
}

func looksOf(c *results.Cell) (looks []*farm.Look) {
	for _, run := range c.Runs {
		if run.Look != nil {
			looks = append(looks, run.Look)
		}
	}
	return looks
}

// howItLooks tells how the page differs in the end. What differs among the control's own runs, such as a clock or a
// carousel, does not count.
func howItLooks(untouched, changed []*farm.Look) string {
	if len(untouched) == 0 || len(changed) == 0 {
		return ""
	}
	only := func(in, notIn []*farm.Look) int {
		return linesOnlyIn(in, notIn, func(l *farm.Look) []uint32 { return l.Lines })
	}
	if gone, added := only(untouched, changed), only(changed, untouched); gone+added > 0 {
		return fmt.Sprintf("its final picture is different: of the page's text, %s gone and %d new", strings.Replace(auditreport.Plural(gone, "line")+" are", "line are", "line is", 1), added)
	}
	if share := differingShare(picturesOf(untouched), picturesOf(changed)); share > 0 {
		return fmt.Sprintf("its final picture is different, in %.1f%% of the page", max(0.1, 100*share))
	}
	further := func(l *farm.Look) []uint32 { return l.Further }
	if linesOnlyIn(untouched, changed, further)+linesOnlyIn(changed, untouched, further) > 0 {
		return "scrolling brings up other text, or another number of pictures"
	}
	return ""
}

// linesOnlyIn counts the lines that all of some looks have, and none of some others.
func linesOnlyIn(in, notIn []*farm.Look, linesOf func(*farm.Look) []uint32) (lines int) {
	for _, line := range linesOf(in[0]) {
		has := func(l *farm.Look) bool { return slices.Contains(linesOf(l), line) }
		if !slices.ContainsFunc(notIn, has) && !slices.ContainsFunc(in, func(l *farm.Look) bool { return !has(l) }) {
			lines++
		}
	}
	return lines
}

func picturesOf(looks []*farm.Look) (pictures []image.Image) {
	for _, l := range looks {
		if picture, err := png.Decode(bytes.NewReader(l.Thumbnail)); err == nil {
			pictures = append(pictures, picture)
		}
	}
	return pictures
}

// A thumbnail's pixel is the mean of many, so encoding an image anew moves it by less than visible, of 255. One
// word covers more than fewPixels.
const visible, fewPixels = 16, 3

// differingShare is the share of pixels in which every changed picture differs from every untouched one.
func differingShare(untouched, changed []image.Image) float64 {
	if len(untouched) == 0 || len(changed) == 0 {
		return 0
	}
	bounds, count := untouched[0].Bounds(), 0
	if other := changed[0].Bounds(); max(bounds.Dy()-other.Dy(), other.Dy()-bounds.Dy()) > 1 {
		bounds = bounds.Union(other)
	} else { // The last row comes and goes by rounding.
		bounds = bounds.Intersect(other)
	}
	for i := range bounds.Dx() * bounds.Dy() {
		x, y := i%bounds.Dx(), i/bounds.Dx()
		alike := func(a image.Image) func(image.Image) bool {
			return func(b image.Image) bool { return distance(a, b, x, y) <= visible }
		}
		isSteady := !slices.ContainsFunc(untouched, func(p image.Image) bool { return distance(p, untouched[0], x, y) > visible/2 })
		if isSteady && !slices.ContainsFunc(changed, func(p image.Image) bool { return slices.ContainsFunc(untouched, alike(p)) }) {
			count++
		}
	}
	if count <= fewPixels {
		return 0
	}
	return float64(count) / float64(bounds.Dx()*bounds.Dy())
}

// distance is the largest difference of a channel between two pictures at a pixel, from 0 to 255.
func distance(a, b image.Image, x, y int) uint32 {
	r1, g1, b1, _ := a.At(x, y).RGBA()
	r2, g2, b2, _ := b.At(x, y).RGBA()
	apart := func(u, v uint32) uint32 { return (max(u, v) - min(u, v)) >> 8 }
	return max(apart(r1, r2), apart(g1, g2), apart(b1, b2))
}
