package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/internal/farmtest"
)

func TestSavedState(t *testing.T) {
	shop, f := serveObservedShop(t), farmtest.API(t)
	f.Worker()
	wantLoggedIn := func(stateID string) {
		t.Helper()
		s := openObserved(t, f, `{"url": "%s/account", "state_id": %q}`, shop.URL, stateID)
		got := s.steps(`{"action": "eval", "value": "[document.body.innerText, localStorage.token, sessionStorage.step].join()"}`).Results[0].Value
		if requests := s.observe("network_waterfall?query=document"); got != "Welcome back,local-secret,two" || requests.Total != 1 {
			t.Errorf("the page has %q after:\n%s", got, &requests)
		}
	}

	s := openObserved(t, f, `{"url": %q}`, shop.URL)
	s.steps(observedLogin)
	_, err := f.Emulate(t.Context(), s.ID, emulation.Change{Conditions: emulation.Conditions{Network: "Offline"}})
	farmtest.Must(t, err)
	saved, err := f.SaveState(t.Context(), s.ID, farm.SaveStateRequest{Name: "the shop"})
	farmtest.Must(t, err)
	if saved.Cookies != 1 || saved.Origins != 1 || len(saved.Warnings) > 0 {
		t.Errorf("saved %+v", saved)
	}
	_, err = f.Release(t.Context(), s.ID)
	farmtest.Must(t, err)
	wantLoggedIn(saved.ID)
	f.Node(nil, "clients/state-raw.js", openObserved(t, f, `{"url": %q}`, shop.URL).CDPURL)

	// Redis has logged every command that it was ever sent.
	logs, _ := filepath.Glob(filepath.Join(filepath.Dir(strings.TrimPrefix(f.Redis.URL, "unix://")), "appendonlydir", "*.aof"))
	var written []byte
	for _, log := range logs {
		data, err := os.ReadFile(log)
		farmtest.Must(t, err)
		written = append(written, data...)
	}
	const gzipMagic = "\x1f\x8b\x08\x00"
	if !bytes.Contains(written, []byte("the shop")) || bytes.Contains(written, []byte("-secret")) || bytes.Contains(written, []byte(gzipMagic)) {
		t.Error("Redis must hold the state's name, and its content neither plain nor merely compressed")
	}

	path := filepath.Join(t.TempDir(), "state.json")
	if r := f.CLI("state", "export", saved.ID, path); r.Code != 0 {
		t.Fatalf("%+v", r)
	}
	file, err := os.ReadFile(path)
	farmtest.Must(t, err)
	farmtest.Must(t, os.WriteFile(path, append([]byte("\ufeff"), bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n"))...), 0o600))
	var imported farm.SavedState
	farmtest.Must(t, json.Unmarshal([]byte(f.CLI("state", "import", path, "--json").Stdout), &imported))
	wantLoggedIn(imported.ID)

	farmtest.Must(t, f.DeleteState(t.Context(), saved.ID))
	if list, err := f.States(t.Context(), farm.PageRequest{}); err != nil || len(list.States) != 2 || list.States[0].ID != imported.ID {
		t.Errorf("after a delete the list is %+v, %v", list, err)
	}
	if _, err := f.Open(t.Context(), farm.OpenRequest{StateID: saved.ID}); !farm.HasCode(err, "state_not_found") {
		t.Errorf("opening with a deleted state: %v", err)
	}
	if resp, body := f.Request(http.MethodPost, "/v1/states", `{"cookies": [{"name": "a", "value": "1"}]}`); resp.StatusCode != http.StatusBadRequest || !strings.Contains(body, "domain is missing") {
		t.Errorf("a bad file gave %s %s", resp.Status, body)
	}
	refused, err := f.ImportState(t.Context(), farm.SaveStateRequest{}, strings.NewReader(`{"cookies": [{"name": "__Host-a", "value": "1", "domain": ".a.example"}]}`))
	farmtest.Must(t, err)
	if _, err := f.Open(t.Context(), farm.OpenRequest{StateID: refused.ID, WaitS: new(100.0)}); !farm.HasCode(err, "invalid_state") || !strings.Contains(err.Error(), "__Host-a") {
		t.Errorf("opening with a cookie that Chrome refuses: %v", err)
	}

	t.Run("under another key", func(t *testing.T) {
		other := farmtest.API(t, "--redis", f.Redis.URL, "--secret-key", "another key than the state was saved under")
		if _, err := other.ExportState(t.Context(), imported.ID); !farm.HasCode(err, "state_unreadable") {
			t.Errorf("the export gives %v", err)
		}
	})
}
