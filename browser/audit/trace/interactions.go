package trace

import (
	"bytes"
	"io"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
)

// InteractionCategories are the trace categories that Interactions needs.
var InteractionCategories = []string{"devtools.timeline"}

// Interactions returns how long each click, tap and key press in a trace took to show on screen, in
// any frame or document, longest first.
func Interactions(r io.Reader) ([]float64, error) {
	type interaction struct{ process, id int64 }
	longest := map[interaction]float64{} // one interaction is several events
	_, err := scan(r, Options{}, func(raw []byte) {
		var e struct {
			Name    string `json:"name"`
			Process int64  `json:"pid"`
			Args    struct {
				Data struct {
					ID       int64   `json:"interactionId"`
					Duration float64 `json:"duration"`
				} `json:"data"`
			} `json:"args"`
		}
		if bytes.Contains(raw, []byte(`"EventTiming"`)) && json.Unmarshal(raw, &e, lenient) == nil && e.Name == "EventTiming" && e.Args.Data.ID != 0 {
			key := interaction{e.Process, e.Args.Data.ID}
			longest[key] = max(longest[key], e.Args.Data.Duration)
		}
	})
	durations := slices.Sorted(maps.Values(longest))
	slices.Reverse(durations)
	return durations, err
}

// INP picks the interaction that stands for all: the worst, forgiving one in every 50.
func INP(longestFirst []float64) float64 { return longestFirst[len(longestFirst)/50] }
