package pool

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/agent"
	ft "slowlane/internal/farmtest"
)

// emptied is a driver whose agents have all died.
type emptied struct{ Driver }

func (emptied) List(context.Context) ([]Found, error) { return nil, nil }

func TestAnAgentThatDiedAsItStartedIsSoonGivenUp(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"its address is slow to fail": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"another has its address": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"error": "unauthorized", "message": "wrong secret"}`, http.StatusUnauthorized)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, giveUp := context.WithTimeout(t.Context(), ft.Patience)
			defer giveUp()
			var tries atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(lookEvery)
				if tries.Add(1) > 3 {
					giveUp()
				}
				answer(w, r)
			}))
			defer server.Close()
			_, err := AwaitAgent(ctx, emptied{}, agent.Ref{ID: "agt_dead", Addr: server.Listener.Addr().String()})
			if !farm.HasCode(err, "start_failed") {
				t.Errorf("after %d tries it gave %v, want start_failed", tries.Load(), err)
			}
		})
	}
}
