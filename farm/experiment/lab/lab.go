// Package lab holds the use cases of experiments. One is a durable job that starts sweeps:
//
//	record --> audit the recording --> changes --> a sweep of each against the control --> one of the winners together
//
// Each change is a layer on the recording that holds the edited answers, so no run pays for editing.
package lab

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/audit"
	"slowlane/farm/experiment"
	"slowlane/farm/experiment/changes"
	"slowlane/farm/files"
	"slowlane/farm/job"
	"slowlane/farm/sweep/results"
	"slowlane/farm/sweep/runner"
)

// JobKind is the kind of an experiment's job, and what its id starts with.
const JobKind = "exp"

// Lab starts, runs and follows experiments.
type Lab struct {
	Jobs     *job.Manager
	Recorder *audit.Recorder
	Sweeps   *runner.Sweeper
	Files    *files.Manager
	Logger   *slog.Logger
}

// Start begins an experiment and waits for it as long as req says. If it fails in that time, its failure is the
// error. With a key, asking again returns the same experiment.
func (l *Lab) Start(ctx context.Context, req experiment.Request, key string) (experiment.Experiment, error) {
	if err := l.check(ctx, &req); err != nil {
		return experiment.Experiment{}, err
	}
	patience := farm.Seconds(*req.WaitS)
	req.WaitS = nil // a retry may wait differently
	j, err := l.Jobs.Submit(ctx, JobKind, key, req, true)
	if err != nil {
		return experiment.Experiment{}, err
	}
	l.Recorder.Audits.Enlist(ctx, j, req.Audit())
	return l.Follow(ctx, j.ID, patience)
}

// List returns a page of the caller's experiments.
func (l *Lab) List(ctx context.Context, req farm.PageRequest) (experiment.List, error) {
	entries, cursor, err := l.Recorder.Audits.Entries(ctx, JobKind, req)
	list := experiment.List{Experiments: []experiment.Summary{}, Cursor: cursor}
	for _, entry := range entries {
		s, err := job.Digest(ctx, l.Jobs, entry.ID, func() (experiment.Summary, bool, error) {
			e, err := l.await(ctx, entry.ID, 0)
			return summarize(entry, e), e.State == farm.JobDone, err
		})
		if farm.HasCode(err, farm.CodeExperimentNotFound) { // it has expired
			continue
		} else if err != nil {
			return list, err
		}
		list.Experiments = append(list.Experiments, s)
	}
	return list, err
}

func summarize(entry audit.Entry, e experiment.Experiment) experiment.Summary {
	s := experiment.Summary{
		ID: e.ID, State: e.State, URL: entry.URL, Owner: entry.Owner, CreatedAt: entry.CreatedAt, Progress: e.Progress, Failure: e.Failure,
		Tried: len(e.Experiments), Warnings: e.Warnings,
	}
	if len(e.Experiments) > 0 && e.Experiments[0].IsGain() {
		s.Best = &e.Experiments[0]
		s.Best.Patch, s.Best.Files = "", nil
	}
	return s
}

// Follow waits for an experiment on behalf of the call that began it, and ends it if that call is cancelled.
func (l *Lab) Follow(ctx context.Context, id string, patience time.Duration) (experiment.Experiment, error) {
	e, err := l.await(ctx, id, patience)
	l.Jobs.CancelWithCall(ctx, id)
	if err == nil && e.Failure != nil {
		err = e.Failure
	}
	return e, err
}

// check refuses what cannot be tried, and fills in req's defaults.
func (l *Lab) check(ctx context.Context, req *experiment.Request) error {
	if req.URL == "" && req.RecordingID != "" {
		recorded, err := l.Recorder.Vault.Load(ctx, req.RecordingID)
		if err != nil {
			return err
		}
		req.URL = recorded.Page
	}
	req.NetworkEngine = cmp.Or(req.NetworkEngine, emulation.EngineLink) // as in any sweep with variants
	asked, err := l.Recorder.Check(ctx, req.Request)
	if err = cmp.Or(err, req.Check()); err != nil {
		return err
	}
	req.Conditions, req.TimeoutS, req.WaitS = asked.Conditions, asked.TimeoutS, asked.WaitS
	known := changes.Kinds()
	for _, c := range req.Own() {
		known = append(known, c.ID)
		if slices.Contains(changes.Kinds(), c.ID) {
			return farm.Invalid("changes: the id %s is that of one that is found", c.ID).WithHint("Choose another.")
		} else if err := access.CallerOf(ctx).CheckRules(c.Rules); err != nil {
			return farm.At(err, "the change %s", c.ID)
		}
	}
	for _, id := range req.Only {
		if kind, _, _ := strings.Cut(id, ":"); !slices.Contains(known, kind) {
			return farm.Invalid("only: there is no change %.80q", id).WithHint("%s", farm.Suggest(id, known))
		}
	}
	if req.Metric == "" {
		return nil
	}
	id, isMetric := results.ParseMetric(req.Metric)
	if !isMetric || results.HigherIsBetter(id) || strings.HasSuffix(id, "_kb") || strings.HasSuffix(id, "_requests") {
		return farm.Invalid("metric: %.80q is neither a time nor cls", req.Metric).WithHint("Give lcp, fcp, tbt, cls, inp, or a step's as in orders.duration.")
	}
	req.Metric = id
	return farm.CheckMetric(id, req.Steps)
}

// Get reads an experiment, waiting for it as long as query says.
func (l *Lab) Get(ctx context.Context, id string, query farm.AuditQuery) (experiment.Experiment, error) {
	if err := farm.CheckSeconds("wait_s", &query.WaitS, 0, 0, farm.MaxWait, "To wait longer, ask again."); err != nil {
		return experiment.Experiment{}, err
	}
	return l.await(ctx, id, farm.Seconds(*query.WaitS))
}

// Cancel stops an experiment, which then has failed with the code cancelled. One that has finished stays as it is.
func (l *Lab) Cancel(ctx context.Context, id string) (experiment.Experiment, error) {
	if e, err := l.await(ctx, id, 0); err != nil || e.Finished() {
		return e, err
	}
	if _, err := l.Jobs.Cancel(ctx, id); err != nil {
		return experiment.Experiment{}, err
	}
	return l.await(ctx, id, 0)
}

func (l *Lab) await(ctx context.Context, id string, patience time.Duration) (experiment.Experiment, error) {
	missing := farm.Errorf(http.StatusNotFound, farm.CodeExperimentNotFound, "there is no experiment %.80q", id).WithHint("One is kept for %g days.", job.Retention.Hours()/24)
	if !strings.HasPrefix(id, JobKind+"_") {
		return experiment.Experiment{}, missing
	}
	j, err := l.Jobs.Await(ctx, id, patience)
	if farm.HasCode(err, farm.CodeJobNotFound) {
		err = missing
	}
	if err != nil {
		return experiment.Experiment{}, err
	}
	return l.View(ctx, j), nil
}

// View turns an experiment's job into what its caller sees.
func (l *Lab) View(ctx context.Context, j *job.Record) experiment.Experiment {
	e := experiment.Experiment{ID: j.ID, State: j.State, Progress: j.News()}
	if !j.Finished() {
		return e
	}
	if err := j.Outcome(&e.Result); err != nil {
		e.State, e.Failure = farm.JobFailed, farm.AsError(err)
	}
	if e.Report != nil {
		e.Report.URL = l.Files.Address.ArtifactURL(ctx, e.Report.ArtifactID)
	}
	for _, t := range e.Experiments {
		for i := range t.Files {
			t.Files[i].URL = l.Files.Address.ArtifactURL(ctx, t.Files[i].ArtifactID)
		}
	}
	return e
}
