// Package progress carries the news of long work to whoever waits for it.
package progress

import (
	"context"

	"slowlane/farm"
)

type progressKey struct{}

// With makes Report under ctx call report.
func With(ctx context.Context, report func(farm.Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// Report tells whoever waits for the work under ctx how far it has come.
func Report(ctx context.Context, p farm.Progress) {
	if report, ok := ctx.Value(progressKey{}).(func(farm.Progress)); ok {
		report(p)
	}
}

// Heard reports whether anyone listens under ctx, for news that is costly to find out.
func Heard(ctx context.Context) bool { return ctx.Value(progressKey{}) != nil }
