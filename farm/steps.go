package farm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"slowlane/farm/journey"
)

// Limits of one call's steps.
const (
	MaxSteps       = 50
	MaxStepTimeout = 5 * time.Minute
	MaxUploadFiles = 20
	MaxUploadBytes = 32 << 20

	// MaxJourneyTime bounds all the steps of a measured run.
	MaxJourneyTime    = 5 * time.Minute
	MaxSourceMaps     = 500
	MaxSourceMapBytes = 48 << 20

	maxJourneyBytes = 1 << 20
	maxStepName     = 60
	maxStepTarget   = 2000
	maxStepValue    = 1 << 20
	maxPathPoints   = 200
	maxPosition     = 1e6
	maxStepKeys     = 2000
	minStepsChars   = 2000
	maxStepsChars   = 40_000
)

// The values of Step.Action.
const (
	ActionNavigate    = "navigate"
	ActionBack        = "back"
	ActionForward     = "forward"
	ActionReload      = "reload"
	ActionClick       = "click"
	ActionDoubleClick = "dblclick"
	ActionHover       = "hover"
	ActionFill        = "fill"
	ActionType        = "type"
	ActionPress       = "press"
	ActionSelect      = "select"
	ActionCheck       = "check"
	ActionUncheck     = "uncheck"
	ActionScroll      = "scroll"
	ActionDrag        = "drag"
	ActionLongPress   = "long_press"
	ActionSwipe       = "swipe"
	ActionPinch       = "pinch"
	ActionSelectText  = "select_text"
	ActionUpload      = "upload"
	ActionDialog      = "dialog"
	ActionWait        = "wait"
	ActionEval        = "eval"
	ActionTabNew      = "tab_new"
	ActionTabClose    = "tab_close"
)

// StepsRequest is a list of steps for one tab, and what to show after them.
type StepsRequest struct {
	Steps    []Step `json:"steps" doc:"1 to 50 steps, run in order until one fails"`
	TabID    int    `json:"tab_id,omitempty" doc:"The tab to act on, which becomes the active one; tabs are numbered from 1"`
	Query    string `json:"query,omitempty" doc:"Show the snapshot lines that contain this text instead of the changes; | separates alternatives"`
	Snapshot string `json:"snapshot,omitempty" enum:"changes,page,none" doc:"What to show of the page; changes by default"`
	MaxChars int    `json:"max_chars,omitempty" doc:"The size that the reply may fill, from 2000 to 40000"`

	Profile    bool     `json:"profile,omitempty" doc:"Wait out each step, time it, and name the functions that made it slow"`
	Trace      bool     `json:"trace,omitempty" doc:"Keep a trace of the steps, with samples, for Chrome DevTools"`
	SourceMaps []string `json:"source_maps,omitempty" doc:"Artifact ids of source maps that the site does not serve, or of zips of them; the session keeps them"`

	RequestKey string `json:"request_key,omitempty" doc:"A repeat of the call with the same key acts once, and gets the first one's reply"`
}

// Step is one thing that a user does.
type Step struct {
	Action    string       `json:"action" enum:"navigate,back,forward,reload,click,dblclick,hover,fill,type,press,select,check,uncheck,scroll,drag,long_press,swipe,pinch,select_text,upload,dialog,wait,eval,tab_new,tab_close"`
	Target    string       `json:"target,omitempty" doc:"A ref such as e12, a role and name such as button \"Save\", or a CSS selector"`
	Value     StepValue    `json:"value,omitempty" doc:"The URL, text, keys, option or script that the action takes"`
	At        *Point       `json:"at,omitempty" doc:"Where the pointer acts, or a drag or swipe starts: from the target's top left corner, or without a target from the viewport's"`
	To        *Point       `json:"to,omitempty" doc:"Where a drag or swipe ends: measured as at is, or from the corner of the target to drop on"`
	Path      []Point      `json:"path,omitempty" doc:"Up to 200 points that a drag passes, measured as at is. Without at it starts at the first"`
	Pointer   string       `json:"pointer,omitempty" enum:"mouse,touch" doc:"touch by default on a touch device"`
	Files     []UploadFile `json:"files,omitempty" doc:"For upload: each has a name and text or base64, or an artifact_id"`
	TimeoutMs int          `json:"timeout_ms,omitempty" doc:"How long to wait, up to 300000; by default it follows the conditions"`
	Name      string       `json:"name,omitempty" doc:"What reports, budgets and comparisons call it; step1, step2 and so on by default"`
}

// Point is a position in CSS pixels.
type Point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// The values of Step.Pointer.
const (
	PointerMouse = "mouse"
	PointerTouch = "touch"
)

// HasPosition reports whether the step names a point.
func (s Step) HasPosition() bool { return s.At != nil || s.To != nil || len(s.Path) > 0 }

// NameAt is what reports call the step at an index.
func (s Step) NameAt(index int) string {
	return cmp.Or(strings.TrimSpace(s.Name), journey.DefaultName(index))
}

// StepValue is a string that may be written as a JSON number or boolean too.
type StepValue string

// UnmarshalJSON implements json.Unmarshaler.
func (v *StepValue) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '"', 'n':
		return json.Unmarshal(data, (*string)(v))
	case '{', '[':
		return Invalid("a step's value must be a string, not %.80s", data).WithHint("To select several options, separate them with |.")
	}
	*v = StepValue(data)
	return nil
}

// UploadFile is a file for an upload step. The browser shares no disk with its user.
type UploadFile struct {
	Name       string `json:"name,omitempty" doc:"The file's name as the page sees it"`
	Text       string `json:"text,omitempty" doc:"The content, as text"`
	Base64     []byte `json:"base64,omitempty" doc:"The content, in base64"`
	ArtifactID string `json:"artifact_id,omitempty" doc:"An artifact to take the content from, such as a download"`
}

// Action is a step as the action log keeps it.
type Action struct {
	Seq     int       `json:"seq" doc:"Its place in the log, from 1"`
	Time    time.Time `json:"time"`
	TabID   int       `json:"tab_id"`
	URL     string    `json:"url" doc:"The page on which the step began"`
	Action  string    `json:"action"`
	Element string    `json:"element,omitempty" doc:"The target in words"`
	Locator Locator   `json:"locator,omitempty"`
	To      Locator   `json:"to,omitempty" doc:"Where a drag ended"`
	Points  []Point   `json:"points,omitempty" doc:"The step's at, path and to"`
	Value   string    `json:"value,omitempty" doc:"Passwords are masked"`
	Files   []string  `json:"files,omitempty" doc:"The names of uploaded files"`
	Error   string    `json:"error,omitempty" doc:"The code of its failure"`
	// Took is known only within the lease agent.
	Took time.Duration `json:"-"`
}

// String is the action in one line.
func (a Action) String() string {
	s := strings.TrimSpace(fmt.Sprintf("%d. tab %d %s %s", a.Seq, a.TabID, a.Action, a.Element))
	for _, value := range append([]string{a.Value}, a.Files...) {
		if value != "" {
			s += " " + strconv.Quote(value)
		}
	}
	if n := len(a.Points); n > 0 {
		s += fmt.Sprintf(" at %g,%g", a.Points[n-1].X, a.Points[n-1].Y)
	}
	if a.Error != "" {
		s += " failed: " + a.Error
	}
	return s
}

// Locator finds an element in any copy of its page. Each hop but the last
// ends at a frame or a shadow host, inside which the next one starts.
type Locator []Hop

// Hop singles out one element of a document or shadow root.
type Hop struct {
	CSS   string `json:"css" doc:"Its tag and the attributes that outlive a reload"`
	Text  string `json:"text,omitempty" doc:"Its label"`
	Near  string `json:"near,omitempty" doc:"The text of its row or surroundings"`
	Index int    `json:"index,omitempty" doc:"Its place among those that are alike in all else, from 0"`
	Of    int    `json:"of,omitempty" doc:"How many are alike"`
}
