// Package logins holds the use cases of saved states: keeping them encrypted, for their owners alone.
// Package savedstate is their content. It stands apart so that the lease agent can use the format and import
// nothing of the server, as package artifact does from package files.
package logins

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/job"
	"slowlane/farm/paging"
	"slowlane/farm/savedstate"
	"slowlane/farm/seal"
)

// Limits of saved states.
const (
	// Retention is how long a state is kept after it was last used.
	Retention = 30 * 24 * time.Hour
	MaxStates = 1000
	// MaxBytes bounds all states together, compressed.
	MaxBytes = 256 << 20
	// Shares bounds one owner, who may hold one in so many of both.
	Shares = 4

	maxStateWarnings = 10
)

// Format is the version of Record's stored form.
const Format = 1

// Record is the part of a stored state that is not secret.
type Record struct {
	Format int `json:"v"`
	farm.SavedState
	CookieExpiry savedstate.Expiry `json:"cookie_expiry,omitzero"`
}

// Store holds saved states, each for Retention after its last use.
type Store interface {
	// CreateState fails with states_full beyond MaxStates or MaxBytes, or beyond the owner's share.
	CreateState(ctx context.Context, r Record, sealed []byte) error
	// UseState returns a state's sealed content, or nil if there is no such state.
	UseState(ctx context.Context, id string) (sealed []byte, err error)
	// StateOwner is "" for the admin's state, and for one that does not exist.
	StateOwner(ctx context.Context, id string) (string, error)
	// States returns all.
	States(ctx context.Context) ([]Record, error)
	DeleteState(ctx context.Context, id string) (found bool, err error)
}

// Vault keeps the logins that users save.
type Vault struct {
	Store Store
	Jobs  *job.Manager
	// SecretKey encrypts them.
	SecretKey string
	// RetentionNote is empty, or says how soon they are lost on a farm that keeps its records in memory.
	RetentionNote string
	// CannotKeep, if set, refuses new ones.
	CannotKeep error
}

// MayKeep refuses a state that could not be kept, before the work of making it.
func (v *Vault) MayKeep(req farm.SaveStateRequest) error {
	return cmp.Or(req.Check(), v.CannotKeep, v.needSecretKey())
}

func errNoState(id string) error {
	return farm.Errorf(http.StatusNotFound, farm.CodeStateNotFound, "there is no saved state %.80q", id).
		WithHint("GET /v1/states lists them. One that is not used for 30 days expires.")
}

// checkOwner answers for another owner's state as for one that does not exist.
func (v *Vault) checkOwner(ctx context.Context, id string) error {
	c := access.CallerOf(ctx)
	if c.Admin() {
		return nil
	}
	owner, err := v.Store.StateOwner(ctx, id)
	if err == nil && !c.SeesPartOf(owner, "") {
		return errNoState(id)
	}
	return err
}

func (v *Vault) needSecretKey() error {
	if v.SecretKey == "" {
		return farm.Errorf(http.StatusServiceUnavailable, farm.CodeSecretKeyMissing, "saved states need a secret key, and this farm has none").
			WithHint("Give every API and worker the same --secret-key.")
	}
	return nil
}

// Import keeps the state in an export, or in a file that Playwright wrote.
func (v *Vault) Import(ctx context.Context, req farm.SaveStateRequest, file []byte, key string) (farm.SavedState, error) {
	if err := v.MayKeep(req); err != nil {
		return farm.SavedState{}, err
	}
	state, warnings, err := savedstate.Parse(file)
	if err != nil {
		return farm.SavedState{}, savedstate.Refusal(err)
	}
	return job.Once(ctx, v.Jobs, "states", key, []any{req, state}, func(ctx context.Context) (farm.SavedState, error) {
		return v.Keep(ctx, req, state, warnings)
	})
}

// Keep stores a state, for a request that MayKeep has passed. warnings say what was left out of it.
func (v *Vault) Keep(ctx context.Context, req farm.SaveStateRequest, state *savedstate.State, warnings []string) (farm.SavedState, error) {
	plain, err := state.Marshal()
	if err != nil {
		return farm.SavedState{}, savedstate.Refusal(err)
	}
	now := farm.Now()
	saved := farm.SavedState{
		ID: farm.NewID("state"), Name: req.Name, Owner: access.CallerOf(ctx).Owner, Cookies: len(state.Cookies), Origins: len(state.Origins), Bytes: len(plain),
		CreatedAt: now, ExpiresAt: now.Add(Retention),
	}
	sealed, err := seal.Encrypt(v.SecretKey, saved.ID, plain)
	if err == nil {
		err = v.Store.CreateState(ctx, Record{Format, saved, state.Expiry()}, sealed)
	}
	if expired := state.ExpiryWarning(now); expired != "" {
		saved.Warnings = []string{expired}
	}
	if v.RetentionNote != "" {
		saved.Warnings = append(saved.Warnings, v.RetentionNote)
	}
	for _, warning := range warnings[:min(len(warnings), maxStateWarnings)] {
		saved.Warnings = append(saved.Warnings, fmt.Sprintf("%.400s", warning))
	}
	if more := len(warnings) - maxStateWarnings; more > 0 {
		saved.Warnings = append(saved.Warnings, fmt.Sprintf("and %d more", more))
	}
	return saved, err
}

// Load returns a saved state as the lease agent and Playwright take it.
func (v *Vault) Load(ctx context.Context, id string) (json.RawMessage, error) {
	if err := v.checkOwner(ctx, id); err != nil {
		return nil, err
	}
	sealed, err := v.Store.UseState(ctx, id)
	if err != nil {
		return nil, err
	}
	if sealed == nil {
		return nil, errNoState(id)
	}
	if err := v.needSecretKey(); err != nil {
		return nil, err
	}
	plain, err := seal.Decrypt(v.SecretKey, id, sealed)
	if err != nil {
		return nil, farm.Errorf(http.StatusConflict, farm.CodeStateUnreadable, "%v", err).
			WithHint("Give every API and worker the --secret-key that it was saved under, or save it again.")
	}
	return plain, nil
}

// Check refuses a saved state that cannot be opened. The warning says if its cookies have expired.
func (v *Vault) Check(ctx context.Context, id string) (warning string, err error) {
	plain, err := v.Load(ctx, id)
	if err != nil {
		return "", err
	}
	var part struct{ Cookies []savedstate.Cookie } // the storage may be large, and is not needed
	if err := json.Unmarshal(plain, &part); err != nil {
		return "", savedstate.Refusal(err)
	}
	return (&savedstate.State{Cookies: part.Cookies}).ExpiryWarning(farm.Now()), nil
}

// List returns a page of the saved states.
func (v *Vault) List(ctx context.Context, req farm.PageRequest) (list farm.SavedStateList, err error) {
	records, err := v.Store.States(ctx)
	if err != nil {
		return list, err
	}
	var states []farm.SavedState
	for _, r := range records {
		if expired := r.CookieExpiry.Warning(farm.Now()); expired != "" {
			r.Warnings = []string{expired}
		}
		if access.CallerOf(ctx).SeesPartOf(r.Owner, "") {
			states = append(states, r.SavedState)
		}
	}
	list.States, list.Cursor, err = paging.Cut(states, req, func(s farm.SavedState) string { return paging.Cursor(s.CreatedAt, s.ID) })
	return list, err
}

// Delete removes a saved state. Sessions that were opened with it keep their copy.
func (v *Vault) Delete(ctx context.Context, id string) error {
	if err := v.checkOwner(ctx, id); err != nil {
		return err
	}
	found, err := v.Store.DeleteState(ctx, id)
	if err == nil && !found {
		return errNoState(id)
	}
	return err
}
