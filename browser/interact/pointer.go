package interact

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/chromedp/cdproto/cdp/jsonv2"

	"slowlane/farm"
)

type point struct{ X, Y float64 }

type rect struct {
	point
	Width, Height float64
}

const dispatchMouse = "Input.dispatchMouseEvent"

// mouse is a mouse event at p; more holds further parameters.
func (p point) mouse(kind string, more args) args {
	event := args{"type": kind, "x": p.X, "y": p.Y}
	for name, value := range more {
		event[name] = value
	}
	return event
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
		err = send(ctx, o.tab, dispatchMouse, p.mouse("mouseMoved", nil))
	}
	if err != nil {
		return p, err
	}
	// Moving may itself bring up a cover, and Chrome routes events to frames by
	// a layout that can lag behind a scroll.
	return p, o.call(ctx, h.frame, nil, "reached", h)
}

// parseButton reads a button and modifiers, such as "Shift+right".
func parseButton(value string) (button string, modifiers int, err error) {
	button = "left"
	for _, word := range strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == '+' || r == ' ' }) {
		if word == "left" || word == "right" || word == "middle" {
			button = word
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
	var events []args
	for count := 1; count <= clicks; count++ {
		held := map[string]int{"left": 1, "right": 2, "middle": 4}[button]
		events = append(events,
			p.mouse("mousePressed", args{"button": button, "modifiers": modifiers, "clickCount": count, "buttons": held, "force": 0.5}),
			p.mouse("mouseReleased", args{"button": button, "modifiers": modifiers, "clickCount": count}))
	}
	s.acted = true
	return send(ctx, s.tab, dispatchMouse, events...)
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
		s.acted = true
		return send(ctx, s.tab, dispatchMouse, p.mouse("mouseMoved", nil))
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
		return s.on(ctx, func(h *handle, _ int) error { return s.call(ctx, h.frame, nil, "box", h) })
	}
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
	s.acted = true
	return send(ctx, s.tab, dispatchMouse, p.mouse("mouseMoved", nil), p.mouse("mouseWheel", args{"deltaX": delta.X, "deltaY": delta.Y}))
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
	started, unsubscribe := s.tab.Subscribe("Input.dragIntercepted")
	defer unsubscribe()
	s.tab.Send("Input.setInterceptDrags", args{"enabled": true})
	defer s.tab.Send("Input.setInterceptDrags", args{"enabled": false})

	held := args{"button": "left", "buttons": 1, "force": 0.5}
	to = from
	defer func() {
		if err != nil {
			s.tab.Send("Input.cancelDragging", nil)
			s.tab.Send(dispatchMouse, to.mouse("mouseReleased", args{"button": "left", "clickCount": 1}))
		}
	}()
	// Far enough to pass any page's threshold for a drag, before anything scrolls.
	for _, event := range []args{
		from.mouse("mousePressed", args{"button": "left", "buttons": 1, "clickCount": 1, "force": 0.5}),
		point{from.X + 6, from.Y}.mouse("mouseMoved", held), point{from.X + 12, from.Y}.mouse("mouseMoved", held),
	} {
		if err := send(ctx, s.tab, dispatchMouse, event); err != nil {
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
		err = send(ctx, s.tab, dispatchMouse, point{from.X + (to.X-from.X)*i/moves, from.Y + (to.Y-from.Y)*i/moves}.mouse("mouseMoved", held))
	}
	if err != nil {
		return err
	}
	s.acted = true
	if len(started) == 0 {
		return send(ctx, s.tab, dispatchMouse, to.mouse("mouseReleased", args{"button": "left", "clickCount": 1}))
	}
	var intercepted struct {
		Data jsonv2.Value `json:"data"`
	}
	err = jsonv2.Unmarshal(<-started, &intercepted)
	for _, kind := range []string{"dragEnter", "dragOver", "drop"} {
		if err == nil {
			err = send(ctx, s.tab, "Input.dispatchDragEvent", to.mouse(kind, args{"data": intercepted.Data}))
		}
	}
	return err
}
