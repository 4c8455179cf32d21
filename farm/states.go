package farm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"slowlane/farm/savedstate"
)

// Limits of saved states.
const (
	// StateRetention is how long a state is kept after it was last used.
	StateRetention = 30 * 24 * time.Hour
	MaxStates      = 1000
	// MaxStatesBytes bounds all states together, compressed.
	MaxStatesBytes = 256 << 20
	// StateShares bounds one owner, who may hold one in so many of both.
	StateShares = 4

	maxStateWarnings = 10
)

// AgentState answers an AgentStateReply.
const AgentState = "/state"

// AgentStateReply is the login state of a lease, as package savedstate writes it.
type AgentStateReply struct {
	State    json.RawMessage `json:"state"`
	Warnings []string        `json:"warnings"`
}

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

func (r SaveStateRequest) check() error {
	if utf8.RuneCountInString(r.Name) > maxLabelLength {
		return Invalid("name has more than %d characters", maxLabelLength).WithHint("Shorten it.")
	}
	return nil
}

// StateFormat is the version of StateRecord's stored form.
const StateFormat = 1

// StateRecord is the part of a stored state that is not secret.
type StateRecord struct {
	Format int `json:"v"`
	SavedState
	CookieExpiry savedstate.Expiry `json:"cookie_expiry,omitzero"`
}

// StateStore holds saved states, each for StateRetention after its last use.
type StateStore interface {
	// CreateState fails with states_full beyond MaxStates or MaxStatesBytes, or beyond the owner's share.
	CreateState(ctx context.Context, r StateRecord, sealed []byte) error
	// UseState returns a state's sealed content, or nil if there is no such state.
	UseState(ctx context.Context, id string) (sealed []byte, err error)
	// StateOwner is "" for the admin's state, and for one that does not exist.
	StateOwner(ctx context.Context, id string) (string, error)
	// States returns all.
	States(ctx context.Context) ([]StateRecord, error)
	DeleteState(ctx context.Context, id string) (found bool, err error)
}

func errNoState(id string) error {
	return Errorf(http.StatusNotFound, "state_not_found", "there is no saved state %.80q", id).
		WithHint("GET /v1/states lists them. One that is not used for 30 days expires.")
}

// checkStateOwner answers for another owner's state as for one that does not exist.
func (s *Service) checkStateOwner(ctx context.Context, id string) error {
	c := CallerOf(ctx)
	if c.Admin() {
		return nil
	}
	owner, err := s.States.StateOwner(ctx, id)
	if err == nil && !c.seesPartOf(owner, "") {
		return errNoState(id)
	}
	return err
}

func (s *Service) needSecretKey() error {
	if s.SecretKey == "" {
		return Errorf(http.StatusServiceUnavailable, "secret_key_missing", "saved states need a secret key, and this farm has none").
			WithHint("Give every API and worker the same --secret-key.")
	}
	return nil
}

// SaveState keeps a session's cookies and storage. With a key, asking again
// returns the same state.
func (s *Service) SaveState(ctx context.Context, sessionID string, req SaveStateRequest, key string) (SavedState, error) {
	if err := cmp.Or(req.check(), s.CannotKeep, s.needSecretKey()); err != nil {
		return SavedState{}, err
	}
	return Once(ctx, s, sessionID+"/state", key, req, func(ctx context.Context) (SavedState, error) {
		var reply AgentStateReply
		if err := s.Call(ctx, sessionID, AgentState, struct{}{}, &reply); err != nil {
			return SavedState{}, err
		}
		var state savedstate.State
		if err := json.Unmarshal(reply.State, &state); err != nil {
			return SavedState{}, fmt.Errorf("reading the session's state: %w", err)
		}
		return s.keepState(ctx, req, &state, reply.Warnings)
	})
}

// ImportState keeps the state in a file that ExportState or Playwright wrote.
func (s *Service) ImportState(ctx context.Context, req SaveStateRequest, file []byte, key string) (SavedState, error) {
	if err := cmp.Or(req.check(), s.CannotKeep, s.needSecretKey()); err != nil {
		return SavedState{}, err
	}
	state, warnings, err := savedstate.Parse(file)
	if err != nil {
		return SavedState{}, StateError(err)
	}
	return Once(ctx, s, "states", key, []any{req, state}, func(ctx context.Context) (SavedState, error) {
		return s.keepState(ctx, req, state, warnings)
	})
}

// StateError gives an error of package savedstate the form that users see.
func StateError(err error) error {
	if errors.Is(err, savedstate.ErrTooLarge) {
		return Errorf(http.StatusRequestEntityTooLarge, "state_too_large", "%v", err).WithHint("Clear the storage that the login does not need.")
	}
	return Errorf(http.StatusBadRequest, "invalid_state", "%v", err).WithHint("Send the JSON that Playwright's storageState() or an export of a state gives.")
}

func (s *Service) keepState(ctx context.Context, req SaveStateRequest, state *savedstate.State, warnings []string) (SavedState, error) {
	plain, err := state.Marshal()
	if err != nil {
		return SavedState{}, StateError(err)
	}
	now := Now()
	saved := SavedState{
		ID: NewID("state"), Name: req.Name, Owner: CallerOf(ctx).Owner, Cookies: len(state.Cookies), Origins: len(state.Origins), Bytes: len(plain),
		CreatedAt: now, ExpiresAt: now.Add(StateRetention),
	}
	sealed, err := savedstate.Seal(s.SecretKey, saved.ID, plain)
	if err == nil {
		err = s.States.CreateState(ctx, StateRecord{StateFormat, saved, state.Expiry()}, sealed)
	}
	if expired := state.ExpiryWarning(now); expired != "" {
		saved.Warnings = []string{expired}
	}
	if s.Retention != "" {
		saved.Warnings = append(saved.Warnings, s.Retention)
	}
	for _, warning := range warnings[:min(len(warnings), maxStateWarnings)] {
		saved.Warnings = append(saved.Warnings, fmt.Sprintf("%.400s", warning))
	}
	if more := len(warnings) - maxStateWarnings; more > 0 {
		saved.Warnings = append(saved.Warnings, fmt.Sprintf("and %d more", more))
	}
	return saved, err
}

// LoadState returns a saved state as the lease agent and Playwright take it.
func (s *Service) LoadState(ctx context.Context, id string) (json.RawMessage, error) {
	if err := s.checkStateOwner(ctx, id); err != nil {
		return nil, err
	}
	sealed, err := s.States.UseState(ctx, id)
	if err != nil {
		return nil, err
	}
	if sealed == nil {
		return nil, errNoState(id)
	}
	if err := s.needSecretKey(); err != nil {
		return nil, err
	}
	plain, err := savedstate.Unseal(s.SecretKey, id, sealed)
	if err != nil {
		return nil, Errorf(http.StatusConflict, "state_unreadable", "%v", err).
			WithHint("Give every API and worker the --secret-key that it was saved under, or save it again.")
	}
	return plain, nil
}

// CheckState refuses a saved state that cannot be opened. The warning says if its cookies have expired.
func (s *Service) CheckState(ctx context.Context, id string) (warning string, err error) {
	plain, err := s.LoadState(ctx, id)
	if err != nil {
		return "", err
	}
	var part struct{ Cookies []savedstate.Cookie } // the storage may be large, and is not needed
	if err := json.Unmarshal(plain, &part); err != nil {
		return "", StateError(err)
	}
	return (&savedstate.State{Cookies: part.Cookies}).ExpiryWarning(Now()), nil
}

// WarnOfLogin puts first among a run's warnings that the saved login of its lease had expired cookies.
func (r *Record) WarnOfLogin(run *AuditRun) {
	if r.LoginWarning != "" {
		run.Report.Warnings = slices.Insert(run.Report.Warnings, 0, r.LoginWarning)
	}
}

// ExplainLogin adds to a run's error that the saved login of its lease had expired cookies, which may be the cause.
func (r *Record) ExplainLogin(err error) error {
	if err == nil || r.LoginWarning == "" {
		return err
	}
	failure := *AsError(err)
	failure.Hint = strings.TrimSpace(r.LoginWarning + " " + failure.Hint)
	return &failure
}

// ListStates returns a page of the saved states.
func (s *Service) ListStates(ctx context.Context, req PageRequest) (list SavedStateList, err error) {
	records, err := s.States.States(ctx)
	if err != nil {
		return list, err
	}
	var states []SavedState
	for _, r := range records {
		if expired := r.CookieExpiry.Warning(Now()); expired != "" {
			r.Warnings = []string{expired}
		}
		if CallerOf(ctx).seesPartOf(r.Owner, "") {
			states = append(states, r.SavedState)
		}
	}
	list.States, list.Cursor, err = pageOf(states, req, func(s SavedState) (time.Time, string) { return s.CreatedAt, s.ID })
	return list, err
}

// DeleteState removes a saved state. Sessions that were opened with it keep their copy.
func (s *Service) DeleteState(ctx context.Context, id string) error {
	if err := s.checkStateOwner(ctx, id); err != nil {
		return err
	}
	found, err := s.States.DeleteState(ctx, id)
	if err == nil && !found {
		return errNoState(id)
	}
	return err
}
