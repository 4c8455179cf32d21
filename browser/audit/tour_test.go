package audit

import (
	"testing"
	"time"

	"slowlane/browser/observe"
)

func TestAStepsRequestIsToldFromThePollOfTheSameAddress(t *testing.T) {
	at := func(ms, lasts int, query string) *observe.Request {
		return &observe.Request{URL: "http://shop.test/orders?" + query, StartedAt: time.UnixMilli(int64(ms)), Start: 1, End: 1 + float64(lasts)/1000}
	}
	poll := []*observe.Request{at(0, 50, "page=1&t=0"), at(1000, 50, "page=1&t=1")}
	for name, c := range map[string]struct {
		poll []*observe.Request
		next *observe.Request
		want bool
	}{
		"in turn":      {poll, at(1990, 50, "page=1&t=2"), false},
		"early":        {poll, at(1300, 50, "page=1&t=2"), true},
		"another page": {poll, at(2000, 50, "page=2&t=2"), true},
		"a long poll":  {[]*observe.Request{at(0, 9990, "since=1"), at(10000, 100, "since=1")}, at(10110, 50, "since=2"), false},
	} {
		if got := outOfTurn(c.poll, c.next); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
