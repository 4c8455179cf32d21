package safety

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestSavedFilesFollowTheUmaskUnlessTheyHoldSecrets(t *testing.T) {
	s, f, dir := serve(t, shopPages), ft.Up(t), t.TempDir()
	run := func(args ...string) string {
		t.Helper()
		r := ft.Run(t, f.Env(), "sh", append([]string{"-c", `umask 022 && cd "$0" && exec "$@"`, dir, ft.Binary()}, args...)...)
		if r.Code != 0 {
			t.Fatalf("%q gave %+v", args, r)
		}
		return r.Stdout
	}
	// Windows PowerShell writes UTF-16.
	ft.Must(t, os.WriteFile(filepath.Join(dir, "headers.txt"), []byte("\xff\xfeX\x00-\x00A\x00:\x007\x00\r\x00\n\x00"), 0o600))
	run("audit", s.URL, "--network", "No Throttle", "--cpu-rate", "1", "--header", "@headers.txt", "--out", "audit")
	s.await(t, "X-A:[7]")

	id := f.Lease(fmt.Sprintf(`{"url": %q}`, s.URL)).ID
	run("session", "screenshot", id, "page.png")
	for name, secrets := range map[string]bool{"plain.har": false, "secret.har": true} {
		seen, err := f.Observe(t.Context(), id, "har", farm.ObserveOptions{Secrets: secrets})
		ft.Must(t, err)
		run("artifact", "get", seen.Artifact.ID, name)
	}
	var state farm.SavedState
	ft.Must(t, json.Unmarshal([]byte(run("state", "save", id, "--json")), &state))
	run("session", "screenshot", id, "state.json") // an export must not keep the mode of the file that it replaces
	run("state", "export", state.ID, "state.json")

	for name, want := range map[string]fs.FileMode{
		"audit/report.json": 0o644, "audit/report.html": 0o644, "page.png": 0o644, "plain.har": 0o644, "secret.har": 0o600, "state.json": 0o600,
	} {
		info, err := os.Stat(filepath.Join(dir, name))
		ft.Must(t, err)
		if info.Mode() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
}

func TestFollowingSaysWhenTheFarmDoesNotAnswer(t *testing.T) {
	for _, args := range [][]string{{"sweep", "attach", "sweep_a"}, {"audit", "http://shop.example/"}} {
		var isDown atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if isDown.Swap(true) {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, `{"audit_id": "a", "state": "running", "progress": {"done": 1, "total": 5, "message": "about 37s left"}}`)
		}))
		p := ft.Start(t, []string{"SLOWLANE_URL=" + server.URL}, ft.Binary(), args...)
		p.Await(`1/5 about 37s left\n1/5 the farm does not answer`)
		p.Kill()
		server.Close()
	}
}

func TestBadInputIsRefusedAtEachDoor(t *testing.T) {
	f := ft.API(t)
	if r := f.CLI("audit", "http://127.0.0.1/", "--header", "@"+os.DevNull); r.Code != 2 || !strings.Contains(r.Stderr, "is empty") {
		t.Errorf("an empty file of headers gave %+v", r)
	}
	vast := toolCall(1, "interact", `{"steps": [`+strings.Repeat("{},", farm.MaxValues)+"{}]}")
	if resp, body := f.Request(http.MethodPost, "/mcp", vast); resp.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("MCP over HTTP answered %s: %.200s", resp.Status, body)
	}
	if reply := startAgent(t, f.Env()...).ask(vast); !strings.Contains(reply, "too many values") {
		t.Errorf("MCP over stdio answered %.200s", reply)
	}
}
