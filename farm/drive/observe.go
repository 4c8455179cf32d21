package drive

import (
	"cmp"
	"context"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/session"
)

// Observe answers one page of an observation. A file that it names is in the artifact store when it returns.
func (c *Controls) Observe(ctx context.Context, sessionID string, req farm.ObserveRequest) (*farm.Observation, error) {
	if err := cmp.Or(req.Check(), access.CallerOf(ctx).CheckObserve(req)); err != nil {
		return nil, err
	}
	reply, r, err := call(ctx, c, sessionID, agent.Observe, req)
	if r != nil {
		c.Sessions.WatchFiles(ctx, r)
	}
	if err != nil || reply.Artifact == nil && len(reply.Downloads) == 0 {
		return reply, err
	}
	if err := c.storeArtifact(ctx, r, reply); err != nil {
		return nil, err
	}
	for i := range reply.Downloads {
		c.linkDownload(ctx, &reply.Downloads[i])
	}
	return reply, nil
}

// storeArtifact collects a session's files, and describes that of reply as the store has it.
func (c *Controls) storeArtifact(ctx context.Context, r *session.Record, reply *farm.Observation) error {
	err := c.Sessions.CollectFiles(ctx, r)
	if err == nil && reply.Artifact != nil {
		*reply.Artifact, err = c.Files.Collected(ctx, *reply.Artifact)
	}
	return err
}

// linkDownload gives a completed download its URL, or says that the store did not keep it.
func (c *Controls) linkDownload(ctx context.Context, download *farm.Download) {
	if download.State != "completed" {
		return
	}
	stored, err := c.Files.Collected(ctx, farm.Artifact{ID: download.ArtifactID, Name: download.Name, Bytes: download.Bytes})
	if err != nil {
		download.State, download.ArtifactID, download.Error = "failed", "", "not in the store"
		return
	}
	download.ArtifactURL = stored.URL
}
