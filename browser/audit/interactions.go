package audit

import (
	"context"
	"math"

	"slowlane/browser/audit/trace"
	"slowlane/farm"
)

// interact times Options.Interact in a trace of its own, so that the load's metrics are those of a run
// without steps, and adds INP to the report.
func (r *run) interact(ctx context.Context, report *farm.AuditReport) error {
	if report.Partial == partialHung {
		return errHung
	}
	tracing, err := startTrace(ctx, r.tab, trace.InteractionCategories)
	if err != nil {
		return err
	}
	defer tracing.close(ctx)
	untime := r.Timed()
	if err = r.Interact(ctx, r.tab); err == nil {
		// Chrome reports an interaction once its frame has been shown.
		flush, cancel := context.WithTimeout(ctx, flushTimeout)
		_ = r.queryPage(flush, flushFrames, nil)
		cancel()
	}
	tracing.stop()
	untime()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, analysisTimeout)
	defer cancel()
	if err := tracing.finish(ctx); err != nil {
		return err
	}
	durations, err := trace.Interactions(tracing.reader(ctx))
	inp := farm.AuditMetric{ID: farm.MetricINP, Unit: "ms", Reason: "no step was a click, a tap or a key press"}
	if len(durations) > 0 {
		inp.Value, inp.Reason = new(math.Round(trace.INP(durations))), ""
	}
	report.Metrics = append(report.Metrics, inp)
	return err
}
