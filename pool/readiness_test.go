package pool

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	"slowlane/farm"
)

// described is a Driver that can only be asked whether its back end answers.
type described struct {
	Driver
	err error
}

func (d described) Describe(context.Context) (Place, error) { return Place{}, d.err }

func TestAWorkerIsReadyUnlessItCannotStartBrowsers(t *testing.T) {
	failure := func(code, message string) *farm.Error {
		return farm.Errorf(http.StatusServiceUnavailable, code, "%s", message)
	}
	for _, c := range []struct {
		backEnd, launch error
		want            string
	}{
		{nil, nil, "<nil>"},
		{failure("docker_unavailable", "Docker cannot be used: nothing at 127.0.0.1:2375"), nil, "Docker cannot be used"},
		{nil, failure("chrome_failed", "chromium exited as it started: /home/ann is full"), "chromium exited as it started"},
		{nil, &Delay{NoRoom: true, Reason: failure("unschedulable", "no node can take a browser")}, "<nil>"},
	} {
		w := &Worker{Config: Config{Driver: described{err: c.backEnd}}, log: slog.New(slog.DiscardHandler), browsers: &browsers{}}
		w.browsers.complain(c.launch)
		if got := fmt.Sprint(w.Ready(t.Context())); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
