package farm

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"slowlane/farm/artifact"
)

// AgentFiles takes an AgentFilesRequest and answers the Artifacts that wait in
// the lease. Under it, GET and DELETE of /{id} read and remove one.
const AgentFiles = "/files"

// AgentFilesRequest asks for a lease's files, waiting up to WaitS for the first.
type AgentFilesRequest struct {
	WaitS float64 `json:"wait_s"`
}

// fileWatches holds the sessions whose files this replica waits for. Losing it
// loses nothing: the next call on a session starts its watch again.
type fileWatches struct {
	turns sync.Map // session id -> chan struct{}, held by whoever collects
}

// WatchFiles stores each file of a ready session as soon as it is made, such as
// a download that ends between calls. It returns at once.
func (s *Service) WatchFiles(ctx context.Context, r *Record) {
	if s.Artifacts == nil {
		return
	}
	if _, watched := s.files.turns.LoadOrStore(r.ID, make(chan struct{}, 1)); watched {
		return
	}
	s.Go(ctx, func(ctx context.Context) {
		defer s.files.turns.Delete(r.ID)
		for ctx.Err() == nil {
			var files []Artifact
			pollCtx, cancel := context.WithTimeout(ctx, 2*time.Minute)
			err := r.Agent.Call(pollCtx, AgentFiles, AgentFilesRequest{WaitS: 60}, &files)
			cancel()
			if err != nil {
				return // the lease has ended
			}
			if len(files) == 0 {
				continue
			}
			if err := s.CollectFiles(ctx, r); err != nil && Sleep(ctx, 5*time.Second) {
				s.Logger.Warn("a session's files were not stored", "session", r.ID, "error", err)
			}
		}
	})
}

// CollectFiles moves the files that wait in r's lease into the artifact store.
// One that is above the store's limit is dropped; Collected tells.
func (s *Service) CollectFiles(ctx context.Context, r *Record) error {
	// Taking turns only spares a second copy; the store would take both.
	if value, watched := s.files.turns.Load(r.ID); watched {
		turn := value.(chan struct{})
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	var files []Artifact
	if err := r.Agent.Call(ctx, AgentFiles, AgentFilesRequest{}, &files); err != nil {
		return s.Explain(ctx, r, err)
	}
	for _, file := range files {
		if err := s.collectFile(ctx, r, file); err != nil {
			return s.Explain(ctx, r, err)
		}
	}
	return nil
}

func (s *Service) collectFile(ctx context.Context, r *Record, file Artifact) error {
	if !artifact.ValidID(file.ID) {
		return errors.New("the lease agent named a file that is no artifact")
	}
	path := AgentFiles + "/" + file.ID
	resp, err := r.Agent.Do(ctx, http.MethodGet, path, nil, nil)
	if HasCode(err, "artifact_not_found") {
		return nil // another replica was first
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	// The file is its session's owner's, whoever asked for it.
	_, err = s.putArtifact(WithCaller(ctx, r.Caller), artifact.Meta{ID: file.ID, Kind: file.Kind, Name: file.Name, ContentType: file.ContentType, SessionID: r.ID}, resp.Body)
	if HasCode(err, "artifact_too_large") {
		s.Logger.Warn("a file is too large for the artifact store", "session", r.ID, "bytes", file.Bytes)
	} else if err != nil {
		return err
	}
	removed, err := r.Agent.Do(ctx, http.MethodDelete, path, nil, nil)
	if err != nil {
		return err
	}
	return removed.Body.Close()
}

// Collected describes a lease's file as the store has it after CollectFiles.
func (s *Service) Collected(ctx context.Context, file Artifact) (Artifact, error) {
	stored, content, err := s.OpenArtifact(ctx, file.ID)
	if HasCode(err, "artifact_not_found") {
		return stored, Errorf(http.StatusRequestEntityTooLarge, "artifact_too_large", "the artifact store did not keep %q of %d bytes", file.Name, file.Bytes).
			WithHint("Ask for less, or raise the farm's --artifact-max-mb.")
	} else if err != nil {
		return stored, err
	}
	return stored, content.Close()
}

// beforeEnd saves what a session that is being released still holds.
func (s *Service) beforeEnd(ctx context.Context, r *Record) {
	if s.Artifacts == nil {
		return
	}
	// A frozen lease must not hold up its release.
	listCtx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var files []Artifact
	if r.Agent.Call(listCtx, AgentFiles, AgentFilesRequest{}, &files) != nil || len(files) == 0 {
		return
	}
	ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := s.CollectFiles(ctx, r); err != nil {
		s.Logger.Warn("a session's last files were not stored", "session", r.ID, "error", err)
	}
}
