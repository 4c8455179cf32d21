package logins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"slowlane/farm"
)

// Dir is a Store of one file for each state, so that a private farm's logins outlive it. Any
// number of processes may share one. A file's time of change is that of the state's last use.
type Dir string

// stateFile is the stored form, whose version is the record's.
type stateFile struct {
	Record
	Sealed []byte `json:"sealed"`
}

var stateID = regexp.MustCompile(`^state_[a-z0-9]{1,40}$`)

func (d Dir) path(id string) string { return filepath.Join(string(d), id+".json") }

// read returns nil for a state that does not exist, and removes one that has expired.
func (d Dir) read(id string) (*stateFile, error) {
	if !stateID.MatchString(id) {
		return nil, nil
	}
	var data []byte
	info, err := os.Stat(d.path(id))
	if err == nil && time.Since(info.ModTime()) > Retention {
		err = os.Remove(d.path(id))
	}
	if err == nil {
		data, err = os.ReadFile(d.path(id))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file stateFile
	if err := json.Unmarshal(data, &file); err != nil || file.Format > Format {
		return nil, fmt.Errorf("%s is damaged, or of a later release", d.path(id))
	}
	file.ExpiresAt = info.ModTime().UTC().Add(Retention)
	return &file, nil
}

// CreateState implements Store.
func (d Dir) CreateState(ctx context.Context, r Record, sealed []byte) error {
	kept, err := d.States(ctx)
	if err != nil {
		return err
	}
	if len(kept) >= MaxStates {
		return farm.Errorf(http.StatusInsufficientStorage, farm.CodeStatesFull, "%s holds %d saved states", string(d), MaxStates).WithHint("Delete some of its files.")
	}
	data, err := json.Marshal(stateFile{r, sealed})
	if err == nil {
		err = os.MkdirAll(string(d), 0o700)
	}
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.path(r.ID), data, 0o600, renameio.WithTempDir(string(d)))
}

// UseState implements Store.
func (d Dir) UseState(_ context.Context, id string) ([]byte, error) {
	file, err := d.read(id)
	if file == nil {
		return nil, err
	}
	return file.Sealed, os.Chtimes(d.path(id), time.Time{}, time.Now())
}

// StateOwner implements Store. A private farm has only its admin.
func (Dir) StateOwner(context.Context, string) (string, error) { return "", nil }

// States implements Store.
func (d Dir) States(context.Context) (records []Record, err error) {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		// One that is damaged says so when it is used, and does not stand in the way of the others.
		if file, _ := d.read(strings.TrimSuffix(entry.Name(), ".json")); file != nil {
			records = append(records, file.Record)
		}
	}
	return records, nil
}

// DeleteState implements Store.
func (d Dir) DeleteState(_ context.Context, id string) (bool, error) {
	if file, err := d.read(id); file == nil {
		return false, err
	}
	return true, os.Remove(d.path(id))
}
