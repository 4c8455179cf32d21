package sweepreport

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/html"

	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

func TestJSONReadsBackTheSame(t *testing.T) {
	want := shop(1, 4, 0)
	got, err := results.Read(strings.NewReader(render(t, "json", want)))
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("%v (-written +read):\n%s", err, diff)
	}
}

func TestCSVHasEveryRunAndNullsStayEmpty(t *testing.T) {
	r := shop(1, 3, 0)
	rows, err := csv.NewReader(strings.NewReader(render(t, "csv", r))).ReadAll()
	if err != nil || len(rows) != 1+r.Summary.Runs {
		t.Fatalf("%d rows for %d runs: %v", len(rows), r.Summary.Runs, err)
	}
	field := func(row int, name string) string { return rows[row][slices.Index(rows[0], name)] }
	last := len(rows) - 1
	got := []string{field(1, "url"), field(1, "lcp"), field(1, "tbt"), field(1, "inp"), field(last, "user"), field(last, "lcp"), field(last, "error")}
	if want := []string{"https://shop.example/", number(*r.Cells[0].Runs[0].Metrics.LCP), "0", "", "4", "", "page_failed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJUnitFailsWhereTheSweepOrTheComparisonDoes(t *testing.T) {
	count := func(v any) [4]int {
		text := render(t, "junit", v)
		var file junitFile
		if err := xml.Unmarshal([]byte(text), &file); err != nil {
			t.Fatal(err)
		}
		stated := [4]int{file.Tests, file.Failures, file.Errors, file.Skipped}
		if listed := [4]int{strings.Count(text, "<testcase"), strings.Count(text, "<failure"), strings.Count(text, "<error"), strings.Count(text, "<skipped")}; listed != stated {
			t.Errorf("the file states %v and lists %v", stated, listed)
		}
		return stated
	}
	// /cart is over its budget with one user, regresses everywhere, and /legacy fails on both sides.
	head := shop(2, 3, 400)
	if got, want := count(head), [4]int{48, 8, 16, 0}; got != want {
		t.Errorf("sweep: tests, failures, errors and skipped are %v, want %v", got, want)
	}
	if got, want := count(compare(t, shop(1, 3, 0), head)), [4]int{32*4 + 16, 16, 0, 16}; got != want {
		t.Errorf("comparison: %v, want %v", got, want)
	}
}

func TestBriefFormsGiveTheVerdictAndTheWorstFirst(t *testing.T) {
	head := shop(2, 2, 400)
	for _, name := range []string{"text", "summary", "markdown"} {
		for v, pattern := range map[any][]string{
			head:                            {`Failed: 8 of 32 cells over budget`, `(?s)Result[^/]*/cart[^\n]*4x CPU[^\n]*TBT 5\d\d ms (>|&gt;) 300 ms`, `Under load, /.* with 1 user, .* with 5 users`},
			compare(t, shop(1, 2, 0), head): {`Failed: \d+ of 32 cells got worse`, `(?s)Result[^/]*/cart[^\n]*TBT[^\n]*\+[34]\d\d.ms[^\n]*regressed`},
			shop(2, 3, 400):                 {`(?s)Result[^/]*/legacy[ |]+16 conditions[^\n]*answered 503[^/]*/cart`},
			shop(1, 1, 0):                   {`Passed: Every budget is met in 16 cells`},
		} {
			for _, want := range pattern {
				if got := render(t, name, v); !regexp.MustCompile(want).MatchString(got) {
					t.Errorf("%s lacks %s:\n%s", name, want, got)
				}
			}
		}
	}
}

// elements parses HTML and returns all its elements.
func elements(t *testing.T, text string) (all []*html.Node) {
	root, err := html.Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	for n := range root.Descendants() {
		if n.Type == html.ElementNode {
			all = append(all, n)
		}
	}
	return all
}

// checkFragment holds a fragment to what a strict policy allows, and its anchors to their targets.
func checkFragment(t *testing.T, text string) {
	t.Helper()
	ids := map[string]bool{}
	var anchors []string
	for _, n := range elements(t, text) {
		if slices.Contains([]string{"script", "style", "img", "link", "iframe"}, n.Data) {
			t.Errorf("it has a <%s>", n.Data)
		}
		for _, a := range n.Attr {
			switch {
			case a.Key == "style" || a.Key == "src" || strings.HasPrefix(a.Key, "on"), a.Key == "id" && ids[a.Val], a.Key == "href" && strings.HasPrefix(a.Val, "javascript"):
				t.Errorf("<%s> has %s=%q", n.Data, a.Key, a.Val)
			case n.Namespace == "svg" && regexp.MustCompile("NaN|Inf|Zgotmpl").MatchString(a.Val):
				t.Errorf("<%s> is drawn at %s=%q", n.Data, a.Key, a.Val)
			case a.Key == "id":
				ids[a.Val] = true
			case a.Key == "href" && strings.HasPrefix(a.Val, "#"):
				anchors = append(anchors, a.Val[1:])
			}
		}
	}
	for _, anchor := range anchors {
		if !ids[anchor] {
			t.Errorf("#%s leads nowhere", anchor)
		}
	}
}

func TestTextFromPlansAndPagesStaysText(t *testing.T) {
	const text = "=cmd|' /C x'!A0;@SUM(1)\"><script>x</script><img src=x>]]>\x00\x1b[2J\u202e\r\n# [a](http://b) `|` @team *"
	spoil := func(r *results.Results) *results.Results {
		r.ID, r.Name, r.State, r.Warnings, r.Setup.CPUEngine = text+r.ID, text, text, []string{text}, text+r.ID
		for i := range r.Cells {
			c := &r.Cells[i]
			c.URL, c.Network = c.URL+"?"+text, text+c.Network
			for j := range c.Runs {
				run := &c.Runs[j]
				run.Worker, run.Browser, run.AuditURL = text, text, "javascript:alert(1)"
				run.Explain("lcp", text)
				if run.Failure != nil {
					run.Failure = &farm.Error{Code: text, Message: text, Hint: text}
				}
			}
		}
		r.Summarize()
		return r
	}
	head := spoil(shop(2, 3, 400))
	for _, v := range []any{head, compare(t, spoil(shop(1, 3, 0)), head)} {
		checkFragment(t, render(t, "fragment", v))
		for _, name := range []string{"text", "summary", "markdown", "csv"} {
			if got := render(t, name, v); strings.ContainsAny(got, "\x00\x1b\r\u202e") || strings.Contains(got, "\n# ") || !strings.Contains(got, "cmd") {
				t.Errorf("%s has control characters, or lacks the text", name)
			}
		}
		if err := xml.Unmarshal([]byte(render(t, "junit", v)), new(junitFile)); err != nil {
			t.Error(err)
		}
		if formula := regexp.MustCompile(`(?m)(^|[,;])[" ]*[=@]`).FindString(render(t, "csv", v)); formula != "" {
			t.Errorf("a CSV field starts with %q", formula)
		}
		markdown := regexp.MustCompile(`\\.`).ReplaceAllString(render(t, "markdown", v), "")
		if markup := regexp.MustCompile("<|`|\\]\\(|@team|http://").FindString(markdown); markup != "" {
			t.Errorf("the Markdown has %q", markup)
		}
		rows := regexp.MustCompile(`(?m)^\|.*`).FindAllString(markdown, -1)
		if slices.ContainsFunc(rows, func(row string) bool { return strings.Count(row, "|") != strings.Count(rows[0], "|") }) {
			t.Error("a row of the Markdown table has other columns than its header")
		}
		if n := len(render(t, "summary", v)); n > MaxSummaryBytes {
			t.Errorf("the summary has %d bytes", n)
		}
	}
}

func TestThousandsOfCellsStayWithinBounds(t *testing.T) {
	head := shop(2, 200, 400)
	for _, v := range []any{head, compare(t, shop(1, 200, 0), head)} {
		for name, most := range map[string]int{"html": 2 << 20, "markdown": 65_000, "summary": MaxSummaryBytes, "text": 20_000} {
			if n := len(render(t, name, v)); n > most {
				t.Errorf("%T as %s has %d bytes, want at most %d", v, name, n, most)
			}
		}
		page := render(t, "fragment", v)
		checkFragment(t, page)
		if !strings.Contains(page, "leaves out 50 pages") || !strings.Contains(page, ">/cart</th>") {
			t.Errorf("the map of a %T does not keep the worst pages and count the rest", v)
		}
	}
}

func TestACellLinksToItsMedianRun(t *testing.T) {
	r := shop(1, 1, 0)
	c := &r.Cells[0]
	link := c.Runs[*c.MedianRun].AuditURL
	if !strings.Contains(render(t, "html", r), `<a href="`+link+`">Audit of the median run`) || !strings.Contains(render(t, "markdown", r), "]("+link+")") {
		t.Errorf("no link to %s", link)
	}
}

func TestHeatFollowsTheThresholds(t *testing.T) {
	got := []int{heat("lcp", 2500), heat("lcp", 2501), heat("lcp", 4000), heat("lcp", 4001), heat("cls", 0), heat("score", 90), heat("score", 89), heat("score", 49)}
	if want := []int{1, 2, 3, 4, 0, 1, 2, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// Whatever opens as results can be written in every format, and compared.
func FuzzEveryFormat(f *testing.F) {
	stored, err := os.ReadFile("../../sweep/results/testdata/results-v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored)
	f.Add([]byte(`{"version": 1, "cells": []}`))
	f.Add([]byte(`{"version": 1, "budgets": {"lcp": 0}, "cells": [{"url": "http://a", "planned_runs": 3}, {"url": "http://a", "users": 2, "runs": [{}]},
		{"url": "http://a", "users": 3, "runs": [{"metrics": {"lcp": 0}}]}, {"url": "http://b", "runs": [{"failure": {}}]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := results.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		all := []any{r}
		if c, err := results.Compare(r, r, results.CompareOptions{}); err == nil {
			all = append(all, c)
			if !c.Passed {
				t.Errorf("a sweep regressed against itself: %+v", c.Changes)
			}
		}
		for _, v := range all {
			for _, format := range Formats() {
				if text := render(t, format.Name, v); format.Name == "fragment" {
					checkFragment(t, text)
				}
			}
		}
	})
}

func TestEveryFormatShowsWhereARunEndedAndWhatWasWrong(t *testing.T) {
	base, head := shop(1, 1, 0), shop(2, 1, 0)
	run := &head.Cells[0].Runs[2]
	run.FinalURL, run.Warnings = "https://shop.example/signin", []string{"A widget failed."}
	run.Problems = []farm.Problem{{Code: farm.ProblemWrongPage, Message: "the load ended on a sign-in page"}}
	head.Summarize()
	for _, name := range []string{"text", "summary", "markdown", "html", "fragment", "json", "csv", "junit"} {
		for _, v := range []any{head, compare(t, base, head)} {
			got := strings.ReplaceAll(render(t, name, v), `\_`, "_")
			for _, want := range []string{"wrong_page", "/signin", "a sign-in page", "A widget failed."} {
				if !strings.Contains(got, want) {
					t.Errorf("the %s of a %T lacks %q", name, v, want)
				}
			}
		}
	}
}

func TestJUnitNamesAPageThatFailsInOneRun(t *testing.T) {
	r := shop(1, 1, 0)
	r.Budgets, r.Cells[0].Runs[2] = nil, results.Run{Round: 2, Failure: &farm.Error{Code: "http_error", Message: "it answered with HTTP status 500"}}
	r.Summarize()
	if got := render(t, "junit", r); !strings.Contains(got, `errors="1"`) || !strings.Contains(got, "1 of 7 runs failed: it answered with HTTP status 500") {
		t.Errorf("got %.600s", got)
	}
}
