package farm

import (
	"fmt"
	"strings"
	"time"
)

// Artifact is a file that outlives its session.
type Artifact struct {
	ID          string    `json:"id"`
	Kind        string    `json:"kind" doc:"Such as har, pdf, trace, download, body or upload"`
	Name        string    `json:"name"`
	ContentType string    `json:"content_type"`
	Bytes       int64     `json:"bytes"`
	URL         string    `json:"url,omitempty" doc:"Where to GET it, with the same token"`
	SessionID   string    `json:"session_id,omitempty"`
	Owner       string    `json:"owner,omitempty" doc:"Whose it is; absent for the admin"`
	CreatedAt   time.Time `json:"created_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
}

func (a *Artifact) String() string {
	return strings.TrimSpace(fmt.Sprintf("%q, %d bytes, artifact_id=%s %s", a.Name, a.Bytes, a.ID, a.URL))
}

// ArtifactHeader has, in the answer to a download, the Artifact as JSON in base64.
const ArtifactHeader = "Slowlane-Artifact"

// ArtifactList is a page of artifacts, newest first.
type ArtifactList struct {
	Artifacts []Artifact `json:"artifacts"`
	Cursor    string     `json:"cursor,omitempty" doc:"Present when there are more"`
}

// ListArtifactsRequest selects a page of artifacts.
type ListArtifactsRequest struct {
	SessionID string `json:"session_id,omitempty" doc:"Only the files of this session, which may have ended"`
	PageRequest
}

// UploadRequest describes a file that is sent to the artifact store.
type UploadRequest struct {
	Name      string `json:"name,omitempty" doc:"The file's name, which a page sees when it is uploaded there"`
	Kind      string `json:"kind,omitempty" doc:"upload by default"`
	SessionID string `json:"session_id,omitempty" doc:"The session to list it under"`
	ID        string `json:"id,omitempty" doc:"For workers: the id that a lease has given the file"`
	Owner     string `json:"owner,omitempty" doc:"For workers: whose file it is"`
}
