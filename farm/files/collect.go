package files

import (
	"context"
	"errors"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/artifact"
	"slowlane/internal/wait"
)

// Lease is a ready session, in whose agent files wait until they are collected.
type Lease struct {
	SessionID string
	Agent     agent.Ref
	// Owner gets the files, whoever asked for them.
	Owner access.Caller
}

// Watch stores each file of a lease as soon as it is made, such as a download that ends between calls.
// It returns at once.
func (m *Manager) Watch(ctx context.Context, lease Lease) {
	if !m.Enabled() {
		return
	}
	if _, watched := m.watched.LoadOrStore(lease.SessionID, make(chan struct{}, 1)); watched {
		return
	}
	m.Background.Go(ctx, func(ctx context.Context) {
		defer m.watched.Delete(lease.SessionID)
		for ctx.Err() == nil {
			pollCtx, cancel := context.WithTimeout(ctx, 2*time.Minute)
			waiting, err := agent.Files.Call(pollCtx, lease.Agent, agent.FilesRequest{WaitS: 60})
			cancel()
			if err != nil {
				return // the lease has ended
			}
			if len(waiting) == 0 {
				continue
			}
			if err := m.Collect(ctx, lease); err != nil && wait.Sleep(ctx, 5*time.Second) {
				m.Logger.Warn("a session's files were not stored", "session", lease.SessionID, "error", err)
			}
		}
	})
}

// Collect moves the files that wait in a lease into the store. One that is above the store's limit is
// dropped; Collected tells.
func (m *Manager) Collect(ctx context.Context, lease Lease) error {
	// Taking turns only spares a second copy; the store would take both.
	if value, watched := m.watched.Load(lease.SessionID); watched {
		turn := value.(chan struct{})
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	waiting, err := agent.Files.Call(ctx, lease.Agent, agent.FilesRequest{})
	if err != nil {
		return err
	}
	for _, file := range waiting {
		if err := m.collectOne(ctx, lease, file); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) collectOne(ctx context.Context, lease Lease, file farm.Artifact) error {
	if !artifact.ValidID(file.ID) {
		return errors.New("the lease agent named a file that is no artifact")
	}
	content, err := lease.Agent.OpenFile(ctx, file.ID)
	if farm.HasCode(err, farm.CodeArtifactNotFound) {
		return nil // another replica was first
	} else if err != nil {
		return err
	}
	defer content.Close()
	meta := artifact.Meta{ID: file.ID, Kind: file.Kind, Name: file.Name, ContentType: file.ContentType, SessionID: lease.SessionID}
	_, err = m.Put(access.WithCaller(ctx, lease.Owner), meta, content)
	if farm.HasCode(err, farm.CodeArtifactTooLarge) {
		m.Logger.Warn("a file is too large for the artifact store", "session", lease.SessionID, "bytes", file.Bytes)
	} else if err != nil {
		return err
	}
	return lease.Agent.RemoveFile(ctx, file.ID)
}

// Collected describes a lease's file as the store has it after Collect.
func (m *Manager) Collected(ctx context.Context, file farm.Artifact) (farm.Artifact, error) {
	stored, content, err := m.Open(ctx, file.ID)
	if farm.HasCode(err, farm.CodeArtifactNotFound) {
		return stored, farm.Errorf(http.StatusRequestEntityTooLarge, farm.CodeArtifactTooLarge, "the artifact store did not keep %q of %d bytes", file.Name, file.Bytes).
			WithHint("Ask for less, or raise the farm's --artifact-max-mb.")
	} else if err != nil {
		return stored, err
	}
	return stored, content.Close()
}

// CollectLast is Collect for a lease that is being released, which a frozen agent must not hold up.
func (m *Manager) CollectLast(ctx context.Context, lease Lease) {
	if !m.Enabled() {
		return
	}
	listCtx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	waiting, err := agent.Files.Call(listCtx, lease.Agent, agent.FilesRequest{})
	if err != nil || len(waiting) == 0 {
		return
	}
	ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := m.Collect(ctx, lease); err != nil {
		m.Logger.Warn("a session's last files were not stored", "session", lease.SessionID, "error", err)
	}
}
