package farm

import (
	"context"
	"encoding/json"
)

// StateStore holds saved login states.
type StateStore interface{}

// LoadState returns a saved state as the lease agent takes it.
func (s *Service) LoadState(context.Context, string) (json.RawMessage, error) {
	return nil, Invalid("this build cannot load saved states").WithHint("Leave state_id out.")
}

// beforeEnd runs while a session that is being released can still be called.
func (s *Service) beforeEnd(context.Context, *Record) {}

type fileWatches struct{}

// WatchFiles collects the files that a lease makes.
func (s *Service) WatchFiles(context.Context, *Record) {}
