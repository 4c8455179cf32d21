package proof

import (
	"errors"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
)

func TestJudge(t *testing.T) {
	for name, c := range map[string]struct {
		cpu, queue, pace, neighbours, steal float64
		cause                               string // "" is ok
	}{
		"idle":                               {pace: 1, neighbours: 2},
		"a load behind Chrome's own work":    {cpu: 0.5, queue: 0.3, pace: 1, neighbours: 0.1},
		"the same wait behind neighbours":    {cpu: 0.5, queue: 0.3, pace: 1, neighbours: 1, cause: "other processes used 1.0 of 2 cores"},
		"neighbours that are not in my way":  {cpu: 2, queue: 0.1, pace: 1, neighbours: 1},
		"a few milliseconds":                 {cpu: 0.01, queue: 0.03, pace: 1, neighbours: 2},
		"waiting that pays debt":             {cpu: 1, queue: 2.9, pace: 4, neighbours: 1.7},
		"waiting beyond the debt":            {cpu: 1, queue: 5, pace: 4, neighbours: 1.8, cause: "other processes"},
		"too many spinning renderers":        {cpu: 2, queue: 4, pace: 1, cause: "needs more cores"},
		"a little steal beside its own work": {cpu: 1, queue: 0.2, pace: 1, steal: 0.15},
		"steal time":                         {cpu: 1, pace: 1, steal: 0.5, cause: "the hypervisor took 33%"},
	} {
		u := usage{hostBusy: 1, hostSteal: c.steal}
		u.addThread(c.cpu, c.queue, c.pace)
		u.neighbours = c.neighbours * (u.due + u.lost)
		f := judge(u, time.Second, 2)
		if f.Contended() != (c.cause != "") || !strings.Contains(f.Reason, c.cause) {
			t.Errorf("%s: %s (%s), want the cause %q", name, f.Status, f.Reason, c.cause)
		}
	}
}

func TestWorstFidelityPrefersTheVerdictThenTheLoss(t *testing.T) {
	of := func(status string, lost float64) farm.Fidelity {
		return farm.Fidelity{Status: status, Evidence: &farm.FidelityEvidence{LostPercent: lost}}
	}
	got := farm.WorstFidelity(of("ok", 45), of("contended", 25), farm.Fidelity{Status: "ok"}, of("contended", 30), of("ok", 48))
	if !got.Contended() || got.Evidence.LostPercent != 30 {
		t.Errorf("got %s with %v%% lost", got.Status, got.Evidence.LostPercent)
	}
}

func TestWhatIsNotWatchedIsUnknown(t *testing.T) {
	f := (&Monitor{unavailable: errors.New("there is no /proc")}).Since(time.Now())
	if worst := farm.WorstFidelity(farm.Fidelity{Status: farm.FidelityOK}, f); worst.Status != farm.FidelityUnknown || !strings.Contains(worst.Reason, "no /proc") {
		t.Errorf("got %+v", worst)
	}
}

func TestHistoryStaysBoundedAndKeepsBothEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var history []mark
		n := rapid.IntRange(1, 20*maxHistory).Draw(t, "samples")
		for i := range n {
			history = thin(append(history, mark{usage: usage{cpu: float64(i)}}))
		}
		recent := min(n, maxHistory/2)
		if len(history) >= maxHistory || history[0].cpu != 0 || history[len(history)-recent].cpu != float64(n-recent) {
			t.Fatalf("%d marks, from %v; the last %d start at %v", len(history), history[0].cpu, recent, history[len(history)-recent].cpu)
		}
	})
}
