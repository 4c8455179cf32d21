package farm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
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
		for _, f := range s.Files {
			size += len(f.Text) + len(f.Base64)
		}
	}
	if size > MaxUploadBytes {
		return ErrUploadTooLarge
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
}

// stepShapes has every action.
var stepShapes = map[string]stepShape{
	ActionNavigate:    {target: refused, value: required, valueIs: "a URL"},
	ActionBack:        {target: refused, value: refused},
	ActionForward:     {target: refused, value: refused},
	ActionReload:      {target: refused, value: refused},
	ActionClick:       {target: required},
	ActionDoubleClick: {target: required},
	ActionHover:       {target: required, value: refused},
	ActionFill:        {target: required},
	ActionType:        {value: required, valueIs: "the text"},
	ActionPress:       {value: required, valueIs: "keys such as Enter or Control+a"},
	ActionSelect:      {target: required},
	ActionCheck:       {target: required, value: refused},
	ActionUncheck:     {target: required, value: refused},
	ActionScroll:      {},
	ActionDrag:        {target: required, value: required, valueIs: "the target to drop on"},
	ActionUpload:      {target: required, value: refused},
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
	case shape.target == required && strings.TrimSpace(s.Target) == "":
		return Invalid("target is missing").WithHint("Give a ref from a snapshot, such as e12, or a CSS selector.")
	case shape.target == refused && s.Target != "":
		return Invalid("it takes no target").WithHint("A URL or an answer goes in value, and a tab's number in tab_id.")
	case shape.value == required && s.Value == "":
		return Invalid("value is missing").WithHint("Give %s.", shape.valueIs)
	case shape.value == refused && s.Value != "":
		return Invalid("it takes no value").WithHint("Leave value out. The files of an upload go in files.")
	case len(s.Target) > maxStepTarget || len(s.Value) > maxStepValue:
		return Invalid("target or value is too long").WithHint("A target has at most %d bytes, and a value %d.", maxStepTarget, maxStepValue)
	case s.pressesKeys() && len(s.Value) > maxStepKeys:
		return Invalid("value is over %d bytes", maxStepKeys).WithHint("Use fill for long text.")
	case s.TimeoutMs < 0 || s.TimeoutMs > int(MaxStepTimeout.Milliseconds()):
		return Invalid("timeout_ms is %d", s.TimeoutMs).WithHint("Give 1 to %d.", MaxStepTimeout.Milliseconds())
	case (s.Action == ActionUpload) != (len(s.Files) > 0) || len(s.Files) > MaxUploadFiles:
		return Invalid("files has %d entries", len(s.Files)).WithHint(`Only upload takes files: 1 to %d, such as {"name": "a.txt", "text": "hello"}.`, MaxUploadFiles)
	case s.loadsURL():
		return CheckPageURL(string(s.Value))
	}
	for _, f := range s.Files {
		if err := f.validate(); err != nil {
			return err
		}
	}
	return nil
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
