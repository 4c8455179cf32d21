// Package prove tests paired comparisons, recordings and experiments from outside, with real browsers.
package prove

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

// quick are conditions under which a run is short.
var quick = []string{"--network", "No Throttle", "--cpu-rate", "1"}

// The worker stands apart from the API, as on a cluster, and so reaches recordings only through that.
func TestProving(t *testing.T) {
	f := ft.API(t)
	f.Worker()
	t.Run("record and replay", func(t *testing.T) { testReplay(t, f) })
	t.Run("a HAR from Playwright", func(t *testing.T) { testPlaywrightHAR(t, f) })
	t.Run("the documented gate", func(t *testing.T) { testGate(t, f) })
	t.Run("an experiment", func(t *testing.T) { testExperiment(t, f) })
}

func want(t *testing.T, r ft.Result, code int, says ...string) ft.Result {
	t.Helper()
	for _, text := range append(says, "") {
		if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("want exit code %d and %q, got %d: %.3000s\n%s", code, text, r.Code, r.Stdout, r.Stderr)
		}
	}
	return r
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	ft.Must(t, json.Unmarshal([]byte(text), &v))
	return v
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	ft.Must(t, err)
	return string(data)
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	ft.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	return filepath.Join(dir, name)
}
