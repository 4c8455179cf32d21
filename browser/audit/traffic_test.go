package audit

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"pgregory.net/rapid"

	"slowlane/browser/observe"
	"slowlane/farm"
)

func TestARepeatedRequestIsWaitedForUntilItHasLongChangedNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hold, answered := rapid.Float64Range(0.1, 9).Draw(t, "seconds"), rapid.IntRange(0, 30).Draw(t, "answers")
		changed := rapid.IntRange(-1, answered-1).Draw(t, "the last answer that changed the page")
		began := time.Unix(1e9, 0)
		at := func(turn float64) time.Time { return began.Add(farm.Seconds(turn * hold)) }
		var requests []observe.Request
		for i := range answered + 1 {
			q := observe.Request{ID: i, URL: fmt.Sprintf("http://a/poll?since=%d&%v", i, hold*float64(i)), Method: "GET", Type: network.ResourceTypeFetch, FrameID: "F", Start: 1, StartedAt: at(float64(i))}
			if i < answered {
				q.Status, q.End = 200, 1+hold
			}
			requests = append(requests, q)
		}
		now, w := at(float64(answered)+0.5), newTrafficWatch(Options{URL: "http://a/", Timeout: time.Minute}, "F", quietWindow)
		var changes []float64
		calm := now.Sub(began)
		if changed >= 0 {
			calm = now.Sub(at(float64(changed + 1)))
			changes = []float64{float64(calm.Milliseconds())}
		}
		w.noteChanges(changes, now)
		switch busy, idle := w.sum(requests, now).busy(), answered-changed-1; {
		case !busy && (idle < 2 || calm < 2*quietWindow):
			t.Fatalf("it is not waited for after %d answers in %v", idle, calm)
		case busy && idle > 3 && calm > 3*quietWindow:
			t.Fatalf("it is still waited for after %d answers in %v", idle, calm)
		}
	})
}
