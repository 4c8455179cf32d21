package farm

import "context"

// liveURLs are the links that steer and that only watch a session. A key is in
// the fragment, which browsers send to no server and put in no Referer.
func (s *Service) liveURLs(ctx context.Context, r *Record) (live, view string) {
	page := s.BaseURL(ctx) + "/live/" + r.ID + "#key="
	key, viewKey := r.Keys(ctx)
	if key != "" {
		live = page + key
	}
	return live, page + viewKey
}
