package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"slowlane/farm"
	"slowlane/farm/experiment"
	"slowlane/farm/recording"
)

const recordingsPath, experimentsPath = "/v1/recordings", "/v1/experiments"

// Record records a page and waits until that is done, as RunAudit does. DeleteRecording stops it.
func (c *Client) Record(ctx context.Context, req recording.Request, progress func(farm.Progress)) (recording.Recording, error) {
	req.WaitS = new(pollSeconds / 4)
	return runJob(ctx, c, recordingsPath, req, progress, func(r recording.Recording) standing { return standing{r.ID, r.Progress, r.Failure} })
}

// ImportRecording keeps a HAR with bodies, such as one from Chrome, Playwright or ExportRecording.
func (c *Client) ImportRecording(ctx context.Context, har io.Reader) (recording.Recording, error) {
	return postFile[recording.Recording](ctx, c, recordingsPath, struct{}{}, recording.HARType, har)
}

// Recording describes a recording.
func (c *Client) Recording(ctx context.Context, id string, query farm.AuditQuery) (recording.Recording, error) {
	return call[recording.Recording](ctx, c, http.MethodGet, recordingsPath+"/"+url.PathEscape(id), query)
}

// Recordings reads a page of recordings, newest first.
func (c *Client) Recordings(ctx context.Context, req farm.PageRequest) (recording.RecordingList, error) {
	return call[recording.RecordingList](ctx, c, http.MethodGet, recordingsPath, req)
}

// ExportRecording downloads a recording as a HAR with bodies. The caller closes it.
func (c *Client) ExportRecording(ctx context.Context, id string, req recording.ExportRequest) (io.ReadCloser, error) {
	query, _ := farm.EncodeQuery(req) // plain data
	return c.getFile(ctx, recordingsPath+"/"+url.PathEscape(id)+"/har"+query)
}

// DeleteRecording removes a recording, or stops one that is being made.
func (c *Client) DeleteRecording(ctx context.Context, id string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, recordingsPath+"/"+url.PathEscape(id), nil)
	return err
}

// StartExperiment begins an experiment. It may still be going on when req.WaitS has passed.
func (c *Client) StartExperiment(ctx context.Context, req experiment.Request) (experiment.Experiment, error) {
	return call[experiment.Experiment](ctx, c, http.MethodPost, experimentsPath, req)
}

// RunExperiment begins an experiment and waits until it is done, as RunAudit does.
func (c *Client) RunExperiment(ctx context.Context, req experiment.Request, progress func(farm.Progress)) (experiment.Experiment, error) {
	req.WaitS = new(pollSeconds / 4)
	return runJob(ctx, c, experimentsPath, req, progress, func(e experiment.Experiment) standing { return standing{e.ID, e.Progress, e.Failure} })
}

// Experiment reads an experiment. One that has failed is no error here: see its Failure.
func (c *Client) Experiment(ctx context.Context, id string, query farm.AuditQuery) (experiment.Experiment, error) {
	return call[experiment.Experiment](ctx, c, http.MethodGet, experimentsPath+"/"+url.PathEscape(id), query)
}

// Experiments reads a page of experiments, newest first.
func (c *Client) Experiments(ctx context.Context, req farm.PageRequest) (experiment.List, error) {
	return call[experiment.List](ctx, c, http.MethodGet, experimentsPath, req)
}

// CancelExperiment stops an experiment. One that has finished stays as it is.
func (c *Client) CancelExperiment(ctx context.Context, id string) (experiment.Experiment, error) {
	return call[experiment.Experiment](ctx, c, http.MethodDelete, experimentsPath+"/"+url.PathEscape(id), nil)
}
