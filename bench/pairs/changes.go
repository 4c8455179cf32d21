package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/bench/internal/rig"
	"slowlane/farm"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/median"
)

// measureChanges compares the page with itself behind a slower server, with default options.
func measureChanges(ctx context.Context, tries int) error {
	site, err := serve(func(r *http.Request) time.Duration {
		ms, _ := strconv.Atoi(strings.Trim(r.URL.Path, "/")) // 0 for any other path
		return time.Duration(ms) * time.Millisecond
	})
	if err != nil {
		return err
	}
	defer site.Close()
	f, err := rig.StartFarm(ctx, "up")
	if err != nil {
		return err
	}
	defer f.Stop()

	fmt.Println("| Added | Tries | Regressed | Pairs: median, most | LCP change, ms | Intervals that hold it | Target |\n|---|--:|--:|--:|--:|--:|---|")
	for _, target := range []struct{ ms, pairs, inTen int }{{150, 8, 10}, {30, 60, 9}} {
		var pairs, deltas []float64
		found, inTime, held := 0, 0, 0
		for range tries {
			r, err := f.Measure(ctx, rig.Pair(site.URL+"/0/", fmt.Sprintf("%s/%d/", site.URL, target.ms), sweep.DefaultRounds))
			if err != nil {
				return err
			}
			c := r.Comparison
			lcp, err := rig.ChangeOf(c, farm.MetricLCP)
			if err != nil {
				return err
			}
			fmt.Fprintf(os.Stderr, "+%d ms: %s after %d pairs, %+.0f ms\n", target.ms, c.Verdict, c.Pairs, *lcp.Delta)
			pairs, deltas = append(pairs, float64(c.Pairs)), append(deltas, *lcp.Delta)
			found += one(c.Verdict == results.Regressed)
			inTime += one(c.Verdict == results.Regressed && c.Pairs <= target.pairs)
			held += one(lcp.CILow != nil && *lcp.CILow <= float64(target.ms) && float64(target.ms) <= *lcp.CIHigh)
		}
		fmt.Printf("| %d ms | %d | %d | %g, %g | %+.0f (%+.0f to %+.0f) | %d | %d in 10 within %d pairs: %s |\n", target.ms, tries, found,
			median.Of(pairs), slices.Max(pairs), median.Of(deltas), slices.Min(deltas), slices.Max(deltas), held,
			target.inTen, target.pairs, rig.Verdict(10*inTime >= target.inTen*tries))
	}
	return nil
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}
