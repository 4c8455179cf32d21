package auditreport

import (
	"cmp"
	"fmt"
	"strings"

	"slowlane/farm"
	"slowlane/farm/budget"
)

// resourcesShown is how many of a finding's resources the summary lists.
const resourcesShown = 3

// summary collects lines. Every line passes through Plain, whoever wrote its parts.
type summary struct{ strings.Builder }

func (s *summary) line(format string, args ...any) {
	s.WriteString(strings.TrimRight(Plain(fmt.Sprintf(format, args...)), " ") + "\n")
}

func (s *summary) heading(text string) { s.WriteString("\n" + text + "\n") }

// Text is the summary of an audit for a terminal.
func Text(result *farm.AuditResult) string {
	var s summary
	m, r := result.Metadata, &result.Report
	for _, p := range r.Problems {
		s.line("!! %s", p)
	}
	if len(r.Problems) > 0 {
		s.line("   %s", r.Problems[0].Hint)
		s.line("   The figures below are not those of the page that was asked for.")
		s.line("")
	}
	s.line("%s", m.URL)
	if m.FinalURL != "" && m.FinalURL != m.URL {
		s.line("ended at %s", m.FinalURL)
	}
	s.line("%s; %s", m.Conditions, method(m))
	for _, hits := range r.Rules {
		s.line("rule %s", Hits(hits))
	}
	if r.Replay != nil {
		s.line("replay %s", r.Replay)
	}
	for _, doubt := range doubts(result) {
		s.line("! %s", doubt)
	}
	s.line("")
	if r.Score != nil && isMarked(*result) {
		s.line("Score %d of 100 (in doubt: see above)", *r.Score)
	} else if r.Score != nil {
		s.line("Score %d of 100 (%s)", *r.Score, scoreRating(*result))
	} else {
		s.line("No score: %s", r.ScoreReason)
	}
	s.metrics(r)
	s.journey(r)
	if len(r.Recommendations) > 0 {
		s.heading("Do first")
	}
	for i, text := range r.Recommendations {
		s.line("%3d. %s", i+1, text)
	}
	s.profile(r)
	s.findings(r)
	s.line("")
	p := r.PageStats
	s.line("%s, %s (third parties %s); main thread busy for %s",
		Plural(p.TotalRequests, "request"), Size(p.TotalSizeKB), Size(p.ThirdPartySizeKB), Duration(p.MainThreadMS))
	return s.String()
}

func (s *summary) metrics(r *farm.AuditReport) {
	for _, m := range r.Metrics {
		name := strings.ToUpper(m.ID)
		if m.Value == nil {
			s.line("  %-4s %9s  %s", name, "-", m.Reason)
			continue
		}
		s.line("  %-4s %9s  %-4s  %s", name, Value(m.ID, *m.Value), Rating(m.Score), strings.Trim(spread(m)+"; "+m.Reason, "; "))
	}
	lcp := r.Metric(farm.MetricLCP)
	if lcp == nil || lcp.ElementType == "" {
		return
	}
	s.heading("Largest paint")
	s.line("  %s %s", lcp.ElementType, lcp.ElementSelector)
	if what := cmp.Or(lcp.ElementURL, lcp.ElementContent); what != "" {
		s.line("  %s", what)
	}
	var parts []string
	for _, p := range phases(lcp.Phases) {
		if p.MS > 0 {
			parts = append(parts, p.Name+" "+Duration(p.MS))
		}
	}
	if len(parts) > 0 {
		s.line("  %s", strings.Join(parts, " + "))
	}
}

func (s *summary) findings(r *farm.AuditReport) {
	d := r.Diagnostics
	if len(r.Opportunities)+len(d.LongTasks)+len(d.LayoutShifts) > 0 {
		s.heading("Findings")
	}
	for _, o := range r.Opportunities {
		s.line("  %s (%s)  %s", Title(o.ID), o.Severity, saving(o.SavingsMS, o.SavingsKB))
		shown := o.Resources[:min(len(o.Resources), resourcesShown)]
		for _, resource := range shown {
			s.line("    %8s  %s", Size(resource.SizeKB), resource.URL)
		}
		if more := len(o.Resources) + o.Omitted - len(shown); more > 0 {
			s.line("    %8s  and %d more", "", more)
		}
	}
	if len(d.LongTasks) > 0 {
		s.line("  Long tasks, by blocking time")
	}
	for _, t := range d.LongTasks {
		s.line("    %8s  %s (%s)", Duration(t.BlockingMS), cmp.Or(t.URL, "the browser's own work"), Plural(t.Count, "task"))
	}
	if len(d.LayoutShifts) > 0 {
		s.line("  Layout shifts")
	}
	for _, shift := range d.LayoutShifts {
		text := cmp.Or(shift.Selector, "an element that is gone")
		if shift.Cause != "" {
			text += ", moved by " + Title(shift.Cause) + " " + cmp.Or(shift.CauseSelector, shift.CauseURL)
		}
		s.line("    %8.3f  %s", shift.Score, text)
	}
}

// Verdicts is the summary of budgets for a terminal, one a line.
func Verdicts(verdicts []budget.Verdict) string {
	var s summary
	for _, v := range verdicts {
		bound, outcome := "at most", "FAILED"
		if v.ID == farm.MetricScore {
			bound = "at least"
		}
		if v.Met {
			outcome = "met"
		}
		got := "no value: " + v.Reason
		if v.Value != nil {
			got = strings.TrimSuffix(Value(v.ID, *v.Value)+"; "+v.Reason, "; ")
		}
		s.line("Budget %s: %s %s %s, got %s", outcome, v.ID, bound, Value(v.ID, v.Limit.Limit), got)
	}
	return s.String()
}
