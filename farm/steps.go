package farm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits of one call's steps.
const (
	MaxSteps       = 50
	MaxStepTimeout = 5 * time.Minute
	MaxUploadFiles = 20
	MaxUploadBytes = 32 << 20

	maxStepTarget = 2000
	maxStepValue  = 1 << 20
	maxStepKeys   = 2000
	minStepsChars = 2000
	maxStepsChars = 40_000
)

// StepsRequest is a list of steps for one tab, and what to show after them.
type StepsRequest struct {
	Steps    []Step `json:"steps" doc:"1 to 50 steps, run in order until one fails"`
	TabID    int    `json:"tab_id,omitempty" doc:"The tab to act on, which becomes the active one; tabs are numbered from 1"`
	Query    string `json:"query,omitempty" doc:"Show the snapshot lines that contain this text instead of the changes; | separates alternatives"`
	Snapshot string `json:"snapshot,omitempty" enum:"changes,page,none" doc:"What to show of the page; changes by default"`
	MaxChars int    `json:"max_chars,omitempty" doc:"The size that the reply may fill, from 2000 to 40000"`

	RequestKey string `json:"request_key,omitempty" doc:"A repeat of the call with the same key acts once, and gets the first one's reply"`
}

// Step is one thing that a user does.
type Step struct {
	Action    string       `json:"action" enum:"navigate,back,forward,reload,click,dblclick,hover,fill,type,press,select,check,uncheck,scroll,drag,upload,dialog,wait,eval,tab_new,tab_close"`
	Target    string       `json:"target,omitempty" doc:"A ref such as e12, a role and name such as button \"Save\", or a CSS selector"`
	Value     StepValue    `json:"value,omitempty" doc:"The URL, text, keys, option or script that the action takes"`
	Files     []UploadFile `json:"files,omitempty" doc:"For upload: each has a name and text or base64, or an artifact_id"`
	TimeoutMs int          `json:"timeout_ms,omitempty" doc:"How long to wait, up to 300000; by default it follows the conditions"`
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

// AgentSteps is the lease agent's route for a StepsRequest.
const AgentSteps = "/steps"

// Steps runs steps in a session. A step that fails is reported in the reply.
func (s *Service) Steps(ctx context.Context, id string, req StepsRequest) (StepsReply, error) {
	if err := cmp.Or(req.Validate(), CallerOf(ctx).CheckSteps(req.Steps)); err != nil {
		return StepsReply{}, err
	}
	return Once(ctx, s, id, req.RequestKey, req, func(ctx context.Context) (reply StepsReply, err error) {
		r, err := s.Ready(ctx, id)
		if err != nil {
			return reply, err
		}
		whole := req
		if whole.Steps, err = s.withArtifacts(ctx, req.Steps); err != nil {
			return reply, err
		}
		if err := s.Explain(ctx, r, r.Agent.Call(ctx, AgentSteps, whole, &reply)); err != nil {
			return reply, err
		}
		s.WatchFiles(ctx, r)
		if len(reply.Downloads) > 0 && s.CollectFiles(ctx, r) != nil {
			reply.Notes = append(reply.Notes, "a download is not stored yet; observe downloads")
		}
		return reply, nil
	})
}

// withArtifacts returns a copy of steps whose files hold their content, as the
// lease agent cannot reach the artifact store.
func (s *Service) withArtifacts(ctx context.Context, steps []Step) ([]Step, error) {
	steps, room := slices.Clone(steps), int64(MaxUploadBytes)
	for i := range steps {
		steps[i].Files = slices.Clone(steps[i].Files)
		for j, f := range steps[i].Files {
			if f.ArtifactID != "" {
				var err error
				if f, err = s.readUpload(ctx, f, room); err != nil {
					return nil, StepError(i, steps[i].Action, err)
				}
			}
			steps[i].Files[j], room = f, room-int64(len(f.Text)+len(f.Base64))
		}
	}
	return steps, nil
}

func (s *Service) readUpload(ctx context.Context, f UploadFile, room int64) (UploadFile, error) {
	artifact, content, err := s.OpenArtifact(ctx, f.ArtifactID)
	if err != nil {
		return f, err
	}
	defer content.Close()
	if artifact.Bytes > room {
		return f, errUploadTooLarge()
	}
	data, err := io.ReadAll(content)
	return UploadFile{Name: cmp.Or(f.Name, artifact.Name), Base64: data}, err
}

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
		return CheckURL(string(s.Value))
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
}

// StepResult is what one step gave.
type StepResult struct {
	Action string `json:"action"`
	Value  any    `json:"value" doc:"The script's value for eval, the HTTP status for navigate, the number of a tab_new; else null"`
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
}

// StepDownload is a download that began during the steps.
type StepDownload struct {
	Name       string `json:"name"`
	State      string `json:"state"`
	ArtifactID string `json:"artifact_id,omitempty"`
	Bytes      int64  `json:"bytes"`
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
		case result.Action == "eval":
			add("step %d: %s", i+1, value)
		case result.Action == "tab_new":
			add("step %d: tab %s", i+1, value)
		case result.Value != nil && value != "200":
			add("step %d: HTTP %s", i+1, value)
		}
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
		add("%s", strings.TrimSpace(fmt.Sprintf("download %q %s, %d bytes %s", d.Name, d.State, d.Bytes, d.ArtifactID)))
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

func plainJSON(v any) string {
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // v was decoded from JSON, or is an Error
	return strings.TrimSuffix(b.String(), "\n")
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
	Value   string    `json:"value,omitempty" doc:"Passwords are masked"`
	Files   []string  `json:"files,omitempty" doc:"The names of uploaded files"`
	Error   string    `json:"error,omitempty" doc:"The code of its failure"`
}

// String is the action in one line.
func (a Action) String() string {
	s := strings.TrimSpace(fmt.Sprintf("%d. tab %d %s %s", a.Seq, a.TabID, a.Action, a.Element))
	for _, value := range append([]string{a.Value}, a.Files...) {
		if value != "" {
			s += " " + strconv.Quote(value)
		}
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
