package farm

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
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
		whole, hold := req, NewHold(ctx)
		defer hold.Release()
		if whole.Steps, err = s.withArtifacts(ctx, hold, req.Steps); err != nil {
			return reply, err
		}
		if err := s.Explain(ctx, r, r.Agent.Call(ctx, AgentSteps, whole, &reply)); err != nil {
			return reply, err
		}
		s.WatchFiles(ctx, r)
		if len(reply.Downloads) > 0 && s.CollectFiles(ctx, r) != nil {
			reply.Notes = append(reply.Notes, "a download is not stored yet; observe downloads")
		}
		for i, d := range reply.Downloads {
			if d.State == "completed" {
				reply.Downloads[i].ArtifactURL = s.ArtifactURL(ctx, d.ArtifactID)
			}
		}
		return reply, nil
	})
}

// withArtifacts returns a copy of steps whose files hold their content, as the
// lease agent cannot reach the artifact store.
func (s *Service) withArtifacts(ctx context.Context, hold *Hold, steps []Step) ([]Step, error) {
	steps, room := slices.Clone(steps), int64(MaxUploadBytes)
	for i := range steps {
		steps[i].Files = slices.Clone(steps[i].Files)
		for j, f := range steps[i].Files {
			if f.ArtifactID != "" {
				var err error
				if f, err = s.readUpload(ctx, hold, f, room); err != nil {
					return nil, StepError(i, steps[i].Action, err)
				}
			}
			steps[i].Files[j], room = f, room-int64(len(f.Text)+len(f.Base64))
		}
	}
	return steps, nil
}

func (s *Service) readUpload(ctx context.Context, hold *Hold, f UploadFile, room int64) (UploadFile, error) {
	artifact, content, err := s.OpenArtifact(ctx, f.ArtifactID)
	if err != nil {
		return f, err
	}
	defer content.Close()
	if artifact.Bytes > room {
		return f, errUploadTooLarge()
	}
	if err := hold.Add(base64.StdEncoding.EncodedLen(int(artifact.Bytes))); err != nil { // as if it had come in the body
		return f, err
	}
	data, err := io.ReadAll(content)
	return UploadFile{Name: cmp.Or(f.Name, artifact.Name), Base64: data}, err
}
