package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"slowlane/farm"
	"slowlane/internal/farmtest"
)

func TestAgentFinishesRealTasksOnSlow4G(t *testing.T) {
	f := farmtest.Up(t, "--slots", "5", "--cpus", "64")
	var done []struct {
		Name, Network string
		Calls         int
		MS            float64
	}
	f.Node(&done, "clients/tasks/run.js", "sites", "Slow 4G") // it fails unless every task's outcome is right
	if len(done) != 5 {
		t.Fatalf("finished %+v", done)
	}
	for _, task := range done {
		// A page and then its scripts are two round trips at the least.
		if task.Network != "Slow 4G" || task.MS < 2*562.5 {
			t.Errorf("the task was not throttled: %+v", task)
		}
	}
}

func TestSteps(t *testing.T) {
	pages := http.NewServeMux()
	pages.Handle("/", http.FileServer(http.Dir("../browser/interact/testdata")))
	pages.HandleFunc("/download", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Disposition", `attachment; filename="prices.csv"`)
		fmt.Fprint(w, "tea,3")
	})
	site := httptest.NewServer(pages)
	defer site.Close()
	f := farmtest.Up(t)
	lease := func(page string) farm.Session { return f.Lease(fmt.Sprintf(`{"url": "%s/%s"}`, site.URL, page)) }
	post := func(t *testing.T, id, body string, status int, headers ...string) (reply farm.StepsReply) {
		t.Helper()
		resp, text := f.Request(http.MethodPost, "/v1/sessions/"+id+"/steps", body, headers...)
		if err := json.Unmarshal([]byte(text), &reply); err != nil || resp.StatusCode != status {
			t.Fatalf("%s: %d %s", body, resp.StatusCode, text)
		}
		return reply
	}
	count := func(t *testing.T, id string) any {
		return post(t, id, `{"steps": [{"action": "eval", "value": "n"}]}`, http.StatusOK).Results[0].Value
	}
	first, second := lease("dynamic.html").ID, lease("dialogs.html?load")

	t.Run("a retried call clicks once", func(t *testing.T) {
		const click = `{"steps": [{"action": "click", "target": "#add"}, {"action": "wait", "value": 300}]}`
		var retries sync.WaitGroup
		for range 3 {
			retries.Go(func() {
				if reply := post(t, first, click, http.StatusOK, "Idempotency-Key", "once"); !strings.Contains(reply.Snapshot, "Count 1") {
					t.Errorf("got %s", reply)
				}
			})
		}
		retries.Wait()
		post(t, first, `{"steps": [{"action": "click", "target": "#add"}, {"action": "clik"}]}`, http.StatusBadRequest)
		post(t, first, `{"steps": [{"action": "click", "target": "#add"}, {"action": "press", "value": "Entr"}]}`, http.StatusBadRequest)
		if n := count(t, first); n != 1.0 {
			t.Errorf("clicked %v times", n)
		}
	})

	t.Run("a failed step keeps what came before", func(t *testing.T) {
		request := farm.StepsRequest{Steps: []farm.Step{{Action: "click", Target: "#add"}, {Action: "click", Target: "e999"}}}
		reply, err := f.Steps(t.Context(), first, request)
		if !farm.HasCode(err, "stale_ref") || reply.FailedStep != 2 || len(reply.Results) != 1 || !strings.Contains(reply.Snapshot, "Count 2") {
			t.Errorf("got %+v, %v", reply, err)
		}
		post(t, first, `{"steps": [{"action": "click", "target": "button"}]}`, farm.StepFailed)
		if _, err := f.Steps(t.Context(), "ses_absent", request); !farm.HasCode(err, "session_not_found") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a dialog as the session opens waits for its answer", func(t *testing.T) {
		reply := post(t, second.ID, `{"steps": [{"action": "dialog", "value": "accept"}]}`, http.StatusOK)
		if text := reply.String(); !strings.Contains(second.Warning, "Stay?") || !strings.Contains(text, `"Welcome" accepted`) || !strings.Contains(text, "loaded true") {
			t.Errorf("warned %q, then:\n%s", second.Warning, text)
		}
	})

	t.Run("a download is uploaded by its id", func(t *testing.T) {
		got := post(t, first, `{"steps": [{"action": "click", "target": "link \"Download\""}, {"action": "wait", "value": 500}]}`, http.StatusOK)
		if len(got.Downloads) != 1 || got.Downloads[0].State != "completed" {
			t.Fatalf("got %s", got)
		}
		const upload = `{"steps": [{"action": "navigate", "value": "%s/drag.html"}, {"action": "upload", "target": "#many", "files": [{"artifact_id": %q}]},
			{"action": "eval", "value": "many.files[0].name + ' ' + await many.files[0].text()"}]}`
		post(t, first, fmt.Sprintf(upload, site.URL, "art_absent"), http.StatusNotFound)
		if n := count(t, first); n != 2.0 {
			t.Errorf("the refused call left the count at %v", n)
		}
		if got = post(t, first, fmt.Sprintf(upload, site.URL, got.Downloads[0].ArtifactID), http.StatusOK); got.Results[2].Value != "prices.csv tea,3" {
			t.Errorf("got %s", got)
		}
	})

	t.Run("errors are reported, and a flood of them is bounded", func(t *testing.T) {
		reply := post(t, second.ID, `{"steps": [{"action": "eval", "value": "for (let i = 0; i < 5000; i++) console.error('boom', i)"}, {"action": "click", "target": "#tell"}]}`, http.StatusOK)
		if text := reply.String(); len(reply.Errors) != 5 || !strings.Contains(text, "boom") || !strings.Contains(text, "after alert") || len(text) > 2000 {
			t.Errorf("got %.3000s", text)
		}
	})

	t.Run("conditions change while a dialog is open", func(t *testing.T) {
		post(t, second.ID, `{"steps": [{"action": "click", "target": "#sure"}]}`, http.StatusOK)
		if resp, text := f.Request(http.MethodPatch, "/v1/sessions/"+second.ID+"/emulation", `{"cpu_rate": 2, "device": "mobile"}`); resp.StatusCode != http.StatusOK {
			t.Errorf("got %s", text)
		}
	})

	t.Run("MCP", func(t *testing.T) { f.Node(nil, "clients/interact.js", site.URL) })
}
