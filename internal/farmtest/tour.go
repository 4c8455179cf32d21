package farmtest

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Tour uses the farm's web page in a browser, along one part of e2e/clients/web. It has no time limit as a whole: it is long,
// and each of its waits has one.
func (f *Farm) Tour(t *testing.T, browser, part string) {
	tour := exec.CommandContext(t.Context(), "node", filepath.Join(Root(), "e2e/clients/web/tour.js"), browser, part)
	tour.Env, tour.Stderr = append(os.Environ(), f.Env()...), t.Output()
	report, err := tour.Output()
	Must(t, err)
	var stops []struct {
		Name   string
		Faults []string
	}
	Must(t, json.Unmarshal(report, &stops))
	if len(stops) == 0 {
		t.Error("the tour made no stop")
	}
	for _, stop := range stops {
		for _, fault := range stop.Faults {
			t.Errorf("%s: %s", stop.Name, fault)
		}
	}
}
