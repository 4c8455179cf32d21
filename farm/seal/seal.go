// Package seal encrypts what a record must hold, but Redis and its files must not show.
package seal

import (
	"net/http"

	"slowlane/farm"
)

var errSecretUnreadable = farm.Errorf(http.StatusServiceUnavailable, farm.CodeSecretUnreadable, "this server cannot open the secrets that another has stored").
	WithHint("Give every API and worker the same --secret-key.")

// A session or a job has the later format only if a part of it is sealed, so that the others pass
// between releases while a farm is upgraded.
const (
	PlainFormat  = 1
	SealedFormat = 2
)

// Keys are a farm's secrets. The first seals, and any of them opens.
type Keys []string

// Seal encrypts a part of the record with this id. It returns nil on a farm with no key at all.
func (k Keys) Seal(id string, plain []byte) ([]byte, error) {
	if len(k) == 0 {
		return nil, nil
	}
	return Encrypt(k[0], id, plain)
}

// Unseal reverses Seal.
func (k Keys) Unseal(id string, sealed []byte) ([]byte, error) {
	for _, key := range k {
		if plain, err := Decrypt(key, id, sealed); err == nil {
			return plain, nil
		}
	}
	return nil, errSecretUnreadable
}
