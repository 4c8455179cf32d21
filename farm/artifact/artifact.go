// Package artifact keeps the files that outlive a lease: HARs, PDFs, traces,
// downloads and uploads.
package artifact

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"

	"slowlane/farm"
)

// A Store keeps artifacts until they pass its retention, or until it needs
// their room: see Evict. It is safe for concurrent use.
type Store interface {
	// Put stores content and returns the completed Meta. It makes an id unless
	// meta has one; if that id is taken, it returns the artifact that holds it.
	// An artifact appears whole or not at all.
	Put(ctx context.Context, meta Meta, content io.Reader) (Meta, error)
	// Open returns an artifact, which the caller closes, or ErrNotFound.
	Open(ctx context.Context, id string) (Meta, io.ReadSeekCloser, error)
	// List returns the artifacts that keep accepts, newest first.
	List(ctx context.Context, keep func(Meta) bool) ([]Meta, error)
	// Delete removes an artifact. An unknown id is not an error.
	Delete(ctx context.Context, id string) error
	// Prune frees the room of expired artifacts, which no call returns any more.
	Prune(ctx context.Context) error
}

var (
	// ErrNotFound reports an id that is unknown, expired or evicted.
	ErrNotFound = errors.New("no such artifact")
	// ErrTooLarge reports content above Limits.MaxFileBytes.
	ErrTooLarge = errors.New("artifact is too large")
	// ErrFull reports a disk or a bucket with no room left, below Limits.MaxTotalBytes.
	ErrFull = &farm.ErrorKind{
		Status: http.StatusInsufficientStorage, Code: farm.CodeArtifactStoreFull, Message: "the artifact store has no space left",
		Hint: "Free some space or delete artifacts, and set --artifact-max-mb below what the disk or the bucket holds.",
	}
	// ErrUnavailable reports a back end that cannot be reached, or that refuses the farm.
	ErrUnavailable = &farm.ErrorKind{
		Status: http.StatusServiceUnavailable, Code: farm.CodeArtifactsUnavailable, Message: "the artifact store is unavailable",
		Hint: "Try again. If it lasts, check the bucket and the API's --s3-* flags.",
	}
)

// Meta describes an artifact. The store sets Size, CreatedAt and ExpiresAt.
type Meta struct {
	ID          string    `json:"id"`
	Kind        string    `json:"kind,omitempty"`
	Name        string    `json:"name"`
	ContentType string    `json:"content_type"`
	Owner       string    `json:"owner,omitempty"`
	SessionID   string    `json:"session_id,omitempty"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"-"`
	Size        int64     `json:"-"`
}

// Limits bound a store. A zero field takes its default.
type Limits struct {
	// Retention is how long an artifact is kept. The default is 7 days.
	Retention time.Duration
	// MaxTotalBytes caps the store. The default is 5 GiB.
	MaxTotalBytes int64
	// MaxFileBytes caps one artifact. The default is 512 MiB, or half of
	// MaxTotalBytes if that is less.
	MaxFileBytes int64
}

// WithDefaults fills in the limits, and checks them.
func (l Limits) WithDefaults() (Limits, error) {
	l.Retention = cmp.Or(l.Retention, 7*24*time.Hour)
	l.MaxTotalBytes = cmp.Or(l.MaxTotalBytes, 5<<30)
	l.MaxFileBytes = cmp.Or(l.MaxFileBytes, min(512<<20, l.MaxTotalBytes/2))
	switch {
	case l.Retention < 0:
		return l, fmt.Errorf("artifact retention is %s; it must be positive", l.Retention)
	case l.MaxFileBytes <= 0 || l.MaxFileBytes > l.MaxTotalBytes:
		return l, fmt.Errorf("the limit for one artifact (%d bytes) must be positive and within the store's cap (%d bytes)",
			l.MaxFileBytes, l.MaxTotalBytes)
	}
	return l, nil
}

// BlockBytes is the least that an artifact counts toward the cap, which also bounds their number.
const BlockBytes = 4096

const idPrefix = "art_"

// NewID returns an id with 130 random bits.
func NewID() string { return idPrefix + strings.ToLower(rand.Text()[:26]) }

// KeyedID returns the id that an idempotency key always leads to.
func KeyedID(key string) string {
	sum := sha256.Sum256([]byte(key))
	return idPrefix + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:26])
}

var idPattern = regexp.MustCompile(`^` + idPrefix + `[a-z2-7]+$`)

// ValidID reports whether NewID could have made id.
func ValidID(id string) bool { return len(id) == len(idPrefix)+26 && idPattern.MatchString(id) }

const maxNameBytes = 200

// CleanName turns a name chosen by a page or a user into a plain file name:
// no directories, no control characters, and short enough for any file system.
func CleanName(name string) string {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	name = strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, name))
	// The end holds the extension, so a long name loses its start.
	if len(name) > maxNameBytes {
		name = strings.TrimSpace(strings.ToValidUTF8(name[len(name)-maxNameBytes:], ""))
	}
	if strings.Trim(name, ".") == "" {
		return "file"
	}
	return name
}

// Complete fills in what every back end adds to a new artifact.
func Complete(meta Meta, now time.Time) (Meta, error) {
	if meta.ID == "" {
		meta.ID = NewID()
	}
	if !ValidID(meta.ID) {
		return meta, fmt.Errorf("%q is not an artifact id", meta.ID)
	}
	meta.Name = CleanName(meta.Name)
	meta.ContentType = cmp.Or(meta.ContentType, "application/octet-stream")
	meta.CreatedAt = now.UTC()
	return meta, nil
}
