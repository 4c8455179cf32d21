package interact

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/cdproto/cdp/jsonv2"
	"github.com/chromedp/cdproto/input"

	"slowlane/browser/chrome"
	"slowlane/internal/wait"
)

const (
	// strokeMoves is how many moves a stroke is made of, at least.
	strokeMoves = 8
	// dragThreshold passes the distance after which pages, and Chrome for a finger, take a press for a drag.
	dragThreshold = 18
	// grabFor is how long a finger rests before it drags an element, as lists tell that from scrolling by time.
	grabFor = 300 * time.Millisecond
	// restFor is how long the pointer rests before it lets go: lists look where it is on a timer, and nothing is flung.
	restFor = 120 * time.Millisecond
)

// parseScroll returns the wheel movement that a scroll step asks for.
func parseScroll(value string, view rect) (point, error) {
	const far, overlap = 1e7, 0.9
	if delta, ok := map[string]point{
		"": {Y: view.Height * overlap}, "down": {Y: view.Height * overlap}, "up": {Y: -view.Height * overlap},
		"right": {X: view.Width * overlap}, "left": {X: -view.Width * overlap}, "top": {Y: -far}, "bottom": {Y: far},
	}[strings.ToLower(value)]; ok {
		return delta, nil
	}
	pixels, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(pixels) || math.Abs(pixels) > far {
		return point{}, fmt.Errorf("%q is neither a direction nor a distance", value)
	}
	return point{Y: pixels}, nil
}

// scroll brings the target into view, or turns the wheel over it or the page.
func (s *step) scroll(ctx context.Context) error {
	s.run.scrolled = true
	if s.Target != "" && s.Value == "" && s.At == nil {
		return s.on(ctx, func(h *handle, _ int) error {
			s.act()
			return s.call(ctx, h.frame, nil, "box", h)
		})
	}
	return s.aimed(ctx, s.At, false, func(place spot) error {
		view, err := s.viewport(ctx)
		if err != nil {
			return err
		}
		delta, _ := parseScroll(string(s.Value), view)
		s.act()
		wheel := mouseEvent{Type: input.DispatchMouseEventTypeMouseWheel, X: place.X, Y: place.Y, DeltaX: delta.X, DeltaY: delta.Y}
		return sendMouse(ctx, s.tab, hovering(place.point), wheel)
	})
}

// boxOf returns where an element lies in the tab's viewport, and by how much its frames scale it. It does not scroll.
func (o *op) boxOf(ctx context.Context, h *handle) (box rect, scale float64, err error) {
	if err := o.call(ctx, h.frame, &box, "bounds", h); err != nil {
		return box, 0, err
	}
	from, _, err := o.toTop(ctx, h.frame, box.point, false)
	if err != nil {
		return box, 0, err
	}
	to, _, err := o.toTop(ctx, h.frame, moved(box.point, 1, 0), false)
	scale = to.X - from.X
	return rect{from, box.Width * scale, box.Height * scale}, scale, err
}

// inViewport maps positions from the corner of an element, or with nil of the viewport, and checks that all can be reached.
func (o *op) inViewport(ctx context.Context, h *handle, positions ...point) (points []point, err error) {
	box, scale := rect{}, 1.0
	view, err := o.viewport(ctx)
	if err == nil && h != nil {
		box, scale, err = o.boxOf(ctx, h)
	}
	for _, p := range positions {
		points = append(points, moved(box.point, p.X*scale, p.Y*scale))
		err = cmp.Or(err, checkInside(p, points[len(points)-1], view))
	}
	return points, err
}

func between(from, to point, share float64) point {
	return moved(from, (to.X-from.X)*share, (to.Y-from.Y)*share)
}

// stroke is a pointer that is down.
type stroke struct {
	pointer
	at point
	// taken, which may be nil, gets the event with which Chrome hands an HTML drag over. No move follows it.
	taken <-chan jsonv2.Value
}

// through slides to each point in turn.
func (k *stroke) through(ctx context.Context, points ...point) error {
	moves := math.Ceil(strokeMoves / float64(len(points)))
	for _, to := range points {
		for from, i := k.at, 1.0; i <= moves; i++ {
			k.at = between(from, to, i/moves)
			if len(k.taken) > 0 {
				continue
			}
			if err := k.slide(ctx, k.at); err != nil {
				return err
			}
		}
	}
	return nil
}

// drag serves both kinds of dragging: pages that follow the pointer, and HTML
// drag and drop, which Chrome hands back to us once it starts.
func (s *step) drag(ctx context.Context) error {
	hand, err := s.pointer()
	if err == nil && s.Value != "" {
		err = s.with(ctx, string(s.Value), func(h *handle, _ int) (err error) {
			s.entry.To, _, err = s.locate(ctx, h)
			return err
		})
	}
	if err != nil {
		return err
	}
	start, way := s.At, s.Path
	if start == nil && len(way) > 0 {
		start, way = &way[0], way[1:]
	}
	if s.Value == "" && s.To != nil {
		way = append(slices.Clip(way), *s.To)
	}
	return s.aimed(ctx, start, true, func(place spot) error {
		points, err := s.inViewport(ctx, place.element, way...)
		var isHTML bool
		if err == nil && place.element != nil && s.Pointer == "" {
			err = s.call(ctx, place.element.frame, &isHTML, "isDraggable", place.element)
		}
		if err != nil {
			return err
		}
		if isHTML { // Only a phone's own Chrome starts an HTML drag from a touch.
			hand = s.mouse()
		}
		return s.carry(ctx, hand, place, points)
	})
}

// carry presses at a spot, passes some points, and lets go on the step's destination if it has one.
func (s *step) carry(ctx context.Context, hand pointer, from spot, points []point) (err error) {
	taken, unsubscribe := s.tab.Subscribe(input.DragIntercepted.Method)
	defer unsubscribe()
	chrome.Send(s.tab, input.SetInterceptDrags, input.SetInterceptDragsParams{Enabled: true})
	defer chrome.Send(s.tab, input.SetInterceptDrags, input.SetInterceptDragsParams{Enabled: false})
	k, isDown := &stroke{hand, from.point, taken}, false
	defer func() {
		if err != nil && isDown {
			hand.abandon(k.at)
		}
	}()
	err = s.strike(ctx, hand, from, pressDrags, func() error {
		isDown = true
		return hand.down(ctx, from.point)
	})
	if err != nil {
		return err
	}
	if _, touch := hand.(finger); touch && len(s.Path) == 0 {
		wait.Sleep(ctx, grabFor)
	}
	err = k.through(ctx, points...)
	if err == nil && s.Value != "" {
		err = s.toDestination(ctx, k)
	}
	if err == nil {
		wait.Sleep(ctx, restFor)
		s.tookInput = time.Time{}
		s.act()
		if len(taken) > 0 {
			err = s.drop(ctx, k.at, <-taken)
		} else {
			err = hand.up(ctx, k.at)
		}
	}
	if err != nil {
		return final{err}
	}
	return nil
}

// toDestination begins the drag before anything scrolls, and then goes to the target to drop on.
// What is being dragged may cover that, so nothing is hit-tested.
func (s *step) toDestination(ctx context.Context, k *stroke) error {
	var to point
	err := s.with(ctx, string(s.Value), func(h *handle, _ int) error {
		box, _, err := s.boxOf(ctx, h)
		end := box.centre()
		if distance := math.Hypot(end.X-k.at.X, end.Y-k.at.Y); err == nil && distance > dragThreshold {
			first := between(k.at, end, dragThreshold/distance)
			err = cmp.Or(k.slide(ctx, between(k.at, first, 0.5)), k.slide(ctx, first))
			k.at = first
		}
		if err == nil {
			err = s.call(ctx, h.frame, nil, "showDestination", h)
		}
		if err != nil {
			return err
		}
		box, scale, err := s.boxOf(ctx, h)
		to = box.centre()
		if s.To != nil {
			to = moved(box.point, s.To.X*scale, s.To.Y*scale)
		}
		return err
	})
	if err != nil {
		return err
	}
	return k.through(ctx, to)
}

// dragEvent hands back the data of an intercepted drag as it came. input.DragData would drop its empty fields.
type dragEvent struct {
	input.DispatchDragEventParams
	Data jsonv2.Value `json:"data"`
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

// swipeWays are the directions of a finger.
var swipeWays = map[string]point{"left": {X: -1}, "right": {X: 1}, "up": {Y: -1}, "down": {Y: 1}}

// swipe is a quick stroke that lifts in motion. By direction it crosses most of what shows of its target, or of the viewport.
func (s *step) swipe(ctx context.Context) error {
	hand, err := s.pointer()
	if err != nil {
		return err
	}
	s.run.scrolled = true
	return s.aimed(ctx, s.At, true, func(place spot) error {
		from, to, err := s.swipeEnds(ctx, place)
		if err != nil {
			return err
		}
		s.noteIdleSwipe(ctx, hand, place.element)
		if from.point != place.point { // The middle was free, and the ends need not be the element's own.
			from.element = nil
		}
		k, isDown := &stroke{pointer: hand, at: from.point}, false
		err = s.strike(ctx, hand, from, pressDrags, func() error {
			s.act()
			isDown = true
			return hand.down(ctx, from.point)
		})
		if err != nil {
			if isDown {
				hand.abandon(k.at)
			}
			return err
		}
		s.tookInput = time.Time{}
		if err := cmp.Or(k.through(ctx, to), hand.up(ctx, to)); err != nil {
			return final{err}
		}
		return nil
	})
}

// noteIdleSwipe tells the caller if a finger would scroll what a mouse leaves in place. h is nil for the page.
func (s *step) noteIdleSwipe(ctx context.Context, hand pointer, h *handle) {
	_, touch := hand.(finger)
	scrolls := h == nil
	if !touch && h != nil {
		_ = s.call(ctx, h.frame, &scrolls, "scrolls", h) // It is only a note.
	}
	if !touch && scrolls {
		s.run.note("a swipe with the mouse does not scroll; use scroll for that")
	}
}

// shownPart is what lies in the viewport of an element, or for nil the viewport.
func (o *op) shownPart(ctx context.Context, h *handle) (rect, error) {
	view, err := o.viewport(ctx)
	if err != nil || h == nil {
		return view, err
	}
	box, _, err := o.boxOf(ctx, h)
	left, top := max(box.X, 0), max(box.Y, 0)
	return rect{point{X: left, Y: top}, min(box.X+box.Width, view.Width) - left, min(box.Y+box.Height, view.Height) - top}, err
}

func (s *step) swipeEnds(ctx context.Context, place spot) (from spot, to point, err error) {
	if s.To != nil {
		points, err := s.inViewport(ctx, place.element, *s.To)
		return place, points[0], err
	}
	view, err := s.viewport(ctx)
	if err != nil {
		return from, to, err
	}
	area, err := s.shownPart(ctx, place.element)
	const reach = 0.35
	way := swipeWays[strings.ToLower(string(s.Value))]
	x, y := way.X*area.Width*reach, way.Y*area.Height*reach
	if s.At == nil {
		place.point = moved(area.centre(), -x, -y)
	}
	to = moved(place.point, 2*x, 2*y)
	return place, point{X: min(max(to.X, 0), view.Width-1), Y: min(max(to.Y, 0), view.Height-1)}, err
}

func parseScale(value string) (float64, error) {
	scale, err := strconv.ParseFloat(value, 64)
	if err != nil || !(scale >= 0.1 && scale <= 10) {
		return 0, fmt.Errorf("cannot pinch by %.40q", value)
	}
	return scale, nil
}

// pinch uses Chrome's own gestures: one for the page's listeners and then, unless those have taken it, one that zooms.
// Two fingers by Input.dispatchTouchEvent would do both, but Chrome then counts one as still down, and sends all later
// touches to this document, also after the tab has left it.
func (s *step) pinch(ctx context.Context) error {
	if !s.hasTouch() {
		return errNoTouch
	}
	s.run.scrolled = true
	scale, _ := parseScale(string(s.Value))
	return s.aimed(ctx, s.At, false, func(place spot) error {
		in, err := s.top(ctx)
		if place.element != nil {
			in = place.element.frame
		}
		if err == nil {
			err = s.call(ctx, in, nil, "watchPinch", place.element)
		}
		if err != nil {
			return err
		}
		s.act()
		by := func(source input.GestureSourceType) error {
			return awaitInput(ctx, chrome.Send(s.tab, input.SynthesizePinchGesture, input.SynthesizePinchGestureParams{
				X: place.X, Y: place.Y, ScaleFactor: scale, GestureSourceType: source,
			}))
		}
		var seen struct{ Taken, Beside bool }
		if err = by(input.GestureSourceTypeTouch); err == nil {
			err = s.call(ctx, in, &seen, "pinchSeen")
		}
		if seen.Beside {
			s.run.note("a finger of the pinch came down beside its target")
		}
		if err == nil && !seen.Taken {
			err = by(input.GestureSourceTypeMouse)
		}
		if err != nil {
			return final{err}
		}
		return nil
	})
}
