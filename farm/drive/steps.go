package drive

import (
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"slices"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/job"
	"slowlane/farm/session"
)

// Steps runs steps in a session. A step that fails is reported in the reply.
func (c *Controls) Steps(ctx context.Context, sessionID string, req farm.StepsRequest) (farm.StepsReply, error) {
	if err := cmp.Or(req.Validate(), access.CallerOf(ctx).CheckSteps(req.Steps)); err != nil {
		return farm.StepsReply{}, err
	}
	return job.Once(ctx, c.Jobs, sessionID, req.RequestKey, req, func(ctx context.Context) (reply farm.StepsReply, err error) {
		r, err := c.Sessions.Ready(ctx, sessionID) // before any file is read for it
		if err != nil {
			return reply, err
		}
		whole, hold := req, access.NewHold(ctx)
		defer hold.Release()
		if whole.Steps, err = c.withArtifacts(ctx, hold, req.Steps); err != nil {
			return reply, err
		}
		if err := c.Sessions.SupplyMaps(ctx, r, req.SourceMaps); err != nil {
			return reply, err
		}
		route := agent.Steps
		if req.Profile || req.Trace {
			route = agent.Profile
		}
		if reply, err = session.Call(ctx, c.Sessions, r, route, whole); err != nil {
			return reply, err
		}
		if reply.Trace != nil && c.Sessions.CollectFiles(ctx, r) == nil {
			reply.Trace.URL = c.Files.Address.ArtifactURL(ctx, reply.Trace.ID)
		} else if reply.Trace != nil {
			reply.Notes = append(reply.Notes, "the trace is not stored yet; list the session's artifacts")
		}
		c.storeDownloads(ctx, r, &reply)
		for i, download := range reply.Downloads {
			if download.State == "completed" {
				reply.Downloads[i].ArtifactURL = c.Files.Address.ArtifactURL(ctx, download.ArtifactID)
			}
		}
		return reply, nil
	})
}

// storeDownloads stores what steps have downloaded, and watches for what they still may.
func (c *Controls) storeDownloads(ctx context.Context, r *session.Record, reply *farm.StepsReply) {
	c.Sessions.WatchFiles(ctx, r)
	if len(reply.Downloads) > 0 && c.Sessions.CollectFiles(ctx, r) != nil {
		reply.Notes = append(reply.Notes, "a download is not stored yet; observe downloads")
	}
}

// withArtifacts returns a copy of steps whose files hold their content, as the
// lease agent cannot reach the artifact store.
func (c *Controls) withArtifacts(ctx context.Context, hold *access.Hold, steps []farm.Step) ([]farm.Step, error) {
	steps, room := slices.Clone(steps), int64(farm.MaxUploadBytes)
	for i := range steps {
		steps[i].Files = slices.Clone(steps[i].Files)
		for j, f := range steps[i].Files {
			if f.ArtifactID != "" {
				var err error
				if f, err = c.readUpload(ctx, hold, f, room); err != nil {
					return nil, farm.StepError(i, steps[i].Action, err)
				}
			}
			steps[i].Files[j], room = f, room-int64(len(f.Text)+len(f.Base64))
		}
	}
	return steps, nil
}

func (c *Controls) readUpload(ctx context.Context, hold *access.Hold, f farm.UploadFile, room int64) (farm.UploadFile, error) {
	file, content, err := c.Files.Open(ctx, f.ArtifactID)
	if err != nil {
		return f, err
	}
	defer content.Close()
	if file.Bytes > room {
		return f, farm.ErrUploadTooLarge
	}
	if err := hold.Add(base64.StdEncoding.EncodedLen(int(file.Bytes))); err != nil { // as if it had come in the body
		return f, err
	}
	data, err := io.ReadAll(content)
	return farm.UploadFile{Name: cmp.Or(f.Name, file.Name), Base64: data}, err
}
