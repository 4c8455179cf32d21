package farm

import (
	"time"
	"unicode/utf8"
)

// SavedState describes a saved login.
type SavedState struct {
	ID        string    `json:"state_id" doc:"Pass it when opening a session"`
	Name      string    `json:"name,omitempty"`
	Owner     string    `json:"owner,omitempty" doc:"Whose token made it; absent for the admin"`
	Cookies   int       `json:"cookies"`
	Origins   int       `json:"origins" doc:"How many origins have storage in it"`
	Bytes     int       `json:"bytes" doc:"The size of its export"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at" doc:"Each use moves it to 30 days ahead"`
	Warnings  []string  `json:"warnings,omitempty" doc:"That cookies have expired; in the reply that makes the state, also what was left out"`
}

// SavedStateList is a page of saved states, newest first.
type SavedStateList struct {
	States []SavedState `json:"states"`
	Cursor string       `json:"cursor,omitempty" doc:"Present when there are more"`
}

// SaveStateRequest describes a state that is being made.
type SaveStateRequest struct {
	Name string `json:"name,omitempty" doc:"Your own note, of at most 256 characters; it is not encrypted"`
}

// Check refuses a name that is too long.
func (r SaveStateRequest) Check() error {
	if utf8.RuneCountInString(r.Name) > maxLabelLength {
		return Invalid("name has more than %d characters", maxLabelLength).WithHint("Shorten it.")
	}
	return nil
}
