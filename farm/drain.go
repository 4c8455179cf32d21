package farm

import "net/http"

// Drain makes this process refuse new sessions, as it is about to stop.
func (s *Service) Drain() { s.draining.Store(true) }

// Performing reports whether a job runs here that no other process could take up.
func (s *Service) Performing() bool { return s.performing.Load() > 0 }

// Accepting fails with draining after Drain.
func (s *Service) Accepting() error {
	if s.draining.Load() {
		return Errorf(http.StatusServiceUnavailable, "draining", "this server is shutting down").WithHint("Try again: another replica, or its successor, will answer.")
	}
	return nil
}
