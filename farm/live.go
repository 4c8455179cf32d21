package farm

import "context"

// liveURLs are the links that steer and that only watch a session.
func (s *Service) liveURLs(context.Context, *Record) (live, view string) { return "", "" }
