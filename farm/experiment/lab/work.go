package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"slowlane/farm"
	"slowlane/farm/artifact"
	"slowlane/farm/experiment"
	"slowlane/farm/experiment/changes"
	"slowlane/farm/job"
	"slowlane/farm/journey"
	"slowlane/farm/progress"
	"slowlane/farm/recordings"
	"slowlane/farm/report/experimentreport"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/internal/redact"
	"slowlane/internal/wait"
)

// control is the name of the untouched side. No change can have it for an id.
const control = "(control)"

// attempt is one try of a worker's at an experiment. The next try starts anew, but from the same recording.
type attempt struct {
	*Lab
	job    *job.Record
	req    experiment.Request
	site   *changes.Site
	result experiment.Result
}

// tried is a change with all that is known of it.
type tried struct {
	change  *changes.Change
	applied changes.Applied
	experimentreport.Trial
}

// Work is the job.Func of experiments.
func (l *Lab) Work(ctx context.Context, j *job.Record) (any, error) {
	a := &attempt{Lab: l, job: j}
	if err := json.Unmarshal(j.Request, &a.req); err != nil {
		return nil, err
	}
	for earlier := 1; earlier < j.Attempts; earlier++ { // A worker that died has left its sweep running.
		for _, stage := range []string{stageEach, stageTogether} {
			a.purge(ctx, l.Sweeps.KeyedID(ctx, a.sweepKey(earlier, stage)))
		}
	}
	all, err := a.prepare(ctx)
	if err != nil {
		return nil, err
	}
	trials, err := a.measure(ctx, stageEach, all)
	if err != nil {
		return nil, err
	}
	sortTrials(trials)
	if together := winnersTogether(trials); together != nil {
		more, err := a.measure(ctx, stageTogether, []*changes.Change{together})
		if err != nil {
			return nil, err
		}
		trials = append(more, trials...)
		sortTrials(trials)
	}
	progress.Report(ctx, farm.Progress{Message: "writing the report"})
	return job.Private{Result: a.conclude(ctx, trials)}, nil
}

// prepare records the page unless that is done, audits the recording, and lists what to try.
func (a *attempt) prepare(ctx context.Context) ([]*changes.Change, error) {
	asked := a.req.Audit()
	asked.Rules = nil
	if asked.RecordingID == "" {
		made, err := a.Recorder.Record(ctx, farm.KeyedID(recordings.IDPrefix, a.job.ID), asked)
		if err = cmp.Or(err, refusal(made.Problems, "")); err != nil {
			return nil, err
		}
		asked.RecordingID = made.ID
	}
	progress.Report(ctx, farm.Progress{Message: "looking for what to change"})
	asked.Headers, asked.SiteOptions = nil, farm.SiteOptions{RecordingID: asked.RecordingID}
	run, err := a.Recorder.Audits.Examine(ctx, asked)
	if err != nil {
		return nil, err
	} else if err := refusal(run.Report.Problems, "on its recording, "); err != nil {
		return nil, err
	}
	a.result = experiment.Result{
		Format: experiment.ResultFormat, URL: redact.Text(run.Metadata.URL), MeasuredUnder: run.Metadata.Conditions.String(),
		RecordingID: asked.RecordingID, Replay: run.Report.Replay, Warnings: run.Report.Warnings, Experiments: []experiment.Trial{},
	}
	recorded, err := a.Recorder.Vault.Load(ctx, asked.RecordingID)
	if err == nil {
		a.site, err = changes.NewSite(recorded, run)
	}
	if err != nil {
		return nil, err
	}
	return a.chooseChanges()
}

// refusal is the error for a page whose numbers are not worth improving.
func refusal(problems []farm.Problem, where string) error {
	if len(problems) == 0 {
		return nil
	}
	return farm.Errorf(http.StatusUnprocessableEntity, problems[0].Code, "%s%s", where, problems[0].Message).WithHint("%s", problems[0].Hint)
}

func (a *attempt) chooseChanges() (all []*changes.Change, err error) {
	isWanted := func(id string) bool {
		kind, _, _ := strings.Cut(id, ":")
		return len(a.req.Only) == 0 || slices.Contains(a.req.Only, id) || slices.Contains(a.req.Only, kind)
	}
	for _, own := range a.req.Own() {
		c, err := a.site.Own(own)
		if err != nil {
			return nil, err
		}
		all = append(all, c) // It is wanted, or it would not be given.
	}
	found := slices.DeleteFunc(a.site.Found(), func(c *changes.Change) bool { return !isWanted(c.ID) })
	if len(found) > experiment.MaxFound {
		var left []string
		for _, c := range found[experiment.MaxFound:] {
			left = append(left, c.ID)
		}
		found = found[:experiment.MaxFound]
		a.warn("These were not tried, for lack of room; name them in only: %.500s.", strings.Join(left, ", "))
	}
	if all = append(all, found...); len(all) == 0 {
		a.warn("None of the changes that can be tried applies to this page. An audit may say what else to mend.")
	}
	return all, nil
}

func (a *attempt) warn(format string, args ...any) {
	a.result.Warnings = append(a.result.Warnings, fmt.Sprintf(format, args...))
}

// The sweeps of an attempt.
const stageEach, stageTogether = "each", "together"

func (a *attempt) sweepKey(number int, stage string) string {
	return fmt.Sprint(a.job.ID, " ", number, " ", stage)
}

func (a *attempt) purge(ctx context.Context, sweepID string) {
	ctx, cancel := wait.CleanupContext(ctx)
	defer cancel()
	_, _ = a.Sweeps.Cancel(ctx, sweepID, sweep.CancelRequest{Purge: true}) // else it ends and expires by itself
}

// metricsOf lists what a change is judged by: first what it is for, and then what it must not harm.
func (a *attempt) metricsOf(c *changes.Change) []string {
	metrics := []string{cmp.Or(a.req.Metric, c.Metric)}
	others := []string{farm.MetricLCP, farm.MetricFCP, farm.MetricTBT, farm.MetricCLS}
	for i, step := range a.req.Steps {
		if step.Action != farm.ActionWait {
			others = append(others, journey.ID(step.NameAt(i), journey.Duration))
		}
	}
	return append(metrics, slices.DeleteFunc(others, func(id string) bool { return id == metrics[0] })...)
}

// measure holds each change against the control, in one sweep. It leaves nothing of that behind.
func (a *attempt) measure(ctx context.Context, stage string, all []*changes.Change) (trials []*tried, err error) {
	if len(all) == 0 {
		return nil, nil
	}
	vault, req := a.Recorder.Vault, a.req
	plan := sweep.Plan{
		Name: "Experiment " + a.job.ID, URLs: []string{req.URL}, Conditions: req.Conditions, StateID: req.StateID, Expect: req.Expect, Steps: req.Steps,
		TimeoutS: req.TimeoutS, Runs: cmp.Or(req.Runs, new(experiment.DefaultRuns)), Trial: true,
		SiteOptions: farm.SiteOptions{RecordingID: a.result.RecordingID}, Variants: []sweep.Variant{{Name: control}},
	}
	defer func() {
		ctx, cancel := wait.CleanupContext(ctx)
		defer cancel()
		for _, v := range plan.Variants[1:] {
			_ = vault.Delete(ctx, v.RecordingID) // else it expires
		}
	}()
	for _, c := range all {
		t, v := &tried{change: c}, sweep.Variant{Name: c.ID, Rules: c.Rules, Metrics: a.metricsOf(c)}
		if t.applied, err = a.site.Apply(c); err == nil {
			v.RecordingID, err = vault.KeepLayer(ctx, a.result.RecordingID, t.applied.Entries)
		}
		if err != nil {
			return nil, farm.At(err, "the change %s", c.ID)
		}
		trials, plan.Variants = append(trials, t), append(plan.Variants, v)
	}
	started, err := a.Sweeps.Start(ctx, plan, a.sweepKey(a.job.Attempts, stage))
	if err != nil {
		return nil, err
	}
	defer a.purge(ctx, started.ID)
	message := map[string]string{stageEach: fmt.Sprintf("measuring each change (%d in all) until it is known", len(all)), stageTogether: "measuring the winners together"}[stage]
	r, err := a.awaitSweep(ctx, started.ID, message)
	if err != nil {
		return nil, err
	}
	if untouched := &r.Cells[0]; untouched.Status == results.CellFailed && 2*untouched.Valid <= len(untouched.Runs) {
		return nil, farm.Errorf(http.StatusUnprocessableEntity, farm.ProblemBrokenPage, "the untouched page fails on its recording: %s", untouched.Faults()[0]).
			WithHint("Audit it with this recording_id, %s, to see why.", a.result.RecordingID)
	}
	for i, t := range trials {
		t.Trial.Trial = judge(t.change, &r.Cells[0], &r.Cells[i+1], [2]results.Side{r.Variants[0], r.Variants[i+1]})
		t.Before, t.After = a.filmstripOf(ctx, &r.Cells[0]), a.filmstripOf(ctx, &r.Cells[i+1])
	}
	if starved := r.Summary.ContendedRuns; 2*starved > r.Summary.Runs && stage == stageEach {
		a.warn("%d of %d runs had a contended CPU, so savings of script time may be too large.", starved, r.Summary.Runs)
	}
	return trials, nil
}

func (a *attempt) awaitSweep(ctx context.Context, id, message string) (*results.Results, error) {
	var last sweep.Sweep
	for !last.Ended() || last.State == "" { // Following stops early while this worker drains.
		err := a.Sweeps.Follow(ctx, id, func(now sweep.Sweep) bool {
			if now.Progress.Done != last.Progress.Done || last.State == "" {
				progress.Report(ctx, farm.Progress{Done: now.Progress.Done, Total: now.Progress.Total, Message: message})
			}
			last = now
			return true
		})
		if err != nil && !farm.HasCode(err, farm.CodeRedisUnavailable) {
			return nil, err
		}
		if (!last.Ended() || last.State == "") && !wait.Sleep(ctx, job.Lapse/15) {
			return nil, context.Cause(ctx)
		}
	}
	if last.State != farm.SweepDone {
		return nil, farm.ErrCancelled
	}
	return a.Sweeps.Results(ctx, id)
}

// filmstripOf is that of the run, among those that kept one, whose LCP is nearest to the cell's median.
func (a *attempt) filmstripOf(ctx context.Context, c *results.Cell) []farm.FilmstripFrame {
	runs := slices.DeleteFunc(slices.Clone(c.Runs), func(r results.Run) bool { return r.AuditID == "" })
	if len(runs) == 0 {
		return nil
	}
	distance := func(r results.Run) float64 {
		lcp, _ := r.Value(farm.MetricLCP)
		return max(lcp-c.Stats[farm.MetricLCP].Median, c.Stats[farm.MetricLCP].Median-lcp)
	}
	var strip farm.Filmstrip
	_, content, err := a.Files.Open(ctx, slices.MinFunc(runs, func(x, y results.Run) int { return cmp.Compare(distance(x), distance(y)) }).AuditID)
	if err == nil { // else the report does without
		_ = json.NewDecoder(content).Decode(&strip)
		_ = content.Close()
	}
	return strip.Frames
}

// sortTrials puts gains first: those of the largest paint before others, and the larger first.
func sortTrials(trials []*tried) {
	saving := func(t *tried) float64 { return *cmp.Or(t.SavingMS, new(0.0)) }
	isLesser := func(t *tried) int { return strings.Count(t.Metric, farm.MetricFCP) }
	slices.SortStableFunc(trials, func(a, b *tried) int {
		order := experiment.Outcomes()
		return cmp.Or(slices.Index(order, a.Outcome)-slices.Index(order, b.Outcome), isLesser(a)-isLesser(b), cmp.Compare(saving(b), saving(a)))
	})
}

// winnersTogether is nil unless two of the sorted trials can be combined. Scripts and style sheets hold up a paint side
// by side, so that taking one of them away may save nothing. If neither change does harm, both count as winners.
func winnersTogether(trials []*tried) *changes.Change {
	var winners, unblocking []*changes.Change
	for _, t := range trials {
		if t.Outcome == experiment.Improved {
			winners = append(winners, t.change)
		}
		isHarmless := slices.Contains([]string{experiment.Improved, experiment.Unchanged, experiment.Undecided}, t.Outcome)
		if isHarmless && (t.ID == changes.DeferScripts || t.ID == changes.InlineCSS) {
			unblocking = append(unblocking, t.change)
		}
	}
	for _, c := range unblocking {
		if len(unblocking) > 1 && !slices.Contains(winners, c) {
			winners = append(winners, c)
		}
	}
	if len(winners) > 1 {
		if together := changes.Together(winners); len(together.Includes) > 1 {
			return together
		}
	}
	return nil
}

// How long a diff may be to stand in a reply: a gain's, and any other's.
const maxDiff, maxOtherDiff = 16 << 10, 2 << 10

// conclude gives each trial its patch, and stores the files of the gains and the report.
func (a *attempt) conclude(ctx context.Context, trials []*tried) experiment.Result {
	page := experimentreport.Page{}
	for _, t := range trials {
		made, room := t.applied, maxOtherDiff
		if t.IsGain() {
			room = maxDiff
		}
		t.Patch = made.Notes + made.Diff
		if len(made.Diff) > room {
			t.Patch, made.Files[experiment.DiffFile] = made.Notes+made.Edits, []byte(t.Patch)
			if t.IsGain() {
				t.Patch += "The whole diff is the file " + experiment.DiffFile + ".\n"
			}
		}
		t.Patch = cmp.Or(t.Patch, "It changes nothing.\n")
		for _, name := range slices.Sorted(maps.Keys(made.Files)) {
			if t.IsGain() {
				t.Files = append(t.Files, a.keep(ctx, "patch", name, made.Files[name])...)
			}
		}
		a.result.Experiments, page.Trials = append(a.result.Experiments, t.Trial.Trial), append(page.Trials, t.Trial)
	}
	page.Result = a.result
	var report bytes.Buffer
	if err := experimentreport.HTML(&report, page); err != nil {
		a.Logger.Warn("an experiment has no report", "experiment", a.job.ID, "error", err)
	} else if kept := a.keep(ctx, "html", "report.html", report.Bytes()); len(kept) > 0 {
		a.result.Report = &kept[0]
	}
	return a.result
}

// keep stores a file, or warns that it could not.
func (a *attempt) keep(ctx context.Context, kind, name string, content []byte) []experiment.File {
	stored, err := a.Files.Put(ctx, artifact.Meta{Kind: kind, Name: path.Base(name)}, bytes.NewReader(content))
	if err != nil {
		a.warn("%s could not be stored: %v.", name, err)
		return nil
	}
	return []experiment.File{{Path: name, ArtifactID: stored.ID}}
}
