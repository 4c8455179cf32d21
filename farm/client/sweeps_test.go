package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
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
