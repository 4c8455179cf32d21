package speculate

import (
	"testing"
	"time"

	"slowlane/browser/observe"
	"slowlane/farm"
)

func TestOnlyATimersWriteIsAnEcho(t *testing.T) {
	type write struct {
		at      float64
		body    string
		clicked bool
	}
	record := func(writes ...write) (h history) {
		h.document = observe.Request{StartedAt: time.Unix(1000, 0), LoadedMS: 500}
		for i, w := range writes {
			h.writes = append(h.writes, observe.Request{
				ID: i + 1, Method: "POST", URL: "https://shop.example/api", PostData: []byte(w.body), Gesture: w.clicked, Status: 200,
				StartedAt: h.document.StartedAt.Add(farm.Seconds(w.at)),
			})
		}
		return h
	}
	const read, readLater = `{"read": 1767225600000}`, `{"read": 1767225699000}`
	for name, c := range map[string]struct {
		parent, fresh history
		want          bool
	}{
		"the same timer":                   {record(write{60, read, false}), record(write{61, readLater, false}), true},
		"one that fell in a parent's step": {record(write{60, read, true}), record(write{60, readLater, false}), true},
		"one that falls in a step":         {record(write{60, read, false}), record(write{60, read, true}), true},
		"a step before the timer is due":   {record(write{60, read, false}), record(write{5, read, true}), false},
		"a write long after it":            {record(write{60, read, false}), record(write{90, read, false}), false},
		"a step after it has fired":        {record(write{60, read, false}), record(write{60, read, false}, write{62, read, true}), false},
		"a step with another id":           {record(write{60, read, false}), record(write{60, readLater, true}), false},
		"another operation":                {record(write{60, `{"item": 7}`, false}), record(write{60, `{"item": 8}`, false}), false},
		"the same click in both":           {record(write{60, read, true}), record(write{60, read, true}), false},
		"a heartbeat":                      {record(write{20, read, false}, write{40, read, false}), record(write{20, read, false}), false},
	} {
		if got := isEcho(c.parent, c.parent.writes[0], c.fresh, c.fresh.writes[len(c.fresh.writes)-1]); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
