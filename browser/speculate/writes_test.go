package speculate

import (
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/browser/observe"
	"slowlane/farm"
)

func TestACommitWaitsForTimersButNotForStepsOrHeartbeats(t *testing.T) {
	began := time.Now().Add(-time.Hour)
	at := func(s float64) time.Time { return began.Add(farm.Seconds(s)) }
	var document observe.Request
	document.StartedAt, document.LoadedMS, document.Navigation = began, 500, true
	var writes []observe.Request
	for url, s := range map[string]float64{
		"/view": 0.2, "/read": 6, "/cart": 10.5, "/beat?n=1": 7, "/beat?n=2": 14, "/stats": 8, "/survey": 60, "/view?again": 9, "/slow": 25,
	} {
		var q observe.Request
		q.Method, q.URL, q.StartedAt = "POST", url, at(s)
		writes = append(writes, q)
	}
	actions := []farm.Action{{Action: "navigate", Time: at(-0.1)}, {Action: "scroll", Time: at(1)}, {Action: "wait", Time: at(5)}, {Action: "click", Time: at(10)},
		{Action: "click", Time: at(20), Took: 6 * time.Second}}

	awaited := sortWrites(document, writes, actions).awaited(func(url string) bool { return url == "/stats" })
	slices.SortFunc(awaited, func(a, b earlierWrite) int { return strings.Compare(a.url, b.url) })
	if want := []earlierWrite{{"POST", "/read", 6 * time.Second}, {"POST", "/view", 200 * time.Millisecond}, {"POST", "/view?again", 9 * time.Second}}; !slices.Equal(awaited, want) {
		t.Errorf("it waits for %v, want %v", awaited, want)
	}
}
