package main

import (
	"cmp"
	"context"
	"slices"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// withChromeThatStarts calls start with s.chrome set to each installed Chrome in turn, until one starts.
// A worker chooses once, so that all of its measurements are of one browser. A Chrome that the user
// named is never replaced. If none starts, the error is that of the first.
func (s *settings) withChromeThatStarts(ctx context.Context, start func() error) (first error) {
	installed := chrome.Installed()
	if s.driver != "local" || s.chrome != "" || len(installed) == 0 {
		return start()
	}
	for _, s.chrome = range installed {
		err := start()
		if err == nil || ctx.Err() != nil || !slices.Contains([]string{"chrome_failed", "sandbox_unavailable", "start_failed"}, farm.AsError(err).Code) {
			return err
		}
		s.logger().Warn("a Chrome does not start", "path", s.chrome, "error", err)
		first = cmp.Or(first, err)
	}
	return first
}
