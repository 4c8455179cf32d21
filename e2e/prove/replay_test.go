package prove

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/farm"
	"slowlane/farm/recording"
	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/faultsite"
)

// serveApp serves a page that never asks for the same thing twice, and counts its connections.
func serveApp(t *testing.T) (url string, connections *atomic.Int64) {
	var polls atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "sid=Hush1234Hush1234")
		http.ServeFile(w, r, "testdata/app.html")
	})
	mux.HandleFunc("/poll", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "poll", polls.Add(1)) })
	mux.HandleFunc("/graphql", func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Query string }
		if _ = json.NewDecoder(r.Body).Decode(&asked); asked.Query == "orders" {
			time.Sleep(600 * time.Millisecond)
		}
		fmt.Fprint(w, "of-", asked.Query)
	})
	mux.HandleFunc("/live", func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			_ = conn.Write(r.Context(), websocket.MessageText, []byte("live"))
			_, _, _ = conn.Read(r.Context())
		}
	})
	server := httptest.NewUnstartedServer(mux)
	connections = &atomic.Int64{}
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL + "/", connections
}

// matchedAll counts exact and near matches as one: a replay's clock starts where the recording's did, so a time stamp
// may come out the same.
func matchedAll(r *farm.ReplayReport, requests int) bool {
	matched := r.Exact
	for _, near := range r.Near {
		matched += near.Count
	}
	return matched == requests && len(r.Missed) == 0
}

func testReplay(t *testing.T, f *ft.Farm) {
	page, connections := serveApp(t)
	dir, toOrders := ft.TempDir(t), `{action: click, target: "#orders", name: orders}`
	cli := func(args ...string) ft.Result { return f.CLI(slices.Concat(args, quick)...) }
	made := decode[recording.Recording](t, want(t, cli("record", page, "--steps", toOrders, "--out", filepath.Join(dir, "app.har"), "--json"), 0).Stdout)
	har, connected := read(t, dir, "app.har"), connections.Load()
	if strings.Contains(har, "Hush1234") || !strings.Contains(har, "of-orders") {
		t.Errorf("the HAR is %s", har)
	}

	// This one was recorded long ago.
	old := write(t, dir, "old.har", regexp.MustCompile(`"started_at":"[^"]+"`).ReplaceAllString(har, `"started_at":"2020-06-01T12:00:00Z"`))
	audit := decode[farm.Audit](t, want(t, cli("audit", page, "--replay", old, "--steps", toOrders, "--expect-text", "of-user of-cart poll1 poll2 live 2020 2020", "--json"), 0).Stdout)
	if r := audit.Report; r.Replay.Exact != 2 || len(r.Replay.Near) != 2 || len(r.Replay.Missed) != 0 || r.Journey[0].DurationMS < 600 {
		t.Errorf("the replay gave %+v and %v", r.Replay, r.Journey)
	}
	want(t, cli("audit", page, "--recording-id", made.ID, "--steps", `{action: click, target: "#returns"}`), 1, "broken_page", "no answer to POST "+page+"graphql")

	plan := write(t, dir, "plan.yaml", fmt.Sprintf("{urls: [%q], runs: 1, retries: 0, network: No Throttle, cpu_rate: 1, expect: {text: poll2}}", page))
	if swept := decode[results.Results](t, want(t, f.CLI("sweep", plan, "--replay", filepath.Join(dir, "app.har"), "--json"), 0).Stdout); !matchedAll(swept.Replay, 6) {
		t.Errorf("the sweep gave %+v", swept.Replay)
	}

	s := f.Lease(fmt.Sprintf(`{"url": %q, "recording_id": %q}`, page, made.ID))
	_, err := f.Steps(t.Context(), s.ID, farm.StepsRequest{Steps: []farm.Step{{Action: "wait", Value: "poll2"}, {Action: "click", Target: "#orders"}, {Action: "wait", Value: "of-orders"}}})
	ft.Must(t, err)
	if rules, err := f.Rules(t.Context(), s.ID); err != nil || !matchedAll(rules.Replay, 7) {
		t.Errorf("the session gave %+v and %v", rules, err)
	}
	_, err = f.Release(t.Context(), s.ID)
	ft.Must(t, err)
	if connections.Load() != connected {
		t.Errorf("the replays made %d connections to the site", connections.Load()-connected)
	}

	want(t, cli("audit", "http://localhost:1/", "--recording-id", made.ID), 2, "of another site")
	want(t, cli("audit", page, "--replay", write(t, dir, "cut.har", har[:len(har)/2])), 2, "cut.har", "truncated")
	if list := want(t, f.CLI("record", "list"), 0, made.ID).Stdout; strings.Count(list, "rec_") != 1 {
		t.Errorf("--replay has left recordings behind: %s", list)
	}
	want(t, f.CLI("record", "export", made.ID, filepath.Join(dir, "whole.har"), "--secrets"), 0)
	if !strings.Contains(read(t, dir, "whole.har"), "Hush1234") {
		t.Error("--secrets has none")
	}
}

func testPlaywrightHAR(t *testing.T, f *ft.Farm) {
	site, dir := faultsite.Serve(), ft.TempDir(t)
	page, har := site.URL+"/all/1/", filepath.Join(dir, "playwright.har")
	f.Node(nil, "../clients/save-har.js", f.URL()+"?token="+ft.Token, page, har)
	live := decode[farm.Audit](t, want(t, f.CLI(append([]string{"audit", page, "--json", "--out", dir}, quick...)...), 0).Stdout).Report
	site.Close()
	replayed := decode[farm.Audit](t, want(t, f.CLI(append([]string{"audit", page, "--replay", har, "--json"}, quick...)...), 0).Stdout).Report
	if kb := replayed.PageStats.TotalSizeKB / live.PageStats.TotalSizeKB; replayed.Replay.Exact != 5 || kb < 0.97 || kb > 1.03 || *replayed.Metric(farm.MetricFCP).Value < 250 {
		t.Errorf("it gave %+v, %+v and %+v", replayed.Replay, replayed.PageStats, replayed.Metrics)
	}
	want(t, f.CLI("audit", page, "--replay", filepath.Join(dir, "network.har")), 2, "no bodies")
}
