package farm

import "context"

// AgentObserve takes an ObserveRequest and answers an Observation.
const AgentObserve = "/observe"

// Observe answers one page of an observation. A file that it names is in the
// artifact store when it returns.
func (s *Service) Observe(ctx context.Context, sessionID string, req ObserveRequest) (*Observation, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	if err := CallerOf(ctx).CheckObserve(req); err != nil {
		return nil, err
	}
	r, err := s.Ready(ctx, sessionID)
	if err != nil {
		return nil, err
	}
	s.WatchFiles(ctx, r)
	reply := new(Observation)
	if err := r.Agent.Call(ctx, AgentObserve, req, reply); err != nil {
		return nil, s.Explain(ctx, r, err)
	}
	if reply.Artifact == nil && len(reply.Downloads) == 0 {
		return reply, nil
	}
	if err := s.CollectFiles(ctx, r); err != nil {
		return nil, err
	}
	if reply.Artifact != nil {
		if *reply.Artifact, err = s.Collected(ctx, *reply.Artifact); err != nil {
			return nil, err
		}
	}
	for i, d := range reply.Downloads {
		if d.State != "completed" {
			continue
		}
		if _, err := s.Collected(ctx, Artifact{ID: d.ArtifactID, Name: d.Name, Bytes: d.Bytes}); err != nil {
			reply.Downloads[i].State, reply.Downloads[i].ArtifactID, reply.Downloads[i].Error = "failed", "", "not in the store"
		} else {
			reply.Downloads[i].ArtifactURL = s.ArtifactURL(ctx, d.ArtifactID)
		}
	}
	return reply, nil
}
