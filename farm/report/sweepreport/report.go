// Package sweepreport shows a sweep's results, and a comparison of two sweeps, to people and to other tools. Text
// that came from a plan or a page stays text in every format.
package sweepreport

import (
	"encoding/json"
	"io"
	"strings"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// Format is one way to write results, which must have been summarized, and comparisons.
type Format struct {
	Name        string
	ContentType string
	// FileName is that of a sweep's report.
	FileName        string
	Write           func(io.Writer, *results.Results) error
	WriteComparison func(io.Writer, *results.Comparison) error
}

// Formats lists every format.
func Formats() []Format {
	const html, text = "text/html; charset=utf-8", "text/plain; charset=utf-8"
	return []Format{
		{"html", html, "report.html", HTML, ComparisonHTML},
		{"json", "application/json", "results.json", JSON, comparisonJSON},
		{"csv", "text/csv; charset=utf-8", "runs.csv", CSV, comparisonCSV},
		{"junit", "application/xml", "junit.xml", JUnit, comparisonJUnit},
		{"markdown", "text/markdown; charset=utf-8", "report.md", Markdown, ComparisonMarkdown},
		{"text", text, "report.txt", Text, ComparisonText},
		{"summary", text, "summary.txt", writing(Summary), writing(ComparisonSummary)},
		{"fragment", html, "fragment.html", Fragment, ComparisonFragment},
	}
}

// Files lists the formats that a sweep writes into a directory.
func Files() []Format { return Formats()[:4] }

// Lookup finds a format by its name.
func Lookup(name string) (Format, error) {
	wanted := strings.ToLower(strings.TrimSpace(name))
	if wanted == "md" {
		wanted = "markdown"
	}
	var names []string
	for _, f := range Formats() {
		if f.Name == wanted {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return Format{}, farm.Invalid("%.80q is not a report format", name).WithHint("%s", farm.Suggest(name, names))
}

func writing[T any](text func(T) string) func(io.Writer, T) error {
	return func(w io.Writer, v T) error {
		_, err := io.WriteString(w, text(v))
		return err
	}
}

// maxIndentedRuns is the size up to which JSON is laid out for reading, which doubles its length.
const maxIndentedRuns = 2000

// JSON writes results.json.
func JSON(w io.Writer, r *results.Results) error { return writeJSON(w, r, r.Summary.Runs) }

func comparisonJSON(w io.Writer, c *results.Comparison) error { return writeJSON(w, c, c.Head.Runs) }

func writeJSON(w io.Writer, v any, runs int) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	if runs <= maxIndentedRuns {
		out.SetIndent("", "  ")
	}
	return out.Encode(v)
}
