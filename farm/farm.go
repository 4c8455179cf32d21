// Package farm is Slowlane's vocabulary: the requests and replies of every interface, their validation, and
// Error. It does no I/O. The use cases are in its subdirectories.
//
// Only the types that package client exposes are offered as a Go API.
package farm

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"strings"
	"time"
)

// Version is the release, set by the linker.
var Version = "dev"

// PageRequest selects a page of a list.
type PageRequest struct {
	Limit  int    `json:"limit,omitempty" doc:"From 1 to 500; 100 by default"`
	Cursor string `json:"cursor,omitempty" doc:"The cursor of the page before"`
}

// Progress is how far work has come. A zero Total means that it is not known.
type Progress struct {
	Done    int    `json:"done"`
	Total   int    `json:"total,omitempty"`
	Message string `json:"message,omitempty"`
}

// Now is the time as records hold it.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// Seconds converts a field with the unit _s.
func Seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// Millis converts a field with the unit _ms.
func Millis(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }

// Round rounds v to the given number of decimal places.
func Round(v float64, places int) float64 {
	scale := math.Pow10(places)
	return math.Round(v*scale) / scale
}

// CheckSeconds checks an optional field in seconds, and fills it in.
func CheckSeconds(field string, value **float64, fallback, low, high time.Duration, hint string) error {
	if *value == nil {
		*value = new(min(fallback, high).Seconds())
	}
	if v := **value; v < low.Seconds() || v > high.Seconds() {
		return Invalid("%s must be from %g to %g, not %g", field, low.Seconds(), high.Seconds(), v).WithHint("%s", hint)
	}
	return nil
}

// NewID returns a random name that starts with prefix.
func NewID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:16]) }

// KeyedID is the id that an idempotency key always leads to.
func KeyedID(prefix, key string) string { return prefix + "_" + Fingerprint(key)[:24] }

// Fingerprint tells a request that is repeated from another.
func Fingerprint(v any) string {
	data, _ := json.Marshal(v) // requests came from JSON
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
