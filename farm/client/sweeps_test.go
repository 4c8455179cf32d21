package client

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"slowlane/farm"
	"slowlane/farm/sweep"
)

func TestAwaitSweepDoesNotSpinOnAServerThatAnswersAtOnce(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"state": %q}`, map[bool]string{false: "running", true: "done"}[calls.Add(1) > 2])
	}))
	defer server.Close()
	c, err := New(server.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	began := time.Now()
	if s, err := c.AwaitSweep(t.Context(), "id", nil); err != nil || !s.Ended() || time.Since(began) < time.Second {
		t.Errorf("got %+v, %v after %s", s, err, time.Since(began))
	}
}

// hangingFarm answers its first call and no other.
type hangingFarm struct{ calls int }

func (h *hangingFarm) RoundTrip(r *http.Request) (*http.Response, error) {
	h.calls++
	if h.calls > 1 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"state": "running"}`))}, nil
}

func TestAwaitSweepReportsAFarmThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := NewWithTransport("http://127.0.0.1", "", &hangingFarm{})
		if err != nil {
			t.Fatal(err)
		}
		var told string
		_, err = c.AwaitSweep(t.Context(), "id", func(s sweep.Sweep) { told = s.Progress.Message })
		if told != NoAnswer || !farm.HasCode(err, "farm_unreachable") {
			t.Errorf("it told %q and gave %v", told, err)
		}
	})
}
