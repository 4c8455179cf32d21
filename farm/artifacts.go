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
	CreatedAt   time.Time `json:"created_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
}

func (a *Artifact) String() string {
	return strings.TrimSpace(fmt.Sprintf("%q, %d bytes, artifact_id=%s %s", a.Name, a.Bytes, a.ID, a.URL))
}
