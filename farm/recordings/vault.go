// Package recordings keeps recordings, encrypted, for their owners alone. Each is an artifact, and so has the
// artifact store's retention and its owner's quota.
//
//	{"v": 1, ...the header, which holds no secret}\n
//	the sealed JSON of a replay.Recording
package recordings

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"slowlane/emulation/intercept/replay"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/files"
	"slowlane/farm/paging"
	"slowlane/farm/recording"
	"slowlane/farm/seal"
	"slowlane/internal/clip"
	"slowlane/internal/redact"
	"slowlane/internal/weburl"
)

// Format is the version of the stored form.
const Format = 1

// IDPrefix begins the id of a recording.
const IDPrefix = "rec"

// The kinds of their artifacts. A layer is an experiment's change to a recording, and is not listed.
const kindWhole, kindLayer = "recording", "recording_layer"

const maxHeaderBytes = 256 << 10

type header struct {
	Format int    `json:"v"`
	ID     string `json:"id"`
	// Base is the recording that a layer lies on.
	Base       string    `json:"base,omitempty"`
	URL        string    `json:"url"`
	Origins    []string  `json:"origins"`
	Requests   int       `json:"requests"`
	RecordedAt time.Time `json:"recorded_at"`
	Findings
}

// Findings are what was said when a recording was made.
type Findings struct {
	Problems []farm.Problem `json:"problems,omitempty"`
	Warnings []string       `json:"warnings,omitempty"`
}

// Vault keeps the recordings of a farm.
type Vault struct {
	Files    *files.Manager
	SealKeys seal.Keys
}

// ErrNotFound is the error for a recording that does not exist, or is another owner's.
func ErrNotFound(id string) error {
	return farm.Errorf(http.StatusNotFound, farm.CodeRecordingNotFound, "there is no recording %.80q", id).
		WithHint("GET /v1/recordings lists them. One is kept as long as an artifact, and can be used once it is done.")
}

// MayKeep refuses a recording that could not be kept, before the work of making it.
func (v *Vault) MayKeep() error {
	if len(v.SealKeys) == 0 {
		return farm.Errorf(http.StatusServiceUnavailable, farm.CodeSecretKeyMissing, "recordings need a secret key, and this farm has none").
			WithHint("Give every API and worker the same --secret-key.")
	}
	return v.Files.Check()
}

func artifactOf(id string) string { return artifact.KeyedID("recording " + id) }

// Keep stores a recording under an id. If that is taken, the first one stays.
func (v *Vault) Keep(ctx context.Context, id string, r *replay.Recording, said Findings) (recording.Recording, error) {
	const maxOrigins = 200
	origins := r.Origins()
	h := header{
		ID: id, URL: clip.End(redact.Text(r.Page), 2000), Origins: origins[:min(len(origins), maxOrigins)], Requests: len(r.Entries), RecordedAt: r.StartedAt, Findings: said,
	}
	return v.put(ctx, kindWhole, h, r)
}

// KeepLayer stores entries that take the place of a recording's own, and returns the id of the result.
func (v *Vault) KeepLayer(ctx context.Context, base string, entries []*replay.Entry) (id string, err error) {
	h, _, _, err := v.read(ctx, base, false)
	if err != nil {
		return "", err
	}
	h.ID, h.Base = farm.NewID(IDPrefix), base
	_, err = v.put(ctx, kindLayer, h, &replay.Recording{Format: replay.Format, Entries: entries})
	return h.ID, err
}

func (v *Vault) put(ctx context.Context, kind string, h header, r *replay.Recording) (recording.Recording, error) {
	h.Format = Format
	line, _ := json.Marshal(h) // plain data
	plain, err := json.Marshal(r)
	if err = cmp.Or(err, v.MayKeep()); err != nil {
		return recording.Recording{}, err
	}
	sealed, err := v.SealKeys.Seal(h.ID, plain)
	if err != nil {
		return recording.Recording{}, err
	}
	meta := artifact.Meta{ID: artifactOf(h.ID), Kind: kind, Name: h.ID, ContentType: "application/octet-stream"}
	file, err := v.Files.Put(ctx, meta, io.MultiReader(bytes.NewReader(append(line, '\n')), bytes.NewReader(sealed)))
	return h.view(file), err
}

func (h header) view(file farm.Artifact) recording.Recording {
	return recording.Recording{
		ID: h.ID, RecordingID: h.ID, State: farm.JobDone, URL: h.URL, Requests: h.Requests, Bytes: file.Bytes, Problems: h.Problems, Warnings: h.Warnings,
		Owner: file.Owner, RecordedAt: h.RecordedAt, ExpiresAt: file.ExpiresAt,
	}
}

// read returns the header of a recording that the caller may see and, if asked, its content.
func (v *Vault) read(ctx context.Context, id string, withContent bool) (h header, file farm.Artifact, plain json.RawMessage, err error) {
	file, content, err := v.Files.Open(ctx, artifactOf(id))
	if farm.HasCode(err, farm.CodeArtifactNotFound) {
		err = ErrNotFound(id)
	}
	if err != nil {
		return h, file, nil, err
	}
	defer content.Close()
	r := bufio.NewReaderSize(content, maxHeaderBytes)
	line, err := r.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &h)
	}
	if err == nil && h.Format > Format {
		err = farm.Errorf(http.StatusConflict, farm.CodeNewerFormat, "the recording has format %d, and this Slowlane reads format %d", h.Format, Format).WithHint("Upgrade Slowlane.")
	}
	if err != nil || !withContent {
		return h, file, nil, err
	}
	sealed, err := io.ReadAll(r)
	if err != nil {
		return h, file, nil, err
	}
	if plain, err = v.SealKeys.Unseal(id, sealed); err != nil {
		err = farm.Errorf(http.StatusConflict, farm.CodeSecretUnreadable, "the recording was made under another secret key, or is damaged").
			WithHint("Give every API and worker the --secret-key that it was made under, or record again.")
	}
	return h, file, plain, err
}

// Get describes a recording.
func (v *Vault) Get(ctx context.Context, id string) (recording.Recording, error) {
	h, file, _, err := v.read(ctx, id, false)
	return h.view(file), err
}

// Check refuses a recording that the caller cannot use, or that is of another site than one of these pages.
// Without an id it accepts all.
func (v *Vault) Check(ctx context.Context, id string, pages ...string) error {
	if id == "" {
		return nil
	}
	h, _, _, err := v.read(ctx, id, false)
	if err != nil {
		return err
	}
	for _, page := range pages {
		if origin := weburl.Origin(page); page != "" && !slices.Contains(h.Origins, origin) {
			return farm.Errorf(http.StatusBadRequest, farm.CodeWrongRecording, "the recording is of another site: it has %.200s, and no page of %s", h.URL, origin).
				WithHint("Give the address that was recorded, with the same scheme, host and port, or record this one.")
		}
	}
	return nil
}

// Layers returns a recording as replay.Open takes it.
func (v *Vault) Layers(ctx context.Context, id string) (layers []json.RawMessage, err error) {
	for id != "" {
		h, _, plain, err := v.read(ctx, id, true)
		if err != nil {
			return nil, err
		}
		layers, id = slices.Insert(layers, 0, plain), h.Base
	}
	return layers, nil
}

// Load returns a recording's content.
func (v *Vault) Load(ctx context.Context, id string) (*replay.Recording, error) {
	layers, err := v.Layers(ctx, id)
	if err != nil {
		return nil, err
	} else if id == "" {
		return nil, ErrNotFound(id)
	}
	return replay.Open(layers...)
}

// Import keeps a HAR with bodies. With a key, importing again returns the same recording.
func (v *Vault) Import(ctx context.Context, har []byte, key string) (recording.Recording, error) {
	r, warnings, err := replay.ReadHAR(har)
	if err != nil {
		return recording.Recording{}, err
	}
	id := farm.NewID(IDPrefix)
	if key != "" {
		id = farm.KeyedID(IDPrefix, access.OwnKey(ctx, key)+"\n"+farm.Fingerprint(har))
	}
	return v.Keep(ctx, id, r, Findings{Warnings: warnings})
}

// List returns a page of the caller's recordings.
func (v *Vault) List(ctx context.Context, req farm.PageRequest) (recording.RecordingList, error) {
	list := recording.RecordingList{Recordings: []recording.Recording{}}
	if err := v.Files.Check(); err != nil {
		return list, err
	}
	all, err := v.Files.Store.List(ctx, func(m artifact.Meta) bool {
		return m.Kind == kindWhole && strings.HasPrefix(m.Name, IDPrefix) && m.ID == artifactOf(m.Name) && access.CallerOf(ctx).SeesPartOf(m.Owner, "")
	})
	if err == nil {
		all, list.Cursor, err = paging.Cut(all, req, func(m artifact.Meta) string { return paging.Cursor(m.CreatedAt, m.ID) })
	}
	for _, m := range all {
		if one, err := v.Get(ctx, m.Name); err == nil { // else it has just gone, or says what is wrong when it is used
			list.Recordings = append(list.Recordings, one)
		}
	}
	return list, err
}

// Delete removes a recording. Sessions that were opened on it keep their copy.
func (v *Vault) Delete(ctx context.Context, id string) error {
	err := v.Files.Delete(ctx, artifactOf(id))
	if farm.HasCode(err, farm.CodeArtifactNotFound) {
		return ErrNotFound(id)
	}
	return err
}
