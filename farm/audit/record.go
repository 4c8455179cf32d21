package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/job"
	"slowlane/farm/progress"
	"slowlane/farm/recording"
	"slowlane/farm/recordings"
	"slowlane/farm/session"
	"slowlane/internal/redact"
)

// RecordKind is the kind of a recording's job, whose id is that of the recording.
const RecordKind = recordings.IDPrefix

// Recorder makes recordings. Each is one run of an audit, whose requests are kept in place of its report.
type Recorder struct {
	Audits *Auditor
	Vault  *recordings.Vault
}

// Check refuses a request that cannot be recorded, and returns it as an audit's, with the defaults filled in.
func (s *Recorder) Check(ctx context.Context, req recording.Request) (farm.StartAuditRequest, error) {
	asked := req.Audit()
	if req.URL == "" {
		return asked, farm.Invalid("url is missing").WithHint("Give the http(s) URL of a page.")
	}
	err := cmp.Or(s.Audits.check(ctx, &asked), s.Vault.MayKeep())
	return asked, err
}

// Start begins a recording and waits for it as long as req says. If it fails in that time, its failure is the error.
func (s *Recorder) Start(ctx context.Context, req recording.Request, key string) (recording.Recording, error) {
	if req.RecordingID != "" {
		return recording.Recording{}, farm.Invalid("recording_id: a recording is made of the site itself").WithHint("Leave it out.")
	}
	asked, err := s.Check(ctx, req)
	if err != nil {
		return recording.Recording{}, err
	}
	patience := farm.Seconds(*asked.WaitS)
	asked.WaitS = nil // a retry may wait differently
	j, err := s.Audits.Jobs.Submit(ctx, RecordKind, key, asked, true)
	if err != nil {
		return recording.Recording{}, err
	}
	r, err := s.await(ctx, j.ID, patience)
	s.Audits.Jobs.CancelWithCall(ctx, j.ID)
	if err == nil && r.Failure != nil {
		err = r.Failure
	}
	return r, err
}

// Get reads a recording, waiting for it as long as query says.
func (s *Recorder) Get(ctx context.Context, id string, query farm.AuditQuery) (recording.Recording, error) {
	if err := farm.CheckSeconds("wait_s", &query.WaitS, 0, 0, farm.MaxWait, "To wait longer, ask again."); err != nil {
		return recording.Recording{}, err
	}
	return s.await(ctx, id, farm.Seconds(*query.WaitS))
}

func (s *Recorder) await(ctx context.Context, id string, patience time.Duration) (recording.Recording, error) {
	if !strings.HasPrefix(id, RecordKind+"_") {
		return recording.Recording{}, recordings.ErrNotFound(id)
	}
	j, err := s.Audits.Jobs.Await(ctx, id, patience)
	switch {
	case farm.HasCode(err, farm.CodeJobNotFound), err == nil && j.State == farm.JobDone: // An import has no job.
		return s.Vault.Get(ctx, id)
	case err != nil:
		return recording.Recording{}, err
	}
	r := recording.Recording{ID: id, RecordingID: id, State: j.State, Progress: j.News()}
	if j.Finished() {
		r.Failure = farm.AsError(j.Outcome(nil))
	}
	return r, nil
}

// Delete stops a recording that is being made, or removes one that is done.
func (s *Recorder) Delete(ctx context.Context, id string) error {
	r, err := s.await(ctx, id, 0)
	if err == nil && !r.Finished() {
		_, err = s.Audits.Jobs.Cancel(ctx, id)
	}
	if err != nil {
		return err
	}
	if err := s.Vault.Delete(ctx, id); r.State == farm.JobDone || !farm.HasCode(err, farm.CodeRecordingNotFound) {
		return err
	}
	return nil
}

// Work is the job.Func of recordings.
func (s *Recorder) Work(ctx context.Context, j *job.Record) (any, error) {
	var req farm.StartAuditRequest
	if err := json.Unmarshal(j.Request, &req); err != nil {
		return nil, err
	}
	_, err := s.Record(ctx, j.ID, req)
	return struct{}{}, err
}

// Record makes the recording of a checked request under an id, unless an earlier try has.
func (s *Recorder) Record(ctx context.Context, id string, req farm.StartAuditRequest) (recording.Recording, error) {
	if made, err := s.Vault.Get(ctx, id); !farm.HasCode(err, farm.CodeRecordingNotFound) {
		return made, err
	}
	var taken *replay.Recording
	progress.Report(ctx, farm.Progress{Message: "recording the page"})
	run, err := s.Audits.runAlone(ctx, req, func(lease *session.Record) (*farm.AuditRun, error) {
		asked := runRequest(req)
		asked.Record = true
		run, err := Measure(ctx, s.Audits.Runner, lease, agent.Audit, asked)
		if err != nil {
			return nil, err
		}
		plain, err := session.Call(ctx, s.Audits.Sessions, lease, agent.TakeRecording, agent.None{})
		if err == nil {
			taken, err = replay.Open(plain)
		}
		return run, err
	})
	if err != nil {
		return recording.Recording{}, err
	}
	taken.Secrets, taken.Uncaught = secretsOf(req), run.Report.Diagnostics.UncaughtErrors
	return s.Vault.Keep(ctx, id, taken, recordings.Findings{Problems: run.Report.Problems, Warnings: append(farm.IdleRules(run.Report.Rules), run.Report.Warnings...)})
}

// secretsOf lists the credentials of a request, which a site may repeat in its answers.
func secretsOf(req farm.StartAuditRequest) []string {
	var secrets redact.Redactor
	secrets.LearnURL(req.URL)
	secrets.LearnHeaders(req.Headers)
	if a := req.Auth; a != nil {
		secrets.Learn(a.Password)
		secrets.Learn(a.Username + ":" + a.Password)
	}
	return secrets.Told()
}

// Examine takes one run of a checked request for its findings, and keeps no file of it.
func (s *Auditor) Examine(ctx context.Context, req farm.StartAuditRequest) (*farm.AuditRun, error) {
	return s.runAlone(ctx, req, func(lease *session.Record) (*farm.AuditRun, error) {
		return Measure(ctx, s.Runner, lease, agent.Audit, runRequest(req))
	})
}
