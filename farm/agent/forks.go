package agent

import (
	"encoding/json"
	"time"

	"slowlane/farm"
)

// ForkRef names a fork, or a branch of one. Without ForkID it is the fork that
// has the branch, or else the session's newest.
type ForkRef struct {
	ForkID   string `json:"fork_id,omitempty"`
	BranchID string `json:"branch_id,omitempty"`
}

// ForkCall is a request about a fork.
type ForkCall[T any] struct {
	ForkRef
	Request T `json:"request"`
}

// ForkRequest forks a tab, or the branch that its call names.
type ForkRequest struct {
	farm.ForkRequest
	// States holds the saved states that branches name, by id.
	States map[string]json.RawMessage `json:"states,omitempty"`
	// Priors are those of the origin that ForkOrigin answered.
	Priors map[string]Prior `json:"priors,omitempty"`
	// NoEval is that of the CommitRequest, if the fork is to commit.
	NoEval bool `json:"no_eval,omitempty"`
}

// CommitRequest is a farm.CommitRequest with its caller, who may not be the one who forked.
type CommitRequest struct {
	farm.CommitRequest
	NoEval bool `json:"no_eval,omitempty"`
}

// WithLesson is a lease agent's reply, with what it adds to the priors.
type WithLesson[T any] struct {
	Reply  T       `json:"reply"`
	Lesson *Lesson `json:"lesson,omitempty"`
}

// Prior is how one candidate has fared.
type Prior struct {
	Wins   float64   `json:"wins"`
	Tries  float64   `json:"tries"`
	UsedAt time.Time `json:"used_at"`
}

// Chance estimates that it wins again. Without tries it is a half.
func (p Prior) Chance() float64 { return (p.Wins + 1) / (p.Tries + 2) }

// Lesson says which of some candidates won.
type Lesson struct {
	Origin string   `json:"origin"`
	Won    []string `json:"won"`
	Lost   []string `json:"lost"`
}
