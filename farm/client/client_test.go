package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"slowlane/farm"
)

func TestAReplyThatBreaksOffIsNoInternalError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, `{"status": `)
	}))
	defer server.Close()
	c, err := New(server.URL, "")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Health(t.Context()); !farm.HasCode(err, "farm_unreachable") {
		t.Errorf("got %v", err)
	}
}
