package live

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// How much of a viewer's input may wait for a busy page. Movements are dropped
// first, as the next one makes up for them.
const (
	maxWaitingMoves = 8
	maxWaitingInput = 512
)

// buttonBits are the bits of MouseEvent.buttons.
var buttonBits = map[input.MouseButton]int64{input.MouseButtonLeft: 1, input.MouseButtonRight: 2, input.MouseButtonMiddle: 4}

var touchTypes = map[string]input.DispatchTouchEventType{
	"down": input.DispatchTouchEventTypeTouchStart,
	"move": input.DispatchTouchEventTypeTouchMove,
	"up":   input.DispatchTouchEventTypeTouchEnd,
}

// hands turn one viewer's input into Chrome's. Only its reading goroutine uses them.
type hands struct {
	*Stage
	viewer  *viewer
	waiting []*chrome.Pending

	// What is held down, and in which tab.
	holding  *chrome.Target
	buttons  int64
	x, y     float64 // of the pointer
	touching bool
	keys     map[int]input.DispatchKeyEventParams // by key code, each as its keyUp

	errands errands
	scribe  *scribe // nil unless the viewer records
}

func (h *hands) do(ctx context.Context, in farm.LiveInput) error {
	defer func() {
		if in.Action != "move" && in.Type != "wheel" {
			signal(h.wake)
		}
	}()
	h.mu.Lock()
	var tab *chrome.Target
	var shown screen
	if h.cast != nil {
		tab, shown = h.cast.tab, h.cast.screen
	}
	if in.Action == "down" || in.Action == "up" {
		h.pressed = time.Now()
	}
	h.mu.Unlock()

	if h.scribe != nil && in.Action != "move" {
		defer h.tellJourney()
	}
	switch in.Type {
	case "record":
		h.record(tab, in.Action == "start")
		return nil
	case "tab":
		if h.scribe != nil {
			h.scribe.warn("Choosing a tab is no step, so the steps after it may act on another.")
		}
		chosen, err := h.Browser.Tab(in.TabID)
		if err == nil {
			h.Browser.SetActive(chosen)
			chosen.Send(page.CommandBringToFront, nil) // A popup hides the tab that shares its window.
		}
		return err
	case farm.ActionTabNew:
		return h.step(ctx, nil, farm.Step{Action: in.Type})
	case farm.ActionTabClose:
		return h.step(ctx, nil, farm.Step{Action: in.Type, Value: farm.StepValue(strconv.Itoa(in.TabID))})
	case farm.ActionNavigate, farm.ActionBack, farm.ActionForward, farm.ActionReload:
		return h.step(ctx, tab, farm.Step{Action: in.Type, Value: farm.StepValue(in.URL)})
	}
	if tab == nil {
		return farm.Errorf(http.StatusNotFound, farm.CodeTabNotFound, "no tab is open").WithHint("Enter an address to open one.")
	}
	if in.Type == farm.ActionDialog {
		h.Driver().AnswerDialog(tab.TabID, in.Action == "accept", in.Text)
		if h.scribe != nil {
			answer := in.Action
			if in.Action == "accept" && in.Text != nil {
				answer += ":" + *in.Text
			}
			h.scribe.write(farm.Step{Action: in.Type, Value: farm.StepValue(answer)}, false)
		}
		return nil
	}
	return h.dispatch(ctx, tab, shown, in)
}

// record begins a journey at the page that is shown, or ends it.
func (h *hands) record(shown *chrome.Target, starts bool) {
	h.scribe = nil
	if !starts {
		return
	}
	h.scribe = &scribe{driver: h.Driver(), LiveJourney: farm.LiveJourney{Steps: []farm.Step{}}}
	if shown != nil {
		h.scribe.URL = h.Browser.Secrets.Text(shown.URL())
	}
	h.tellJourney()
}

func (h *hands) tellJourney() {
	if h.scribe != nil {
		message := encode(farm.LiveEvent{Type: "journey", Journey: &h.scribe.LiveJourney})
		h.viewer.change(func() { h.viewer.journey = message })
	}
}

// step runs what the address bar and the tabs do as a step, so that it is in the action log.
func (h *hands) step(ctx context.Context, shown *chrome.Target, step farm.Step) error {
	request := farm.StepsRequest{Steps: []farm.Step{step}, Snapshot: "none"}
	if h.scribe != nil {
		h.scribe.write(step, false)
	}
	if shown != nil && !h.errands.changingTabs() { // Else it is meant for the tab that will be shown.
		request.TabID = shown.TabID
	}
	changesTabs := step.Action == farm.ActionTabNew || step.Action == farm.ActionTabClose
	return h.errands.add(ctx, changesTabs, func(ctx context.Context) {
		h.Emulator.Use(nil)
		reply, err := h.Driver().Run(ctx, request)
		if err == nil {
			err = reply.Err()
		}
		signal(h.wake)
		if err != nil && ctx.Err() == nil {
			h.viewer.refuse(err)
		}
	})
}

func (h *hands) dispatch(ctx context.Context, tab *chrome.Target, shown screen, in farm.LiveInput) error {
	h.waiting = slices.DeleteFunc(h.waiting, func(p *chrome.Pending) bool {
		select {
		case <-p.Done():
			return true
		default:
			return false
		}
	})
	switch {
	case len(h.waiting) >= maxWaitingMoves && in.Action == "move":
		return nil
	case len(h.waiting) >= maxWaitingInput:
		return farm.Errorf(http.StatusGatewayTimeout, farm.CodePageBusy, "the page has not taken the last %d inputs", maxWaitingInput).WithHint("Wait, or reload it.")
	}
	if h.holding != tab {
		h.release()
		h.holding = tab
	}
	send := func() *chrome.Pending {
		h.waiting = append(h.waiting, h.send(tab, shown, in))
		return h.waiting[len(h.waiting)-1]
	}
	if h.scribe != nil {
		h.scribe.note(ctx, tab.TabID, shown, in, send)
	} else {
		send()
	}
	return nil
}

// send queues the command for an input, and notes what that holds down.
func (h *hands) send(to chrome.Sender, shown screen, in farm.LiveInput) *chrome.Pending {
	switch in.Type {
	case "text":
		return chrome.Send(to, input.InsertText, input.InsertTextParams{Text: *cmp.Or(in.Text, new(""))})
	case "key":
		return chrome.Send(to, input.DispatchKeyEvent, h.keyEvent(in))
	case "touch":
		return chrome.Send(to, input.DispatchTouchEvent, h.touchEvent(shown, in))
	}
	return chrome.SendMouse(to, h.mouseEvent(shown, in))
}

func (h *hands) keyEvent(in farm.LiveInput) input.DispatchKeyEventParams {
	e := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyUp, Key: in.Key, Code: in.Code, WindowsVirtualKeyCode: int64(in.KeyCode)}
	delete(h.keys, in.KeyCode)
	if in.Action == "down" {
		h.keys[in.KeyCode] = e
		e.Type = input.DispatchKeyEventTypeRawKeyDown
		if text := *cmp.Or(in.Text, new("")); text != "" {
			e.Type, e.Text = input.DispatchKeyEventTypeKeyDown, text
		}
	}
	e.Modifiers = int64(in.Modifiers)
	return e
}

func (h *hands) touchEvent(shown screen, in farm.LiveInput) input.DispatchTouchEventParams {
	e := input.DispatchTouchEventParams{Type: touchTypes[in.Action], Modifiers: int64(in.Modifiers)}
	for _, point := range in.Points {
		x, y := shown.at(point)
		e.TouchPoints = append(e.TouchPoints, &input.TouchPoint{X: x, Y: y, ID: new(float64(point.ID))})
	}
	h.touching = true // Cancelling when no finger is down does no harm.
	return e
}

func (h *hands) mouseEvent(shown screen, in farm.LiveInput) input.DispatchMouseEventParams {
	h.x, h.y = shown.at(in.LivePoint)
	e := input.DispatchMouseEventParams{X: h.x, Y: h.y, Modifiers: int64(in.Modifiers)}
	button, clicks := cmp.Or(input.MouseButton(in.Button), input.MouseButtonLeft), int64(max(1, in.Clicks))
	switch in.Action {
	case "down":
		h.buttons |= buttonBits[button]
		e.Type, e.Button, e.ClickCount = input.DispatchMouseEventTypeMousePressed, button, clicks
	case "up":
		h.buttons &^= buttonBits[button]
		e.Type, e.Button, e.ClickCount = input.DispatchMouseEventTypeMouseReleased, button, clicks
	case "move":
		e.Type = input.DispatchMouseEventTypeMouseMoved
		if h.buttons&buttonBits[input.MouseButtonLeft] != 0 {
			e.Button = input.MouseButtonLeft // or Chrome sees no drag
		}
	default:
		e.Type, e.DeltaX, e.DeltaY = input.DispatchMouseEventTypeMouseWheel, in.DeltaX, in.DeltaY
	}
	e.Buttons = h.buttons
	return e
}

// release lifts what is held down, without a click, so that the page is not left in a drag.
func (h *hands) release() {
	for button, bit := range buttonBits {
		if h.buttons&bit != 0 {
			chrome.SendMouse(h.holding, input.DispatchMouseEventParams{Type: input.DispatchMouseEventTypeMouseReleased, Button: button, X: h.x, Y: h.y})
		}
	}
	if h.touching {
		chrome.Send(h.holding, input.DispatchTouchEvent, input.DispatchTouchEventParams{Type: input.DispatchTouchEventTypeTouchCancel})
	}
	for _, up := range h.keys {
		chrome.Send(h.holding, input.DispatchKeyEvent, up)
	}
	h.buttons, h.touching, h.keys = 0, false, map[int]input.DispatchKeyEventParams{}
}

// letGo ends all that the viewer began.
func (h *hands) letGo() {
	h.release()
	h.errands.abandon()
}
