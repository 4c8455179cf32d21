package farm

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"slowlane/farm/journey"
)

// Validate refuses steps that could not succeed on any page, before one runs.
func (r StepsRequest) Validate() error {
	switch {
	case len(r.Steps) == 0 || len(r.Steps) > MaxSteps:
		return Invalid("steps has %d entries", len(r.Steps)).WithHint(`Give 1 to %d, such as [{"action": "click", "target": "e12"}].`, MaxSteps)
	case r.TabID < 0:
		return Invalid("tab_id is %d", r.TabID).WithHint("Tabs are numbered from 1.")
	case !slices.Contains([]string{"", "changes", "page", "none"}, r.Snapshot):
		return Invalid("snapshot is %.40q", r.Snapshot).WithHint("Use one of: changes, page, none.")
	case len(r.Query) > maxStepTarget:
		return Invalid("query has %d characters", len(r.Query)).WithHint("Give at most %d.", maxStepTarget)
	case r.MaxChars != 0 && (r.MaxChars < minStepsChars || r.MaxChars > maxStepsChars):
		return Invalid("max_chars is %d", r.MaxChars).WithHint("Give %d to %d.", minStepsChars, maxStepsChars)
	}
	size := 0
	for i, s := range r.Steps {
		if err := s.validate(); err != nil {
			return StepError(i, s.Action, err)
		}
		if slices.ContainsFunc(namesOf(r.Steps[:i]), func(name string) bool { return strings.EqualFold(name, s.NameAt(i)) }) {
			return StepError(i, s.Action, Invalid("an earlier step is called %q too", s.NameAt(i)).WithHint("Give each step its own name. Case does not count."))
		}
		for _, f := range s.Files {
			size += len(f.Text) + len(f.Base64)
		}
	}
	if size > MaxUploadBytes {
		return ErrUploadTooLarge
	}
	return CheckSourceMaps(r.SourceMaps)
}

func namesOf(steps []Step) (names []string) {
	for i, s := range steps {
		names = append(names, s.NameAt(i))
	}
	return names
}

// ErrSourceMapsTooLarge refuses supplied maps that are above MaxSourceMapBytes together.
var ErrSourceMapsTooLarge = Invalid("the source maps are over %d MiB together", MaxSourceMapBytes>>20).WithHint("Give them as a zip, or only those that the page needs.")

// CheckSourceMaps accepts the ids of source_maps.
func CheckSourceMaps(ids []string) error {
	if len(ids) > MaxSourceMaps {
		return Invalid("source_maps has %d entries, and at most %d are allowed", len(ids), MaxSourceMaps).WithHint("Upload the maps as one zip.")
	}
	return nil
}

// CheckJourney accepts the steps of an audit or a sweep, which may be none. Its errors begin with the step's place.
func CheckJourney(steps []Step) error {
	size := 0
	for i, step := range steps {
		// The steps before this one have passed, so the error is its own.
		if err := (StepsRequest{Steps: steps[:i+1]}).Validate(); err != nil {
			return At(err, "steps[%d]", i)
		}
		size += len(step.Value)
		for _, f := range step.Files {
			size += len(f.Text) + len(f.Base64)
			if f.ArtifactID != "" {
				return At(Invalid("a measured run cannot upload an artifact").WithHint("Give the file as text or base64."), "steps[%d]", i)
			}
		}
	}
	if size > maxJourneyBytes {
		return Invalid("steps: their values and files are over %d MiB", maxJourneyBytes>>20).WithHint("Every run gets a copy, so use smaller ones.")
	}
	return nil
}

// CheckMetric refuses the id of a metric that no run with these steps could measure.
func CheckMetric(id string, steps []Step) error {
	name, _ := journey.Split(id)
	i := slices.IndexFunc(namesOf(steps), func(other string) bool { return strings.EqualFold(other, name) })
	switch {
	case len(steps) == 0 && (id == MetricINP || name != ""):
		return Invalid("a limit on %.100s cannot be checked without steps", id).WithHint("Add steps that click or type, or take the limit out.")
	case name != "" && i < 0:
		return Invalid("no step is called %.80q", name).WithHint("%s", Suggest(name, namesOf(steps)))
	case name != "" && steps[i].Action == ActionWait && steps[i].Name == "":
		return Invalid("%s only waits", name).WithHint("Limit the step before it, or give it a name.")
	}
	return nil
}

// ErrUploadTooLarge refuses a call whose files are above MaxUploadBytes together.
var ErrUploadTooLarge = Invalid("the files of one call are over %d MiB", MaxUploadBytes>>20).WithHint("Upload fewer or smaller files.")

// StepError returns err as the failure of the step at this index.
func StepError(index int, action string, err error) *Error {
	return prefixed(err, fmt.Sprintf("step %d (%.40s)", index+1, action))
}

// RefuseScripts fails with ErrEvalDisabled at the first step that would run its caller's JavaScript.
func RefuseScripts(steps []Step) error {
	for i, step := range steps {
		if step.Action == ActionEval {
			return StepError(i, step.Action, ErrEvalDisabled)
		}
	}
	return nil
}

// StepActions lists what a step can do.
func StepActions() []string { return Fields(reflect.TypeFor[Step]())[0].Enum }

// need says whether an action takes a field.
type need int

const (
	optional need = iota
	required
	refused
)

// stepShape is what an action takes. valueIs describes a required value.
type stepShape struct {
	target, value need
	valueIs       string
	// takes lists which of at, to, path and pointer apply. With a position, a required target is optional.
	takes string
}

// stepShapes has every action.
var stepShapes = map[string]stepShape{
	ActionNavigate:    {target: refused, value: required, valueIs: "a URL"},
	ActionBack:        {target: refused, value: refused},
	ActionForward:     {target: refused, value: refused},
	ActionReload:      {target: refused, value: refused},
	ActionClick:       {target: required, takes: "at pointer"},
	ActionDoubleClick: {target: required, takes: "at pointer"},
	ActionHover:       {target: required, value: refused, takes: "at"},
	ActionFill:        {target: required},
	ActionType:        {value: required, valueIs: "the text"},
	ActionPress:       {value: required, valueIs: "keys such as Enter or Control+a"},
	ActionSelect:      {target: required},
	ActionCheck:       {target: required, value: refused, takes: "pointer"},
	ActionUncheck:     {target: required, value: refused, takes: "pointer"},
	ActionScroll:      {takes: "at"},
	ActionDrag:        {target: required, takes: "at to path pointer"},
	ActionLongPress:   {target: required, takes: "at pointer"},
	ActionSwipe:       {takes: "at to pointer"},
	ActionPinch:       {value: required, valueIs: "the scale, such as 2 or 0.5", takes: "at"},
	ActionSelectText:  {target: required},
	ActionUpload:      {target: required, value: refused, takes: "pointer"},
	ActionDialog:      {target: refused},
	ActionWait:        {},
	ActionEval:        {value: required, valueIs: "JavaScript"},
	ActionTabNew:      {target: refused},
	ActionTabClose:    {target: refused},
}

func (s Step) pressesKeys() bool { return s.Action == ActionType || s.Action == ActionPress }

func (s Step) loadsURL() bool {
	return (s.Action == ActionNavigate || s.Action == ActionTabNew) && s.Value != "" && s.Value != "about:blank"
}

func (s Step) validate() error {
	shape, known := stepShapes[s.Action]
	switch {
	case !known:
		return Invalid("there is no such action").WithHint("%s", Suggest(s.Action, StepActions()))
	case shape.target == required && strings.TrimSpace(s.Target) == "" && (s.Target != "" || !strings.Contains(shape.takes, "at") || s.At == nil && len(s.Path) == 0):
		return Invalid("target is missing").WithHint("Give a ref from a snapshot, such as e12, or a CSS selector.")
	case shape.target == refused && s.Target != "":
		return Invalid("it takes no target").WithHint("A URL or an answer goes in value, and a tab's number in tab_id.")
	case shape.value == required && s.Value == "":
		return Invalid("value is missing").WithHint("Give %s.", shape.valueIs)
	case shape.value == refused && s.Value != "":
		return Invalid("it takes no value").WithHint("Leave value out. The files of an upload go in files.")
	case len(s.Target) > maxStepTarget || len(s.Value) > maxStepValue:
		return Invalid("target or value is too long").WithHint("A target has at most %d bytes, and a value %d.", maxStepTarget, maxStepValue)
	case utf8.RuneCountInString(s.Name) > maxStepName || strings.ContainsFunc(s.Name, unicode.IsControl) || strings.Contains(strings.ToLower(s.Name), journey.MeasurePrefix):
		return Invalid("name is not one line of at most %d characters, or holds %q", maxStepName, journey.MeasurePrefix).WithHint("Use a word or two, such as orders.")
	case s.pressesKeys() && len(s.Value) > maxStepKeys:
		return Invalid("value is over %d bytes", maxStepKeys).WithHint("Use fill for long text.")
	case s.TimeoutMs < 0 || s.TimeoutMs > int(MaxStepTimeout.Milliseconds()):
		return Invalid("timeout_ms is %d", s.TimeoutMs).WithHint("Give 1 to %d.", MaxStepTimeout.Milliseconds())
	case (s.Action == ActionUpload) != (len(s.Files) > 0) || len(s.Files) > MaxUploadFiles:
		return Invalid("files has %d entries", len(s.Files)).WithHint(`Only upload takes files: 1 to %d, such as {"name": "a.txt", "text": "hello"}.`, MaxUploadFiles)
	case s.loadsURL():
		return cmp.Or(CheckPageURL(string(s.Value)), s.validatePointer(shape))
	}
	for _, f := range s.Files {
		if err := f.validate(); err != nil {
			return err
		}
	}
	return s.validatePointer(shape)
}

// Points lists the step's positions in the order in which the pointer passes them.
func (s Step) Points() (points []Point) {
	if s.At != nil {
		points = append(points, *s.At)
	}
	points = append(points, s.Path...)
	if s.To != nil {
		points = append(points, *s.To)
	}
	return points
}

func (s Step) validatePointer(shape stepShape) error {
	given := []bool{s.At != nil, s.To != nil, len(s.Path) > 0, s.Pointer != ""}
	for i, field := range []string{"at", "to", "path", "pointer"} {
		if given[i] && !slices.Contains(strings.Fields(shape.takes), field) {
			return Invalid("it takes no %s", field).WithHint("Leave %s out.", field)
		}
	}
	isFar := func(p Point) bool { return !(math.Abs(p.X)+math.Abs(p.Y) <= maxPosition) }
	hasEnd := s.Value != "" || s.To != nil || len(s.Path) > 1 || len(s.Path) == 1 && s.At != nil
	switch {
	case len(s.Path) > maxPathPoints:
		return Invalid("path has %d points", len(s.Path)).WithHint("Give at most %d. The pointer goes straight from each to the next.", maxPathPoints)
	case slices.ContainsFunc(s.Points(), isFar):
		return Invalid("a position is too far away").WithHint("Give CSS pixels, as in {\"x\": 20, \"y\": 10}.")
	case s.Action == ActionDrag && !hasEnd:
		return Invalid("value is missing").WithHint("Give the target to drop on, or else to, or a path of several points.")
	case s.Action == ActionSwipe && (s.Value != "") == (s.To != nil):
		return Invalid("it needs either value or to").WithHint("Give the way that the finger goes: left, right, up or down. Or give the point where it lifts.")
	}
	return oneOf("pointer", s.Pointer, PointerMouse, PointerTouch)
}

func (f UploadFile) validate() error {
	hasText, hasBytes, hasArtifact := f.Text != "", len(f.Base64) > 0, f.ArtifactID != ""
	if hasText && hasBytes || hasArtifact && (hasText || hasBytes) {
		return Invalid("the file %.80q has two contents", f.Name).WithHint("Give one of text, base64 and artifact_id.")
	}
	isPath := f.Name == "." || f.Name == ".." || strings.ContainsAny(f.Name, "/\\\x00")
	if isPath || len(f.Name) > 255 || f.Name == "" && !hasArtifact {
		return Invalid("%.80q is not a file name", f.Name).WithHint("Give a name without directories, and the content in text or base64.")
	}
	return nil
}
