package sweepreport

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"slowlane/farm/report/auditreport"
	"slowlane/farm/sweep/results"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
}

// junitFile has a suite for each page.
type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
	byPage map[string]*junitSuite
}

type junitSuite struct {
	junitCounts
	Cases  []junitCase `xml:"testcase"`
	Output string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Page    string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func newProblem(text string) *junitProblem {
	text = auditreport.Plain(text)
	return &junitProblem{text, text}
}

func newJUnit(name string) *junitFile {
	return &junitFile{junitCounts: junitCounts{Name: name}, byPage: map[string]*junitSuite{}}
}

func (f *junitFile) add(c junitCase) {
	suite := f.byPage[c.Page]
	if suite == nil {
		suite = &junitSuite{junitCounts: junitCounts{Name: c.Page}}
		f.byPage[c.Page], f.Suites = suite, append(f.Suites, suite)
	}
	suite.Cases = append(suite.Cases, c)
	for _, n := range []*junitCounts{&f.junitCounts, &suite.junitCounts} {
		switch n.Tests++; {
		case c.Failure != nil:
			n.Failures++
		case c.Error != nil:
			n.Errors++
		case c.Skipped != nil:
			n.Skipped++
		}
	}
}

func (f *junitFile) write(w io.Writer) error {
	data, err := xml.MarshalIndent(f, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	}
	return err
}

// JUnit writes a test case for each cell: a failure if it missed a budget or had a problem, an error if
// runs failed or are missing. A budget that was not checked is a failed case of its own.
func JUnit(w io.Writer, r *results.Results) error {
	file := newJUnit("Slowlane sweep " + sweepName(r.ID, r.Name))
	for i := range r.Cells {
		c := &r.Cells[i]
		test := junitCase{Page: c.URL, Name: c.Condition.String()}
		switch problem := newProblem(strings.Join(problems(c), "; ")); {
		case c.Valid < len(c.Runs) && len(c.Problems) == 0:
			test.Error = problem
		case !c.Passed():
			test.Failure = problem
		case len(c.Runs) < c.Planned:
			test.Error = newProblem(fmt.Sprintf("only %d of its %s were taken", len(c.Runs), plural(c.Planned, "run")))
		}
		var medians []string
		for _, id := range append(results.Timings(), results.JourneyIDs(c)...) {
			if s, ok := c.Stats[id]; ok {
				medians = append(medians, Label(id)+" "+Value(id, s.Median))
			}
		}
		if medians != nil {
			test.Output = fmt.Sprintf("Medians of %s, %d contended: %s", plural(c.Valid, "run"), c.Contended, strings.Join(medians, ", "))
		}
		test.Output = strings.TrimSpace(test.Output + lines("Ended at ", c.FinalURLs) + lines("Warning: ", c.Warnings))
		file.add(test)
	}
	for _, unchecked := range r.Unchecked {
		file.add(junitCase{Page: "budgets", Name: auditreport.Plain(unchecked), Failure: newProblem(unchecked)})
	}
	if r.Comparison != nil {
		file.addComparison(r.Comparison)
	}
	return file.write(w)
}

// lines puts each text on a new line, after a prefix.
func lines(prefix string, texts []string) (joined string) {
	for _, text := range texts {
		if text != "" {
			joined += "\n" + prefix + auditreport.Plain(text)
		}
	}
	return joined
}

// comparisonJUnit fails exactly where the comparison does. What it could not tell is skipped, unless that fails it.
func comparisonJUnit(w io.Writer, c *results.Comparison) error {
	file := newJUnit("Slowlane comparison of " + sidesOf(c))
	file.addComparison(c)
	return file.write(w)
}

func (f *junitFile) addComparison(c *results.Comparison) {
	untold := func(test *junitCase, fails bool, why string) {
		if fails {
			test.Failure = newProblem(why)
		} else {
			test.Skipped = newProblem(why)
		}
	}
	for _, ch := range c.Changes {
		test := junitCase{Page: ch.URL, Name: ch.Condition.String() + ": " + cmp.Or(Label(ch.Metric), "runs")}
		if ch.Delta != nil {
			test.Output = fmt.Sprintf("%s went from %s to %s: %s, %s %s", Label(ch.Metric), optional(ch.Metric, ch.Base), optional(ch.Metric, ch.Head), delta(&ch),
				strings.ToLower(evidenceName(c)), evidence(&ch))
		}
		if ch.Fails || results.IsOpen(ch.Outcome) {
			untold(&test, ch.Fails, outcomeName(ch.Outcome)+": "+cmp.Or(explanation(&ch), test.Output))
		}
		test.Output = strings.TrimSpace(test.Output + lines("The base ended at ", []string{ch.BaseFinalURL}) + lines("The head ended at ", []string{ch.HeadFinalURL}))
		f.add(test)
	}
	for _, k := range c.OnlyInBase {
		test := junitCase{Page: k.URL, Name: k.Condition.String()}
		untold(&test, c.Strict, "the head lacks this cell")
		f.add(test)
	}
	if c.Strict && c.Base.MissingRuns+c.Head.MissingRuns > 0 {
		lacking := newProblem(fmt.Sprintf("the base lacks %d runs, and the head %d", c.Base.MissingRuns, c.Head.MissingRuns))
		f.add(junitCase{Page: "both sweeps", Name: "all runs were taken", Failure: lacking})
	}
	if len(f.Suites) > 0 {
		f.Suites[0].Output = strings.TrimSpace(lines("Warning: ", comparisonDoubts(c)))
	}
}
