package farm

import (
	"slices"
	"strings"

	"slowlane/emulation"
)

// Limits of a live view.
const (
	MaxViewers     = 32 // of those who steer, and as many of those who only watch
	MaxLiveMessage = 256 << 10
	maxTouchPoints = 10
)

// LiveEvent is a text message to a viewer. A binary message is a frame: a JPEG of the whole screen.
type LiveEvent struct {
	Type  string      `json:"type" enum:"state,alert,error,journey"`
	State *LiveState  `json:"state,omitempty" doc:"Sent first, and after each change"`
	Alert *StepDialog `json:"alert,omitempty" doc:"An alert that the page raised, which needs no answer"`
	Error *Error      `json:"error,omitempty" doc:"Why an input was refused or failed"`
	// Journey goes to the viewer who records.
	Journey *LiveJourney `json:"journey,omitempty" doc:"All that has been recorded, after each change"`
}

// LiveJourney is a viewer's steering, written down as steps.
type LiveJourney struct {
	URL      string   `json:"url" doc:"The page that was shown when the recording began"`
	Steps    []Step   `json:"steps"`
	Warnings []string `json:"warnings,omitempty" doc:"What was left out"`
}

// LiveState is what a live view shows around the screen.
type LiveState struct {
	TabID     int              `json:"tab_id" doc:"The tab that is shown; 0 when none is open"`
	Tabs      []TabInfo        `json:"tabs"`
	Loading   bool             `json:"loading"`
	Crashed   bool             `json:"crashed,omitempty"`
	Failed    bool             `json:"failed,omitempty" doc:"The tab's page could not be loaded"`
	Dialog    *StepDialog      `json:"dialog,omitempty" doc:"A question that freezes the page until it is answered"`
	Emulation emulation.Report `json:"emulation" doc:"The conditions of the tab that is shown"`
	Viewers   int              `json:"viewers"`
}

// LiveInput is a message from a viewer.
type LiveInput struct {
	Type   string `json:"type" enum:"ack,mouse,wheel,touch,key,text,navigate,back,forward,reload,tab,tab_new,tab_close,dialog,record"`
	Action string `json:"action,omitempty" enum:"down,move,up,accept,dismiss,start,stop"`
	LivePoint
	Points    []LivePoint `json:"points,omitempty" doc:"For touch: the fingers that are down, or with up those that lift"`
	Button    string      `json:"button,omitempty" enum:"left,middle,right" doc:"left by default"`
	Clicks    int         `json:"clicks,omitempty" doc:"2 for the second click of a double click"`
	DeltaX    float64     `json:"delta_x,omitempty" doc:"For wheel, in CSS pixels"`
	DeltaY    float64     `json:"delta_y,omitempty"`
	Modifiers int         `json:"modifiers,omitempty" doc:"The sum of Alt 1, Ctrl 2, Meta 4 and Shift 8"`
	Key       string      `json:"key,omitempty" doc:"As in KeyboardEvent, as are code and key_code"`
	Code      string      `json:"code,omitempty"`
	KeyCode   int         `json:"key_code,omitempty"`
	Text      *string     `json:"text,omitempty" doc:"What a key types, the text to insert, or the answer to a prompt in place of its own"`
	URL       string      `json:"url,omitempty" doc:"For navigate: an http(s) URL"`
	TabID     int         `json:"tab_id,omitempty" doc:"For tab and tab_close"`
}

// LivePoint is a place on the screen.
type LivePoint struct {
	X  float64 `json:"x,omitempty" doc:"From 0 at the frame's left edge to 1 at its right"`
	Y  float64 `json:"y,omitempty" doc:"From 0 at the top to 1 at the bottom"`
	ID int     `json:"id,omitempty" doc:"Tells fingers apart"`
}

var liveActions = map[string][]string{
	"mouse": {"down", "move", "up"}, "touch": {"down", "move", "up"}, "key": {"down", "up"}, "dialog": {"accept", "dismiss"},
	"ack": {""}, "wheel": {""}, "text": {""}, "navigate": {""}, "back": {""}, "forward": {""}, "reload": {""},
	"tab": {""}, "tab_new": {""}, "tab_close": {""}, "record": {"start", "stop"},
}

// Check refuses an input that could work on no page.
func (in LiveInput) Check() error {
	offScreen := func(p LivePoint) bool { return min(p.X, p.Y) < 0 || max(p.X, p.Y) > 1 }
	outside := func(value, most int) bool { return value < 0 || value > most }
	actions, known := liveActions[in.Type]
	switch {
	case !known:
		return Invalid("%.40q is not a type of input", in.Type).WithHint("/openapi.json lists them under LiveInput.")
	case actions[0] == "" && in.Action != "":
		return Invalid("%s takes no action", in.Type).WithHint("Leave it out.")
	case !slices.Contains(actions, in.Action):
		return Invalid("the action of %s is %.40q", in.Type, in.Action).WithHint("Use one of: %s.", strings.Join(actions, ", "))
	case offScreen(in.LivePoint) || slices.ContainsFunc(in.Points, offScreen):
		return Invalid("a point is off the screen").WithHint("x and y go from 0 to 1.")
	case in.Type == "touch" && (len(in.Points) == 0 || len(in.Points) > maxTouchPoints):
		return Invalid("touch has %d points", len(in.Points)).WithHint("Give 1 to %d.", maxTouchPoints)
	case !slices.Contains([]string{"", "left", "middle", "right"}, in.Button):
		return Invalid("button is %.40q", in.Button).WithHint("Use left, middle or right.")
	case outside(in.Modifiers, 15) || outside(in.Clicks, 3) || outside(in.KeyCode, 255):
		return Invalid("modifiers, clicks or key_code is out of range").WithHint("They go from 0 to 15, 3 and 255.")
	case strings.HasPrefix(in.Type, "tab") && in.Type != "tab_new" && in.TabID < 1:
		return Invalid("%s needs a tab_id", in.Type).WithHint("Tabs are numbered from 1.")
	case in.Type == "navigate":
		return CheckPageURL(in.URL)
	}
	return nil
}
