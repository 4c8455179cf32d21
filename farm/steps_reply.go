package farm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"slowlane/farm/journey"
)

// StepsReply says what the steps gave and what they changed. When a step
// fails, it also has the fields of an Error.
type StepsReply struct {
	Code       string `json:"error,omitempty" doc:"Why a step failed"`
	Message    string `json:"message,omitempty"`
	Hint       string `json:"hint,omitempty"`
	FailedStep int    `json:"failed_step,omitempty" doc:"The step that failed, counted from 1; none after it ran"`

	Results   []StepResult   `json:"results" doc:"One for each step that succeeded"`
	TabID     int            `json:"tab_id,omitempty" doc:"The active tab; absent when none is open"`
	URL       string         `json:"url,omitempty"`
	Title     string         `json:"title,omitempty"`
	Navigated bool           `json:"navigated,omitempty" doc:"The tab or its URL is not that of the last reply"`
	Snapshot  string         `json:"snapshot,omitempty" doc:"The start of a new page, the lines that changed, or those that match query"`
	NewTabs   []StepTab      `json:"new_tabs,omitempty"`
	Dialogs   []StepDialog   `json:"dialogs,omitempty"`
	Errors    []string       `json:"errors,omitempty" doc:"Exceptions, console errors and failed requests during the steps"`
	Downloads []StepDownload `json:"downloads,omitempty"`
	Notes     []string       `json:"notes,omitempty"`

	Profile *StepsProfile  `json:"profile,omitempty" doc:"If it was asked for"`
	Trace   *AuditArtifact `json:"trace,omitempty" doc:"If it was asked for"`
}

// StepsProfile says how long each step took, and why.
type StepsProfile struct {
	journey.Profile
	Journey []journey.StepTiming `json:"journey"`
}

// lines is the profile as an AI agent reads it.
func (p *StepsProfile) lines() (lines []string) {
	for _, s := range p.Journey {
		if !s.Passive {
			lines = append(lines, fmt.Sprintf("%s (%s): %s", s.Name, s.Action, s))
		}
	}
	if len(p.Functions) == 0 {
		lines = append(lines, "no script ran for long")
	} else {
		lines = append(lines, "functions, the costliest first:")
	}
	for _, f := range p.Functions {
		lines = append(lines, "  "+f.String())
		if len(p.Journey) > 1 {
			lines[len(lines)-1] += ", in " + f.Step
		}
	}
	for _, f := range p.ForcedLayouts {
		lines = append(lines, f.String())
	}
	if len(p.Rendering) > 0 {
		lines = append(lines, "largest rendering: "+p.Rendering[0].String())
	}
	if len(p.Packages) > 0 {
		lines = append(lines, "by package: "+joined(p.Packages[:min(len(p.Packages), 4)]))
	}
	lines = append(lines, p.Notes...)
	for i, line := range lines { // A name from a page or a map must not pass for a line of ours.
		lines[i] = strings.NewReplacer("\n", " ", "\r", " ").Replace(line)
	}
	return lines
}

func joined[T any](all []T) string {
	texts := make([]string, len(all))
	for i, one := range all {
		texts[i] = fmt.Sprint(one)
	}
	return strings.Join(texts, ", ")
}

// StepResult is what one step gave.
type StepResult struct {
	Action     string  `json:"action"`
	Value      any     `json:"value" doc:"The script's value for eval, the HTTP status for navigate, the number of a tab_new; else null"`
	DurationMS float64 `json:"duration_ms" doc:"From its input to the last paint that it had caused when the page settled"`
}

// StepTab is a tab that a page opened.
type StepTab struct {
	TabID int    `json:"tab_id"`
	URL   string `json:"url"`
}

// StepDialog is an alert, confirm, prompt or beforeunload dialog.
type StepDialog struct {
	TabID   int    `json:"tab_id"`
	Type    string `json:"type"`
	Message string `json:"message"`
	State   string `json:"state" enum:"open,accepted,dismissed"`
	Default string `json:"default,omitempty" doc:"The answer that a prompt offers"`
}

// StepDownload is a download that began during the steps.
type StepDownload struct {
	Name        string `json:"name"`
	State       string `json:"state"`
	ArtifactID  string `json:"artifact_id,omitempty"`
	ArtifactURL string `json:"artifact_url,omitempty"`
	Bytes       int64  `json:"bytes"`
}

// Err returns the error of the step that failed, or nil.
func (r StepsReply) Err() error {
	if r.Code == "" {
		return nil
	}
	return &Error{Status: StepFailed, Code: r.Code, Message: r.Message, Hint: r.Hint}
}

// StepFailed is the HTTP status of a reply in which a step failed.
const StepFailed = 422

// String is the reply as an AI agent reads it.
func (r StepsReply) String() string {
	if err := r.Err(); err != nil {
		return strings.TrimSpace(plainJSON(err) + "\n" + r.News())
	}
	return cmp.Or(r.News(), "done")
}

// News is all that is worth reading in the reply besides its error, unescaped.
func (r StepsReply) News() string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for i, result := range r.Results {
		switch value := plainJSON(result.Value); {
		case result.Action == ActionEval:
			add("step %d: %s", i+1, value)
		case result.Action == ActionTabNew:
			add("step %d: tab %s", i+1, value)
		case result.Value != nil && value != "200":
			add("step %d: HTTP %s", i+1, value)
		}
	}
	if r.Profile != nil {
		lines = append(lines, r.Profile.lines()...)
	}
	if r.Trace != nil {
		add("%s", strings.TrimSpace("trace "+r.Trace.ID+" "+r.Trace.URL))
	}
	for _, t := range r.NewTabs {
		add("new tab %d: %s", t.TabID, t.URL)
	}
	for _, d := range r.Dialogs {
		if d.State == "open" {
			d.State = "is open; answer with a dialog step"
		}
		add("%s dialog %q %s", d.Type, d.Message, d.State)
	}
	for _, d := range r.Downloads {
		add("%s", strings.TrimSpace(fmt.Sprintf("download %q %s, %d bytes %s %s", d.Name, d.State, d.Bytes, d.ArtifactID, d.ArtifactURL)))
	}
	for _, e := range r.Errors {
		add("page error: %s", e)
	}
	lines = append(lines, r.Notes...)
	if r.Navigated {
		add("tab %d %q %s", r.TabID, r.Title, r.URL)
	}
	if r.Snapshot != "" {
		add("%s", r.Snapshot)
	}
	return strings.Join(lines, "\n")
}

// noticeableMS is the duration from which a reply in words has the durations.
const noticeableMS = 200

// Durations is a line for an AI agent, which is empty if no step was slow or if the profile has them.
func (r StepsReply) Durations() string {
	var all []float64
	for _, result := range r.Results {
		all = append(all, result.DurationMS)
	}
	if r.Profile != nil || slices.Max(append(all, 0)) < noticeableMS {
		return ""
	}
	return "duration_ms: " + joined(all)
}

func plainJSON(v any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // v was decoded from JSON, or is an Error
	return strings.TrimSuffix(b.String(), "\n")
}
