package sweepreport

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/farm/report/auditreport"
	"slowlane/farm/sweep/results"
)

// Inert keeps a spreadsheet from reading text as a formula. Where lists are split at semicolons, a
// spreadsheet starts a new field after one, so each such part is guarded too.
func Inert(s string) string {
	parts := strings.Split(auditreport.Plain(s), ";")
	for i, part := range parts {
		if rest := strings.TrimLeft(part, ` "`); rest != "" && strings.ContainsRune("=+-@", rune(rest[0])) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func optionalNumber(v *float64) string {
	if v == nil {
		return ""
	}
	return number(*v)
}

func positive(v float64) string {
	if v <= 0 {
		return ""
	}
	return number(v)
}

func keyColumns(more ...string) []string {
	return append([]string{"url", "device", "network", "cpu_rate", "cpu_tier", "users"}, more...)
}

func keyFields(k results.CellKey, more ...string) []string {
	return append([]string{Inert(k.URL), Inert(k.Device), Inert(k.Network), positive(k.CPURate), Inert(k.CPUTier), strconv.Itoa(k.Users)}, more...)
}

// CSV writes one row for each run. A metric that was not measured is empty.
func CSV(w io.Writer, r *results.Results) error {
	out := csv.NewWriter(w)
	ids := append(results.MetricIDs(), r.JourneyIDs()...)
	last := slices.Index(ids, "media_kb") // Columns keep their places, so the metrics from here on stand at the end.
	facts := []string{"fidelity", "retries", "error", "message", "worker", "browser", "benchmark_index", "audit_url", "final_url", "problems", "warnings"}
	header := slices.Concat(keyColumns("round", "user", "started_at"), ids[:last], facts)
	for _, id := range ids[last:] {
		header = append(header, Inert(id))
	}
	hasVariants := len(r.Variants) > 0
	if hasVariants {
		header = append(header, "variant")
	}
	_ = out.Write(header) // Error reports it
	for i := range r.Cells {
		c := &r.Cells[i]
		for j := range c.Runs {
			run := &c.Runs[j]
			var started, code, message string
			if !run.StartedAt.IsZero() {
				started = run.StartedAt.UTC().Format(time.RFC3339)
			}
			if run.Failure != nil {
				code, message = run.Failure.Code, run.Failure.Message
			}
			values := make([]string, len(ids))
			for k, id := range ids {
				if v, ok := run.Value(id); ok {
					values[k] = number(v)
				}
			}
			var problems []string
			for _, p := range run.Problems {
				problems = append(problems, p.String())
			}
			row := slices.Concat(keyFields(c.CellKey, strconv.Itoa(run.Round), strconv.Itoa(run.User), started), values[:last], []string{
				Inert(run.Fidelity), strconv.Itoa(run.Retries), Inert(code), Inert(message), Inert(run.Worker), Inert(run.Browser), positive(run.BenchmarkIndex),
				Inert(run.AuditURL), Inert(run.FinalURL), Inert(strings.Join(problems, " | ")), Inert(strings.Join(run.Warnings, " | ")),
			}, values[last:])
			if hasVariants {
				row = append(row, Inert(c.Variant))
			}
			if err := out.Write(row); err != nil {
				return err
			}
		}
	}
	out.Flush()
	return out.Error()
}

func comparisonCSV(w io.Writer, c *results.Comparison) error {
	rows := [][]string{keyColumns("metric", "outcome", "base", "head", "delta", "min_effect", "p", "adjusted_p", "base_samples", "head_samples", "reason", "fails", "base_final_url", "head_final_url", "warnings",
		"variant", "pairs", "ci_low", "ci_high", "bound")}
	for _, ch := range c.Changes {
		rows = append(rows, keyFields(ch.CellKey, Inert(ch.Metric), ch.Outcome, optionalNumber(ch.Base), optionalNumber(ch.Head), optionalNumber(ch.Delta),
			positive(ch.MinEffect), optionalNumber(ch.P), optionalNumber(ch.AdjustedP), strconv.Itoa(len(ch.BaseRuns)), strconv.Itoa(len(ch.HeadRuns)), Inert(explanation(&ch)),
			strconv.FormatBool(ch.Fails), Inert(ch.BaseFinalURL), Inert(ch.HeadFinalURL), Inert(strings.Join(ch.Warnings, " | ")),
			Inert(ch.Variant), positive(float64(ch.Pairs)), optionalNumber(ch.CILow), optionalNumber(ch.CIHigh), positive(ch.Bound)))
	}
	return csv.NewWriter(w).WriteAll(rows)
}
