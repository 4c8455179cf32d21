package interact

import (
	"context"
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/input"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

type point = farm.Point

type rect struct {
	point
	Width, Height float64
}

func (r rect) centre() point { return point{X: r.X + r.Width/2, Y: r.Y + r.Height/2} }

func moved(p point, x, y float64) point { return point{X: p.X + x, Y: p.Y + y} }

// pointer is a mouse or a finger. Its positions are in the tab's viewport.
type pointer interface {
	// approach brings it near a point, without pressing.
	approach(ctx context.Context, p point) error
	// tap presses and lifts so many times, with no wait between, so that a dialog does not leave it down.
	tap(ctx context.Context, p point, times int) error
	down(ctx context.Context, p point) error
	slide(ctx context.Context, p point) error
	up(ctx context.Context, p point) error
	// abandon lifts it after a failure, and does not wait.
	abandon(p point)
}

type mouseEvent = input.DispatchMouseEventParams

// pressForce is the pressure that a mouse reports while a button is down.
const pressForce = 0.5

// buttonBits are the bits of MouseEvent.buttons.
var buttonBits = map[input.MouseButton]int64{input.MouseButtonLeft: 1, input.MouseButtonRight: 2, input.MouseButtonMiddle: 4}

type mouse struct {
	tab       *tab
	button    input.MouseButton
	modifiers int
}

func hovering(p point) mouseEvent {
	return mouseEvent{Type: input.DispatchMouseEventTypeMouseMoved, X: p.X, Y: p.Y}
}

func (m mouse) released(p point, count int) mouseEvent {
	return mouseEvent{
		Type: input.DispatchMouseEventTypeMouseReleased, X: p.X, Y: p.Y, Button: m.button, Modifiers: int64(m.modifiers), ClickCount: int64(count),
	}
}

func (m mouse) pressed(p point, count int) mouseEvent {
	e := m.released(p, count)
	e.Type, e.Buttons, e.Force = input.DispatchMouseEventTypeMousePressed, buttonBits[m.button], pressForce
	return e
}

// approach stops a pixel short, and the press brings the last move: menus pass over the first one after they open.
// It does not cross the page, which would open and close whatever lies on the way.
func (m mouse) approach(ctx context.Context, p point) error {
	return sendMouse(ctx, m.tab, hovering(moved(p, 1, 0)))
}

func (m mouse) tap(ctx context.Context, p point, times int) error {
	events := []mouseEvent{hovering(p)}
	for count := 1; count <= times; count++ {
		events = append(events, m.pressed(p, count), m.released(p, count))
	}
	return sendMouse(ctx, m.tab, events...)
}

func (m mouse) down(ctx context.Context, p point) error {
	return sendMouse(ctx, m.tab, hovering(p), m.pressed(p, 1))
}

func (m mouse) up(ctx context.Context, p point) error { return sendMouse(ctx, m.tab, m.released(p, 1)) }

func (m mouse) slide(ctx context.Context, p point) error {
	e := hovering(p)
	e.Button, e.Buttons, e.Force = m.button, buttonBits[m.button], pressForce
	return sendMouse(ctx, m.tab, e)
}

func (m mouse) abandon(p point) {
	m.tab.Send(input.CommandCancelDragging, nil)
	chrome.SendMouse(m.tab, m.released(p, 1))
}

// finger touches the screen. Chrome makes clicks, scrolling and flings of that, as a phone does.
type finger struct{ tab *tab }

type touchEvent = input.DispatchTouchEventParams

func touching(kind input.DispatchTouchEventType, p point) touchEvent {
	return touchEvent{Type: kind, TouchPoints: []*input.TouchPoint{{X: p.X, Y: p.Y}}}
}

func (finger) approach(context.Context, point) error { return nil }

func (f finger) tap(ctx context.Context, p point, times int) error {
	var events []touchEvent
	for range times {
		events = append(events, touching(input.DispatchTouchEventTypeTouchStart, p), touching(input.DispatchTouchEventTypeTouchEnd, p))
	}
	return send(ctx, f.tab, input.DispatchTouchEvent, events...)
}

func (f finger) down(ctx context.Context, p point) error {
	return send(ctx, f.tab, input.DispatchTouchEvent, touching(input.DispatchTouchEventTypeTouchStart, p))
}

func (f finger) slide(ctx context.Context, p point) error {
	return send(ctx, f.tab, input.DispatchTouchEvent, touching(input.DispatchTouchEventTypeTouchMove, p))
}

func (f finger) up(ctx context.Context, p point) error {
	return send(ctx, f.tab, input.DispatchTouchEvent, touching(input.DispatchTouchEventTypeTouchEnd, p))
}

func (f finger) abandon(point) {
	chrome.Send(f.tab, input.DispatchTouchEvent, touchEvent{Type: input.DispatchTouchEventTypeTouchCancel})
}

// parseButton reads a button and modifiers, such as "Shift+right".
func parseButton(value string) (m mouse, err error) {
	m.button = input.MouseButtonLeft
	for _, word := range strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == '+' || r == ' ' }) {
		if buttonBits[input.MouseButton(word)] != 0 {
			m.button = input.MouseButton(word)
		} else if k, _ := namedKey(word); k.modifier != 0 {
			m.modifiers |= k.modifier
		} else {
			return m, fmt.Errorf("%q is neither a mouse button nor a modifier", word)
		}
	}
	return m, nil
}

func (o *op) mouse() mouse { return mouse{tab: o.tab, button: input.MouseButtonLeft} }

// hasTouch asks the conditions, and not the page, which could tell a lie and may be busy.
func (o *op) hasTouch() bool {
	if o.opts.Conditions == nil {
		return false
	}
	view := o.opts.Conditions(o.tab.Target).Viewport
	return view != nil && view.Touch != nil && *view.Touch
}

var errNoTouch = failure(farm.CodeNoTouch, "the tab has no touch screen").WithHint("Emulate a device such as mobile, or a viewport with touch.")

// pointer returns the one that the step asks for, or else the device's own. Buttons and modifiers imply a mouse.
func (s *step) pointer() (pointer, error) {
	m := s.mouse()
	if s.Action == farm.ActionClick || s.Action == farm.ActionDoubleClick {
		m, _ = parseButton(string(s.Value))
		m.tab = s.tab
	}
	switch {
	case s.Pointer == farm.PointerTouch && !s.hasTouch():
		return nil, errNoTouch
	case s.Pointer == farm.PointerMouse || !s.hasTouch() || m != s.mouse():
		return m, nil
	}
	return finger{s.tab}, nil
}
