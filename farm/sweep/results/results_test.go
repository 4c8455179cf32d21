package results

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"slowlane/farm"
)

var failedRun = Run{Failure: &farm.Error{Code: "http_error", Message: "the page answered 503"}}

func keyOf(path string) CellKey {
	return CellKey{"https://shop.example" + path, Condition{Device: "mobile", Network: "Slow 4G", CPURate: 4, Users: 1}}
}

// cellOf has a run for each value of one metric.
func cellOf(path, id string, values ...float64) Cell {
	c := Cell{CellKey: keyOf(path)}
	for i, v := range values {
		run := Run{Round: i}
		*run.Metrics.field(id) = &v
		c.Runs = append(c.Runs, run)
	}
	return c
}

func sweepOf(cells ...Cell) *Results {
	r := &Results{Cells: cells}
	r.Summarize()
	return r
}

func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStatistics(t *testing.T) {
	for _, c := range []struct {
		values []float64
		want   Stats
	}{
		{[]float64{7}, Stats{1, 7, 7, 7, 7, 7, 0, 7, 7, 0}},
		{[]float64{50, 10, 40, 20, 30}, Stats{5, 30, 40, 48, 10, 50, 20, 10, 50, 0.9375}},
		// Of ten values, the 2nd and the 9th hold the median with a chance of 1 - 22/1024.
		{[]float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 100}, Stats{10, 5.5, 7.75, 59.05, 1, 100, 4.5, 2, 9, 0.9785}},
	} {
		if diff := cmp.Diff(c.want, sweepOf(cellOf("/", "lcp", c.values...)).Cells[0].Stats["lcp"]); diff != "" {
			t.Errorf("%v (-want +got):\n%s", c.values, diff)
		}
	}
}

func TestTheIntervalHoldsTheMedianAsOftenAsItSays(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const trials, trueMedian = 4000, 693.147
	for _, n := range []int{3, 5, 12, 40} {
		held, stated := 0.0, 0.0
		for range trials {
			values := make([]float64, n)
			for i := range values {
				values[i] = 1000 * random.ExpFloat64()
			}
			slices.Sort(values)
			s := describe(values, values)
			stated = s.Confidence
			if s.CILow <= trueMedian && trueMedian <= s.CIHigh {
				held++
			}
		}
		if got := held / trials; got < stated-0.025 || got > stated+0.025 || n >= 6 && stated < confidence {
			t.Errorf("with %d runs the interval claims %g and held %g", n, stated, got)
		}
	}
}

func TestStatisticsAreOrderedAndIgnoreArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cell := cellOf("/", "lcp", rapid.SliceOfN(rapid.Float64Range(0, 1e5), 1, 40).Draw(t, "lcp")...)
		cell.Users = rapid.IntRange(1, 4).Draw(t, "users")
		for i := range cell.Runs {
			cell.Runs[i].Round, cell.Runs[i].User = i/cell.Users, i%cell.Users
		}
		shuffled := cell
		shuffled.Runs = rapid.Permutation(slices.Clone(cell.Runs)).Draw(t, "order")
		r := sweepOf(cell)
		s := r.Cells[0].Stats["lcp"]
		if !slices.IsSorted([]float64{s.Min, s.Median, s.P75, s.P95, s.Max}) || !slices.IsSorted([]float64{s.Min, s.CILow, s.Median, s.CIHigh, s.Max}) {
			t.Fatalf("%+v", s)
		}
		if diff := cmp.Diff(r, sweepOf(shuffled)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestTotalsAndTheMedianRun(t *testing.T) {
	mixed := cellOf("/", "lcp", 900, 100, 500, 300)
	mixed.Runs[0].Fidelity, mixed.Runs[0].Retries = farm.FidelityContended, 2
	mixed.Runs = append(mixed.Runs, Run{Round: 4, Failure: failedRun.Failure, Metrics: RunMetrics{LCP: new(0.0)}})
	r := sweepOf(mixed, Cell{CellKey: keyOf("/dead"), Runs: []Run{failedRun}}, Cell{CellKey: keyOf("/later"), Planned: 5})
	if diff := cmp.Diff(Totals{Cells: 3, CellsFailed: 2, CellsPending: 1, PlannedRuns: 11, Runs: 6, FailedRuns: 2, ContendedRuns: 1, Retries: 2}, r.Summary); diff != "" {
		t.Errorf("totals (-want +got):\n%s", diff)
	}
	if c := r.Cells[0]; *c.MedianRun != 2 || c.Stats["lcp"].Median != 400 || len(c.Stats) != 1 || r.Cells[1].MedianRun != nil {
		t.Errorf("median run %d with %+v, want run 2, a median of 400 and no other metric", *c.MedianRun, c.Stats)
	}
}

func TestRunOfKeepsNullsAndCountsResources(t *testing.T) {
	audit := &farm.AuditRun{Usage: []farm.HostUsage{{Type: "js", Requests: 1, SizeKB: 0.1}, {Type: "js", Requests: 1, SizeKB: 0.2, IsThirdParty: true}}}
	audit.Report.Metrics = []farm.AuditMetric{{ID: "lcp", Reason: "nothing was painted"}, {ID: "tbt", Value: new(0.0)}}
	audit.Report.PageStats = farm.PageStats{TotalSizeKB: 9, TotalRequests: 3}
	run := RunOf(audit)
	for id, want := range map[string]float64{"tbt": 0, "js_kb": 0.3, "js_requests": 2, "third_party_kb": 0.2, "font_kb": 0, "total_kb": 9} {
		if got, ok := run.Value(id); !ok || got != want {
			t.Errorf("%s = %g, %t, want %g", id, got, ok, want)
		}
	}
	if _, ok := run.Value("lcp"); ok || run.Reason("lcp") != "nothing was painted" || run.Reason("js_kb") != "" {
		t.Errorf("want a null LCP, and whole sizes: %+v", run)
	}
}

func TestFormat1StillOpens(t *testing.T) {
	data := sample(t, "results-v1.json")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data)
	var stored Results
	strict := json.NewDecoder(bytes.NewReader(data))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&stored); err != nil {
		t.Fatal(err)
	}
	for _, saved := range [][]byte{data, append([]byte("\uFEFF"), data...), utf16} {
		r, err := Read(bytes.NewReader(saved))
		if err != nil {
			t.Fatal(err)
		}
		was, is := stored.Cells[0], r.Cells[0]
		if diff := cmp.Diff([]any{stored.Summary, stored.Setup, was.Stats["lcp"], was.Verdicts, was.Runs}, []any{r.Summary, r.Setup, is.Stats["lcp"], is.Verdicts, is.Runs}); diff != "" {
			t.Errorf("(-stored +read):\n%s", diff)
		}
	}
}

func TestReadNamesWhatIsWrong(t *testing.T) {
	const cell = `{"url": "http://a/", "runs": []}`
	for text, want := range map[string]string{
		"":                              "not a sweep's results",
		"{\n\"version\": 1,\n<html>":    "line 3",
		`{"metadata": {}}`:              "version or cells is missing",
		`{"version": 3, "cells": "x"}`:  "format 3",
		`{"version": 1, "cells": [{}]}`: "cells[0].url",
		`{"version": 1, "cells": [` + cell + "," + cell + `]}`:                                   "cells[1] repeats",
		`{"version": 1, "cells": [{"url": "http://a/", "runs": [{"metrics": {"lcp": 1e308}}]}]}`: "cells[0].runs[0]",
	} {
		if _, err := Read(strings.NewReader(text)); !farm.HasCode(err, "invalid_request") || !strings.Contains(err.Error(), want) {
			t.Errorf("Read(%q) = %v, want %q", text, err, want)
		}
	}
}
