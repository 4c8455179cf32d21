package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"slowlane/internal/farmtest"
)

func TestLinkThroughTheFarm(t *testing.T) {
	const size = 200_000
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			_, _ = w.Write(make([]byte, size))
		} else {
			_, _ = io.WriteString(w, "<!doctype html><title>Link</title>")
		}
	}))
	defer site.Close()
	f := farmtest.Up(t)
	s := f.Lease(`{"network": "wpt-3g", "network_engine": "link"}`)
	if n := s.Emulation.Network; n.Engine != "link" || n.DownloadKbps != 1600 || n.UploadKbps != 768 || n.LatencyMs != 300 {
		t.Errorf("in force: %+v", n)
	}

	// Two tabs in two browser contexts share 200 kB/s, so they need 2 s and a round trip.
	var got struct {
		Bytes []int
		Ms    float64
	}
	f.Node(&got, "clients/link.js", s.CDPURL, site.URL)
	if !slices.Equal(got.Bytes, []int{size, size, size}) || got.Ms < 2300 {
		t.Errorf("got %+v, want %d bytes three times, and at least 2300 ms for the first two", got, size)
	}

	resp, reply := f.Request(http.MethodPatch, "/v1/sessions/"+s.ID+"/emulation", `{"tab_id": 1, "network": "Fast 4G"}`)
	if resp.StatusCode != http.StatusBadRequest || !strings.Contains(reply, "whole lease") {
		t.Errorf("a link for one tab: %d %s", resp.StatusCode, reply)
	}
}
