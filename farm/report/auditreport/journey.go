package auditreport

import (
	"cmp"
	"fmt"

	"slowlane/farm"
	"slowlane/farm/journey"
)

// stepRow is a step laid out on the journey's axis.
type stepRow struct {
	journey.StepTiming
	Picture     []byte
	Spread      string
	Left, Width string
}

// stepRows leaves out the pauses in which the run made sure that a step was over.
func stepRows(run *farm.AuditRun) (rows []stepRow) {
	var total, at float64
	for _, s := range run.Report.Journey {
		if s.Action != farm.ActionWait {
			total += s.DurationMS
		}
	}
	for i, s := range run.Report.Journey {
		if s.Passive {
			continue
		}
		row := stepRow{StepTiming: s, Spread: stepSpread(&run.Report, s)}
		if i < len(run.StepPictures) {
			row.Picture = run.StepPictures[i].JPEG
		}
		if s.Action != farm.ActionWait {
			row.Left, row.Width = percent(at, total), percent(s.DurationMS, total)
			at += s.DurationMS
		}
		rows = append(rows, row)
	}
	return rows
}

func stepSpread(r *farm.AuditReport, s journey.StepTiming) string {
	return spread(*r.Reading(journey.ID(s.Name, journey.Duration)))
}

func (s *summary) journey(r *farm.AuditReport) {
	if len(r.Journey) > 0 {
		s.heading("Journey")
	}
	for _, step := range r.Journey {
		if step.Passive {
			continue
		}
		s.line("  %s (%s): %s", step.Name, step.Action, step)
		if text := stepSpread(r, step); text != "" {
			s.line("    %s", text)
		}
	}
	if len(r.Measures) > 0 {
		s.heading("Measures of the load")
	}
	for _, m := range r.Measures[:min(len(r.Measures), 5)] {
		s.line("  %9s  %s", Duration(m.DurationMS), m.Name)
	}
}

func (s *summary) profile(r *farm.AuditReport) {
	p := r.Diagnostics.Profile
	if len(p.Functions)+len(p.Packages)+len(p.ForcedLayouts)+len(p.Rendering)+len(p.Notes) > 0 {
		s.heading("Code")
	}
	in := func(text fmt.Stringer, step string) {
		if len(r.Journey) == 0 {
			s.line("  %s", text)
		} else {
			s.line("  %s, in %s", text, cmp.Or(step, "the load"))
		}
	}
	for _, f := range p.Functions {
		in(f, f.Step)
	}
	for _, f := range p.ForcedLayouts {
		s.line("  %s", f)
	}
	for _, render := range p.Rendering {
		in(render, render.Step)
	}
	for _, library := range p.Packages {
		s.line("  package %s", library)
	}
	for _, note := range p.Notes {
		s.line("  ! %s", note)
	}
}
