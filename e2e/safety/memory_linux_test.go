package safety

import (
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestALocalLeaseKeepsToItsMemory(t *testing.T) {
	f, site := ft.Up(t, "--driver", "local", "--lease-memory-mb", "700"), serve(t, map[string]string{"/": "<!doctype html><p>Plain"})
	s := open(t, f, site.URL)
	// The resident sizes of these processes add up to over the limit, as each counts all that they share.
	for range 10 {
		s.steps(`{"action": "tab_new", "value": %q}`, site.URL)
	}
	s.steps(`{"action": "eval", "value": "void (self.kept = new Uint8Array(150e6).fill(1))"}, {"action": "wait", "value": "1500"}, {"action": "eval", "value": "kept[0]"}`)

	const grow = `{"steps": [{"action": "eval", "value": "void (self.kept = new Uint8Array(1e9).fill(1))"}, {"action": "wait", "value": "3000"}, {"action": "eval", "value": "1"}]}`
	reply, err := f.Steps(t.Context(), s.id, decode[farm.StepsRequest](t, grow))
	if !farm.HasCode(err, "tab_crashed") && reply.Code != "tab_crashed" {
		t.Errorf("a page of 1 GB gave %v: %s", err, reply)
	}
	s.steps(`{"action": "reload"}, {"action": "tab_close"}, {"action": "eval", "value": "1"}`)
}
