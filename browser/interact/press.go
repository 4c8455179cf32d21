package interact

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"strconv"
	"time"

	"github.com/chromedp/cdproto/dom"

	"slowlane/browser/chrome"
	"slowlane/browser/interact/outline"
	"slowlane/farm"
	"slowlane/internal/wait"
)

// longPress is how long a long press lasts by default. Phones and pages want 500 to 700 ms.
const longPress = 800 * time.Millisecond

// toTop maps a point in a frame's viewport to the tab's, and returns the top frame too.
func (o *op) toTop(ctx context.Context, f *frame, p point, mustBeFree bool) (point, *frame, error) {
	for ; f.parent != nil; f = f.parent {
		owner, err := o.owner(ctx, f)
		if err == nil {
			err = o.call(ctx, f.parent, &p, "fromFrame", owner, p.X, p.Y, mustBeFree)
		}
		if err != nil {
			return p, nil, err
		}
	}
	return p, f, nil
}

// spot is where a step acts.
type spot struct {
	// point is in the tab's viewport, and inner in that of the element's frame.
	point
	inner point
	// element is nil for a position in the viewport.
	element *handle
}

// aim scrolls an element into view and finds where it takes the pointer: at a position in it, or with nil anywhere.
func (o *op) aim(ctx context.Context, h *handle, at *point, mustBeEnabled bool, attempt int) (s spot, err error) {
	s.element = h
	if at != nil { // Only Chrome can bring one point into view through all frames, and pan a page that is zoomed.
		_ = chrome.Do(ctx, h.frame.target, dom.ScrollIntoViewIfNeeded, dom.ScrollIntoViewIfNeededParams{ // aim says what is wrong with it
			ObjectID: h.object.ID, Rect: &dom.Rect{X: at.X, Y: at.Y, Width: 1, Height: 1},
		})
	}
	if err := o.call(ctx, h.frame, &s.inner, "aim", h, at, mustBeEnabled, attempt); err != nil {
		return s, err
	}
	s.point, _, err = o.toTop(ctx, h.frame, s.inner, true)
	return s, err
}

// viewport returns the size of what the tab shows, at 0,0.
func (o *op) viewport(ctx context.Context) (view rect, err error) {
	top, err := o.top(ctx)
	if err == nil {
		err = o.call(ctx, top, &view, "viewport")
	}
	return rect{Width: view.Width, Height: view.Height}, err
}

// checkInside refuses a given position, which lies at p, if the pointer cannot go there.
func checkInside(given, p point, view rect) error {
	if p.X >= 0 && p.Y >= 0 && p.X < view.Width && p.Y < view.Height {
		return nil
	}
	return failure(farm.CodeOutOfBounds, "%.0f,%.0f is outside the viewport, which is %.0f by %.0f CSS pixels", given.X, given.Y, view.Width, view.Height).
		WithHint("Scroll first. A screenshot says how its pixels map to positions.")
}

// aimed calls try with the spot that the step names, again while its target is not ready. With neither a target
// nor at, that is the middle of the viewport.
func (s *step) aimed(ctx context.Context, at *point, mustBeEnabled bool, try func(spot) error) error {
	if s.Target != "" {
		return s.on(ctx, func(h *handle, attempt int) error {
			place, err := s.aim(ctx, h, at, mustBeEnabled, attempt)
			if err != nil {
				return err
			}
			return try(place)
		})
	}
	s.startLap(ctx, nil)
	view, err := s.viewport(ctx)
	if err != nil {
		return err
	}
	place := spot{point: *cmp.Or(at, new(view.centre()))}
	if err := checkInside(place.point, place.point, view); err != nil {
		return err
	}
	return try(place)
}

// What a press is for.
const (
	pressClicks = "click"
	pressHolds  = "hold"
	pressDrags  = "drag"
)

// strike runs a gesture that begins with a press at a spot, and makes sure that it was the spot's element which
// got it. A press that would land elsewhere is kept from the page, and gives a problem that allows another try.
// No other error does, as the page may have had the press.
func (s *step) strike(ctx context.Context, hand pointer, place spot, purpose string, gesture func() error) error {
	if err := hand.approach(ctx, place.point); err != nil {
		return err
	}
	h := place.element
	if h == nil {
		return gesture()
	}
	_, touch := hand.(finger)
	if err := s.call(ctx, h.frame, nil, "watchPress", h, place.inner, touch, purpose); err != nil {
		return err
	}
	if err := gesture(); err != nil {
		return final{err}
	}
	done := time.Now()
	// A page that has missed the press has nothing to do, and answers soon.
	asking, cancel := context.WithTimeout(ctx, s.pace.probe)
	defer cancel()
	var landed struct {
		Seen bool
		Note string
	}
	err := s.unlessNavigating(asking, func(ctx context.Context) error {
		err := s.call(ctx, h.frame, &landed, "pressSeen", place.inner)
		if err == nil && !landed.Seen {
			_, _, err = s.toTop(ctx, h.frame, place.inner, true)
		}
		return err
	})
	if p, missed := errors.AsType[*problem](err); missed && p.Code == farm.CodeCovered {
		return &problem{Code: farm.CodeMissed, Message: "did not get the press: it " + p.Message}
	} else if missed {
		s.acted = false
		return p
	}
	if landed.Note != "" {
		s.run.note(outline.OneLine(s.entry.Element+" "+landed.Note, 300))
	}
	s.tookInput = done
	return nil
}

// final is an error after which a step is not tried again.
type final struct{ error }

// tapAt clicks or taps.
func (s *step) tapAt(ctx context.Context, place spot, times int) error {
	hand, err := s.pointer()
	if err != nil {
		return err
	}
	return s.strike(ctx, hand, place, pressClicks, func() error {
		s.act()
		return hand.tap(ctx, place.point, times)
	})
}

func (s *step) click(ctx context.Context, times int) error {
	return s.aimed(ctx, s.At, true, func(place spot) error { return s.tapAt(ctx, place, times) })
}

// hover uses the mouse on every device. What it brings up may well cover its element.
func (s *step) hover(ctx context.Context) error {
	return s.aimed(ctx, s.At, false, func(place spot) error {
		s.act()
		if err := s.mouse().approach(ctx, place.point); err != nil {
			return err
		}
		return sendMouse(ctx, s.tab, hovering(place.point))
	})
}

// parseHold reads how long a long press lasts.
func parseHold(value string) (time.Duration, error) {
	ms, err := strconv.ParseUint(cmp.Or(value, fmt.Sprint(longPress.Milliseconds())), 10, 32)
	if err != nil || ms > 5000 {
		return 0, fmt.Errorf("cannot press for %.40q ms", value)
	}
	return time.Duration(ms) * time.Millisecond, nil
}

func (s *step) longPress(ctx context.Context) error {
	hand, err := s.pointer()
	if err != nil {
		return err
	}
	hold, _ := parseHold(string(s.Value))
	return s.aimed(ctx, s.At, true, func(place spot) error {
		if top, err := s.top(ctx); err == nil && place.element == nil { // The watch of the press also makes it a long one.
			place.inner = place.point
			place.element, _ = s.object(ctx, top, "elementAt", place.point)
		}
		return s.strike(ctx, hand, place, pressHolds, func() error {
			s.act()
			if err := hand.down(ctx, place.point); err != nil || !wait.Sleep(ctx, hold) {
				hand.abandon(place.point)
				return cmp.Or(err, context.Cause(ctx))
			}
			return hand.up(ctx, place.point)
		})
	})
}

func (s *step) check(ctx context.Context, want bool) error {
	var state struct{ Checked bool }
	var box *handle
	err := s.on(ctx, func(h *handle, attempt int) error {
		if err := s.call(ctx, h.frame, &state, "checked", h); err != nil || state.Checked == want {
			return err
		}
		box = h
		place, err := s.aim(ctx, h, nil, true, attempt)
		if err != nil {
			return err
		}
		return s.tapAt(ctx, place, 1)
	})
	if err != nil || state.Checked == want {
		return err
	}
	return s.retry(ctx, s.Target, func(int) error {
		var connected bool
		if s.call(ctx, box.frame, &connected, "connected", box) != nil || !connected {
			return context.Cause(ctx) // the click replaced it
		}
		if err := s.call(ctx, box.frame, &state, "checked", box); err != nil || state.Checked == want {
			return err
		}
		return &problem{Code: farm.CodeUnchanged, Message: "kept its state when clicked", Retry: true}
	})
}
