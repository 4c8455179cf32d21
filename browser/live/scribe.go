package live

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/interact"
	"slowlane/farm"
)

const (
	// nameWithin is how long a person's input waits while its element is named.
	nameWithin = 5 * time.Second
	// tapSlop is how far, in CSS pixels, a pointer may move and still click.
	tapSlop = 10
)

// scribe writes down one viewer's steering as steps. Only that viewer's reading goroutine uses it.
type scribe struct {
	driver Driver
	farm.LiveJourney
	// The pointer that is down: where it came down, and on what.
	from    *farm.Point
	pressed interact.Touched
	// sent is the last input that was passed on.
	sent *chrome.Pending
}

// write adds a step, or puts it in the place of the last one.
func (s *scribe) write(step farm.Step, replaces bool) {
	switch last := len(s.Steps) - 1; {
	case replaces && last >= 0:
		s.Steps[last] = step
	case len(s.Steps) < farm.MaxSteps:
		s.Steps = append(s.Steps, step)
	default:
		s.warn("A journey has at most %d steps, so later ones were left out.", farm.MaxSteps)
	}
}

func (s *scribe) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Warnings, text) {
		s.Warnings = append(s.Warnings, text)
	}
}

func (s *scribe) last() farm.Step {
	if len(s.Steps) == 0 {
		return farm.Step{}
	}
	return s.Steps[len(s.Steps)-1]
}

// note writes down an input, which it has send pass on. An element is named before it hears of the input, as it may then be gone.
func (s *scribe) note(ctx context.Context, tabID int, shown screen, in farm.LiveInput, send func() *chrome.Pending) {
	ctx, cancel := context.WithTimeout(ctx, nameWithin)
	defer cancel()
	switch {
	case in.Type == "text" || in.Type == "key" && in.Action == "down":
		s.noteKey(ctx, tabID, in, send)
		return
	case in.Type == "wheel" && in.DeltaY != 0:
		by, err := strconv.Atoi(string(s.last().Value))
		goesOn := s.last().Action == farm.ActionScroll && err == nil && (by > 0) == (in.DeltaY > 0)
		if !goesOn {
			by = 0
		}
		s.write(farm.Step{Action: farm.ActionScroll, Value: farm.StepValue(strconv.Itoa(by + int(math.Copysign(math.Ceil(math.Abs(in.DeltaY)), in.DeltaY))))}, goesOn)
	case len(in.Points) > 1:
		s.from = nil
		s.warn("A gesture of several fingers was left out.")
	case in.Type == "mouse" || in.Type == "touch":
		x, y := shown.at(append(in.Points, in.LivePoint)[0])
		s.notePointer(ctx, tabID, in, farm.Point{X: math.Round(x), Y: math.Round(y)})
	}
	s.sent = send()
}

// awaitSent waits until the page has taken the last input. A question would overtake it, and find the focus where it was.
func (s *scribe) awaitSent(ctx context.Context) {
	if s.sent != nil {
		_ = s.sent.Wait(ctx, nil) // An input that failed has moved nothing.
	}
}

func (s *scribe) notePointer(ctx context.Context, tabID int, in farm.LiveInput, at farm.Point) {
	if in.Action == "down" {
		s.from = &at
		s.awaitSent(ctx)
		s.pressed, _ = s.driver.Touched(ctx, tabID, &at) // Without a target, the step goes by the place.
	}
	if in.Action != "up" || s.from == nil {
		return
	}
	step := farm.Step{Action: farm.ActionClick, Target: s.pressed.Target}
	if step.Target == "" {
		step.At = s.from
	} else if s.pressed.Kind == interact.KindSurface {
		step.At = &farm.Point{X: math.Round(s.pressed.At.X), Y: math.Round(s.pressed.At.Y)}
	}
	held := modifierNames(in.Modifiers)
	if in.Button != "" && in.Button != "left" {
		held = append(held, in.Button)
	}
	step.Value = farm.StepValue(strings.Join(held, "+"))
	switch {
	case math.Hypot(at.X-s.from.X, at.Y-s.from.Y) > tapSlop:
		s.write(farm.Step{Action: map[string]string{"touch": farm.ActionSwipe, "mouse": farm.ActionDrag}[in.Type], At: s.from, To: &at}, false)
	case in.Clicks > 1:
		step.Action = farm.ActionDoubleClick
		s.write(step, true)
	default:
		s.write(step, false)
	}
	s.from = nil
}

func (s *scribe) noteKey(ctx context.Context, tabID int, in farm.LiveInput, send func() *chrome.Pending) {
	if slices.Contains([]string{"Shift", "Control", "Alt", "Meta", "AltGraph", "CapsLock"}, in.Key) {
		send()
		return
	}
	s.awaitSent(ctx)
	field, _ := s.driver.Touched(ctx, tabID, nil)
	s.sent = send()
	commands := []string{"Tab", "Escape", "Enter", "ArrowUp", "ArrowDown"}
	if field.Multiline {
		commands = commands[:2]
	} else if field.Kind == interact.KindSelect {
		commands = commands[:1]
	}
	action := map[string]string{interact.KindField: farm.ActionFill, interact.KindSelect: farm.ActionSelect}[field.Kind]
	if field.Kind == interact.KindSelect && field.Target != "" && in.Key == "Tab" { // While its list is open, only the key that closes that chooses.
		s.noteEntry(ctx, tabID, farm.Step{Action: action, Target: field.Target})
	}
	switch {
	case action != "" && field.Target != "" && !slices.Contains(commands, in.Key):
		s.noteEntry(ctx, tabID, farm.Step{Action: action, Target: field.Target})
	case slices.Contains(commands, in.Key) || action == "" && field.Target != "" && in.Type == "key":
		s.write(farm.Step{Action: farm.ActionPress, Value: farm.StepValue(strings.Join(append(modifierNames(in.Modifiers), keyName(in)), "+"))}, false)
	default: // It may be a password.
		s.warn("Some typing was left out, as its field could not be named.")
	}
}

// noteEntry writes down what a field holds once it has taken a key. One step stands for all the typing, and for the click before it.
func (s *scribe) noteEntry(ctx context.Context, tabID int, step farm.Step) {
	s.awaitSent(ctx)
	value, secret, err := s.driver.Entered(ctx, tabID, step.Target)
	if err != nil {
		s.warn("Some typing was left out, as its field could not be read.")
		return
	}
	last := s.last()
	step.Value = farm.StepValue(value)
	s.write(step, last.Target == step.Target && slices.Contains([]string{step.Action, farm.ActionClick, farm.ActionDoubleClick}, last.Action))
	if secret {
		s.warn("Step %d fills in a password, which was left out.", len(s.Steps))
	}
}

func modifierNames(bits int) (names []string) {
	for i, name := range []string{"Alt", "Control", "Meta", "Shift"} {
		if bits&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func keyName(in farm.LiveInput) string {
	return cmp.Or(map[string]string{" ": "Space"}[in.Key], in.Key)
}
