package farm

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
)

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
