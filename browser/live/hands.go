package live

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"slowlane/browser/chrome"
	"slowlane/farm"
)

// How much of a viewer's input may wait for a busy page. Movements are dropped
// first, as the next one makes up for them.
const (
	maxWaitingMoves = 8
	maxWaitingInput = 512
)

var buttonBits = map[string]int{"left": 1, "right": 2, "middle": 4}

// hands turn one viewer's input into Chrome's. Only its reading goroutine uses them.
type hands struct {
	*Stage
	viewer  *viewer
	waiting []*chrome.Pending

	// What is held down, and in which tab.
	holding  *chrome.Target
	buttons  int
	pointer  params
	touching bool
	keys     map[int]params // by key code, each as its keyUp

	errands errands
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

	switch in.Type {
	case "tab":
		chosen, err := h.Browser.Tab(in.TabID)
		if err == nil {
			h.Browser.SetActive(chosen)
			chosen.Send("Page.bringToFront", nil) // A popup hides the tab that shares its window.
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
		return nil
	}
	return h.dispatch(tab, shown, in)
}

// step runs what the address bar and the tabs do as a step, so that it is in the action log.
func (h *hands) step(ctx context.Context, shown *chrome.Target, step farm.Step) error {
	request := farm.StepsRequest{Steps: []farm.Step{step}, Snapshot: "none"}
	if shown != nil && !h.errands.changingTabs() { // Else it is meant for the tab that will be shown.
		request.TabID = shown.TabID
	}
	return h.errands.add(ctx, strings.HasPrefix(step.Action, "tab_"), func(ctx context.Context) {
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

func (h *hands) dispatch(tab *chrome.Target, shown screen, in farm.LiveInput) error {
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
	method, p := h.translate(shown, in)
	if in.Type != "text" {
		p["modifiers"] = in.Modifiers
	}
	h.waiting = append(h.waiting, tab.Send(method, p))
	return nil
}

// translate also notes what the input holds down.
func (h *hands) translate(shown screen, in farm.LiveInput) (method string, p params) {
	switch in.Type {
	case "text":
		return "Input.insertText", params{"text": in.Text}
	case "key":
		p = params{"type": "keyUp", "key": in.Key, "code": in.Code, "windowsVirtualKeyCode": in.KeyCode}
		delete(h.keys, in.KeyCode)
		if in.Action == "down" {
			h.keys[in.KeyCode] = maps.Clone(p)
		}
		if in.Action == "down" && in.Text != "" {
			p["type"], p["text"] = "keyDown", in.Text
		} else if in.Action == "down" {
			p["type"] = "rawKeyDown"
		}
		return "Input.dispatchKeyEvent", p
	case "touch":
		points := make([]params, len(in.Points))
		for i, point := range in.Points {
			points[i] = shown.at(point)
			points[i]["id"] = point.ID
		}
		h.touching = true // Cancelling when no finger is down does no harm.
		kind := map[string]string{"down": "touchStart", "move": "touchMove", "up": "touchEnd"}[in.Action]
		return "Input.dispatchTouchEvent", params{"type": kind, "touchPoints": points}
	}
	h.pointer = shown.at(in.LivePoint)
	p = maps.Clone(h.pointer)
	switch button := cmp.Or(in.Button, "left"); in.Action {
	case "down":
		h.buttons |= buttonBits[button]
		p["type"], p["button"], p["clickCount"] = "mousePressed", button, max(1, in.Clicks)
	case "up":
		h.buttons &^= buttonBits[button]
		p["type"], p["button"], p["clickCount"] = "mouseReleased", button, max(1, in.Clicks)
	case "move":
		p["type"] = "mouseMoved"
		if h.buttons&buttonBits["left"] != 0 {
			p["button"] = "left" // or Chrome sees no drag
		}
	default:
		p["type"], p["deltaX"], p["deltaY"] = "mouseWheel", in.DeltaX, in.DeltaY
	}
	p["buttons"] = h.buttons
	return "Input.dispatchMouseEvent", p
}

// release lifts what is held down, without a click, so that the page is not left in a drag.
func (h *hands) release() {
	for button, bit := range buttonBits {
		if h.buttons&bit != 0 {
			h.holding.Send("Input.dispatchMouseEvent", params{"type": "mouseReleased", "button": button, "x": h.pointer["x"], "y": h.pointer["y"]})
		}
	}
	if h.touching {
		h.holding.Send("Input.dispatchTouchEvent", params{"type": "touchCancel", "touchPoints": []params{}})
	}
	for _, up := range h.keys {
		h.holding.Send("Input.dispatchKeyEvent", up)
	}
	h.buttons, h.touching, h.keys = 0, false, map[int]params{}
}

// letGo ends all that the viewer began.
func (h *hands) letGo() {
	h.release()
	h.errands.abandon()
}
