// Package simtest gives the tests of use cases a whole farm in a few milliseconds: a real Redis, a real worker,
// and simulated browsers.
package simtest

import (
	"context"
	"log/slog"
	"testing"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/service"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
)

// Idle returns a farm with no worker, on which sessions stay queued. It ends with the test.
func Idle(t *testing.T) *simfarm.Node {
	t.Parallel()
	store, err := artifact.OpenDir(t.TempDir(), artifact.Limits{})
	ft.Must(t, err)
	config := service.Config{Artifacts: store, SecretKey: "the key of a test", Logger: slog.New(slog.DiscardHandler)}
	node, err := simfarm.Open(t.Context(), ft.StartRedis(t).URL, config)
	ft.Must(t, err)
	t.Cleanup(node.Close)
	return node
}

// Working is Idle with a worker of 2 cores. pages may be nil if nothing is measured.
func Working(t *testing.T, pages simfarm.Pages) *simfarm.Node {
	node := Idle(t)
	ft.Must(t, node.Work(t.Context(), "host", 2, pages))
	return node
}

// As returns the context of calls by an owner who has every grant.
func As(t *testing.T, owner string) context.Context {
	return access.WithCaller(t.Context(), access.Caller{Owner: owner})
}

// Refused fails the test unless err has this code.
func Refused(t *testing.T, err error, code string) {
	t.Helper()
	if !farm.HasCode(err, code) {
		t.Errorf("got %v, want an error with the code %s", err, code)
	}
}
