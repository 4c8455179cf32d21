package live

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/farm"
)

// drawnPage has a button on its left, a canvas on its right, and a field that has the focus.
type drawnPage struct {
	Driver
	field interact.Touched
}

func (p drawnPage) Touched(_ context.Context, _ int, at *farm.Point) (interact.Touched, error) {
	switch {
	case at == nil:
		return p.field, nil
	case at.X < 50:
		return interact.Touched{Target: "#buy"}, nil
	}
	return interact.Touched{Target: "canvas", Kind: interact.KindSurface, At: farm.Point{X: at.X - 50, Y: at.Y}}, nil
}

func (drawnPage) Entered(context.Context, int, string) (string, bool, error) {
	return "tea", false, nil
}

// written gives what a scribe makes of inputs, and how many of them it passed on.
func written(field interact.Touched, inputs []farm.LiveInput) (journey farm.LiveJourney, sent int) {
	s := &scribe{driver: drawnPage{field: field}}
	ended, end := context.WithCancel(context.Background())
	end() // Nothing here answers, so nothing is waited for.
	for _, in := range inputs {
		s.note(ended, 1, screen{Width: 100, Height: 100}, in, func() *chrome.Pending { sent++; return &chrome.Pending{} })
	}
	return s.LiveJourney, sent
}

func mouse(action string, x float64, clicks int) farm.LiveInput {
	return farm.LiveInput{Type: "mouse", Action: action, LivePoint: farm.LivePoint{X: x, Y: 0.5}, Clicks: clicks}
}

func key(name string) farm.LiveInput { return farm.LiveInput{Type: "key", Action: "down", Key: name} }

func wheel(by float64) farm.LiveInput { return farm.LiveInput{Type: "wheel", DeltaY: by} }

func TestSteeringBecomesSteps(t *testing.T) {
	named := interact.Touched{Target: "#q", Kind: interact.KindField}
	for want, inputs := range map[string][]farm.LiveInput{
		`[{"action":"dblclick","target":"#buy"}]`:                              {mouse("down", 0.1, 1), mouse("up", 0.1, 1), mouse("down", 0.1, 2), mouse("up", 0.1, 2)},
		`[{"action":"click","target":"canvas","at":{"x":20,"y":50}}]`:          {mouse("down", 0.7, 1), mouse("move", 0.71, 0), mouse("up", 0.72, 1)},
		`[{"action":"drag","at":{"x":10,"y":50},"to":{"x":90,"y":50}}]`:        {mouse("down", 0.1, 1), mouse("up", 0.9, 1)},
		`[{"action":"scroll","value":"150"},{"action":"scroll","value":"-1"}]`: {wheel(100), wheel(50), wheel(-0.5)},

		`[{"action":"fill","target":"#q","value":"tea"},{"action":"press","value":"Enter"}]`: {key("Shift"), key("t"), key("e"), key("Backspace"), key("Enter")},
	} {
		journey, _ := written(named, inputs)
		if got, _ := json.Marshal(journey.Steps); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if journey, _ := written(interact.Touched{Kind: interact.KindField}, []farm.LiveInput{key("p"), key("w")}); len(journey.Steps) > 0 || len(journey.Warnings) != 1 {
		t.Errorf("keys in a field with no name gave %+v", journey)
	}
}

// hastyPage answers as it was before the last input. One who has waited for that input has run out of time.
type hastyPage struct{ drawnPage }

func (p hastyPage) Touched(ctx context.Context, _ int, _ *farm.Point) (interact.Touched, error) {
	if ctx.Err() != nil {
		return interact.Touched{}, ctx.Err()
	}
	return p.field, nil
}

func TestAKeyIsNotPutInTheFieldThatATabIsLeaving(t *testing.T) {
	s := &scribe{driver: hastyPage{drawnPage{field: interact.Touched{Target: "#left", Kind: interact.KindField}}}}
	for _, name := range []string{"Tab", "x"} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		s.note(ctx, 1, screen{}, key(name), func() *chrome.Pending { return &chrome.Pending{} }) // The page never takes it.
		cancel()
	}
	if len(s.Steps) != 1 || s.Steps[0].Action != farm.ActionPress {
		t.Errorf("got %+v", s.Steps)
	}
}

func TestAnySteeringIsPassedOnAndGivesAValidJourney(t *testing.T) {
	all := []farm.LiveInput{
		mouse("down", 0.1, 1), mouse("up", 0.1, 2), mouse("up", 0.8, 1), mouse("down", 0.8, 1), key("a"), key(" "), key("Tab"), wheel(30), wheel(-30), {Type: "text", Text: new("x")},
		{Type: "touch", Action: "down", Points: []farm.LivePoint{{X: 0.2}}}, {Type: "touch", Action: "up", Points: []farm.LivePoint{{X: 0.9}}}, {Type: "touch", Action: "down", Points: []farm.LivePoint{{}, {ID: 1}}},
	}
	rapid.Check(t, func(t *rapid.T) {
		field := interact.Touched{Target: "#q", Kind: rapid.SampledFrom([]string{"", interact.KindField, interact.KindSelect}).Draw(t, "kind")}
		inputs := rapid.SliceOfN(rapid.SampledFrom(all), 0, 300).Draw(t, "inputs")
		journey, sent := written(field, inputs)
		if err := farm.CheckJourney(journey.Steps); err != nil || sent != len(inputs) {
			t.Fatalf("%d of %d inputs were passed on, and %+v gave %v", sent, len(inputs), journey.Steps, err)
		}
	})
}
