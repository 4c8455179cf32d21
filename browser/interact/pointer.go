package interact

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/input"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

type point struct{ X, Y float64 }

type rect struct {
	point
	Width, Height float64
}

type mouseEvent = input.DispatchMouseEventParams

// pressForce is the pressure that a mouse reports while a button is down.
const pressForce = 0.5

// buttonBits are the bits of MouseEvent.buttons.
var buttonBits = map[input.MouseButton]int64{input.MouseButtonLeft: 1, input.MouseButtonRight: 2, input.MouseButtonMiddle: 4}

func (p point) moved() mouseEvent {
	return mouseEvent{Type: input.DispatchMouseEventTypeMouseMoved, X: p.X, Y: p.Y}
}

// dragged is a move with the left button down.
func (p point) dragged() mouseEvent {
	e := p.moved()
	e.Button, e.Buttons, e.Force = input.MouseButtonLeft, buttonBits[input.MouseButtonLeft], pressForce
	return e
}

func (p point) pressed(button input.MouseButton, modifiers, count int) mouseEvent {
	e := p.released(button, modifiers, count)
	e.Type, e.Buttons, e.Force = input.DispatchMouseEventTypeMousePressed, buttonBits[button], pressForce
	return e
}

func (p point) released(button input.MouseButton, modifiers, count int) mouseEvent {
	return mouseEvent{
		Type: input.DispatchMouseEventTypeMouseReleased, X: p.X, Y: p.Y,
		Button: button, Modifiers: int64(modifiers), ClickCount: int64(count),
	}
}

func (p point) wheeled(delta point) mouseEvent {
	return mouseEvent{Type: input.DispatchMouseEventTypeMouseWheel, X: p.X, Y: p.Y, DeltaX: delta.X, DeltaY: delta.Y}
}

// dragEvent hands back the data of an intercepted drag as it came. input.DragData would drop its empty fields.
type dragEvent struct {
	input.DispatchDragEventParams
	Data jsonv2.Value `json:"data"`
}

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

// aim scrolls an element into view and returns a point at which it takes the pointer.
func (o *op) aim(ctx context.Context, h *handle, mustBeEnabled bool, attempt int) (point, error) {
	var p point
	if err := o.call(ctx, h.frame, &p, "aim", h, mustBeEnabled, attempt); err != nil {
		return p, err
	}
	p, _, err := o.toTop(ctx, h.frame, p, true)
	return p, err
}

// moveTo puts the pointer on an element.
func (o *op) moveTo(ctx context.Context, h *handle, mustBeEnabled bool, attempt int) (point, error) {
	p, err := o.aim(ctx, h, mustBeEnabled, attempt)
	if err == nil {
		err = sendMouse(ctx, o.tab, p.moved())
	}
	if err != nil {
		return p, err
	}
	// Moving may itself bring up a cover, and Chrome routes events to frames by
	// a layout that can lag behind a scroll.
	return p, o.call(ctx, h.frame, nil, "reached", h)
}

// parseButton reads a button and modifiers, such as "Shift+right".
func parseButton(value string) (button input.MouseButton, modifiers int, err error) {
	button = input.MouseButtonLeft
	for _, word := range strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == '+' || r == ' ' }) {
		if buttonBits[input.MouseButton(word)] != 0 {
			button = input.MouseButton(word)
		} else if k, _ := namedKey(word); k.modifier != 0 {
			modifiers |= k.modifier
		} else {
			return "", 0, fmt.Errorf("%q is neither a mouse button nor a modifier", word)
		}
	}
	return button, modifiers, nil
}

func (s *step) press(ctx context.Context, p point, how string, clicks int) error {
	button, modifiers, _ := parseButton(how)
	var events []mouseEvent
	for count := 1; count <= clicks; count++ {
		events = append(events, p.pressed(button, modifiers, count), p.released(button, modifiers, count))
	}
	s.act()
	return sendMouse(ctx, s.tab, events...)
}

func (s *step) click(ctx context.Context) error {
	clicks := map[string]int{farm.ActionHover: 0, farm.ActionClick: 1, farm.ActionDoubleClick: 2}[s.Action]
	var p point
	err := s.on(ctx, func(h *handle, attempt int) (err error) {
		if clicks > 0 {
			p, err = s.moveTo(ctx, h, true, attempt)
			return err
		}
		// What a hover brings up may well cover its element.
		if p, err = s.aim(ctx, h, false, attempt); err != nil {
			return err
		}
		s.act()
		return sendMouse(ctx, s.tab, p.moved())
	})
	if err != nil {
		return err
	}
	return s.press(ctx, p, string(s.Value), clicks)
}

func (s *step) check(ctx context.Context, want bool) error {
	var state struct{ Checked bool }
	var p point
	var box *handle
	err := s.on(ctx, func(h *handle, attempt int) (err error) {
		if err = s.call(ctx, h.frame, &state, "checked", h); err == nil && state.Checked != want {
			box = h
			p, err = s.moveTo(ctx, h, true, attempt)
		}
		return err
	})
	if err != nil || state.Checked == want {
		return err
	}
	if err := s.press(ctx, p, "", 1); err != nil {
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

// parseScroll returns the wheel movement that a scroll step asks for.
func parseScroll(value string, view rect) (point, error) {
	const far, overlap = 1e7, 0.9
	if delta, ok := map[string]point{
		"": {0, view.Height * overlap}, "down": {0, view.Height * overlap}, "up": {0, -view.Height * overlap},
		"right": {view.Width * overlap, 0}, "left": {-view.Width * overlap, 0}, "top": {0, -far}, "bottom": {0, far},
	}[strings.ToLower(value)]; ok {
		return delta, nil
	}
	pixels, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(pixels) || math.Abs(pixels) > far {
		return point{}, fmt.Errorf("%q is neither a direction nor a distance", value)
	}
	return point{0, pixels}, nil
}

// scroll brings the target into view, or turns the wheel over it or the page.
func (s *step) scroll(ctx context.Context) error {
	s.run.scrolled = true
	if s.Target != "" && s.Value == "" {
		return s.on(ctx, func(h *handle, _ int) error {
			s.act()
			return s.call(ctx, h.frame, nil, "box", h)
		})
	}
	s.startLap(ctx, nil)
	var view rect
	top, err := s.top(ctx)
	if err == nil {
		err = s.call(ctx, top, &view, "viewport")
	}
	p := point{view.Width / 2, view.Height / 2}
	if err == nil && s.Target != "" {
		err = s.on(ctx, func(h *handle, attempt int) (err error) {
			p, err = s.aim(ctx, h, false, attempt)
			return err
		})
	}
	if err != nil {
		return err
	}
	delta, _ := parseScroll(string(s.Value), view)
	s.act()
	return sendMouse(ctx, s.tab, p.moved(), p.wheeled(delta))
}

// drag serves both kinds of dragging: pages that follow the pointer, and HTML
// drag and drop, which Chrome hands back to us once it starts.
func (s *step) drag(ctx context.Context) (err error) {
	var from, to point
	destination := string(s.Value)
	err = s.with(ctx, destination, func(h *handle, _ int) (err error) {
		s.entry.To, _, err = s.locate(ctx, h)
		return err
	})
	if err == nil {
		err = s.on(ctx, func(h *handle, attempt int) (err error) {
			from, err = s.moveTo(ctx, h, true, attempt)
			return err
		})
	}
	if err != nil {
		return err
	}
	started, unsubscribe := s.tab.Subscribe(input.DragIntercepted.Method)
	defer unsubscribe()
	chrome.Send(s.tab, input.SetInterceptDrags, input.SetInterceptDragsParams{Enabled: true})
	defer chrome.Send(s.tab, input.SetInterceptDrags, input.SetInterceptDragsParams{Enabled: false})

	to = from
	defer func() {
		if err != nil {
			s.tab.Send(input.CommandCancelDragging, nil)
			chrome.SendMouse(s.tab, to.released(input.MouseButtonLeft, 0, 1))
		}
	}()
	// Far enough to pass any page's threshold for a drag, before anything scrolls.
	for _, event := range []mouseEvent{
		from.pressed(input.MouseButtonLeft, 0, 1),
		point{from.X + 6, from.Y}.dragged(), point{from.X + 12, from.Y}.dragged(),
	} {
		if err := sendMouse(ctx, s.tab, event); err != nil {
			return err
		}
	}
	err = s.with(ctx, destination, func(h *handle, attempt int) error {
		// What is being dragged may cover its destination, so nothing is hit-tested.
		var box rect
		err := s.call(ctx, h.frame, &box, "box", h)
		if err == nil {
			to, _, err = s.toTop(ctx, h.frame, point{box.X + box.Width/2, box.Y + box.Height/2}, false)
		}
		return err
	})
	const moves = 4
	for i := 1.0; i <= moves && err == nil && len(started) == 0; i++ {
		err = sendMouse(ctx, s.tab, point{from.X + (to.X-from.X)*i/moves, from.Y + (to.Y-from.Y)*i/moves}.dragged())
	}
	if err != nil {
		return err
	}
	s.act()
	if len(started) == 0 {
		return sendMouse(ctx, s.tab, to.released(input.MouseButtonLeft, 0, 1))
	}
	return s.drop(ctx, to, <-started)
}

// drop ends an HTML drag at a point. intercepted is the event in which Chrome handed the drag over.
func (s *step) drop(ctx context.Context, at point, intercepted jsonv2.Value) error {
	var event dragEvent
	if err := jsonv2.Unmarshal(intercepted, &event); err != nil {
		return err
	}
	event.X, event.Y = at.X, at.Y
	for _, kind := range []input.DispatchDragEventType{
		input.DispatchDragEventTypeDragEnter, input.DispatchDragEventTypeDragOver, input.DispatchDragEventTypeDrop,
	} {
		event.Type = kind
		if err := awaitInput(ctx, s.tab.Send(input.CommandDispatchDragEvent, event)); err != nil {
			return err
		}
	}
	return nil
}
