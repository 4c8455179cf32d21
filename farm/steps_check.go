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
		return errUploadTooLarge()
	}
	return nil
}

func errUploadTooLarge() error {
	return Invalid("the files of one call are over %d MiB", MaxUploadBytes>>20).WithHint("Upload fewer or smaller files.")
}

// StepError returns err as the failure of the step at this index.
func StepError(index int, action string, err error) *Error {
	e := *AsError(err)
	e.Message = fmt.Sprintf("step %d (%.40s): %s", index+1, action, e.Message)
	return &e
}

// StepActions lists what a step can do.
func StepActions() []string { return Fields(reflect.TypeFor[Step]())[0].Enum }

func (s Step) validate() error {
	is := func(actions string) bool { return slices.Contains(strings.Fields(actions), s.Action) }
	switch {
	case !slices.Contains(StepActions(), s.Action):
		return Invalid("there is no such action").WithHint("%s", Suggest(s.Action, StepActions()))
	case strings.TrimSpace(s.Target) == "" && is("click dblclick hover fill select check uncheck drag upload"):
		return Invalid("target is missing").WithHint("Give a ref from a snapshot, such as e12, or a CSS selector.")
	case s.Target != "" && is("navigate back forward reload dialog tab_new tab_close"):
		return Invalid("it takes no target").WithHint("A URL or an answer goes in value, and a tab's number in tab_id.")
	case s.Value == "" && is("navigate type press drag eval"):
		return Invalid("value is missing").WithHint("Give %s.", map[string]string{
			"navigate": "a URL", "type": "the text", "press": "keys such as Enter or Control+a", "drag": "the target to drop on", "eval": "JavaScript",
		}[s.Action])
	case s.Value != "" && is("back forward reload hover check uncheck upload"):
		return Invalid("it takes no value").WithHint("Leave value out. The files of an upload go in files.")
	case len(s.Target) > maxStepTarget || len(s.Value) > maxStepValue:
		return Invalid("target or value is too long").WithHint("A target has at most %d bytes, and a value %d.", maxStepTarget, maxStepValue)
	case len(s.Value) > maxStepKeys && is("type press"):
		return Invalid("value is over %d bytes", maxStepKeys).WithHint("Use fill for long text.")
	case s.TimeoutMs < 0 || s.TimeoutMs > int(MaxStepTimeout.Milliseconds()):
		return Invalid("timeout_ms is %d", s.TimeoutMs).WithHint("Give 1 to %d.", MaxStepTimeout.Milliseconds())
	case is("upload") != (len(s.Files) > 0) || len(s.Files) > MaxUploadFiles:
		return Invalid("files has %d entries", len(s.Files)).WithHint(`Only upload takes files: 1 to %d, such as {"name": "a.txt", "text": "hello"}.`, MaxUploadFiles)
	case is("navigate tab_new") && s.Value != "" && s.Value != "about:blank":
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
	if f.Text != "" && len(f.Base64) > 0 || f.ArtifactID != "" && (f.Text != "" || len(f.Base64) > 0) {
		return Invalid("the file %.80q has two contents", f.Name).WithHint("Give one of text, base64 and artifact_id.")
	}
	if f.Name == "" && f.ArtifactID == "" || f.Name == "." || f.Name == ".." || len(f.Name) > 255 || strings.ContainsAny(f.Name, "/\\\x00") {
		return Invalid("%.80q is not a file name", f.Name).WithHint("Give a name without directories, and the content in text or base64.")
	}
	return nil
}
